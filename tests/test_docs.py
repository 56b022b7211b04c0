"""The manual's examples run as they are written, on simulated stand-ins for the reader's files, and its links hold."""

import logging
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from doc_tools import CONFIGS, PAGES, ROOT, commands, name_of, prose, python_blocks
from walk_tools import command, filmed

from gaitjax import config, console, experiment, main, parts, runtime, stages, sweep
from gaitjax.data import simulator
from gaitjax.errors import InputError
from gaitjax.models import backbones
from gaitjax.prediction import predict
from gaitjax.stage import Examples, fixed
from gaitjax.sweep.variants import load_variants

# Training has its own tests. Here it only has to accept what the examples ask of it, so it is cut to the least.
SHRUNK = {
    "ou_isir": {"data.size": 32, "protocol.folds": 0, "heads.cnn": parts.part(stages.knn)},
    "gei_classifiers": {"simulated.people": 8, "simulated.views": ("090",), "data.size": 32, "encoder.order": "scale"},
}
CLIPS = {"door": 1, "walk": 1, "ann": 1, "ann_monday": 1, "ann_tuesday": 2, "bob": 3}
X = np.random.default_rng(0).normal(size=(60, 6)).astype(np.float32)
Y, PEOPLE = np.arange(60) % 3, np.arange(60) // 6
X[:, :3] += 5 * np.eye(3, dtype=np.float32)[Y]
EXAMPLES = Examples(X, Y, PEOPLE, 3)


def load_shrunk(name, overrides=None, load=config.load):
    return load(name, SHRUNK.get(name.partition(":")[0], {}) | dict(overrides or {}))


@pytest.fixture(autouse=True)
def process_left_as_it_is(monkeypatch):
    monkeypatch.setattr(runtime, "configure", mock.create_autospec(runtime.configure))
    monkeypatch.setattr(logging.getLogger("gaitjax"), "level", logging.NOTSET)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A folder with the files and runs that the manual names."""
    folder = tmp_path_factory.mktemp("reader")
    data = simulator.write(folder / "OUMVLP", "ou_mvlp", people=8, views=[90], sequences=["00"], frames=32)
    (folder / "my_walks").symlink_to(data)
    for name in "CASIA-A", "CASIA-B":
        shutil.make_archive(folder / name, "zip", data)
    for number in set(CLIPS.values()):
        filmed(folder / f"{number}.mkv", simulator.walk(0, number))
    for name, number in CLIPS.items():
        os.link(folder / f"{number}.mkv", folder / f"{name}.mp4")
    experiment.run(load_shrunk("ou_isir", {"data.path": data}), folder / "runs/age")
    small = {"simulated.people": 4, "simulated.views": ("090",), "data.size": 32, "images.width": 0}
    experiment.run(config.load("gei_identity", small), folder / "runs/identity")
    return folder


@pytest.fixture
def reader(stand_ins, tmp_path, monkeypatch):
    """A working folder of one's own, with those files in it."""
    for path in stand_ins.iterdir():
        shutil.copytree(path, tmp_path / "runs") if path.name == "runs" else (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "load", load_shrunk)


def run(page, blocks=slice(None), **given):
    """The names that a page's Python examples define, from those that it takes as `given`."""
    for code in python_blocks(ROOT / page)[blocks]:
        exec(compile(code, page, "exec"), given)
    return given


def age():
    found = run("docs/age.md", raw_frames=simulator.walk(0, 1))
    assert found["fused"].shape == (100, 100) and found["cei"].max() > 0.5


def api():
    assert (run("docs/api.md", X=X, y=Y, people=PEOPLE)["predicted"] == Y).mean() > 0.9


def backbones_():
    try:
        backbones.pretrained("mobilenet_v2", (96, 66))
    except InputError as error:
        pytest.skip(str(error))
    found = {}

    def traced(images):  # one operation at a time, the network would compile a hundred programs
        found.update(run("docs/backbones.md", images=images, photographs=images))
        return found["features"], found["logits"]

    features, logits = jax.eval_shape(traced, np.zeros((2, 96, 66, 3), np.float32))
    assert features.shape == (2, 1280) and logits.shape == (2, 1000)


def classifiers():
    views = np.arange(60) % 2
    given = {"jax": jax, "jnp": jax.numpy, "x": X, "queries": X, "one_hot_targets": np.eye(3)[Y]}
    given |= {"x_train": X, "y_train": Y, "x_test": X, "gallery": X, "subjects": Y, "views": views}
    given |= {"probes": X, "probe_subjects": Y, "probe_views": views, "probe_conditions": np.full(60, "bg")}
    found = run("docs/classifiers.md", **given)
    assert found["scores"].shape == (5, 60, 3) and (found["labels"] == Y).all()


def configs():
    found = run("docs/configs.md")
    assert found["results"]["seed"] == 1 and re.fullmatch(r"\d+-\d+", found["answers"][0]["label"])


def data():
    found = run("docs/data.md")
    assert found["rate"] == 25 and found["pixels"].ndim == 3 and len(found["walks"]) == 8


def export():
    assert command("export", "--run", "runs/age", "age.jax")[0] == 0
    run("docs/export.md", slice(1, None))  # which writes the rows
    found = run("docs/export.md", slice(1))
    assert len(found["labels"]) == 2 and predict("runs/age", "door.mp4", mirror=False)[0]["label"] == found["labels"][0]


def fusion():
    halves = {"first_encoder": fixed(lambda x: x[:, ::2]), "second_encoder": fixed(lambda x: x[:, 1::2])}
    model = run("docs/fusion.md", **halves)["model"]
    assert model.apply(model.fit(jax.random.key(0), EXAMPLES, EXAMPLES.take(slice(0))), X).shape == (60, 3)


def identify():
    assert run("docs/identify.md")["walk"]["candidates"][0]["name"] == "ann"


def selection():
    sides = {"train": EXAMPLES.take(slice(36)), "validation": EXAMPLES.take(slice(36, None))}
    found = run("docs/selection.md", X=X, y=Y, people=PEOPLE, **sides)
    assert found["selector"].support_[:3].any() and found["masks"][:, :3].any(axis=1).all()
    np.testing.assert_allclose(found["found"].best, 0.7, atol=0.05)


def sweeps():
    found = run("docs/sweeps.md")
    assert [row["runs"] for row in found["rows"] if row["ablation"] == "kernels"] == [3, 3, 3]


def video():
    found = run("docs/video.md")
    assert found["walk"].direction == "left" and len(found["masks"]) > 30


def simulated():
    found = run("datasets/simulated.md")
    assert found["frames"].shape == (48, 128, 96) and found["film"].shape == (64, 128, 96, 3)
    assert len(list(Path("walkers").glob("*/*/*"))) == 16


READINGS = (
    api,
    age,
    backbones_,
    classifiers,
    configs,
    data,
    export,
    fusion,
    identify,
    selection,
    sweeps,
    video,
    simulated,
)


@pytest.mark.parametrize("page", [*filter(python_blocks, PAGES)], ids=name_of)
def test_python_examples_run(page, reader):
    readings = {reading.__name__.rstrip("_"): reading for reading in READINGS}
    readings.get(page.stem, lambda: run(name_of(page)))()


def halves():
    return next(code for code in python_blocks(ROOT / "docs/configs.md") if code.startswith("# halves.py"))


def test_the_sixth_paper_trains_predicts_and_declares_a_sweep(tmp_path):
    file = tmp_path / "halves.py"
    file.write_text(halves() + python_blocks(ROOT / "docs/sweeps.md")[0])
    results = experiment.run(
        config.load(str(file), {"simulated.people": 100, "simulated.frames": 16}), tmp_path / "run"
    )
    assert results["metrics"]["accuracy"] > results["baseline"]["accuracy"] + 0.1
    walks = simulator.write(tmp_path / "walks", "folders", people=1, seed=1)
    with pytest.raises(InputError, match="--config"):
        predict(tmp_path / "run", [walks])
    assert {answer["label"] for answer in predict(tmp_path / "run", [walks], config_file=str(file))} <= {"F", "M"}
    assert "fusion/plain" in [variant.label for variant in load_variants(str(file), {})]


def filled_in(words):
    """A synopsis as a command: with all of its options, and a shipped config for its placeholders."""
    examples = {"--config=NAME": "--config=ou_isir", "--config.KEY=VALUE": "--config.seed=1"}
    return [examples.get(word, word) for word in (word.strip("[]").removesuffix("...") for word in words) if word]


@pytest.mark.parametrize("page", [*filter(commands, PAGES + CONFIGS)], ids=name_of)
def test_commands_name_flags_and_settings_that_exist(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("halves.py").write_text(halves())
    monkeypatch.setattr(sweep, "run", lambda name, workdir, overrides, **_: int(not load_variants(name, overrides)))
    for words in map(filled_in, commands(page)):
        if words[:2] == ["python", "-m"]:
            assert main.main([*words[3:], "--print-config"]) == 0, words
        elif words[0] == "python":  # a benchmark, which cannot be imported without its peers
            source = (ROOT / words[1]).read_text()
            assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == []
        elif words[1] == "sweep":
            assert command(*words[1:])[::2] == (0, ""), words
        else:
            with mock.patch.object(console, "guarded", return_value=0):
                assert command(*words[1:])[0] == 0, words


def without_training(page):
    """Its commands but for training, what needs that training's run, and synopses."""
    lines = [words[1:] for words in commands(page) if words[0] == "gaitjax" and words[1] != "sweep"]
    return [words for words in lines if not {"runs/halves", "DIR", "[--config"} & {*words}]


@pytest.mark.parametrize("page", [*filter(without_training, PAGES)], ids=name_of)
def test_commands_that_train_nothing_run(page, reader):
    for words in without_training(page):
        status, printed, notes = command(*words)
        assert status == 0 and printed, (words, notes)


def test_settings_that_are_mentioned_in_passing_exist():
    def keys(section, prefix=""):
        for key, value in section.items():
            yield from keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]

    known = {key for file in CONFIGS for key in keys(parts.to_plain(config.load(str(file))))} | {"KEY", "ablations"}
    passages = [
        *(code for page in PAGES for code in re.findall(r"`(.*?)`", prose(page))),
        *map(Path.read_text, CONFIGS),
    ]
    assert {key for text in passages for key in re.findall(r"--config\.(\w+(?:\.\w+)*)", text)} - known == set()


def anchors(page):
    """As GitHub derives them from the headings."""
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose(page), re.M)
    }


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_benchmarks_that_are_mentioned_in_passing_exist():
    scripts = {script for page in PAGES for script in re.findall(r"benchmarks/\w+\.py", prose(page))}
    assert scripts and [script for script in scripts if not (ROOT / script).exists()] == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"]\((docs/\w+\.md)", prose(ROOT / "README.md")))
    assert linked == set(map(name_of, ROOT.glob("docs/*.md")))
