"""Output checks, atomic writes and locks."""

import os
import stat

import pytest

import faultsift as fs
from faultsift.errors import OutputError
from faultsift.files import check_output, hold_lock, open_atomic


def test_open_atomic_keeps_old_content_and_removes_temporary_file_on_failure(tmp_path):
    (path := tmp_path / "result").write_text("old")

    def write_and_fail():
        with open_atomic(path) as stream:
            stream.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(OutputError, match="No space left"):
        write_and_fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
def test_open_atomic_preserves_mode_during_and_after_write(tmp_path, tone_model, mode):
    (path := tmp_path / "model.fsm").touch()
    path.chmod(mode)
    with open_atomic(path):
        assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [mode, mode]
    fs.load(tone_model).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_check_output_detects_input_through_symlink(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to("input")
    with pytest.raises(OutputError, match="one of the inputs"):
        check_output(tmp_path / "link", [tmp_path / "input"])


def test_hold_lock_rejects_second_holder_until_released(tmp_path):
    path = tmp_path / "new" / "lock"
    for _ in range(2):
        with hold_lock(path, "first"), pytest.raises(OutputError, match="second"):
            hold_lock(path, "second").__enter__()
