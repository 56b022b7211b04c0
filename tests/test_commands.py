"""`gaitjax inspect`, `gaitjax images` and the flags of `gaitjax sweep`, as they are typed."""

import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from walk_tools import command as gaitjax

from gaitjax import images
from gaitjax.data import simulator


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return simulator.write(tmp_path_factory.mktemp("folders"), "folders", people=2, frames=60)


@pytest.fixture(scope="module")
def pickles(tmp_path_factory):
    root = tmp_path_factory.mktemp("pickles")
    return simulator.write(root, "opengait", people=2, views=[90], sequences=["nm-01"], frames=20)


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_inspect_counts_a_folder(folders, pickles):
    found = json.loads(gaitjax("inspect", folders, "--json")[1])
    expected = {"layout": "folders", "simulated": True, "subjects": 2, "sequences": 4, "frames": 240, "skipped": 0}
    assert found.items() >= (expected | {"without_label": []}).items()
    found = json.loads(gaitjax("inspect", pickles, "--json")[1])
    assert found.items() >= {"layout": "opengait", "frames": 40, "views": ["090"], "train": 1, "test": 1}.items()


def test_inspect_tells_what_a_run_would_stumble_on(tmp_path):
    for file in "ann/w/1.png", "bob/w/1.png", "cat/w/w.pkl", "ann/w/clip.avi", "partition.json":
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / "labels.csv").write_text("ID,age\nAnn,30\nBob,")
    status, printed, _ = gaitjax("inspect", tmp_path)
    assert status == 0
    for part in "person ann, walk w", "without label bob\n", "clip.avi", "w.pkl is not", "partition.json is not JSON":
        assert part in printed


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "info.txt",
            "ID,gender,age\n1,F,-\n2,M,35\n3,F,8",
            {"subjects": 3, "with_age": 2, "mean_age": 21.5, "female": 2, "male": 1},
        ),
        ("ID_list.csv", "train,test\n1,2\n,3", {"subjects": 3, "train": 1, "test": 2, "on_both_sides": []}),
        (
            "split.json",
            '{"TRAIN_SET": ["01"], "TEST_SET": ["1"]}',
            {"subjects": 1, "train": 1, "test": 1, "on_both_sides": ["1"]},
        ),
        ("GEI_IDList_test.txt", "00000007\n00000019\n", {"subjects": 2}),
    ],
)
def test_inspect_counts_a_list(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert json.loads(gaitjax("inspect", tmp_path / name, "--json")[1]) == expected


@pytest.mark.parametrize("command", [["inspect", "absent"], ["inspect", "absent.csv"], ["images", "absent", "out"]])
def test_a_missing_path_is_named_with_a_remedy(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    status, printed, message = gaitjax(*command)
    assert (status, printed, list(tmp_path.iterdir())) == (2, "", [])
    assert command[1] in message
    assert "Give the folder" in message or "Check the path" in message


def test_inspect_and_help_are_quick_and_import_no_array_library(folders, pickles):
    for arguments in ["--help"], ["inspect", folders], ["inspect", pickles], ["inspect", folders / "labels.csv"]:
        command = [sys.executable, "-X", "importtime", "-m", "gaitjax.cli", *arguments]
        # Processor time, which other work on the machine does not lengthen.
        before = sum(os.times()[2:4])
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert sum(os.times()[2:4]) - before < 0.5
        imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "argparse" in imported
        assert not imported & {"jax", "numpy", "tensorflow_datasets"}


def test_images_are_those_of_the_library(folders, tmp_path):
    status, printed, _ = gaitjax("images", folders, tmp_path, "--size", 64)
    assert (status, printed) == (0, f"Wrote the images of 4 SIMULATED walks to {tmp_path}\n")
    rows = {row["file"]: row for row in table(tmp_path / "hu_moments.csv")}
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.png")} == set(rows)
    assert len(rows) == 12

    frames, valid = images.align(simulator.walk(0, 1, take=2, frames=60))
    valid = images.whole_cycles(valid, images.gait_period(frames, valid))
    for kind in "gei", "afdei", "cei":
        expected, row = getattr(images, kind)(frames, valid), rows[f"{kind}/person002/walk2.png"]
        assert np.abs(np.asarray(Image.open(tmp_path / row["file"])) - 255 * np.asarray(expected)).max() <= 0.501
        moments = [float(row[f"hu{number}"]) for number in range(1, 8)]
        np.testing.assert_allclose(moments, images.hu_moments(expected), rtol=1e-3, atol=1e-9)
        assert (row["subject"], row["sequence"], row["kind"], row["simulated"]) == ("person002", "walk2", kind, "True")


def test_images_of_ready_made_geis_say_what_they_are(tmp_path):
    (tmp_path / "GEI").mkdir()
    Image.radial_gradient("L").save(tmp_path / "GEI/00000001.png")
    assert gaitjax("images", tmp_path / "GEI", tmp_path / "out", "--size", 16)[0] == 0
    assert [row["file"] for row in table(tmp_path / "out/hu_moments.csv")] == [
        "gei/00000001.png",
        "gei_edge/00000001.png",
    ]
    assert not (tmp_path / "out/SIMULATED").exists()
    assert "AFDEI needs frames" in gaitjax("images", tmp_path / "GEI", tmp_path / "out", "--kind", "afdei")[2]


def test_images_list_what_they_leave_out(folders, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    (shutil.copytree(folders / "person001/walk1", data / "=1+1") / "0007.png").write_text("damaged")
    (data / "still").mkdir()
    shutil.copy(data / "=1+1/0001.png", data / "still")
    status, _, notes = gaitjax("images", data, out, "--size", 64, "--kind", "gei", "--kind", "gei")
    assert status == 0
    assert "0007.png (damaged, or not an image). Replace or delete the file." in notes
    assert [(row["file"], row["subject"]) for row in table(out / "hu_moments.csv")] == [("gei/=1+1.png", "'=1+1")]
    assert {str(data / "=1+1/0007.png"), str(data / "still")} <= {row["path"] for row in table(out / "skipped.csv")}
    status, _, notes = gaitjax("images", data / "still", out, "--size", 64)
    assert status == 2
    assert "too few usable frames" in notes


@pytest.mark.parametrize(
    ("flag", "message"),
    [*((f"--size={size}", "from 16 to 512") for size in (-1, 0, 15, 513, 10**6)), ("--kind=gie", "'gie'. Choose from")],
)
def test_images_refuse_a_bad_flag_before_writing(folders, tmp_path, flag, message):
    status, _, printed = gaitjax("images", folders, tmp_path / "out", flag)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in printed


def test_images_write_neither_into_the_data_nor_over_other_files(folders, tmp_path):
    assert "inside the data" in gaitjax("images", folders, folders / "out")[2]
    (tmp_path / "thesis.txt").touch()
    assert "Choose a new folder" in gaitjax("images", folders, tmp_path)[2]
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_sweep_alone_takes_settings(monkeypatch, folders):
    calls = []
    monkeypatch.setattr("gaitjax.sweep.run", lambda *arguments, **options: calls.append((arguments, options)) or 1)
    flags = "--config=ou_isir:quick", "--workdir=out", "--config.seed", 3, "--seeds=2", "--config.data.path=a=b"
    assert gaitjax("sweep", *flags)[0] == 1
    overrides = {"seed": "3", "data.path": "a=b"}
    assert calls == [(("ou_isir:quick", "out"), {"overrides": overrides, "seeds": 2, "slurm": None})]
    assert "--seed is not an option" in gaitjax("sweep", *flags, "--seed=1")[2]
    with pytest.raises(SystemExit, match="2"):
        gaitjax("inspect", folders, "--config.seed=1")
