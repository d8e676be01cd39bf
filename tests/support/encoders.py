"""Shared code for encoder tests: extraction and a loopback model hub."""

import hashlib
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
import torch

from scenebench.features import resolve_feature
from support.every_kind import FIXTURES

ALL_STATISTICS = ["mean", "deviation", "maximum"]


def extract_vectors(signals, sample_rate=16000, **settings):
    feature = resolve_feature({"base": "embedding", **settings}, "test")
    return np.concatenate(
        list(feature.build_extractor(feature.fetch_weights())(signals, sample_rate))
    )


def pool_states(states):
    """Compute `ALL_STATISTICS` of (positions, width) independently of scenebench."""
    return torch.cat([states.mean(0), states.std(0, correction=0), states.amax(0)]).detach()


def require_hub_model(model):
    try:
        huggingface_hub.hf_hub_download(model, "config.json")
    except Exception as error:
        pytest.skip(f"{model} cannot be downloaded: {error}")
    return model


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = FIXTURES / "encoders/whisper" / self.path.rpartition("/")[2]
        default = (200, None) if path.is_file() else (404, "EntryNotFound")
        status, error_code = self.server.errors.get(path.name, default)
        body = path.read_bytes() if status == 200 else b""
        self.send_response(status)
        if error_code:
            self.send_header("X-Error-Code", error_code)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_mock_hub(monkeypatch):
    """Serve a tiny Whisper under any name.

    The server's `errors` maps a file name to an HTTP status and the hub's error code.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.errors = {}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("HF_HUB_CACHE", "hub")
    download = partial(
        huggingface_hub.hf_hub_download, endpoint=endpoint, cache_dir="hub", token=False
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
