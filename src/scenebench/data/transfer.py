"""Resumable HTTP download of one large file."""

import hashlib
import logging
import re
import time
from http import HTTPStatus
from pathlib import Path

import requests
from tqdm import tqdm

MAX_ATTEMPTS = 8  # consecutive attempts without progress
MAX_RETRY_SECONDS = 120
TIMEOUTS = (4, 60)  # connect and read timeouts in seconds
# Zenodo rejects some default User-Agents. Compression would invalidate the byte ranges.
HEADERS = {"User-Agent": "scenebench", "Accept-Encoding": "identity"}
log = logging.getLogger(__name__)


class TransferError(Exception):
    """A download failed, and will not be retried."""


class UnexpectedContentError(requests.RequestException):
    """The response has the wrong checksum or byte range."""


def has_checksum(path: Path, md5: str) -> bool:
    """An empty `md5` matches any file."""
    if not md5:
        return True
    with path.open("rb") as file:
        hasher = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    return hasher.hexdigest() == md5.lower()


def download_file(url: str, path: Path, md5: str) -> None:
    """Download to `<path>.partial`, which a later call resumes, and rename it once verified."""
    partial_path = path.with_name(f"{path.name}.partial")
    max_size, failure_count = _get_size(partial_path), 0
    while True:
        try:
            _download_remainder(url, partial_path)
            if not has_checksum(partial_path, md5):
                partial_path.unlink()
                raise UnexpectedContentError(f"its MD5 hash is not {md5}")
            partial_path.replace(path)
            return
        except requests.RequestException as error:
            failure_count = 1 if _get_size(partial_path) > max_size else failure_count + 1
            max_size = max(max_size, _get_size(partial_path))
            cause, max_attempts = _classify_error(error)
            if failure_count >= max_attempts:
                raise TransferError(f"Cannot download {url}: {cause}") from None
            seconds = _compute_retry_delay(error, failure_count)
            log.info("%s; retrying in %g s", cause, seconds)
            time.sleep(seconds)


def _get_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _download_remainder(url: str, partial_path: Path) -> None:
    """A server may ignore `Range`, so append only if `Content-Range` confirms the offset."""
    start = _get_size(partial_path)
    headers = HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUTS) as response:
        status, content_range = response.status_code, response.headers.get("Content-Range", "")
        if (
            status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
            and content_range == f"bytes */{start}"
        ):
            return
        is_resumed = status == HTTPStatus.PARTIAL_CONTENT and content_range.startswith(
            f"bytes {start}-"
        )
        if not is_resumed and status in (
            HTTPStatus.PARTIAL_CONTENT,
            HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE,
        ):
            partial_path.unlink(missing_ok=True)
            raise UnexpectedContentError("the server did not send the requested byte range")
        response.raise_for_status()
        start = start if is_resumed else 0
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdigit() else None
        with (
            partial_path.open("ab" if is_resumed else "wb") as file,
            tqdm(total=total, initial=start, unit="B", unit_scale=True, mininterval=1) as bar,
        ):
            for chunk in response.iter_content(1 << 16):
                bar.update(file.write(chunk))


def _classify_error(error: requests.RequestException) -> tuple[str, int]:
    """Return a description of the cause, and the maximum number of attempts for it."""
    if match := re.search(r"certificate verify failed: (.*?)\.? \(", str(error)):
        return (
            f"the server's certificate is not trusted ({match[1]}). Check this computer's clock."
            " If your network inspects HTTPS, set REQUESTS_CA_BUNDLE to its certificate file.",
            1,
        )
    if isinstance(error, requests.exceptions.SSLError):
        return f"the secure connection failed ({error})", 3
    # urllib3 sets `reason` when connecting fails, but not when a connection is interrupted.
    if isinstance(error, requests.ConnectionError) and hasattr(error.args[0], "reason"):
        return "there is no connection", 2
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return str(error), MAX_ATTEMPTS if status == 429 or status >= 500 else 1
    if isinstance(error, UnexpectedContentError | ValueError):  # ValueError: invalid URL
        return str(error), 3 if isinstance(error, UnexpectedContentError) else 1
    return f"the connection was interrupted ({type(error).__name__})", MAX_ATTEMPTS


def _compute_retry_delay(error: requests.RequestException, failure_count: int) -> float:
    retry_after = (
        error.response.headers.get("Retry-After", "") if error.response is not None else ""
    )
    return min(
        MAX_RETRY_SECONDS, int(retry_after) if retry_after.isdigit() else 2.0 ** (failure_count - 2)
    )
