"""The CNN's fast form against its definition, and the training loop against plain loops."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.signal import correlate2d

from gaitjax import checkpoints, images, journal, models, stages
from gaitjax.errors import InputError
from gaitjax.models import pooled_convolution, sharding
from gaitjax.stage import Examples
from gaitjax.stages import training


def random_layers(widths, generator):
    return [
        (generator.normal(size=(3, 3, a, b)).astype(np.float32) / (3 * a**0.5), generator.normal(size=b).astype("f4"))
        for a, b in pairwise(widths)
    ]


def blobs(counts, spread=0.3, seed=0):
    y = np.repeat(np.arange(len(counts)), counts)
    x = np.eye(4)[y] + spread * np.random.default_rng(seed).normal(size=(len(y), 4))
    return Examples(x.astype(np.float32), y, np.arange(len(y)), len(counts))


def bars(count, size=32):
    """Images whose class is the height of a bright bar."""
    y = np.arange(count) % 3
    x = np.random.default_rng(count).integers(60, size=(count, size, size), dtype=np.uint8)
    for image, label in zip(x, y, strict=True):
        image[4 + 9 * label :][:4] = 255
    return Examples(x, y, np.arange(count), 3)


def fit(stage, train, validation=None):
    return stage.fit(jax.random.key(0), train, validation or train.take(slice(0)))


def test_the_plain_form_is_convolution_then_activation_then_pooling():
    generator = np.random.default_rng(0)
    [(kernel, bias)], image = random_layers((1, 2), generator), generator.normal(size=(7, 6)).astype(np.float32)
    with jax.default_matmul_precision("highest"):
        found = pooled_convolution.plain_form([(kernel, bias)], image[None, ..., None], 0.3)[0]
    for channel in range(2):
        summed = correlate2d(image, kernel[:, :, 0, channel], "same") + bias[channel]
        expected = np.where(summed > 0, summed, 0.3 * summed)[:6].reshape(3, 2, 3, 2).max(axis=(1, 3))
        np.testing.assert_allclose(found[..., channel], expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "widths"), [((4, 20, 22), (1, 16, 32, 8)), ((3, 9, 13), (32, 4, 4))])
def test_the_cpu_form_has_the_same_values_and_gradients(shape, widths):
    generator = np.random.default_rng(1)
    layers, x = random_layers(widths, generator), generator.normal(size=(*shape, widths[0])).astype(np.float32)

    def value_and_gradients(form):
        return jax.jit(jax.value_and_grad(lambda *inputs: jnp.sin(form(*inputs, 0.3)).sum(), (0, 1)))(layers, x)

    with jax.default_matmul_precision("highest"):
        fast, plain = map(value_and_gradients, (pooled_convolution.cpu_form, pooled_convolution.plain_form))
    for found, expected in zip(jax.tree.leaves(fast), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-4)


@pytest.mark.skipif("jax.device_count() < 2")
def test_two_devices_train_as_one_does(monkeypatch):
    def trained():
        model = models.age_cnn(widths=(8, 32), hidden=512)  # 2048 x 512 weights: wide enough to be dealt out
        stage = stages.network(model=model, epochs=2, batch_size=8, augment=True, augmentation=images.jitter())
        return stage.apply(fit(stage, bars(20)), bars(7).x)

    shared, mesh_for = trained(), sharding.mesh_for
    monkeypatch.setattr(sharding, "mesh_for", lambda size, most: mesh_for(size, 1))
    np.testing.assert_allclose(shared, trained(), atol=1e-3)


def test_many_batches_on_several_devices_finish_and_agree_with_a_traced_apply():
    stage, x = stages.network(model=models.age_cnn(widths=(8, 32), hidden=512), epochs=1, batch_size=8), bars(2400).x
    state = fit(stage, bars(8))
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(stage.apply(state, x)[:5], jax.jit(stage.apply)(state, x[:5]), atol=1e-5)


def test_the_cnn_learns_and_its_state_survives_a_checkpoint(tmp_path):
    stage, test = stages.network(model=models.age_cnn(widths=(8, 8), hidden=16), epochs=6, batch_size=8), bars(31)
    with journal.opened() as entries:
        state = fit(stage, bars(48), bars(9))
    shares = stage.apply(state, test.x)
    assert (shares.argmax(axis=1) == test.y).all()
    assert len(entries[""]["curves"]["accuracy"]["lines"]["validation"]) == 6
    checkpoints.save(tmp_path / "state", {"network": state, "nothing": {}})
    restored = checkpoints.load(tmp_path / "state")
    assert restored["nothing"] == {}
    np.testing.assert_allclose(stage.apply(restored["network"], test.x[5:9]), shares[5:9], atol=1e-6)
    with pytest.raises(InputError, match=r"\(32, 32\), not \(40, 40\)"):
        stage.apply(state, bars(3, size=40).x)


@pytest.mark.parametrize("backend", ["cpu", "gpu"], ids=["one step a call", "16 steps a call"])
def test_the_loop_equals_optax_by_hand(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x, rates = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32), np.linspace(0.1, 0.01, 38, dtype="f4")
    rows = np.random.default_rng(1).integers(8, size=(2, 19, 4))

    def loss(weights, key, batch):
        return jnp.square(batch - weights).mean()

    found = training.trainer(loss, optax.scale_by_adam())(
        jax.random.key(0),
        jnp.zeros(3),
        rates=rates.reshape(2, 19),
        rows_of=rows.__getitem__,
        batch_of=x.__getitem__,
        assess=lambda weights: [],
        mesh=sharding.mesh_for(4),
    )
    optimizer, weights = optax.adam(lambda step: rates[step]), jnp.zeros(3)
    moments = optimizer.init(weights)
    for batch in x[rows.reshape(-1, 4)]:
        updates, moments = optimizer.update(jax.grad(loss)(weights, None, batch), moments)
        weights += updates
    np.testing.assert_allclose(found.weights, weights, atol=1e-5)


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    stage, train = stages.network(model=models.perceptron(), epochs=5, resample="over"), blobs([50, 20])
    expected, checkpoint, saved = fit(stage, train), training._checkpoint, []

    def dying(folder, state, history):
        checkpoint(folder, state, history)
        saved.append(len(history))
        if len(history) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(training, "_checkpoint", dying)
    with journal.opened(tmp_path), pytest.raises(KeyboardInterrupt):
        fit(stage, train)
    with journal.opened(tmp_path):
        jax.tree.map(np.testing.assert_array_equal, fit(stage, train), expected)
    assert saved == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("settings", "share"),
    [({"class_weights": False}, 0.1), ({}, 0.5), ({"resample": "over"}, 0.5), ({"resample": "under"}, 0.5)],
)
def test_class_weights_and_resampling_even_out_the_prior(settings, share):
    train = blobs([270, 30])._replace(x=np.zeros((300, 4), np.float32))
    stage = stages.network(model=models.perceptron(), epochs=40, learning_rate=0.05, schedule="cosine", **settings)
    assert stage.apply(fit(stage, train), train.x[:1])[0, 1] == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("hidden", [(10,), (10, 10), (10, 10, 10)])
def test_perceptrons_learn_and_never_choose_a_class_they_did_not_see(hidden):
    stage = stages.network(model=models.perceptron(hidden=hidden), epochs=30, learning_rate=0.01)
    test = blobs([30, 30, 30], seed=1)
    predicted = stage.apply(fit(stage, blobs([60, 0, 60])), test.x).argmax(axis=1)
    assert 1 not in predicted
    assert (predicted == test.y)[test.y != 1].mean() > 0.9


def test_bad_input_and_a_diverging_loss_are_errors():
    good, stage = blobs([20, 20]), stages.network(model=models.perceptron(), epochs=2)
    for bad, message in [(good._replace(x=good.x * np.nan), "NaN"), (blobs([9, 0]), "one class")]:
        with pytest.raises(InputError, match=message):
            fit(stage, bad)
    with pytest.raises(InputError, match="one label"):
        fit(stage, good._replace(y=good.y[1:]))
    with pytest.raises(InputError, match="learning_rate"):
        fit(stages.network(model=models.perceptron(), learning_rate=1e30), good)
    with pytest.raises(InputError, match="cosine"):
        stages.network(model=models.perceptron(), schedule="sawtooth")
