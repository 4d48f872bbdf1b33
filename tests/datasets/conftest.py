import pytest

from gradnoise.datasets import load


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and load it."""

    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, **options)

    return read
