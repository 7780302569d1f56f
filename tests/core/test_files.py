import errno
import os
from pathlib import Path

import pytest

from linelens.core.errors import SettingsError
from linelens.core.files import check_output, replacing


@pytest.fixture
def held_open(tmp_path, monkeypatch):
    """An output that another program has open. Only Windows refuses to replace it, so elsewhere that is simulated."""
    path = tmp_path / "rows.csv"
    path.write_text("old")

    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    if os.name != "nt":
        monkeypatch.setattr(Path, "replace", refuse)
    with path.open():
        yield path


def test_work_is_kept_beside_an_output_that_is_open(held_open):
    for number in (2, 3):
        with pytest.raises(PermissionError, match=f"rows-{number}.csv"), replacing(held_open) as partial:
            partial.write_text(f"run {number}")
    found = {path.name: path.read_text() for path in held_open.parent.iterdir()}
    assert found == {"rows.csv": "old", "rows-2.csv": "run 2", "rows-3.csv": "run 3"}


def test_an_output_that_is_locked_already_stops_the_run_before_it_starts(held_open, monkeypatch):
    def locked(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "open", locked)
    with pytest.raises(SettingsError, match="open in another program"):
        check_output(held_open)


def test_a_full_disk_is_reported_with_the_path_and_leaves_the_old_file(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("old")
    with pytest.raises(OSError, match=r"rows\.csv"), replacing(path) as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no FIFOs.")
def test_a_pipe_is_no_output(tmp_path):
    os.mkfifo(tmp_path / "rows.csv")
    with pytest.raises(OSError, match="a pipe"):
        check_output(tmp_path / "rows.csv")
