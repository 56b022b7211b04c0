"""One device, four, and two processes on loopback give the same run. Also precision, and the live curves."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from stage_tools import blobs, fit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitjax import config, experiment, hosts, images, journal, main, runs, stages
from gaitjax.evaluation import matchers
from gaitjax.models import sharding
from gaitjax.numerics import linalg
from gaitjax.stages import fitness, training, trunk

CONFIG = """
import jax
from gaitjax import models, stages
from gaitjax.config import base
from gaitjax.models import sharding
from gaitjax.parts import in_turn, part, side_by_side
from gaitjax.numerics import linalg
from gaitjax.stages import training, trunk

def get_config():
    # As at full size: rounds of steps, checkpoints, and a matrix that is dealt out.
    trunk._MOST_STEPS_A_ROUND, training._SECONDS_BETWEEN_CHECKPOINTS, sharding._WIDE_FROM_VALUES = 2, 0, 2048
    if jax.local_device_count() == 4:  # stand in for accelerators, which share a population
        linalg.accelerated = lambda: True
    config = base("devices", task="condition")
    config.data.size = 16
    config.images.update(kind="gei", moments=False)
    config.simulated.update(people=16, sequences=("nm-01", "bg-01", "cl-01"), frames=32)
    config.protocol.validation_share = 0.4
    cnn, knn = part(models.age_cnn, widths=(4,), hidden=8), part(stages.knn, k=1)
    strips = part(models.strip_net, frame_channels=4, channels=4, strips=2, width=4)
    # Its weights move by some 0.005. Much longer steps would make chaos of rounding in so narrow a network.
    net = part(stages.embedding, model=strips, steps=4, people=4, walks=2, optimizer="sgd", learning_rate=1e-4)
    search = {"population": 7, "iterations": 6, "size_weight": 0.1}
    config.heads = side_by_side(
        cnn=part(stages.network, model=cnn, epochs=3, batch_size=8, optimizer="sgd", learning_rate=0.05),
        strips=in_turn(net=net, knn=knn),
        by_knn=in_turn(select=part(stages.swarm_selection, **search), knn=knn),
        by_kelm=in_turn(select=part(stages.swarm_selection, fitness="kelm", **search), knn=knn),
    )
    return config
"""


@contextmanager
def started(folder, *arguments, devices):
    command = [sys.executable, "-m", "gaitjax.main", f"--config={folder / 'devices.py'}", *arguments]
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | settings, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    printed = process.communicate(timeout=240)[0]
    return process.returncode, printed


def two_processes(folder, *arguments):
    """Each has two devices. The second is told of a workdir that it must not need."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2", *arguments]
    with ExitStack() as stack:
        pair = [
            stack.enter_context(started(folder, *shared, f"--process-id={at}", f"--workdir={workdir}", devices=2))
            for at, workdir in enumerate(["two", "unused"])
        ]
        return list(map(ended, pair))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the runs "one", "four" and "two". The last goes on from a copy of the first, taken after one epoch."""
    if linalg.accelerated():
        pytest.skip("the run in this process must round as the others do, on a CPU")
    folder = tmp_path_factory.mktemp("devices")
    (folder / "devices.py").write_text(CONFIG)
    checkpoint, mesh_for = training._checkpoint, sharding.mesh_for

    def copying(*arguments):
        checkpoint(*arguments)
        if not (folder / "two").exists():
            shutil.copytree(folder / "one", folder / "two")

    with started(folder, "--workdir=four", devices=4) as four, pytest.MonkeyPatch.context() as patch:
        patch.setattr(trunk, "_MOST_STEPS_A_ROUND", None)  # the config sets these three, and this undoes that
        patch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", None)
        patch.setattr(sharding, "_WIDE_FROM_VALUES", None)
        patch.setattr(training, "_checkpoint", copying)
        patch.setattr(sharding, "mesh_for", lambda size, most=None: mesh_for(size, 1))
        experiment.run(config.load(str(folder / "devices.py")), folder / "one")
        outcomes = [ended(four), *two_processes(folder)]
    for status, printed in outcomes:
        assert status == 0, printed
    assert ["Report:" in printed for _, printed in outcomes] == [True, True, False]
    return folder


def results(folder, run):
    return json.loads((folder / run / runs.RESULTS).read_text())


def head(folder, run, name):
    [model] = results(folder, run)["stages"]
    return runs.load_stage(folder / run, model, f"heads/{name}")


def points(reader, tag):
    return np.array([(event.step, event.value) for event in reader.Reload().Scalars(tag)])


@pytest.mark.parametrize("run", ["four", "two"])
@pytest.mark.parametrize("name", ["cnn", "strips"])
def test_training_agrees_with_one_device(folder, run, name):
    assert results(folder, run)["device"]["count"] == 4
    found, expected = (head(folder, each, name) for each in (run, "one"))
    for ours, theirs in zip(*(jax.tree.leaves(state.get("net", state)) for state in (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("run", ["four", "two"])
@pytest.mark.parametrize("name", ["by_knn", "by_kelm"])
def test_a_search_finds_the_same_as_on_one_device(folder, run, name):
    found, expected = (head(folder, each, name)["select"] for each in (run, "one"))
    jax.tree.map(np.testing.assert_array_equal, found, expected)
    assert expected["curve"][-1] < expected["curve"][0]


def test_only_the_first_process_touches_a_workdir(folder):
    assert results(folder, "two")["device"]["processes"] == 2
    assert not (folder / "unused").exists()
    assert {path.name for path in (folder / "two").iterdir()} == {path.name for path in (folder / "one").iterdir()}


def test_a_fault_that_the_first_process_finds_ends_both(folder):
    for status, printed in two_processes(folder, "--config.seed=1"):
        assert status == 2 and "seed is 0 there and 1 here" in printed and "Traceback" not in printed


@pytest.mark.parametrize("run", ["one", "two"])
def test_tensorboard_reads_the_curves_of_the_report(folder, run):
    [(model, notes)] = results(folder, run)["stages"].items()
    for stage, tag, title, line in [
        ("heads/cnn", "loss/training", "loss", "training"),
        ("heads/cnn", "accuracy/validation", "accuracy", "validation"),
        ("heads/strips/net/members/1", "loss/training", "loss", "training"),
        ("heads/by_knn/select", "selection/cost", "Selection cost", "mfo"),
    ]:
        steps, values = points(EventAccumulator(str(folder / run / runs.CURVES / model / stage)), tag).T
        np.testing.assert_allclose(values, notes[stage]["curves"][title]["lines"][line], rtol=1e-6)
        np.testing.assert_array_equal(steps, steps[0] * np.arange(1, len(steps) + 1))


def descend(devices, assess=lambda weights: [], batch_of=None):
    x = np.random.default_rng(0).normal(size=(8, 6)).astype(np.float32)
    train = training.trainer(lambda w, key, batch: jnp.square(sharding.matmul(batch, w) - 1).mean(), optax.trace(0.9))
    return train(
        jax.random.key(0),
        np.zeros((6, 2), np.float32),
        rates=np.full((4, 2), 0.1, np.float32),
        rows_of=lambda epoch: np.random.default_rng(epoch).permutation(8).reshape(2, 4),
        batch_of=batch_of or x.__getitem__,
        assess=assess,
        mesh=sharding.mesh_for(4, devices),
    )


def test_a_checkpoint_of_two_devices_resumes_on_one_and_an_open_tensorboard_sees_one_curve(tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "_WIDE_FROM_VALUES", 1)
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    expected, reader, epochs = descend(2), EventAccumulator(str(tmp_path / "curves")), []

    def dying(weights):
        epochs.append(weights.sharding.num_devices)
        if len(epochs) == 2:  # the second epoch is drawn, and will be lost
            monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", np.inf)
        if len(epochs) == 3:
            assert points(reader, "loss/training")[:, 0].tolist() == [2, 4]
            raise KeyboardInterrupt
        return []

    with journal.opened(tmp_path, tmp_path / "curves"), pytest.raises(KeyboardInterrupt):
        descend(2, dying)
    with journal.opened(tmp_path, tmp_path / "curves"):
        found = descend(1, dying)
    assert epochs == [min(2, jax.device_count())] * 3 + [1] * 3
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-5)
    for each in reader, EventAccumulator(str(tmp_path / "curves")):
        np.testing.assert_allclose(points(each, "loss/training"), np.c_[2:9:2, expected.history], atol=1e-5)


def test_the_next_batch_is_sent_before_an_epoch_is_waited_for():
    sent, sent_by_epoch = [], []
    descend(
        1,
        assess=lambda weights: sent_by_epoch.append(len(sent)) or [],
        batch_of=lambda rows: sent.append(rows) or np.ones((*rows.shape, 6), np.float32),
    )
    assert sum(rows.size for rows in sent) == 4 * 8
    assert sent_by_epoch == [3, 5, 7, 8]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], None),
        (["--distributed"], {}),
        (
            ["--coordinator=127.0.0.1:7000", "--processes=2", "--process-id=0"],
            {
                "coordinator_address": "127.0.0.1:7000",
                "coordinator_bind_address": "127.0.0.1:7000",
                "num_processes": 2,
                "process_id": 0,
                "cluster_detection_method": "deactivate",
            },
        ),
        (["--distributed", "--process-id=0"], None),
        (["--coordinator=127.0.0.1", "--processes=2", "--process-id=0"], None),
        (["--coordinator=127.0.0.1:7000", "--processes=2", "--process-id=2"], None),
    ],
)
def test_jax_looks_for_a_cluster_only_when_told_to(flags, expected, monkeypatch, capsys):
    calls = []

    def initialize(shutdown_timeout_seconds, **settings):
        calls.append(settings)
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(main.runtime, "configure", lambda: None)
    monkeypatch.setenv("JAX_COORDINATOR_ADDRESS", "127.0.0.1:7001")
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    assert main.main(["--config=no_such_config", *flags]) == 2
    assert calls == ([] if expected is None else [expected])
    assert ("--" if flags else "no_such_config") in capsys.readouterr().err
    assert not hosts.several()


def test_every_product_outside_a_network_asks_for_full_precision(monkeypatch):
    rows, masks = blobs(), np.ones((2, 6), bool)
    x, y, gram = rows.x, rows.y, np.eye(6, dtype=np.float32)
    fitted = [stages.kelm(kernel=kernel) for kernel in ("rbf", "linear")] + [stages.elm(), stages.lda()]
    states = [fit(stage, rows) for stage in fitted]
    nearest = {"rows": x, "labels": y, "centre": x[0], "unit": 1.0, "k": y[1:2], "present": y[:3], "columns": y[:3]}
    monkeypatch.setattr(linalg, "accelerated", lambda: True)

    def everything(x, masks, gram):
        return [
            *(stage.apply(state, x) for stage, state in zip(fitted, states, strict=True)),
            stages.knn(k=1).apply(nearest, x),
            *(
                matchers._distances(x, x[0], matchers._gallery_terms(rows.x, rows.x[0], metric, 1), metric)
                for metric in matchers.METRICS
            ),
            fitness.knn_errors(rows, rows, 1)(masks, None),
            fitness._kelm_mistakes(masks, x, x[:, :3], y[:3], x, y, 1.0),
            linalg.ridge_path(linalg.lower_scatter(x), gram, gram[0]),
            images.hu_moments(x),
        ]

    program = jax.jit(everything).lower(x, masks, gram).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    assert len(products) > 10
    assert [product for product in products if product.count("HIGHEST") != 2] == []
