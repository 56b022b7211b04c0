"""What the first release stored opens whole, and gives the answers that it gave then. See sample_runs.py.

A prepared dataset and a training-free gallery of that release are beside their other tests.
"""

import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest
from walk_tools import command, saved

import gaitjax
from gaitjax import sweep
from gaitjax.errors import InputError

CONFIG = str(Path(__file__).with_name("sample_runs.py"))


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The answers of then. The sample lies in the current folder, with its walks as frames."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).with_name("runs_format_1.tar.xz")) as sample:
        sample.extractall(filter="data")
    with np.load("walks.npz") as walks:
        for name, masks in walks.items():
            saved(Path("walks", name), masks)
    return json.loads(Path("answers.json").read_text())


def assert_as_then(now, then):
    """An answer may have gained fields. Another processor may round differently."""
    nearly = jax.tree.map(lambda leaf: pytest.approx(leaf, rel=1e-3, abs=1e-3) if type(leaf) is float else leaf, then)
    assert all(now[key] == nearly[key] for key in then if key != "path"), (now, then)


def test_released_runs_predict_as_they_did(released):
    assert len(released["predict"]) == 5  # years, and four classifiers on two networks' fused and selected features
    for run, then in released["predict"].items():
        assert_as_then(gaitjax.predict(run, "walks/probe")[0], then)


def test_a_released_identity_run_serves_its_old_gallery_and_a_new_one(released):
    for name in "ann", "bob":
        gaitjax.enroll("new", name, f"walks/{name}", run="identity")
    for gallery in "gallery", "new":
        assert_as_then(gaitjax.identify(gallery, "walks/probe", run="identity")[0], released["identify"])


def test_a_released_sweep_is_finished_without_training_and_gives_the_same_table(released, monkeypatch):
    monkeypatch.setattr("gaitjax.evaluation.plots.figures", lambda results: [])
    monkeypatch.setattr("gaitjax.trials.fit_named", lambda name, *_: pytest.fail(f"{name} was fitted again"))
    Path("sweep/variants/base/seed0/results.json").unlink()
    for now, then in zip(sweep.rows(CONFIG, "sweep"), released["sweep"], strict=True):
        assert_as_then(now, then)
    assert json.loads(Path("sweep/sweep.json").read_text()) == {"format": 1}


def test_a_run_or_a_sweep_from_a_newer_release_is_refused_and_left_alone(released):
    def contents():
        return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    for file in "years/run.json", "identity/run.json", "sweep/sweep.json":
        Path(file).write_text('{"format": 2}')
    before = contents()
    for arguments in (
        ("predict", "--run", "years", "walks/probe"),
        ("enroll", "--run", "identity", "gallery", "cat", "walks/probe"),
        ("export", "--run", "years", "model.jax"),
    ):
        refusal = f"error: {arguments[2]} has format 2, from a newer gaitjax. Upgrade to open it.\n"
        assert command(*arguments) == (2, "", refusal)
    with pytest.raises(InputError, match="sweep has format 2, from a newer gaitjax"):
        sweep.rows(CONFIG, "sweep")
    assert contents() == before
