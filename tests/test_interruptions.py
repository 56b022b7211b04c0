"""A kill or a full disk costs nothing that was finished, and the same command then ends as if neither had happened.

Kills of a whole run, a sweep and a preparation are beside their other tests.
"""

import errno
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import jax
import numpy as np
import pytest

from gaitjax import checkpoints, config, experiment, files, runs, sweep
from gaitjax.caching import cached
from gaitjax.errors import InputError
from gaitjax.full_disk import NoRoomError
from gaitjax.gallery import store
from gaitjax.stage import Examples, Stage
from gaitjax.sweep import plan, worker
from gaitjax.sweep.variants import load_variants

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

TINY = """
from gaitjax import models, stages
from gaitjax.config import base
from gaitjax.parts import in_turn, part, side_by_side

def get_config():
    config = base("tiny", task="condition")
    config.data.size = 16
    config.images.update(kind="gei", moments=False)
    config.simulated.update(people=8, views=("090",), sequences=("nm-01", "bg-01"), frames=8)
    config.protocol.update(test_share=0.5, validation_share=0.0)
    network = part(stages.network, model=part(models.perceptron, hidden=(8,)), output="features", epochs=3)
    config.encoder, config.heads = in_turn(network=network), side_by_side(kelm=part(stages.kelm, C=1.0, gamma=0.1))
    return config

def get_ablations(config):
    return {"C": {"9": {"heads.kelm.C": 9.0}}}
"""


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setattr("gaitjax.evaluation.plots.figures", lambda results: [])
    (tmp_path / "tiny.py").write_text(TINY)
    return str(tmp_path / "tiny.py")


@contextmanager
def full_from(moment):
    """From the first write to a path with this pattern, the kernel lets no file grow past a few bytes."""

    def filling(function, writes):
        def call(path, *arguments, **named):
            if re.search(moment, str(path)) and writes(*arguments, **named):
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            return function(path, *arguments, **named)

        return call

    # orbax must get as far as its threads, which write after its first small file.
    limits, room = resource.getrlimit(resource.RLIMIT_FSIZE), 300 if re.search("epoch|state", moment) else 8
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", filling(Path.open, lambda mode="r", *_, **__: "w" in mode))
        patch.setattr(checkpoints, "save", filling(checkpoints.save, lambda tree: True))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def no_room_in(folder):
    return pytest.raises(NoRoomError, match=rf"^There is no room left in {re.escape(str(folder))}[^\n]{{,250}}$")


def contents(folder, *patterns):
    return {file: file.read_bytes() for pattern in patterns for file in folder.glob(pattern) if file.is_file()}


def test_a_run_outlasts_a_disk_that_fills_at_each_of_its_writes(tiny, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("gaitjax.stages.training._SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setenv("GAITJAX_CACHE", str(cache := tmp_path / "cache"))
    whole, run = experiment.run(config.load(tiny, {"cache": False}), tmp_path / "whole"), tmp_path / "run"
    moments = "run.json tfevents epoch_000002 fit_.*state encoder/state output.npz kelm/state report.html results.json"
    finished = {}
    for moment in moments.split():
        place = cache if moment.startswith(("fit", "output")) else run
        with no_room_in(place) as caught, full_from(moment):
            experiment.run(config.load(tiny), run)
        assert ("GAITJAX_CACHE" in str(caught.value)) == (place == cache)
        assert finished.items() <= contents(run, "models/**/*").items()
        finished = contents(run, "models/*/encoder/state/**/*", "models/*/heads/*/state/**/*")
        if moment == "epoch_000002":
            assert checkpoints.load(next(run.glob("checkpoints/**/epoch_000001")))["history"].shape[0] == 1
    resumed = experiment.run(config.load(tiny), run)
    curves = [found["stages"]["fold1"]["encoder/network"]["curves"] for found in (whole, resumed)]
    assert curves[0] == curves[1]
    assert (run / "predictions.csv").read_bytes() == (tmp_path / "whole/predictions.csv").read_bytes()
    assert not [record for record in caplog.records if record.name == "absl" and record.levelname != "INFO"]
    assert not [*run.rglob("*draft"), *run.rglob("*tmp")]


def test_a_full_disk_stops_a_sweep_and_leaves_its_last_table(tiny, tmp_path):
    folder, untrained = tmp_path / "out", {"encoder.order": ()}
    [base] = sweep.rows(tiny, folder, overrides=untrained | {"ablations": ""})
    before = contents(folder, "*.*", "variants/base/**/*")
    for moment in "seed0.draft", "results.json", "sweep.csv":
        with no_room_in(folder), full_from(moment):
            sweep.rows(tiny, folder, overrides=untrained)
        assert contents(folder, "*.*", "variants/base/**/*", "**/*.error.txt") == before
    again, varied = sweep.rows(tiny, folder, overrides=untrained)
    assert (again, varied["runs"], varied["comparison"]) == (base, 1, "paired")

    pending = plan.distinct(plan.lay_out(load_variants(tiny, untrained), tmp_path / "other", 1))
    with full_from("run.json"):
        status = worker.attempt_while_lean(pending)
    assert (status, pending[1].folder.exists()) == (errno.ENOSPC, False)


ENROL = """
import os, signal, sys
import numpy as np
from gaitjax.gallery import store
sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), signal.SIGKILL))
store.add(sys.argv[1], store.Gallery({"digest": "0", "name": "a test"}, ["bob"], ["2"], np.full((1, 2, 3), 2.5)))
"""


def test_a_killed_enrolment_or_a_full_disk_leaves_the_gallery_and_no_trace_of_the_walk(tmp_path):
    def kill_an_enrolment():
        assert subprocess.run([sys.executable, "-c", ENROL, tmp_path]).returncode == -signal.SIGKILL

    def add(name):
        store.add(tmp_path, store.Gallery({"digest": "0", "name": "a test"}, [name], [name], np.ones((1, 2, 3))))

    kill_an_enrolment()  # the very first, whose draft must not pass for somebody else's file
    add("ann")
    before = contents(tmp_path, "*")
    kill_an_enrolment()
    assert before.items() < contents(tmp_path, "*").items()
    with no_room_in(tmp_path), full_from("draft"):
        add("cat")
    assert contents(tmp_path, "*") == before
    add("cat")
    assert store.read(tmp_path).names == ["ann", "cat"]


def test_a_gallery_with_any_one_byte_damaged_is_read_rightly_or_refused(tmp_path):
    store.add(tmp_path, store.Gallery({"digest": "0", "name": "a test"}, ["ann"], ["1"], np.ones((1, 2, 3))))
    file = tmp_path / "gallery.npz"
    whole = file.read_bytes()
    for at, bit in product(range(len(whole)), (1, 128)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
        try:
            found = store.read(tmp_path)
        except InputError as error:
            assert "is damaged" in str(error)
        else:
            assert (found.names, found.embeddings.tolist()) == (["ann"], [[[1] * 3] * 2])


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize("torn", ["apply_*/output.npz", "fit_*/journal.json", "fit_*/state/**/*"])
def test_a_torn_entry_of_the_feature_cache_is_made_again_once(torn, keep, tmp_path, monkeypatch):
    monkeypatch.setenv("GAITJAX_CACHE", str(tmp_path))
    calls, examples = [], Examples(np.eye(2), np.arange(2), np.arange(2), 2)
    stage = Stage(lambda *_: calls.append("fit") or {"gain": np.full(2, 3.0)}, lambda s, x: calls.append("apply") or x)
    stage = cached(stage, {})

    def use():
        state = stage.fit(jax.random.key(0), examples, examples)
        assert (stage.apply(state, np.arange(2.0)) + state["gain"]).tolist() == [3, 4]

    use()
    for file, content in contents(tmp_path / "features", torn).items():
        file.write_bytes(content[: int(keep * len(content))])
    use()
    use()
    assert calls == ["fit", "apply", torn.partition("_")[0]]


COMPILE = """
import resource, sys
from pathlib import Path
import jax
from gaitjax import compile_cache

compile_cache.keep_in(Path(sys.argv[1]))
jax.monitoring.register_event_listener(lambda event, **_: event.endswith("cache_hits") and print("hit"))
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
for room in 50, limits[0], limits[0]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    jax.clear_caches()
    print(jax.jit(lambda x: x + 1)(1))
"""


def test_a_compiled_program_that_a_full_disk_tore_is_stored_afresh_without_a_word(tmp_path):
    done = subprocess.run([sys.executable, "-c", COMPILE, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["2", "2", "hit", "2"]
    assert "compilation cache" not in done.stderr


def test_a_folder_takes_its_name_only_once_it_is_whole(tmp_path):
    (tmp_path / ".new.draft/left by a kill").mkdir(parents=True)
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "new") as draft:
        draft.mkdir()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with files.replacing(tmp_path / "new") as draft:
        draft.mkdir()
        (draft / "file").touch()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "new", tmp_path / "new/file"]


def test_a_run_goes_on_when_its_folders_are_confirmed_as_read(tmp_path):
    files.write_json(tmp_path / runs.MANIFEST, {"format": 1, "config": {"data": {"layout": "auto"}}, "data": "same"})
    (tmp_path / runs.RESULTS).touch()
    runs.refuse_other(tmp_path, {"data": {"layout": "folders"}}, "same")
    for layout, data in ("folders", "other"), ("casia_b", "same"):
        with pytest.raises(InputError, match="Choose another --workdir"):
            runs.refuse_other(tmp_path, {"data": {"layout": layout}}, data)
