"""Using a finished run: predicting, matching a gallery with it, and exporting it."""

import csv
import json
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from walk_tools import command, filmed, saved

import gaitjax
from gaitjax import checkpoints, config, experiment, files, models, runs, stages
from gaitjax.data import simulator
from gaitjax.errors import InputError
from gaitjax.models import convolution
from gaitjax.parts import part, side_by_side
from gaitjax.study import load_study

SMALL = {"simulated.people": 8, "simulated.views": ("090",), "simulated.frames": 24}
EXPORTED = "kelm", "elm", "knn", "cnn"
WITHOUT_GAITJAX = """
import json, pathlib, sys
sys.modules["gaitjax"] = sys.modules["flax"] = None
import jax, numpy as np
x, found = np.load(sys.argv[1]), []
for file in sys.argv[2:]:
    function = jax.export.deserialize(bytearray(pathlib.Path(file).read_bytes()))
    assert function.platforms == ("cpu", "cuda", "tpu")
    found.append(function.call(x).tolist())
print(json.dumps(found))
"""


def condition_config():
    settings = config.load("gei_identity", SMALL | {"task.name": "condition", "images.size": 16, "images.width": 0})
    cnn = part(stages.network, model=part(models.age_cnn, widths=(4,), hidden=8), epochs=1, mirror=True)
    heads = {name: part(getattr(stages, name)) for name in EXPORTED[:3]}
    with settings.unlocked():
        settings.heads = side_by_side(**heads, cnn=cnn, bayes=part(stages.scikit, name="naive_bayes"))
    return settings


@pytest.fixture(scope="module")
def condition_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("condition")
    experiment.run(condition_config(), folder)
    return folder


@pytest.fixture(scope="module")
def identity_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identity")
    overrides = {"encoder.order": "lda", "heads.order": "cosine", "images.size": 16, "images.width": 0}
    experiment.run(config.load("gei_identity", SMALL | overrides), folder)
    return folder


def led_by(head, run, folder):
    """A copy of a run, with another of its heads first."""
    manifest = runs.read_manifest(shutil.copytree(run, folder))
    manifest["config"]["heads"]["order"] = [head]
    files.write_json(folder / runs.MANIFEST, manifest)
    return folder


def test_predict_takes_videos_and_ignores_direction(condition_run, tmp_path):
    masks = simulator.walk(1, 0, frames=48)
    paths = saved(tmp_path / "left", masks), saved(tmp_path / "right", masks[:, :, ::-1])
    left, right, video = gaitjax.predict(condition_run, [*paths, filmed(tmp_path / "door.mkv", masks)])
    assert left["scores"] == pytest.approx(right["scores"], abs=1e-5)
    assert (video["walk"], video["label"], video["cadence"]) == (1, left["label"], pytest.approx(left["cadence"], 0.05))
    one, other = (answer["score"] for answer in gaitjax.predict(condition_run, paths, mirror=False))
    assert one != pytest.approx(other, abs=1e-3)


def test_a_gallery_follows_its_runs_weights_and_not_its_folder(identity_run, condition_run, tmp_path):
    gallery, masks = tmp_path / "gallery", simulator.walk(1, 0)
    left, right = saved(tmp_path / "left", masks), saved(tmp_path / "right", masks[:, :, ::-1])
    status, _, notes = command("enroll", "--run", identity_run, gallery, "ann", left)
    assert (status, "SIMULATED" in notes) == (0, True)
    moved = shutil.copytree(identity_run, tmp_path / "moved")
    assert gaitjax.identify(gallery, right, run=moved)[0]["candidates"][0]["distance"] == pytest.approx(0, abs=1e-5)

    [model] = runs.read_manifest(moved)["models"]
    retrained = jax.tree.map(lambda array: array + 1, runs.load_stage(moved, model, "encoder"))
    checkpoints.save(moved / "models" / model / "encoder/state", retrained)
    for other in None, moved:
        with pytest.raises(InputError, match=f"was made with the run {identity_run}"):
            gaitjax.identify(gallery, left, run=other)
    assert "predicts fixed classes" in command("enroll", "--run", condition_run, gallery, "bob", left)[2]
    assert "Use enroll and identify" in command("predict", "--run", identity_run, left)[2]


def test_an_export_repeats_its_run_without_gaitjax(condition_run, identity_run, tmp_path):
    study = load_study(condition_config())
    [split] = study.splits
    np.save(tmp_path / "x.npy", x := study.inputs(split.test))
    folders = [*(led_by(head, condition_run, tmp_path / head) for head in EXPORTED), identity_run]
    files = [tmp_path / f"{number}.jax" for number in range(len(folders))]
    assert [command("export", "--run", *pair)[0] for pair in zip(folders, files, strict=True)] == [0] * len(files)
    script = [sys.executable, "-c", WITHOUT_GAITJAX, tmp_path / "x.npy", *files]
    *scores, embeddings = json.loads(subprocess.run(script, stdout=subprocess.PIPE, check=True).stdout)

    [model] = runs.read_manifest(condition_run)["models"]
    heads = experiment.build_system(condition_config()).heads
    for head, found in zip(EXPORTED, scores, strict=True):
        expected = heads[head].apply(runs.load_stage(condition_run, model, f"heads/{head}"), x)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
    lda = runs.load_stage(identity_run, model, "encoder")["lda"]
    np.testing.assert_allclose(embeddings, (x.reshape(len(x), -1) - lda["mean"]) @ lda["weights"], atol=1e-3)

    first, last = (json.loads(file.with_suffix(".jax.json").read_text()) for file in (files[0], files[-1]))
    predicted = [
        row["predicted"] for row in csv.DictReader((condition_run / "predictions.csv").read_text().split("\n"))
    ]
    assert [first["classes"][best] for best in np.argmax(scores[0], axis=1)] == predicted
    assert (first["input"]["shape"], first["input"]["dtype"], last["metric"]) == (["batch", 16, 16], "uint8", "cosine")
    assert "exists already" in command("export", "--run", identity_run, files[0])[2]


def test_a_scikit_learn_head_is_refused_before_anything_is_written(condition_run, tmp_path):
    status, _, message = command("export", "--run", led_by("bayes", condition_run, tmp_path / "run"), tmp_path / "out")
    assert (status, [path.name for path in tmp_path.iterdir()]) == (2, ["run"])
    assert "scikit-learn's 'naive_bayes' cannot be compiled or exported" in message


def test_the_plain_forms_take_a_symbolic_batch_even_after_the_cpus_were_traced():
    @jax.jit
    def block(x):
        return convolution.in_chunks(lambda kernel, x: convolution.max_pool(convolution.convolve(x, kernel)), kernel, x)

    kernel, x = jnp.ones((3, 3, 1, 2)), np.random.default_rng(0).random((3, 6, 6, 1), np.float32)
    expected = block(x)
    with convolution.plain_forms(True):
        assert "reduce_window" in str(block.trace(x).jaxpr)
        exported = jax.export.export(block)(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 6, 6, 1"), x.dtype))
    np.testing.assert_allclose(exported.call(x), expected, rtol=1e-3)
