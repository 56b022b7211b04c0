"""Clips, the trunks, their losses and the stages that train them, against plain loops and on simulated walkers."""

import csv
import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from scipy.spatial.distance import cdist

import gaitjax
from gaitjax import cli, config, experiment, images, journal, models, stages
from gaitjax.data import simulator
from gaitjax.data.energy import Recipe
from gaitjax.data.records import Record
from gaitjax.data.samples import samples
from gaitjax.errors import InputError
from gaitjax.images.bits import window
from gaitjax.images.builds import BUILDS, rebuilt
from gaitjax.models.convolution import plain_forms
from gaitjax.models.strongest_frame import strongest_frame
from gaitjax.numerics.conformal import conformal_quantile
from gaitjax.stage import Examples, fixed
from gaitjax.stages import training
from gaitjax.stages.age_and_sex import quantiles
from gaitjax.stages.cohort import with_cohort
from gaitjax.stages.embedding import balanced_draw, contrastive, triplet

TINY = {"frames": 2, "frame_channels": 8, "channels": 8, "strips": 2, "width": 4, "windows": 2}


def packed(frames):
    padded = np.pad(frames, [(0, -len(frames) % 32)] + [(0, 0)] * (frames.ndim - 1))
    return np.moveaxis(np.packbits(np.moveaxis(padded, 0, -1), axis=-1, bitorder="little").copy().view("<u4"), -1, 0)


def unpacked(words):
    return np.array([words[time // 32] >> time % 32 & 1 for time in range(32 * len(words))], bool)


def noise(rows, words=2, seed=0):
    return np.random.default_rng(seed).integers(2**32, size=(rows, words, 16, 12), dtype=np.uint32)


def people(count, walks):
    subjects = np.repeat(np.arange(count), walks)
    return Examples(noise(len(subjects)), subjects, subjects, count)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(0, 42), st.sampled_from([32, 96]), st.sampled_from([0, 0.2]))
def test_a_clip_is_the_middle_of_a_walk_or_goes_on_by_whole_cycles(length, period, wanted, lost):
    generator = np.random.default_rng(length)
    frames, valid = generator.random((length, 3, 8)) < 0.5, generator.random(length) >= lost
    valid[0] = True
    record = Record(packed(frames), packed(valid), period)
    [clip] = samples([record], [record.frames], Recipe("clips", frames=wanted, width=4))
    expected = list(frames[valid][:, :, 2:6])
    back = len(expected) // period * period if 0 < period <= len(expected) else len(expected)
    while len(expected) < wanted:
        expected.append(expected[-back])
    start = (len(expected) - wanted) // 2
    np.testing.assert_array_equal(unpacked(clip), expected[start : start + wanted])


def test_a_window_is_32_frames_from_any_start():
    [words] = noise(1, words=3)
    found = jax.jit(jax.vmap(window, (None, 0)))(words, np.arange(65))
    for start, word in enumerate(np.asarray(found)):
        np.testing.assert_array_equal(unpacked(word[None]), unpacked(words)[start : start + 32])


@pytest.mark.parametrize("height", [64, 128])
def test_builds_differ_and_keep_the_head_the_feet_and_the_order_of_rows(height):
    rows = np.array([rebuilt(jnp.arange(height), build) for build in range(len(BUILDS))])
    assert rows[0].tolist() == list(range(height)) and len(np.unique(rows, axis=0)) == len(BUILDS)
    assert (rows[:, [0, -1]] == [0, height - 1]).all() and (np.diff(rows) >= 0).all()


def test_disturbing_a_word_disturbs_each_of_its_frames_alike():
    augment, [[word]] = jax.jit(images.disturb(degrees=10.0, erase=0.3, chance=1.0)), noise(1, words=1)
    for key in jax.random.split(jax.random.key(0), 3):
        changed = np.asarray(augment(key, word))
        assert (changed != word).any() and (changed != word[:, ::-1]).any() and (changed == 0).any()
        each = jax.vmap(augment, (None, 0))(key, unpacked(word[None]).astype(np.uint8))
        np.testing.assert_array_equal(unpacked(changed[None]), each)


def test_the_losses_are_their_definitions():
    parts, labels = np.random.default_rng(0).normal(size=(2, 6, 3)), np.array([0, 0, 1, 1, 1, 2])
    pairs = [(a, p) for a, p in itertools.permutations(range(6), 2) if labels[a] == labels[p]]
    triplets, contrasts = [], []
    for strip in parts:
        distance, cosine = np.linalg.norm(strip[:, None] - strip, axis=2), strip @ strip.T
        cosine = cosine / np.sqrt(np.outer(cosine.diagonal(), cosine.diagonal()))
        excess = [0.2 + distance[a, p] - distance[a, n] for a, p in pairs for n in range(6) if labels[n] != labels[a]]
        triplets.append(np.mean([each for each in excess if each > 0]))
        odds = np.exp(cosine / 0.05)
        contrasts += [-np.log(odds[a, p] / (odds[a, p] + odds[a, labels != labels[a]].sum())) for a, p in pairs]
    same = labels[:, None] == labels
    assert triplet(jnp.asarray(parts), same) == pytest.approx(np.mean(triplets), rel=1e-4)
    assert contrastive(jnp.asarray(parts), same) == pytest.approx(np.mean(contrasts), rel=1e-4)
    for loss in (triplet, contrastive):
        assert np.isfinite(jax.jit(jax.grad(loss))(jnp.zeros((2, 6, 3)), same)).all()


def test_batches_hold_different_people_and_each_condition_about_equally_often():
    generator = np.random.default_rng(0)
    person = generator.permutation(np.append(np.repeat(np.arange(5), 100), 5))
    conditions = generator.choice(3, len(person), p=[0.6, 0.2, 0.2])
    draw = balanced_draw(person, conditions, people=4, walks=3, builds=5)
    rows, builds = np.array([draw(generator) for _ in range(300)]).reshape(300, 4, 3, 2).transpose(3, 0, 1, 2)
    assert not np.ptp(person[rows], axis=2).any() and not np.ptp(builds, axis=2).any()
    assert all(len(set(batch)) == 4 for batch in person[rows[:, :, 0]].tolist())
    assert all(len(set(own)) == (1 if person[own[0]] == 5 else 3) for own in rows.reshape(-1, 3).tolist())
    drawn = conditions[rows[person[rows] < 5]]
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), 1 / 3, atol=0.04)
    assert set(builds.ravel().tolist()) == set(range(5))


@pytest.mark.parametrize("plain", [False, True])
def test_the_strongest_frame_and_its_gradient_are_those_of_a_loop(plain):
    generator, times = np.random.default_rng(0), (0, 7, 31)
    words, kernel = generator.integers(2**32, size=(5, 15, 6), dtype=np.uint32), generator.normal(size=(6, 4))
    words[0], words[1, :, 1:], slopes = 0, 0, generator.normal(size=(5, 15, 4))  # responses of exactly zero too
    expected, gradient = np.zeros(slopes.shape), np.zeros(kernel.shape)
    for *cell, channel in np.ndindex(slopes.shape):
        frames = np.array([words[*cell] >> time & 1 for time in times])
        responses = frames @ kernel[:, channel]
        expected[*cell, channel] = responses.max()
        gradient[:, channel] += slopes[*cell, channel] * frames[responses.argmax()]
    with plain_forms(plain):
        found, backward = jax.vjp(jax.jit(lambda kernel: strongest_frame(words, kernel, times)), jnp.asarray(kernel))
        np.testing.assert_allclose(found, expected, atol=3e-5)
        np.testing.assert_allclose(*backward(jnp.asarray(slopes)), gradient, atol=1e-4)


def test_a_cohort_of_training_walks_sends_a_hub_away():
    generator = np.random.default_rng(0)
    common = generator.normal(size=(1, 2, 64))
    train = Examples((common + generator.normal(size=(50, 2, 64))).astype("f"), np.arange(50), np.arange(50), 50)
    stage = with_cohort(fixed(lambda x: x / np.linalg.norm(x, axis=2, keepdims=True)), 20)
    state = stage.fit(jax.random.key(0), train, train.take(slice(0)))
    own = generator.normal(size=(1, 2, 64))
    probe, match = (common + 0.9 * own + 0.5 * generator.normal(size=(2, 2, 64))).astype("f")
    walks = np.array([probe, match, *common], "f")
    found, plain = stage.apply(state, walks), walks / np.linalg.norm(walks, axis=2, keepdims=True)
    cosines = 1 - cdist(plain.reshape(3, -1), state["cohort"], "cosine")
    np.testing.assert_allclose(found, plain * np.exp(10 * cosines).mean(axis=1)[:, None, None] ** 0.15, rtol=1e-4)
    np.testing.assert_allclose(stage.apply(state, walks[1:2]), found[1:2], rtol=1e-5)
    before, after = (np.linalg.norm(each[0] - each[1:], axis=2).mean(axis=1) for each in (plain, found))
    assert len(state["cohort"]) == 20 and after[1] / after[0] > 1.1 * before[1] / before[0]


@pytest.mark.parametrize("frame_layers", [0, 1])
def test_the_strip_network_and_its_gradient_are_the_same_in_their_plain_forms(frame_layers):
    graph, weights = nnx.split(models.strip_net(**TINY, frame_layers=frame_layers)((2, 16, 12), nnx.Rngs(0)))
    x = noise(70)  # more than one chunk

    def total(weights):
        return jnp.sin(nnx.merge(graph, weights)(x, training=False) * np.arange(4)).sum()

    fast = jax.jit(jax.value_and_grad(total))(weights)
    with plain_forms(True):
        plain = jax.jit(jax.value_and_grad(total))(weights)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3), fast, plain)


def test_gaitbase_has_the_layers_of_its_description():
    trunk = nnx.eval_shape(lambda: models.gaitbase()((3, 64, 44), nnx.Rngs(0)))
    sizes = [leaf.size for leaf in jax.tree.leaves(nnx.state(trunk, nnx.Param)) if leaf.ndim > 1]
    blocks = [(64, 64), (64, 128), (128, 256), (256, 512)]
    assert sum(sizes) == 9 * 64 + sum(9 * a * b + 9 * b * b + a * b * (a != b) for a, b in blocks) + 16 * 512 * 256


def test_gaitbase_trains_on_different_frames_from_all_over_a_clip():
    trunk, [clip] = models.gaitbase(widths=(4, 4, 4, 4), strips=2, frames=30)((3, 16, 12), nnx.Rngs(0)), noise(1, 3)
    times = {frame.tobytes(): time for time, frame in enumerate(unpacked(clip))}
    drawn = [
        times[frame.tobytes()] for frame in unpacked(np.asarray(trunk.excerpt(jax.random.key(0), clip))[None])[:30]
    ]
    assert len(set(drawn)) == 30 and np.ptp(drawn) > 64


def test_a_trained_gaitbase_treats_each_walk_alone_with_the_statistics_of_its_training_walks():
    model = models.gaitbase(widths=(4, 4, 4, 4), strips=2, width=4, frames=8, every=4)
    stage, train = stages.embedding(model=model, steps=2, people=4, walks=2, optimizer="sgd"), people(4, 2)
    state = stage.fit(jax.random.key(0), train, train.take(slice(0)))
    # Half the pixels of noise are set, so that the first layer's mean is half its kernel's sum, less the padding.
    stem = state["members"]["1"]["trunk"]["stem"]
    inside = np.outer([15 / 16, 1, 15 / 16], [11 / 12, 1, 11 / 12])
    np.testing.assert_allclose(stem["norm"]["mean"], np.tensordot(inside, stem["kernel"][:, :, 0]) / 2, atol=0.02)
    np.testing.assert_allclose(stage.apply(state, train.x)[5:6], stage.apply(state, train.x[5:6]), atol=1e-5)


def test_members_are_different_networks_whose_strips_are_joined():
    stage, train = stages.embedding(model=models.strip_net(**TINY), steps=1, people=2, walks=2, members=2), people(3, 2)
    parts = stage.apply(stage.fit(jax.random.key(0), train, train.take(slice(0))), train.x)
    assert parts.shape == (6, 4, 4) and np.abs(parts[:, :2] - parts[:, 2:]).max() > 0.5
    np.testing.assert_allclose(np.linalg.norm(parts, axis=2), 1, atol=1e-5)


def test_an_interrupted_training_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    stage = stages.embedding(model=models.strip_net(**TINY), steps=102, people=2, walks=2, builds=3, mirror=True)
    train = people(3, 2)
    states = []
    for _ in range(2):  # the second finds the checkpoint that the first left after 51 steps
        with journal.opened(tmp_path):
            states.append(stage.fit(jax.random.key(0), train, train.take(slice(0))))
        assert [path.name for path in (tmp_path / "members" / "1").iterdir()] == ["epoch_000001"]
    jax.tree.map(np.testing.assert_array_equal, *states)
    np.testing.assert_allclose(stage.apply(states[0], train.x), stage.apply(states[0], train.x[..., ::-1]), atol=1e-5)
    with pytest.raises(InputError, match="trained on inputs of shape"):
        stage.apply(states[0], noise(2, words=3))


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"encoder.network.people": 9}, "9 people, and there are 4"),
        ({"encoder.network.walks": 1}, "at least 2 walks"),
        ({"encoder.network.builds": 99}, "builds goes up to"),
        ({"images.frames": 40}, "multiple of 32"),
        ({"images.width": 42}, "multiple of 4"),
        ({"images.kind": "energies"}, "Set images.kind to clips"),
    ],
)
def test_settings_that_cannot_work_name_their_cause(overrides, cause, tmp_path):
    few = {"simulated.people": 6, "simulated.views": ("090",), "encoder.network.people": 2}
    with pytest.raises(InputError, match=cause):
        experiment.run(config.load("casia_b_identity:quick", few | overrides), tmp_path)


def test_the_identity_run_beats_the_nearest_gei_and_serves_a_gallery_and_an_export(tmp_path):
    run = tmp_path / "run"
    results = experiment.run(config.load("casia_b_identity:quick"), run)
    same = {f"simulated.{key}": value for key, value in results["config"]["simulated"].items()} | {"data.people": 24}
    nearest = experiment.run(config.load("gei_identity:quick", same), tmp_path / "gei")
    assert all(results["metrics"][key] > nearest["metrics"][key] + 0.1 for key in ("rank1_nm", "rank1_cl"))

    walks = simulator.write(tmp_path / "walks", "folders", people=3, seed=5)
    folders = sorted(path for path in walks.iterdir() if path.is_dir())
    for person in folders:
        gaitjax.enroll(tmp_path / "gallery", person.name, person / "walk1", run=run)
    answers = gaitjax.identify(tmp_path / "gallery", [person / "walk2" for person in folders], run=run)
    assert [answer["candidates"][0]["name"] for answer in answers] == [person.name for person in folders]

    gaitjax.export(run, tmp_path / "model.jax")
    x = np.random.default_rng(0).integers(2**32, size=(3, 2, 64, 44), dtype=np.uint32)
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    np.testing.assert_allclose(exported.call(x), gaitjax.trained.open_run(run).function("fold1")(x), atol=1e-4)


def test_quantiles_of_a_distribution_over_years_match_scipy():
    normal, levels = stats.norm(40.3, 7), [0.05, 0.5, 0.95]
    shares = np.diff(normal.cdf(np.arange(102) - 0.5))[None]
    np.testing.assert_allclose(np.ravel(quantiles(jnp.asarray(shares), levels)), normal.ppf(levels), atol=0.05)


def test_the_conformal_quantile_covers_new_people_and_gives_each_one_vote():
    scores = np.random.default_rng(0).random((2000, 19))
    covered = [conformal_quantile(row, np.arange(19), 0.9) for row in scores]  # a uniform score is its own coverage
    assert np.mean(covered) == pytest.approx(0.9, abs=0.005)
    repeated = np.append(np.arange(19), np.full(50, scores[0].argmin()))
    assert conformal_quantile(scores[0][repeated], repeated, 0.9) == covered[0]


def test_years_and_sex_are_learnt_reported_and_predicted(tmp_path, capsys):
    results = experiment.run(config.load("ou_isir_years:quick"), tmp_path / "run")
    found, trivial = results["metrics"], results["baseline"]
    assert found["mae_years"] < 0.8 * trivial["mae_years"] and found["interval_years"] < trivial["interval_years"]
    assert found["coverage"] > 0.8 and found["sex_accuracy"] > 0.6
    with (tmp_path / "run" / "predictions.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    age, years, low, high = np.array(
        [[row[k] for k in ("age", "predicted_age", "low", "high")] for row in rows], float
    ).T
    assert found["mae_years"] == pytest.approx(np.abs(age - years).mean(), abs=1e-3)
    assert found["coverage"] == np.mean((low <= age) & (age <= high)) and ((low <= years) & (years <= high)).all()
    women = np.array([row["sex"] == "F" for row in rows])
    assert results["by_sex"]["female"]["metrics"]["within_5_years"] == np.mean(np.abs(age - years)[women] <= 5)
    assert sum(group["people"] for group in results["by_age_group"].values()) == len(rows)

    walk = simulator.write(tmp_path / "walks", "folders", people=1, seed=1) / "person001" / "walk1"
    assert cli.main(["predict", "--run", str(tmp_path / "run"), str(walk), "--json"]) == 0
    [answer] = json.loads(capsys.readouterr().out)
    assert answer["age_interval"][0] < answer["age_years"] < answer["age_interval"][1] and answer["sex"] in "FM"
    assert answer["label"].startswith(f"{int(answer['age_years']) // 5 * 5}-")


def test_ready_made_geis_with_no_sex_column_give_years_alone(tmp_path):
    data = simulator.write(tmp_path / "data", "oulp_age", people=40)
    labels = tmp_path / "ages.csv"
    labels.write_text("ID,age\n" + "".join(f"{at + 1},{simulator.person(0, at).age:.0f}\n" for at in range(40)))
    overrides = {"data.path": data, "data.labels": labels, "heads.network.steps": 2}
    with pytest.raises(InputError, match="at least 9 validation people, and there are 4"):
        experiment.run(config.load("ou_isir_years:quick", overrides), tmp_path / "few")
    overrides["protocol.validation_share"] = 0.5
    results = experiment.run(config.load("ou_isir_years:quick", overrides), tmp_path / "run")
    assert "sex_accuracy" not in results["metrics"] and results["by_sex"] == {} and "GEI" in results["data"]["image"]
    labels.write_text(labels.read_text().replace("\n", ",F\n").replace("age,F", "age,sex"))
    with pytest.raises(InputError, match="workdir"):  # the same age groups, and yet other labels
        experiment.run(config.load("ou_isir_years:quick", overrides), tmp_path / "run")
    [answer] = gaitjax.predict(tmp_path / "run", [data / "GEI" / "00000001.png"])
    assert answer["sex"] is None and answer["age_years"] > 0
    Image.fromarray(simulator.walk(0, 0)[0]).save(tmp_path / "silhouette.png")
    Image.fromarray(simulator.film(0, 0)[0]).save(tmp_path / "photograph.png")
    for name in ("silhouette.png", "photograph.png"):
        with pytest.raises(InputError, match="not a GEI"):
            gaitjax.predict(tmp_path / "run", tmp_path / name)
    with pytest.raises(InputError, match="need each other"):
        experiment.run(config.load("ou_isir_years:quick", {"task.name": "age"}), tmp_path / "groups")
