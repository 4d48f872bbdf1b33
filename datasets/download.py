"""Finding a catalogue file in the user's folder, in the cache, or by downloading it."""

import os
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from platformdirs.unix import Unix

from .errors import Unavailable

STALL_SECONDS = (10.0, 30.0, 60.0)  # how long each attempt waits for more data
PAUSE_SECONDS = 1.0


def cache_folder() -> Path:
    """The folder that keeps downloads. Its default follows the XDG convention on every system."""
    if chosen := os.environ.get("GRADNOISE_CACHE"):
        return Path(chosen).expanduser()
    return Unix("gradnoise").user_cache_path


def fetch(name: str, url: str, is_valid: Callable[[bytes], bool], collection: str = "") -> bytes:
    """The content of the file at `url`. Only content that `is_valid` is returned or cached.

    In the user's folder, it may also lie in a subfolder that is named after its `collection`.
    """
    file = url.rsplit("/", 1)[1]
    if folder := os.environ.get("GRADNOISE_DATA"):
        places = (Path(folder).expanduser() / inner / file for inner in ("", collection))
        if own := next(filter(Path.is_file, places), None):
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
        for attempt, seconds in enumerate(STALL_SECONDS):
            time.sleep(attempt * PAUSE_SECONDS)
            try:
                return _download(url, cached, is_valid, seconds)
            except TimeoutError:
                reason = f"the download failed (nothing arrived for {seconds:g} s)"
            except (OSError, HTTPException) as error:
                reason = f"the download failed ({error})"
                if isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429):
                    break  # the server would only refuse again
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


def _download(url: str, cached: Path, is_valid: Callable[[bytes], bool], seconds: float) -> bytes:
    """Download `url` to `cached`. The file is renamed into place, so no other process sees half of it."""
    cached.parent.mkdir(parents=True, exist_ok=True)
    with urlopen(url, timeout=seconds) as reply:
        content = reply.read()
    if not is_valid(content):
        raise OSError("the reply was cut short or is not the expected file")
    with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
        temporary = Path(scratch) / cached.name
        temporary.write_bytes(content)
        temporary.replace(cached)
    return content
