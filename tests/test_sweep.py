"""Sweeps: their statistics, their table, and going on after failures and kills."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import filelock
import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from gaitjax import config, experiment, sweep
from gaitjax.caching import cached
from gaitjax.data import simulator
from gaitjax.errors import InputError
from gaitjax.stage import Examples, Stage
from gaitjax.sweep import worker
from gaitjax.sweep.intervals import half_width, score_of
from gaitjax.sweep.plan import lay_out
from gaitjax.sweep.variants import load_variants
from gaitjax.system import build_system

ROOT = Path(__file__).parents[1]
TINY = """
import os, signal, time
from pathlib import Path
import numpy as np
from gaitjax import stages
from gaitjax.config import base
from gaitjax.evaluation.matchers import by_distance
from gaitjax.parts import in_turn, part, side_by_side
from gaitjax.stage import Stage

def noisy(*, fault="", scale=20.0):
    def fit(key, train, validation):
        with Path(__file__).with_name("fits.txt").open("a") as fits:
            fits.write("x")
        if fault in os.environ.get("FAULTS", "").split():
            Path(__file__).with_name(fault).touch()
            if fault == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(100 * (fault == "stall"))
            raise ZeroDivisionError("=cmd <i>oops</i>")
        return {"gains": stages.seeds.generator(key).normal(1, scale, train.x.shape[1:])}
    return Stage(fit, lambda state, x: x * state["gains"])

def get_config():
    config = base("<u>tiny</u>", task="condition")
    config.data.size = 16
    config.images.update(kind="gei", moments=False)
    config.simulated.update(people=14, views=("054", "090"), sequences=("nm-01", "nm-02", "bg-01"), frames=8)
    config.protocol.update(test_share=0.5, validation_share=0.0)
    config.encoder = in_turn(noisy=part(noisy))
    config.heads = side_by_side(knn=part(stages.knn, k=1), distance=part(by_distance))
    return config

def get_ablations(config):
    return {
        "heads": {"=1+1": {"heads.knn.k": 5}, "<b>x</b>": {"heads.knn.metric": "cosine"}, "same": {"heads.knn.k": 1}},
        "unpaired": {"people": {"protocol.test_share": 0.3}, "task": {"task.name": "view"}},
        "faults": {name: {"encoder.noisy.fault": name} for name in ("raise", "crash", "stall")},
        "plain": {"pixels": {"encoder.order": ()}},
    }
"""


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("variants/*/*/results.json")}


def written(folder, text=TINY):
    (folder / "tiny.py").write_text(text)
    return str(folder / "tiny.py")


def declaring(ablations):
    return f"{TINY}\ndef get_ablations(config):\n    return {ablations}\n"


@pytest.fixture(scope="module", autouse=True)
def no_plots():
    """Each run's own figures would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gaitjax.evaluation.plots.figures", lambda results: [])
        yield


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    overrides, file = {"ablations": "heads,unpaired"}, written(root)
    rows = {row["variant"]: row for row in sweep.rows(file, root / "out", overrides=overrides, seeds=2)}
    return SimpleNamespace(file=file, folder=root / "out", rows=rows, fits=len((root / "fits.txt").read_text()))


@pytest.fixture
def copied(swept, tmp_path):
    return shutil.copytree(swept.folder, tmp_path / "out")


def by_person(values):
    """A score for each row of people by walks."""
    subjects = np.repeat(np.arange(len(values)), values.shape[1])
    return score_of(subjects, values.ravel(), np.ones((values.size, 1)))


def test_one_seeds_difference_is_students_paired_test_on_people():
    one, two = np.random.default_rng(0).random((2, 9, 4))
    difference = by_person(one).minus(by_person(two))
    expected = stats.ttest_rel(one.mean(axis=1), two.mean(axis=1)).confidence_interval()
    np.testing.assert_allclose(difference.value + half_width([difference]) * np.array([-1, 1]), expected)


def test_neither_repeated_walks_nor_repeated_seeds_pass_for_more_people():
    values = np.random.default_rng(0).random((9, 2))
    once = half_width([by_person(values)])
    assert half_width([by_person(np.tile(values, 50))]) == pytest.approx(once)
    assert half_width([by_person(values)] * 20) == pytest.approx(once)
    assert half_width([by_person(values[:1])]) is None


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_leaving_a_person_out_is_exact_even_if_a_class_goes_with_them():
    generator = np.random.default_rng(0)
    subjects, (y, predicted) = generator.integers(6, size=60), generator.integers(3, size=(2, 60))
    y[np.flatnonzero(subjects == 2)[:2]] = 3
    score = score_of(subjects, y == predicted, np.eye(4)[y])
    expected = [balanced_accuracy_score(y[subjects != out], predicted[subjects != out]) for out in range(6)]
    np.testing.assert_allclose(score.value + score.shifts, expected)


@pytest.mark.parametrize(("of_people", "of_seeds"), [(1, 0), (0, 1), (1, 0.3)])
def test_intervals_cover_the_truth_whether_people_or_seeds_vary(of_people, of_seeds):
    generator, covered = np.random.default_rng(0), []
    for _ in range(300):
        people = of_people * generator.normal(size=(10, 1))
        seeds = [of_seeds * generator.normal() + generator.normal(0, 0.1, (10, 2)) for _ in range(3)]
        scores = [by_person(people + seed) for seed in seeds]
        covered.append(abs(np.mean([score.value for score in scores])) <= half_width(scores))
    assert 0.92 <= np.mean(covered) <= 0.995


def test_the_table_agrees_with_the_runs_predictions(swept):
    folders = {(run["variant"], run["seed"]): swept.folder / run["folder"] for run in table(swept.folder / "runs.csv")}

    def accuracy(variant):
        tested = [table(folders[variant, seed] / "predictions.csv") for seed in "01"]
        return np.array([np.mean([walk["label"] == walk["predicted"] for walk in walks]) for walks in tested])

    row, base, varied = swept.rows["=1+1"], accuracy("base"), accuracy("heads/=1+1")
    assert (row["runs"], row["failed"], row["comparison"], row["changes"]) == (2, 0, "paired", "heads.knn.k=5")
    found = [row[f"accuracy{end}"] for end in ("", "_seed_sd", "_difference", "_trivial")]
    np.testing.assert_allclose(found, [varied.mean(), varied.std(ddof=1), (varied - base).mean(), 2 / 3], atol=1e-6)
    assert row["accuracy_difference_low"] < row["accuracy_difference"] < row["accuracy_difference_high"]
    pair = table(swept.folder / "pairs.csv")[0]
    assert (pair["variant"], pair["minus"]) == ("heads/<b>x</b>", "heads/=1+1")
    assert float(pair["accuracy_difference"]) == pytest.approx((accuracy("heads/<b>x</b>") - varied).mean(), abs=1e-6)


def test_other_people_or_another_task_are_scored_and_not_paired(swept):
    for name, reason in (("people", "other test people"), ("task", "another task")):
        row = swept.rows[name]
        assert (row["comparison"], row["accuracy_difference"]) == (f"not paired: {reason}", None)
        assert row["accuracy_low"] is not None


def test_the_same_ids_in_other_data_are_other_people(swept, copied, tmp_path):
    file = written(tmp_path, declaring({"data": {"others": {"simulated.seed": 1}}}))
    assert sweep.rows(file, copied)[1]["comparison"] == "not paired: other test people"


def test_work_is_shared_and_gives_what_a_run_alone_gives(swept, tmp_path):
    assert (len(stamps(swept.folder)), swept.fits) == (5 * 2, 3 * 2)
    assert swept.rows["same"]["comparison"] == "the base"
    experiment.run(config.load(swept.file, {"heads.knn.k": 5, "heads.order": "knn", "seed": 1}), tmp_path)
    [shared] = swept.folder.glob("variants/k_5_*/seed1/predictions.csv")
    assert table(shared) == table(tmp_path / "predictions.csv")


def test_names_stay_text_and_every_output_says_simulated(swept, copied, capsys):
    before = stamps(copied)
    assert sweep.run(swept.file, copied, overrides={"ablations": "heads"}, seeds=2, slurm=None) == 0
    assert stamps(copied) == before
    assert re.search(r"SIMULATED.*trivial.*heads/=1\+1", capsys.readouterr().out, re.S)
    assert [row["variant"] for row in table(copied / "sweep.csv")] == ["base", "'=1+1", "<b>x</b>", "same"]
    assert all("SIMULATED" in row["notice"] for file in copied.glob("*.csv") for row in table(file))
    page = (copied / "report.html").read_text()
    assert "SIMULATED" in page and "&lt;b&gt;x" in page
    assert not re.search("<[bu]>|src=|https?:", page)
    assert all((copied / link).is_file() for link in re.findall('href="(.*?)"', page))


@pytest.mark.parametrize(
    ("overrides", "metrics"),
    [
        ({"task.name": "identity", "heads.order": "distance"}, ["rank1_nm", "rank1_bg"]),
        ({"task.name": "age"}, ["balanced_accuracy", "accuracy_within_one_group", "mae_years"]),
    ],
)
def test_identity_and_age_get_paired_intervals(overrides, metrics, tmp_path):
    base, varied = sweep.rows(written(tmp_path), tmp_path / "out", overrides=overrides | {"ablations": "plain"})
    results = json.loads((tmp_path / "out/variants/base/seed0/results.json").read_text())
    for metric in metrics:
        expected = [results[side][metric] for side in ("metrics", "baseline")]
        assert [base[metric], base[f"{metric}_trivial"]] == pytest.approx(expected, abs=1e-6)
        assert varied[f"{metric}_difference"] == pytest.approx(varied[metric] - base[metric], abs=2e-6)
        assert varied[f"{metric}_difference_low"] <= varied[f"{metric}_difference"]


YEARS = """
def from_pixels(*, reach=15.0):
    def apply(state, x):
        years = 20 + x.reshape(len(x), -1).sum(axis=1) % 397 / 9.7
        return np.column_stack([years, years - reach, years + reach, years % 1])
    return Stage(lambda *_: {}, apply)

def get_config(get=get_config):
    config = get()
    config.task.name = "years"
    config.encoder, config.heads = in_turn(), side_by_side(guess=part(from_pixels))
    return config
"""


def test_years_get_students_intervals_over_people_and_sex_only_where_it_is_known(tmp_path):
    data = simulator.write(tmp_path / "data", "folders", people=24, frames=8)
    labels = [f"person{number:03},{3 * number + 5},{['F', 'M', 'F', ''][number % 4]}" for number in range(1, 25)]
    (data / "labels.csv").write_text("\n".join(["ID,age,sex", *labels]))
    file = written(tmp_path, declaring({"reach": {"wide": {"heads.guess.reach": 25.0}}}) + YEARS)
    base, wide = sweep.rows(file, tmp_path / "out", overrides={"data.path": data})

    by_person = defaultdict(lambda: defaultdict(list))
    for walk in table(tmp_path / "out/variants/base/seed0/predictions.csv"):
        error = abs(float(walk["age"]) - float(walk["predicted_age"]))
        found = {"mae_years": error, "within_5_years": error <= 5, "coverage": error <= 15}
        found |= {"accuracy": walk["label"] == walk["predicted"], "coverage_difference": 15 < error <= 25}
        found |= {"sex_accuracy": walk["sex"] == walk["predicted_sex"]} if walk["sex"] else {}
        for metric, value in found.items():
            by_person[metric][walk["subject"]].append(value)
    assert len(by_person["sex_accuracy"]) < len(by_person["coverage"]) == base["test_people"]
    for metric, people in by_person.items():
        means, row = [np.mean(walks) for walks in people.values()], wide if "difference" in metric else base
        high = min(stats.ttest_1samp(means, 0).confidence_interval().high, np.inf if metric == "mae_years" else 1)
        assert [row[metric], row[f"{metric}_high"]] == pytest.approx([np.mean(means), high], abs=1e-3)
    assert [wide[f"interval_years_difference{end}"] for end in ("", "_low")] == pytest.approx([20, 20], abs=1e-3)
    assert "mae_years, where lower is better" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("overrides", "metric"),
    [({"task.name": "identity", "heads.order": "distance"}, "rank1_walk"), ({"task.name": "view"}, "accuracy")],
)
def test_names_like_formulas_or_tags_stay_text_in_every_file_and_cost_no_interval(overrides, metric, tmp_path):
    data = simulator.write(tmp_path / "data", "folders_views", people=8, views=(0, 54, 90), frames=8)
    for old, new in ("000", "=1+1"), ("054", "<b>x"):
        for view in data.glob(f"*/*/{old}"):
            view.rename(view.with_name(new))
    for person in sorted(data.glob("person*")):
        person.rename(person.with_name(f"@{person.name}<i>"))
    overrides = overrides | {"data.path": data, "data.layout": "folders", "ablations": "", "name": "=<u>"}
    [row] = sweep.rows(written(tmp_path), tmp_path / "out", overrides=overrides)
    assert row[f"{metric}_low"] is not None
    cells = {cell for file in tmp_path.glob("out/**/*.csv") for line in table(file) for cell in line.values()}
    assert "'=1+1" in cells and not any(cell.startswith(("=", "@")) for cell in cells)
    of_sweep, of_run = (file.read_text() for file in tmp_path.glob("out/**/report.html"))
    assert "&lt;u&gt;" in of_sweep and "&lt;b&gt;x" in of_run and not re.search("<[biu]>", of_sweep + of_run)


def test_a_metric_that_the_predictions_do_not_give_has_no_interval(swept, copied):
    file = copied / "variants/base/seed0/results.json"
    results = json.loads(file.read_text())
    results["metrics"] |= {"accuracy": 0.123, "novel": 0.5}
    results["intervals"]["novel"], results["baseline"]["novel"] = [0.4, 0.6], 0.25
    file.write_text(json.dumps(results))
    [row] = sweep.rows(swept.file, copied, overrides={"ablations": ""})
    assert [row[key] for key in ("accuracy", "accuracy_low", "novel", "novel_low")] == [0.123, None, 0.5, None]


def test_a_failed_run_is_reported_and_tried_again(swept, copied, monkeypatch):
    monkeypatch.setenv("FAULTS", "raise")
    chosen = {"ablations": "faults/raise,plain"}
    _, failed, after = sweep.rows(swept.file, copied, overrides=chosen)
    assert (failed["runs"], failed["failed"], failed["accuracy"], after["runs"]) == (0, 1, None, 1)
    assert "ZeroDivisionError: =cmd &lt;i&gt;oops" in (copied / "report.html").read_text()
    monkeypatch.delenv("FAULTS")
    _, mended, _ = sweep.rows(swept.file, copied, overrides=chosen)
    assert (mended["runs"], mended["error"], mended["accuracy_difference"]) == (1, "", 0)


def test_a_crash_costs_one_run_and_a_killed_sweep_ends_with_the_same_table(tmp_path):
    file, chosen, folder = written(tmp_path), {"ablations": "faults/crash,faults/stall,plain"}, tmp_path / "killed"
    script = f"from gaitjax import sweep; sweep.rows({file!r}, {str(folder)!r}, overrides={chosen}, isolated=True)"
    environment = os.environ | {"FAULTS": "crash stall", "JAX_NUM_CPU_DEVICES": "2"}  # the report counts the devices
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as victim:
        while victim.poll() is None and not (tmp_path / "stall").exists():
            time.sleep(0.05)
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    [error] = folder.glob("variants/fault_crash_*/seed0.error.txt")
    assert "died of signal 9" in error.read_text()
    [stalled] = folder.glob("variants/fault_stall_*/seed0")
    with filelock.FileLock(stalled / ".lock", timeout=20):  # the worker has ended with the sweep
        before = stamps(folder)
    for workdir in (folder, tmp_path / "whole"):
        sweep.rows(file, workdir, overrides=chosen)
    assert len(before) == 1 and before.items() < stamps(folder).items()
    for name in ("sweep.csv", "pairs.csv", "report.html"):
        assert (folder / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_config_that_is_edited_midway_fails_the_run_and_is_not_mixed_in(tmp_path):
    [[run]] = lay_out(load_variants(written(tmp_path), {"ablations": ""}), tmp_path / "out", 1)
    written(tmp_path, TINY.replace("k=1", "k=3"))
    worker.attempt(run)
    assert "changed since the sweep began" in run.failure and not run.finished


def test_a_worker_makes_way_once_its_memory_has_crept_up(monkeypatch):
    made = []
    monkeypatch.setattr(worker, "attempt", made.append)
    monkeypatch.setattr(worker.resource, "getrusage", lambda who: SimpleNamespace(ru_maxrss=made[-1]))
    worker.attempt_while_lean([100, 140, 160, 170])
    assert made == [100, 140, 160]


@pytest.mark.parametrize(
    ("ablations", "arguments", "message"),
    [
        ({"a": {"ok": {}, "b": {"heads.knn.kk": 2}}}, {}, "variant a/b: .*Did you mean heads.knn.k"),
        ({"a": {"b": {"heads.knn.metric": "taxi"}}}, {}, "variant a/b: .*taxi"),
        ({"a": {"b": {"images.kind": "ceil"}}}, {}, "variant a/b: images.kind"),
        ({"a": {"b": {"data.size": 2.5}}}, {}, "variant a/b: data.size takes"),
        ({"a": {"b": {"data.path": "absent"}}}, {}, "variant a/b: .*absent"),
        ({"a": {"b": {"seed": 2}}}, {}, "--seeds"),
        ({"a": {"images.kind": "gei"}}, {}, "three levels"),
        ([], {}, "three levels"),
        ({"a": {"b": {}}}, {"overrides": {"ablations": "a/c"}}, "Choose from a/b"),
        ({}, {"seeds": 0}, "whole number from 1"),
        ({}, {"slurm": "time=2:00:00"}, "minutes"),
        ({}, {"slurm": "gpu"}, "NAME=VALUE"),
    ],
)
def test_mistakes_are_refused_before_any_run(ablations, arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep.rows(written(tmp_path, declaring(ablations)), tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_a_workdir_that_is_anothers_is_refused(swept, copied):
    alone = {"ablations": ""}
    with pytest.raises(InputError, match="different config"):
        sweep.rows(swept.file, copied, overrides=alone | {"images.size": 20})
    with pytest.raises(InputError, match="single run"):
        sweep.rows(swept.file, copied / "variants/base/seed0", overrides=alone)
    with filelock.FileLock(copied / ".lock"), pytest.raises(InputError, match="Another sweep"):
        sweep.rows(swept.file, copied, overrides=alone)
    manifest = copied / "variants/base/seed1/run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"data": "as it once was"}))
    with pytest.raises(InputError, match="have changed"):
        sweep.rows(swept.file, copied, overrides=alone, seeds=2)


def test_slurm_gets_one_array_without_the_jobs_that_it_still_has(swept, copied, tmp_path, monkeypatch):
    commands = {
        # The array's first job runs once sbatch has answered. The second never starts.
        "sbatch": f"""cp "$1" {tmp_path}/submitted; echo Submitted batch job 7
            SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=0 \\
            bash {tmp_path}/submitted >{tmp_path}/log 2>&1 &""",
        "srun": 'shift 3; exec "$@"',
        "sacct": f"""echo 'JobID|State'; echo '7_1|OUT_OF_MEMORY'
            [ -e {tmp_path}/submitted ] && echo '5|CANCELLED' || echo '5|PENDING'
            grep -q Traceback {tmp_path}/log && echo '7_0|FAILED' || echo '7_0|RUNNING'""",
    }
    for name, script in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "log").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for run in copied.glob("variants/[km]*/seed*"):
        shutil.rmtree(run)
    [queued] = copied.glob("variants/metric_cosine_*")
    (queued / "seed0.job.txt").write_text("5")
    chosen = {"ablations": "heads,plain"}

    with pytest.raises(InputError, match="partition"):
        sweep.run(swept.file, copied, overrides=chosen, slurm="partiton=gpu")
    assert sweep.run(swept.file, copied, overrides=chosen, slurm="partition=a,b,time=30,gpus-per-node=1") == 1
    options = set(re.findall("#SBATCH --(.*)", (tmp_path / "submitted").read_text()))
    assert {"partition=a,b", "time=30", "gpus-per-node=1", "array=0-1%2"} <= options
    _, made, cancelled, _, dead = table(copied / "sweep.csv")
    assert float(made["accuracy"]) == float(table(swept.folder / "runs.csv")[1]["accuracy"])
    assert "job 5 ended as CANCELLED" in cancelled["error"] and "job 7_1 ended as OUT_OF_MEMORY" in dead["error"]


@pytest.mark.parametrize("file", sorted(ROOT.glob("configs/*.py")), ids=lambda file: file.stem)
def test_every_shipped_variant_builds(file):
    for variant in load_variants(f"{file}:quick", {}):
        assert len(build_system(variant.config).heads) == 1


def test_the_papers_ablations_are_declared():
    quick = {variant.label: variant.changes for variant in load_variants("ou_isir:quick", {}) if variant.changes}
    assert {"images/gei", "images/afdei", "images/gei_edge", "images/cei", "class_weights/off"} == quick.keys()
    assert len(load_variants("ou_isir", {"data.path": "somewhere", "ablations": "views"})) == 5
    assert len(load_variants("gei_classifiers", {"ablations": "grid"})) == 1 + 12


def test_the_feature_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("GAITJAX_CACHE", str(tmp_path))
    monkeypatch.setenv("GAITJAX_FEATURES_GB", "20e-6")  # two outputs of 8 kB
    computed = []
    stage = cached(Stage(lambda *_: {}, lambda state, x: computed.append(int(x[0])) or x), {})

    def use(*values):
        for value in values:
            assert (stage.apply({}, np.full(1000, value)) == value).all()
            time.sleep(0.01)  # a file's time is coarse

    use(1, 2, 1, 3, 1, 2)
    assert computed == [1, 2, 3, 2]
    busy = min(filter(Path.is_dir, tmp_path.glob("features/*")), key=lambda entry: entry.stat().st_mtime)
    monkeypatch.setenv("GAITJAX_FEATURES_GB", "0")
    with filelock.FileLock(busy.with_suffix(".lock")):
        use(4)
    use(1, 4, 2)
    assert computed[4:] == [4, 2]
    monkeypatch.setenv("GAITJAX_FEATURES_GB", "lots")
    with pytest.raises(InputError, match="GAITJAX_FEATURES_GB"):
        stage.fit(jax.random.key(0), *[Examples(np.eye(2), np.arange(2), np.arange(2), 2)] * 2)
