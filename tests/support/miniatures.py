"""Synthetic miniatures in the layouts of the named data sets, and a loopback server for them."""

import hashlib
import io
import tarfile
import threading
import zipfile
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

from scenebench.data.catalogue import ESC_COMMIT, NAMED_SETS, list_archives
from scenebench.data.download import download_named_set
from support.helpers import synthesize_tone

SCENES = ["bus", "cafe/restaurant", "train"]


def encode_wav(label, rng, rate=44100, channels=2, subtype="PCM_24", extra=0):
    samples = np.stack(
        [synthesize_tone(label, rng, 0.3 + extra / rate, rate) for _ in range(channels)], 1
    )
    soundfile.write(content := io.BytesIO(), samples, rate, subtype, format="WAV")
    return content.getvalue()


def encode_rows(rows, end="\n", separator="\t"):
    return end.join(separator.join(map(str, row)) for row in rows).encode()


def build_tut_files(name, rng):
    files, rows = {}, []
    for (label, scene), take, start in product(enumerate(SCENES), range(8), (0, 30)):
        file = f"audio/a{label}0{take}_{start}_{start + 30}.wav"
        files[file] = encode_wav(label, rng, extra=1)
        # In 2017, one recording is tested twice and another never.
        folds = {(0, 2): {3, 4}, (1, 0): set()}.get(
            (label, take) if name == "tut2017" else None, {take % 4 + 1}
        )
        rows.append((file, scene, f"a{label}0{take}", folds))
    files["meta.txt"] = encode_rows([row[: 3 if name == "tut2017" else 2] for row in rows], "\r\n")
    for fold in range(1, 5):
        setup = f"evaluation_setup/fold{fold}"
        files[f"{setup}_train.txt"] = encode_rows(
            [row[:2] for row in rows[::-1] if fold not in row[3]], "\r\n"
        )
        files[f"{setup}_evaluate.txt"] = encode_rows([row[:2] for row in rows if fold in row[3]])
        files[f"{setup}_test.txt"] = encode_rows([row[:1] for row in rows if fold in row[3]])
    return files


def build_tut_evaluation_files(name, rng):
    rows = [
        (f"audio/{n + 1}.wav", SCENES[n % 3], f"audio/b9{n % 6}_{n}_{n + 30}.wav")
        for n in range(12)
    ]
    files = {row[0]: encode_wav(n % 3, rng, extra=1) for n, row in enumerate(rows)}
    files["evaluation_setup/test.txt"] = encode_rows([row[:1] for row in rows])
    files["evaluation_setup/evaluate.txt"] = encode_rows(
        [row[: 3 if "2016" in name else 2] for row in rows]
    )
    if "2017" in name:
        files["evaluation_setup/map.txt"] = encode_rows([row[::-2] for row in rows])
    return files


def build_tau_files(name, rng):
    files, rows = {}, []
    for (label, scene), location, device in product(
        enumerate(["metro", "metro_station"]), range(5), ["a"] if name == "tau2019" else ["a", "s4"]
    ):
        city = "milan" if location == 3 else "lyon"
        second = "-7" if name == "tau2022" else ""
        file = f"audio/{scene}-{city}-{label}{location}-1{second}-{device}.wav"
        files[file] = encode_wav(label, rng, *((48000, 2) if name == "tau2019" else (44100, 1)))
        rows.append((file, scene, f"{city}-{label}{location}", device, location))
    header = ("filename", "scene_label", "identifier", "source_label")
    return files | {
        "meta.csv": encode_rows([header, *(row[:4] for row in rows)]),
        "evaluation_setup/fold1_train.csv": encode_rows(
            [header[:2], *(r[:2] for r in rows if r[4] < 3 and r[3] == "a")]
        ),
        "evaluation_setup/fold1_evaluate.csv": encode_rows(
            [header[:2], *(r[:2] for r in rows if r[4] > 2)], "\r\n"
        ),
    }


def build_esc_files(name, rng):
    files, rows = {}, [["filename", "fold", "target", "category", "esc10", "src_file", "take"]]
    for (label, category), fold in product(enumerate(["rain", "dog", "crow"]), range(1, 6)):
        source = 131943 if (label, fold) in ((0, 1), (2, 2)) else f"9{label}{fold}"
        rows.append(
            (
                file := f"{fold}-{source}-A-{label}.wav",
                fold,
                label,
                category,
                ["TRUE", "True", "False"][label],
                source,
                "A",
            )
        )
        files[f"audio/{file}"] = encode_wav(label, rng, channels=1, subtype="PCM_16")
    return files | {"meta/esc50.csv": encode_rows(rows, separator=",")}


def build_urbansound_files(name, rng):
    files = {}
    rows = [["slice_file_name", "fsID", "start", "end", "salience", "fold", "classID", "class"]]
    for (label, kind), fold in product(enumerate(["dog_bark", "siren"]), range(1, 11)):
        source = 77751 if (label, fold) in ((0, 1), (1, 2)) else f"9{label}{fold}"
        rows.append((file := f"{source}-{label}-0-0.wav", source, 50.0, 54.0, 1, fold, label, kind))
        files[f"audio/fold{fold}/{file}"] = encode_wav(
            label, rng, [44100, 48000, 8000][fold % 3], fold % 2 + 1, ["PCM_16", "FLOAT"][label]
        )
    return files | {"metadata/UrbanSound8K.csv": encode_rows(rows, separator=",")}


def build_miniature_files(name):
    """Return {path: content} for a miniature of the named set."""
    builders = {
        "tut": build_tut_files,
        "tau": build_tau_files,
        "esc": build_esc_files,
        "urbansound": build_urbansound_files,
    }
    build = (
        build_tut_evaluation_files if name.endswith("eval") else builders[NAMED_SETS[name].layout]
    )
    files = build(name, np.random.default_rng(list(name.encode())))
    return {f"{NAMED_SETS[name].directory}/{path}": content for path, content in files.items()}


def build_zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, data in files:
            archive.writestr(path, data)
    return content.getvalue()


def build_archives(name):
    files, top = list(build_miniature_files(name).items()), NAMED_SETS[name].directory
    if name.startswith("esc"):
        pinned = [(path.replace("master", ESC_COMMIT), data) for path, data in files]
        return {f"{ESC_COMMIT}.zip": build_zip(pinned)}
    if name == "urbansound8k":
        with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
            for path, data in files:
                (entry := tarfile.TarInfo(path)).size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return {"UrbanSound8K.tar.gz": content.getvalue()}
    audio = [file for file in files if file[0].endswith(".wav")]
    parts = {
        "meta": [file for file in files if file not in audio],
        "audio.1": audio[::2],
        "audio.2": audio[1::2],
    }
    return {f"{top}.{part}.zip": build_zip(members) for part, members in parts.items()}


@contextmanager
def serve_archives(sets, failures=None, bytes_sent=None, tls=None):
    """Serve {set: archives}. Yield the config keys for this server, and request counts by file.

    `failures` lists the responses to a file's first requests: a status, "cut" (after a third
    of the file), "garbled", "no range" or "wrong range". `sent` is a Counter of bytes by file.
    """
    content = {file: data for files in sets.values() for file, data in files.items()}
    requests = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = self.path.partition("?")[0].rpartition("/")[2]
            failure = next(iter((failures or {}).get(file, [])[requests[file] :]), None)
            requests[file] += 1
            has_user_agent = "scenebench" in self.headers["User-Agent"]
            size, byte_range = (
                len(content[file]),
                self.headers["Range"] if failure != "no range" else "",
            )
            start = (
                int(byte_range[6:-1]) // (2 if failure == "wrong range" else 1) if byte_range else 0
            )
            status = (
                403 if not has_user_agent else 416 if start >= size else 206 if byte_range else 200
            )
            self.send_response(status := failure if isinstance(failure, int) else status)
            if byte_range:
                span = f"{start}-{size - 1}" if start < size else "*"
                self.send_header("Content-Range", f"bytes {span}/{size}")
            body = content[file][start:] if status < 300 else b""
            self.send_header("Content-Length", len(body))
            self.send_header("Retry-After", "0")
            self.end_headers()
            body = {"cut": body[: size // 3], "garbled": body[::-1]}.get(failure, body)
            if bytes_sent is not None:
                bytes_sent[file] += len(body)
            with suppress(ConnectionError):
                self.wfile.write(body)

    rows = [
        (name.replace("esc10", "esc50"), 1, file, hashlib.md5(data).hexdigest())
        for name in sets
        for file, data in sets[name].items()
    ]
    Path("checksums.tsv").write_bytes(encode_rows([("dataset", "record", "file", "md5"), *rows]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield (
                {
                    "mirror": f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}",
                    "checksums": "checksums.tsv",
                },
                requests,
            )
        finally:
            server.shutdown()


def write_miniature(name, directory):
    for path, content in build_miniature_files(name).items():
        Path(directory, path).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, path).write_bytes(content)


def download_set(name, source):
    download_named_set(
        name, list_archives(name, source["checksums"], True), Path("store"), source["mirror"]
    )


def is_unpacked(name):
    return all(
        Path("store", path).read_bytes() == data
        for path, data in build_miniature_files(name).items()
    )
