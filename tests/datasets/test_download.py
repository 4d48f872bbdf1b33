"""Downloads from a server on loopback, and the cache."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gradnoise.datasets import download, load
from gradnoise.datasets.catalogue import CATALOGUE, Entry
from gradnoise.datasets.errors import Unavailable
from gradnoise.datasets.posteriors import Files
from gradnoise.datasets.preparation import load_entry, values_digest

CONTENT = b"2 1:0.5 2:-1\n1 2:0.25\n"
X = [[0.5, -1, 0], [0, 0.25, 0]]
CHECKS = {
    "sha256": hashlib.sha256(CONTENT).hexdigest(),
    "values_sha256": values_digest(np.array(X), np.array([2.0, 1.0])),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADNOISE_OFFLINE", "1")
    monkeypatch.setenv("GRADNOISE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.reply is None:
            self.server.finished.wait(10)
            self.server.hung_up.set()
            return
        status, body, length = self.server.first.pop() if self.server.first else self.server.reply
        self.send_response(status)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(params=CHECKS)
def server(request, monkeypatch, cache):
    """Serves the catalogue entry "tiny", which is validated by its bytes or by its values."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.reply, server.finished = [], (200, CONTENT, len(CONTENT)), threading.Event()
    server.hung_up, server.first = threading.Event(), []
    server.url = f"http://127.0.0.1:{server.server_port}"
    check = {request.param: CHECKS[request.param]}
    monkeypatch.setitem(
        CATALOGUE, "tiny", Entry("logistic", 2, 3, "y", "", "", f"{server.url}/a/tiny_scale", **check)
    )
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GRADNOISE_OFFLINE")
    monkeypatch.delenv("GRADNOISE_DATA", raising=False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.finished.set()
    server.shutdown()
    server.server_close()


def test_download_once(server, cache):
    for _ in range(2):
        data = load("tiny")
        assert (data.X.tolist(), data.y.tolist(), data.positive) == (X, [1, 0], "2")
    assert server.requests == ["/a/tiny_scale"]
    assert [(file.name, file.read_bytes()) for file in cache.iterdir()] == [("tiny_scale", CONTENT)]


def test_the_default_cache_is_the_documented_one(tmp_path, monkeypatch):
    monkeypatch.delenv("GRADNOISE_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert download.cache_folder() == Path.home() / ".cache" / "gradnoise"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert download.cache_folder() == tmp_path / "gradnoise"


def test_mirror(server):
    load_entry("tiny", mirror=f"{server.url}/b/")
    assert server.requests == ["/b/tiny_scale"]


@pytest.mark.parametrize(
    "reply",
    [
        (200, CONTENT[:-2], len(CONTENT)),
        (200, CONTENT[:-2], None),
        (200, CONTENT.replace(b"0.5", b"0.6"), None),
        (200, b"<html>Sign in</html>", None),
        (200, b"", None),
        (404, b"", None),
    ],
)
def test_a_bad_reply_does_not_poison_the_cache(server, cache, reply):
    good, server.reply = server.reply, reply
    with pytest.raises(Unavailable, match=r"download failed.*GRADNOISE_DATA under the name tiny_scale"):
        load("tiny")
    assert (list(cache.iterdir()), len(server.requests)) == ([], 3)
    server.reply = good
    assert load("tiny").X.tolist() == X


def test_a_passing_failure_is_retried(server):
    server.first = [(200, CONTENT[:5], len(CONTENT)), (503, b"", None)]
    assert (load("tiny").X.tolist(), len(server.requests)) == (X, 3)


def test_a_silent_server_is_given_up(server, cache, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", (0.1, 0.2))
    server.reply = None
    with pytest.raises(Unavailable, match=r"timed out.*0\.2"):
        load("tiny")
    assert not server.hung_up.is_set()
    assert list(cache.iterdir()) == []


def test_a_damaged_cache_is_replaced(server, cache):
    cache.mkdir()
    (cache / "tiny_scale").write_bytes(CONTENT[:-2])
    assert load("tiny").X.tolist() == X
    assert (cache / "tiny_scale").read_bytes() == CONTENT


def test_the_users_folder_comes_first_and_is_validated(server, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADNOISE_DATA", str(tmp_path))
    (tmp_path / "tiny_scale").write_bytes(CONTENT.replace(b"\n", b"\r\n"))
    assert load("tiny").X.tolist() == X
    (tmp_path / "tiny_scale").write_bytes(CONTENT[:-2])
    with pytest.raises(Unavailable, match="is not the tiny data set"):
        load("tiny")
    assert server.requests == []


def test_offline(server, monkeypatch):
    monkeypatch.setenv("GRADNOISE_OFFLINE", "1")
    with pytest.raises(Unavailable, match=r"GRADNOISE_OFFLINE forbids.*/a/tiny_scale"):
        load("tiny")
    assert server.requests == []


def test_a_posteriors_files_are_downloaded_checked_and_cached(server, cache):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(
            "a.json", '[{"b[1]": [1], "b[2]": [2], "s": [3]}, {"b[1]": [4], "b[2]": [5], "s": [6]}]'
        )
    content = archive.getvalue()
    server.reply = 200, content, len(content)
    entry = Files("tiny", "model", "0" * 64, hashlib.sha256(content).hexdigest())
    for _ in range(2):
        draws = entry.load_draws(server.url)
        assert {site: x.tolist() for site, x in draws.items()} == {"b": [[1, 2], [4, 5]], "s": [3, 6]}
    assert server.requests == ["/reference_posteriors/draws/draws/tiny-model.json.zip"]
    with pytest.raises(Unavailable, match="not the expected file"):
        entry.load_data(server.url)
    assert [path.name for path in cache.iterdir()] == ["tiny-model.json.zip"]
