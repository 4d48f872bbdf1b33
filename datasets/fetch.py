"""Finding a catalogue file: the user's folder, then the cache, then a download."""

import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .errors import InputError

STALL_SECONDS = 6.0


class Unavailable(InputError):
    """A catalogue set of which no good copy is at hand, and which cannot be downloaded."""


def cache_folder() -> Path:
    """Where downloads are kept."""
    if chosen := os.environ.get("GRADNOISE_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradnoise"


def fetch(name: str, url: str, is_valid: Callable[[bytes], bool]) -> bytes:
    """The content of the file at `url`. Only content that `is_valid` is returned or cached."""
    file = url.rsplit("/", 1)[1]
    if folder := os.environ.get("GRADNOISE_DATA"):
        own = Path(folder).expanduser() / file
        if own.is_file():
            if (content := _valid_content(own, is_valid)) is None:
                raise Unavailable(
                    f"{own} is not the {name} data set: it is unreadable, cut short or altered. "
                    f"Replace it with {url}, or remove it."
                )
            return content

    cached = cache_folder() / file
    if (content := _valid_content(cached, is_valid)) is not None:
        return content
    if os.environ.get("GRADNOISE_OFFLINE", "").lower() not in ("", "0", "false", "no"):
        reason = "GRADNOISE_OFFLINE forbids a download"
    else:
        try:
            return _download(url, cached, is_valid)
        except OSError as error:
            reason = f"the download failed ({error})"
    place = f"in {folder} (GRADNOISE_DATA)" if folder else "in a folder named by GRADNOISE_DATA"
    raise Unavailable(
        f"The {name} data set is not on this machine and {reason}. "
        f"Get {url} and put it {place} under the name {file}, or save it as {cached}."
    )


def _valid_content(path: Path, is_valid: Callable[[bytes], bool]) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return content if is_valid(content) else None


def _download(url: str, cached: Path, is_valid: Callable[[bytes], bool]) -> bytes:
    """Download beside `cached` and rename once valid, so that no reader sees a partial file."""
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent, ignore_cleanup_errors=True) as scratch:
        arrived = Path(scratch) / cached.name
        _fetch_unless_stalled(url, arrived)
        if (content := _valid_content(arrived, is_valid)) is None:
            raise OSError("the reply was cut short or is not the expected file")
        arrived.chmod(0o644)
        arrived.replace(cached)
    return content


def _fetch_unless_stalled(url: str, path: Path) -> None:
    """`fetch_file` takes no timeout, so it runs in a thread that is abandoned when no bytes arrive."""
    from sklearn.datasets import fetch_file

    failures: list[Exception] = []

    def work() -> None:
        try:
            fetch_file(url, folder=path.parent, local_filename=path.name, n_retries=0)
        except Exception as error:
            failures.append(error)

    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    received, deadline = 0, time.monotonic() + STALL_SECONDS
    while worker.is_alive():
        worker.join(0.05)
        if (size := _bytes_in(path.parent)) > received:
            received, deadline = size, time.monotonic() + STALL_SECONDS
        elif worker.is_alive() and time.monotonic() > deadline:
            raise TimeoutError(f"nothing arrived for {STALL_SECONDS:g} s")
    if failures:
        raise OSError(str(failures[0]) or type(failures[0]).__name__) from failures[0]


def _bytes_in(folder: Path) -> int:
    try:
        return sum(file.stat().st_size for file in folder.iterdir())
    except FileNotFoundError:  # The worker renamed its file between the listing and the stat.
        return 0
