import pytest

from talkprint.core.files import open_atomically, write_atomically


def test_failed_write_keeps_old_content_and_leaves_no_file(tmp_path):
    write_atomically(path := tmp_path / "cache/entry", b"old")
    with pytest.raises(KeyboardInterrupt), open_atomically(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert {entry: entry.read_bytes() for entry in path.parent.iterdir()} == {path: b"old"}


def test_private_file_and_directory_modes(tmp_path):
    write_atomically(path := tmp_path / "cache/entry", b"")
    assert [entry.stat().st_mode & 0o777 for entry in (path, path.parent)] == [0o600, 0o700]


def test_error_names_target_path(tmp_path):
    with pytest.raises(FileNotFoundError) as error, open_atomically(tmp_path / "absent/a.srt"):
        pass
    assert error.value.filename == str(tmp_path / "absent/a.srt")
