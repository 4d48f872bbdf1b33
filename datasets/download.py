"""A catalogue file is found in the user's folder or in the cache, or else pooch downloads it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from platformdirs.unix import Unix

from .errors import Unavailable

STALL_SECONDS = (10.0, 30.0, 60.0)  # how long each attempt waits for more data


def cache_folder() -> Path:
    """Name the folder that keeps downloads. Its default follows the XDG convention on every system."""
    if chosen := os.environ.get("GRADNOISE_CACHE"):
        return Path(chosen).expanduser()
    return Unix("gradnoise").user_cache_path


def fetch(name: str, url: str, is_valid: Callable[[bytes], bool], collection: str = "") -> bytes:
    """Get the content of the file at `url`. Only content that `is_valid` is returned or cached.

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
        try:
            return _download(url, cached, is_valid)
        except (OSError, ValueError) as error:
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
    """Download `url` to `cached`. pooch retries after a failure, and moves only a whole file into place."""
    import pooch  # Deferred, because most runs download nothing.

    waits = iter(STALL_SECONDS)

    def download_and_check(url: str, output: str, cache: Any) -> None:
        """pooch can check only a hash of the bytes, and for some files only the values are known."""
        pooch.HTTPDownloader(timeout=next(waits))(url, output, cache)
        if not is_valid(Path(output).read_bytes()):
            raise ValueError("the reply was cut short or is not the expected file")

    if cached.exists() and _valid_content(cached, is_valid) is None:
        cached.unlink(missing_ok=True)
    pooch.get_logger().setLevel("WARNING")
    cache = pooch.Pooch(
        cached.parent, "", {cached.name: None}, {cached.name: url}, retry_if_failed=len(STALL_SECONDS) - 1
    )
    return Path(cache.fetch(cached.name, downloader=download_and_check)).read_bytes()
