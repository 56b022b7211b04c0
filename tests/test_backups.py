"""Backups of a workdir. tests/test_notebooks.py loses a run in the middle of training, and resumes it from one."""

import os
import zipfile
from unittest import mock

import pytest

from gaitjax.backups import backed_up


@pytest.mark.parametrize(("damaged", "restored"), [([], "3"), (["odd"], "2"), (["even"], "3"), (["even", "odd"], None)])
def test_the_newest_whole_backup_is_restored(tmp_path, damaged, restored):
    drive = tmp_path / "drive"
    for step in "123":
        with backed_up(tmp_path / "old", drive, 10):
            (tmp_path / "old").mkdir(exist_ok=True)
            (tmp_path / "old" / "state").write_text(step * 50)
    for file in (drive / f"{name}.zip" for name in damaged):
        file.write_bytes(file.read_bytes().replace(b"2" * 50, bytes(50)).replace(b"3" * 50, bytes(50)))
    with backed_up(tmp_path / "new", drive, 10):
        assert [file.read_text()[0] for file in tmp_path.glob("new/state")] == list(restored or "")


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_backup_that_was_interrupted_gives_way_to_the_one_before(tmp_path, fault):
    drive, state = tmp_path / "drive", tmp_path / "old" / "state"
    with backed_up(state.parent, drive, 10):
        state.parent.mkdir()
        state.write_text("first")
    failing = mock.patch.object(zipfile.ZipFile, "write", side_effect=fault)
    with failing, pytest.raises(fault), backed_up(state.parent, drive, 10):
        state.write_text("second")
    with backed_up(tmp_path / "new", drive, 10):
        assert (tmp_path / "new" / "state").read_text() == "first"


def test_a_backup_never_replaces_a_workdir_that_is_still_there(tmp_path):
    state = tmp_path / "run" / "state"
    with backed_up(state.parent, tmp_path / "drive", 10):
        state.parent.mkdir()
        state.write_text("older")
    state.write_text("newer")
    with backed_up(state.parent, tmp_path / "drive", 10):
        assert state.read_text() == "newer"


def test_a_checkpoint_that_is_replaced_during_a_backup_is_not_lost(tmp_path, monkeypatch):
    def replace_then_link(source, target):
        if old.exists():
            old.rename(old.with_name("epoch_2"))
        link(source, target)

    old, link = tmp_path / "run" / "epoch_1", os.link
    old.parent.mkdir()
    old.touch()
    monkeypatch.setattr(os, "link", replace_then_link)
    with backed_up(old.parent, tmp_path / "drive", 10):
        pass
    with zipfile.ZipFile(tmp_path / "drive" / "odd.zip") as archive:
        assert archive.namelist() == ["epoch_2"]


def test_an_empty_workdir_is_restored_too(tmp_path):
    with backed_up(tmp_path / "old", tmp_path / "drive", 10):
        (tmp_path / "old").mkdir()
        (tmp_path / "old" / "state").write_text("kept")
    (tmp_path / "new").mkdir()
    with backed_up(tmp_path / "new", tmp_path / "drive", 10):
        assert (tmp_path / "new" / "state").read_text() == "kept"
