import pytest

from goalseg.logs import ReadOptions, read_log


@pytest.fixture
def read(tmp_path):
    """Read some text or bytes as a file."""

    def read(content, name="input.log", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path, ReadOptions(**options))

    return read
