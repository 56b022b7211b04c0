"""The notebooks run as they are written, at a small size. Colab is a mock, and a folder stands in for Drive."""

import csv
import io
import logging
import os
import shutil
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import matplotlib.pyplot as plt
import nbformat
import pytest
from packaging.requirements import Requirement

from gaitjax import checkpoints, runtime
from gaitjax.data import passwords, simulator
from gaitjax.stages import training

ROOT = Path(__file__).parents[1]
TINY = {
    "data.size": 16,
    "simulated.people": 24,
    "simulated.frames": 16,
    "protocol.folds": 0,
    "protocol.per_view": False,
    "heads.cnn.model.widths": (4,),
    "heads.cnn.model.hidden": 8,
    "heads.cnn.epochs": 5,
}

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def run(name, only=None, **parameters):
    """The names that a notebook defines. `parameters` replace those of its first cell, and `only` lists cells' tags."""
    names = {"display": mock.Mock()}
    for cell in nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells:
        tags = set(cell.metadata.get("tags", ()))
        if cell.cell_type == "code" and (only is None or tags & {"parameters", *only}):
            exec(compile(cell.source, f"{name}, {cell.id}", "exec"), names)
            if "parameters" in tags:
                assert parameters.keys() <= names.keys()
                names |= parameters
    return SimpleNamespace(**names)


def titles():
    return [plt.figure(number).get_suptitle() for number in plt.get_fignums()]


def losses(found):
    (stages,) = found.results["stages"].values()
    return stages["heads/cnn"]["curves"]["loss"]["lines"]["training"]


@pytest.fixture(autouse=True)
def kernel(tmp_path, monkeypatch):
    """An empty working folder, and afterwards the process as it was."""
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAITJAX_CACHE", os.environ["GAITJAX_CACHE"])
    monkeypatch.setattr(logging, "basicConfig", mock.Mock())
    levels = {logger: logger.level for logger in map(logging.getLogger, ("gaitjax", "gaitjax.study"))}
    yield
    plt.close("all")
    for logger, level in levels.items():
        logger.setLevel(level)


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """Drive's functions, TensorBoard's server and pip only record their calls."""
    fake, real_run = mock.Mock(), subprocess.run
    fake.pip.return_value = subprocess.CompletedProcess([], 0, "", "")
    fake.parameters = {"SOURCE": str(ROOT), "MOUNT": str(tmp_path / "drive")}
    fake.folder = tmp_path / "drive" / "MyDrive" / "gaitjax"
    monkeypatch.setitem(sys.modules, "google.colab", fake)
    monkeypatch.setattr("tensorboard.notebook", fake.tensorboard)
    monkeypatch.setattr(subprocess, "run", lambda line, **kw: (fake.pip if "pip" in line else real_run)(line, **kw))
    return fake


@pytest.mark.parametrize("file", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda file: file.stem)
def test_notebooks_are_valid_and_stored_without_outputs(file):
    notebook = nbformat.read(file, nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_the_background_rises_with_the_class_and_one_pixel_reads_it():
    found = run("energy_images", PEOPLE=160)  # more would start worker processes
    backgrounds = [float(image.min()) for image in found.as_printed.values()]
    assert backgrounds == sorted(set(backgrounds))
    assert found.accuracy["gaitjax"] < 2 / 18 < 4 / 18 < found.accuracy["Eq. 9 as printed"]
    assert ["simulated" in title for title in titles()] == [True] * 4


def test_the_searches_get_equal_work_and_the_sweep_is_drawn_as_it_is_written():
    settings = {"simulated.people": 12, "simulated.views": ("090",), "simulated.frames": 16, "data.size": 32}
    settings |= {"encoder.select.population": 6, "encoder.select.iterations": 3}
    found = run("selection_and_sweep", SETTINGS=settings, SEARCHES=["mfo", "random"], SEEDS=1)
    assert [len(selector.curve_) for selector in found.selectors.values()] == [4, 4]
    assert not set(found.people) & set(found.study.subjects[found.study.splits[0].test])
    with Path(found.WORKDIR, "sweep.csv").open() as file:
        written = {row["variant"]: 100 * float(row["accuracy"]) for row in list(csv.DictReader(file))[1:]}
    points = [line.get_xdata()[0] for line in found.scores.lines if line.get_marker() == "o"]
    assert dict(zip([label.get_text() for label in found.scores.get_yticklabels()], points, strict=True)) == written
    assert written.keys() == {"mfo", "random", "none"}
    assert ["simulated" in title for title in titles()] == [True] * 3


def test_a_new_runtime_goes_on_from_drive_to_the_same_result(colab, tmp_path, monkeypatch):
    def on_a_new_runtime(name, **parameters):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        return run("colab", SETTINGS=TINY, **parameters)

    def save_then_disconnect(folder, tree):
        save(folder, tree)
        if folder.name.startswith("epoch_"):
            epochs.append(int(folder.name.removeprefix("epoch_")))
        deadline = time.monotonic() + 60
        while epochs == [1, 2] and not uploaded:
            assert time.monotonic() < deadline, "no backup was made during training"
            time.sleep(0.02)
            for file in colab.folder.glob("first/*.zip"):
                with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(whole := file.read_bytes())) as archive:
                    if any("/epoch_000002/" in name for name in archive.namelist()):
                        uploaded[file] = whole
                        raise KeyboardInterrupt

    save, epochs, uploaded = checkpoints.save, [], {}
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with monkeypatch.context() as elsewhere:
        elsewhere.delitem(sys.modules, "google.colab")
        uninterrupted = on_a_new_runtime("laptop")
    assert not colab.mock_calls

    monkeypatch.setattr(checkpoints, "save", save_then_disconnect)
    with pytest.raises(KeyboardInterrupt):
        on_a_new_runtime("lost", MINUTES_BETWEEN_BACKUPS=0.003, **colab.parameters)
    # A disconnect runs no `finally`, and leaves the next backup half uploaded.
    ((kept, whole),) = uploaded.items()
    for name in ("even.zip", "odd.zip"):
        kept.with_name(name).write_bytes(whole if name == kept.name else whole[: len(whole) // 2])
    shutil.rmtree(tmp_path / "lost" / "runs")

    monkeypatch.setattr(simulator, "walk", mock.Mock(side_effect=AssertionError("prepared again")))
    resumed = on_a_new_runtime("new", **colab.parameters)
    assert epochs == [1, 2, 3, 4]
    assert resumed.results["metrics"] == pytest.approx(uninterrupted.results["metrics"])
    assert losses(resumed) == pytest.approx(losses(uninterrupted), rel=1e-4)
    assert len(set(losses(resumed))) == 5

    colab.tensorboard.start.assert_called_with(f"--logdir {resumed.workdir.parent.name}")
    assert runtime.cache_folder() == colab.folder / "cache"
    assert list(runtime.cache_folder().glob("gait_walks/*/*/metadata.json"))
    assert not Path(resumed.jax.config.values["jax_compilation_cache_dir"]).is_relative_to(colab.folder)
    assert "SIMULATED" in (colab.folder / "first" / "report.html").read_text()
    assert "SIMULATED" in resumed.display.call_args.args[0]["text/html"]
    assert [call[0] for call in colab.drive.mock_calls[-2:]] == ["flush_and_unmount", "mount"]


@pytest.mark.parametrize(
    ("source", "given"), [(str(ROOT), str(ROOT)), ("file:///clone", "git+file:///clone"), ("git+file:///a",) * 2]
)
def test_pip_keeps_the_runtimes_jax_and_what_the_kernel_has_imported(colab, tmp_path, monkeypatch, source, given):
    (tmp_path / "libtpu-0.0.1.dist-info").mkdir()
    (tmp_path / "libtpu-0.0.1.dist-info" / "METADATA").write_text("Name: libtpu\nVersion: 0.0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    run("colab", only=["install"], **colab.parameters | {"SOURCE": source})
    alone, rest = (call.args[0][5:] for call in colab.pip.call_args_list)
    assert alone == ["--no-deps", given]
    kept = "jax", "jaxlib", "libtpu", "matplotlib", "numpy", "pillow", "protobuf"
    assert {f"{name}=={metadata.version(name)}" for name in kept} <= set(rest)
    names = {Requirement(need).name for need in rest}
    assert "flax" in names and not names & {"gaitjax", "pytest"}


@pytest.mark.parametrize("version", ["0.7.2", "99.0"])
def test_an_unsupported_jax_is_named_before_any_dependency_changes(colab, monkeypatch, version):
    monkeypatch.setattr(metadata, "version", lambda name: version)
    with pytest.raises(RuntimeError, match=f"has JAX {version}, and gaitjax needs jax.*>=0.*Change runtime type"):
        run("colab", only=["install"], **colab.parameters)
    assert ["--no-deps" in call.args[0] for call in colab.pip.call_args_list] == [True]


@pytest.mark.parametrize("source", ["", "gaitjax"])
def test_a_source_that_is_no_clone_or_url_never_reaches_pip(colab, source):
    with pytest.raises(RuntimeError, match="Set it to gaitjax's git URL"):
        run("colab", only=["install"], **colab.parameters | {"SOURCE": source})
    colab.pip.assert_not_called()


def test_the_password_that_is_typed_reaches_the_archives(monkeypatch):
    monkeypatch.setenv(passwords.VARIABLE, "")
    monkeypatch.setattr("getpass.getpass", lambda prompt: "typed")
    run("colab", only=["install", "folders"], ASK_FOR_PASSWORD=True)
    assert passwords.ask("walks.7z") == "typed"


def test_pips_own_complaint_is_shown(colab):
    colab.pip.return_value = subprocess.CompletedProcess([], 1, "", "no such repository")
    with pytest.raises(RuntimeError, match="no such repository"):
        run("colab", only=["install"], **colab.parameters)
