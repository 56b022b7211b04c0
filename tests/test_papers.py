"""The four recognition papers' configs, shrunk, on simulated walkers."""

import csv
import json

import jax
import numpy as np
import pytest

from gaitjax import config, experiment, main, models, parts, runs, stages
from gaitjax.caching import cached
from gaitjax.data import simulator
from gaitjax.errors import InputError
from gaitjax.evaluation import summary
from gaitjax.models import backbones
from gaitjax.prediction import predict
from gaitjax.stage import Examples, Stage
from gaitjax.study import load_study

FUSION = ("casia_b_kelm", "casia_a_kelm", "casia_b_mfo", "tum_gaid_mfo", "casia_b_mrfo")


def run(name, workdir, **overrides):
    return experiment.run(config.load(name, {key.replace("__", "."): v for key, v in overrides.items()}), workdir)


def predictions(workdir):
    with (workdir / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def mobilenet():
    try:
        return backbones.pretrained("mobilenet_v2", (32, 32))
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("size", ["", ":cpu", ":quick"])
@pytest.mark.parametrize("name", FUSION)
def test_only_the_full_recipe_on_real_data_needs_weights_from_outside_the_hub(name, size):
    for overrides in ({}, {"data.path": "somewhere"}):
        encoder = config.load(name + size, overrides).encoder
        parts.build(encoder)
        assert (config.load(name + size, overrides).images.kind == "rgb") == name.startswith("tum")
        used = {spec.substitute or spec.name for spec in parts.in_use(encoder) if spec.part is models.pretrained}
        assert bool(used & {"alexnet", "squeezenet", "vgg19"}) == (not size and bool(overrides))


def test_fine_tuning_starts_from_the_published_weights_and_leaves_frozen_blocks_alone(mobilenet):
    x = np.random.default_rng(0).integers(256, size=(8, 32, 32), dtype=np.uint8)
    train = Examples(x, np.arange(8) % 2, np.arange(8), 2)
    model = models.pretrained(name="alexnet", substitute="mobilenet_v2", height=32, frozen=8)
    stage = stages.network(model=model, output="features", epochs=3, batch_size=8, learning_rate=1e-4)
    state = stage.fit(jax.random.key(0), train, train.take(slice(0)))
    for block, published in mobilenet["blocks"].items():
        tuned = state["weights"]["backbone"]["blocks"][block]
        moved = max(jax.tree.leaves(jax.tree.map(lambda a, b: np.abs(a - b).max(), tuned, published)))
        assert 0 < moved < 1e-3 if block == "8" else moved == 0
    assert stage.apply(state, x).shape == (8, 1280)


def test_weights_that_cannot_be_had_stop_the_run_before_it_reads_data(tmp_path, capsys):
    flags = ["--config=casia_b_kelm", f"--workdir={tmp_path}/run", "--config.data.path=not/read"]
    assert main.main([*flags, f"--config.encoder.backbones.alexnet.model.weights={tmp_path}/none.pth"]) == 2
    assert "alexnet-owt-7be5be79.pth" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_another_selector_reuses_the_backbones_and_each_stage_is_scored(mobilenet, tmp_path):
    first = run("casia_b_mfo:quick", tmp_path / "first")
    second = run("casia_b_mfo:quick", tmp_path / "second", encoder__select__algorithm="random")
    uncached = run("casia_b_mfo:quick", tmp_path / "third", cache=False, stepwise=False)
    reused = [result["stages"]["fold1"]["encoder/backbones/vgg19"].get("from_cache") for result in (second, uncached)]
    assert reused == [True, None]
    assert predictions(tmp_path / "first") == predictions(tmp_path / "third")
    assert list(first["steps"]) == ["backbones/vgg19", "backbones/mobilenet_v2", "fuse", "select_at_random"]
    searches = [first["stages"]["fold1"][name] for name in ("encoder/select", "steps/select_at_random/select")]
    assert searches[0]["evaluations"] == searches[1]["evaluations"]
    assert first["steps"]["fuse"]["metrics"] == second["steps"]["fuse"]["metrics"]
    assert first["substitutes"] == {"vgg19": "mobilenet_v2"}
    assert "stands in for the paper&#39;s vgg19" in (tmp_path / "first" / "report.html").read_text()


def test_the_cache_tells_apart_whatever_decides_a_fit(tmp_path):
    fits = []

    def fit(key, train, validation):
        fits.append(1)
        return {"mean": train.x.mean(axis=0)}

    def fitted(seed=0, epochs=1, weights="", **changes):
        stage = cached(
            Stage(fit, lambda state, x: x - state["mean"]), {"epochs": epochs, "model": {"weights": weights}}
        )
        train = Examples(np.eye(4), np.arange(4), np.arange(4), 4)._replace(**changes)
        state = stage.fit(jax.random.key(seed), train, train.take(slice(0)))
        for x in (np.ones((2, 4)), np.zeros((2, 4))):
            np.testing.assert_array_equal(stage.apply(state, x), x - train.x.mean(axis=0))
        return len(fits)

    file = tmp_path / "weights.pth"
    file.write_text("one")
    assert [fitted(), fitted(), fitted(seed=1), fitted(epochs=2), fitted(x=2 * np.eye(4))] == [1, 1, 2, 3, 4]
    assert [fitted(y=np.arange(4)[::-1]), fitted(weights=str(file)), fitted(weights=str(file))] == [5, 6, 6]
    file.write_text("another")
    assert fitted(weights=str(file)) == 7


@pytest.mark.parametrize("name", ["casia_b_kelm", "casia_b_mrfo"])
def test_the_fusion_systems_also_identify_new_people(name, mobilenet, tmp_path):
    results = run(f"{name}:quick", tmp_path, task__name="identity", stepwise=name == "casia_b_kelm")
    assert results["classifiers"]["nearest"]["metrics"]["rank1_same_view_nm"] > 0.6
    assert {"rank1_nm", "rank1_bg", "rank1_cl"} <= results["metrics"].keys()
    assert ("select/vgg16" in results.get("steps", {})) == (name == "casia_b_kelm")


def test_rgb_frames_in_tum_gaids_layout_are_pooled_alike_by_the_run_and_by_predict(mobilenet, tmp_path):
    data = simulator.write(tmp_path / "data", "tum_gaid", people=10, frames=8)
    results = run("tum_gaid_mfo:quick", tmp_path / "run", data__path=data, protocol__validation_share=0.3)
    rows = predictions(tmp_path / "run")
    assert (results["data"]["name"], results["data"]["simulated"]) == ("tum_gaid", True)
    assert {row["subject"] for row in rows} == {"p003", "p005", "p006", "p007", "p008"}
    assert results["unpooled"]["tested"] == 4 * len(rows)
    [answer] = predict(tmp_path / "run", [data / "image" / rows[0]["subject"] / rows[0]["sequence"]])
    assert (answer["label"], answer["score"]) == (
        rows[0]["predicted"],
        pytest.approx(float(rows[0]["score"]), abs=2e-3),
    )


@pytest.mark.parametrize("unit", ["person", "walk", "frame"])
def test_a_split_keeps_its_unit_whole_and_nothing_larger(unit):
    study = load_study(config.load("casia_b_cnn:quick", {"protocol.split": unit}))
    [split] = study.splits
    takes = np.array([walk.subject + walk.sequence for walk in study.walks])[study.owners]
    levels = {"person": study.subjects[study.owners], "walk": takes, "frame": np.arange(len(study.owners))}
    shared = [level for level, owners in levels.items() if set(owners[split.train]) & set(owners[split.test])]
    assert shared == list(levels)[: list(levels).index(unit)]


def test_the_silhouette_cnn_learns_and_a_split_by_frame_is_marked_in_every_output(tmp_path):
    results = run("casia_b_cnn:quick_by_frame", tmp_path)
    assert results["unseen_people"] is False
    assert (
        results["metrics"]["accuracy"]
        > results["unpooled"]["metrics"]["accuracy"]
        > 3 * results["baseline"]["accuracy"]
    )
    outputs = [(tmp_path / name).read_text() for name in ("results.json", "predictions.csv", "report.html", "run.json")]
    assert all("SPLIT BY FRAME" in text for text in (*outputs, summary.text(results)))


def test_an_identity_encoder_has_no_output_for_a_test_person(tmp_path):
    results = run("casia_b_cnn:quick", tmp_path, encoder__cnn__epochs=1, encoder__cnn__loss="mse")
    outputs = len(runs.load_stage(tmp_path, "fold1", "encoder")["cnn"]["seen"])
    assert outputs == results["data"]["subjects"] - results["data"]["test_subjects"]
    assert results["unpooled"]["tested"] == 8 * results["probe_walks"]
    assert json.loads((tmp_path / "results.json").read_text())["unseen_people"] is True


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"protocol.split": "video"}, "Choose from 'person', 'walk', 'frame'"),
        ({"protocol.split": "frame", "images.kind": "gei"}, "needs single frames"),
        ({"images.size": 512, "images.frames": 48, "pages": 1}, "Lower data.size"),
        ({"images.frames": 0}, "images.frames=0 must be a whole number from 1"),
        ({"encoder.cnn.epochs": 0}, "weights random"),
    ],
)
def test_settings_that_make_no_sense_are_refused(overrides, message, tmp_path, monkeypatch):
    if overrides.pop("pages", None):
        monkeypatch.setattr("os.sysconf", lambda name: 4096)
    with pytest.raises(InputError, match=message):
        run("casia_b_cnn:quick", tmp_path, **overrides)
