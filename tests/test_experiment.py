"""Whole runs on simulated walkers, shrunk from the shipped configs."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from gaitjax import cli, config, console, experiment, main, runs, system
from gaitjax.data import simulator
from gaitjax.errors import InputError
from gaitjax.prediction import predict

TINY = {"data.size": 32, "heads.cnn.model.widths": (8, 8), "heads.cnn.model.hidden": 16, "heads.cnn.epochs": 3}


def run(name, workdir, **overrides):
    return experiment.run(config.load(name, {key.replace("__", "."): v for key, v in overrides.items()}), workdir)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def ou_mvlp(tmp_path_factory):
    return simulator.write(tmp_path_factory.mktemp("data") / "ou", "ou_mvlp", people=12, views=(0, 90), frames=12)


@pytest.fixture(scope="module")
def age_run(ou_mvlp, tmp_path_factory):
    """The paper's protocol, with a tiny network."""
    workdir = tmp_path_factory.mktemp("run")
    return workdir, run("ou_isir", workdir, data__path=ou_mvlp, **TINY)


def test_the_papers_protocol_trains_a_model_for_each_fold_and_view(age_run):
    workdir, results = age_run
    assert json.loads((workdir / "results.json").read_text()) == results
    assert {key: results["data"][key] for key in ("name", "simulated", "subjects", "sequences")} == {
        "name": "ou_mvlp",
        "simulated": True,
        "subjects": 12,
        "sequences": 48,
    }
    assert {view: len(found["folds"]) for view, found in results["by_view"].items()} == {"000": 5, "090": 5}
    assert results["metrics"].keys() == results["baseline"].keys() == results["intervals"].keys()
    assert len(list((workdir / "models").iterdir())) == 10
    rows = table(workdir / "predictions.csv")
    assert np.mean([row["label"] == row["predicted"] for row in rows]) == pytest.approx(results["metrics"]["accuracy"])
    assert all("SIMULATED" in row["notice"] for row in rows)
    page = (workdir / "report.html").read_text()
    assert "SIMULATED" in page
    assert {source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/png;"}


def test_a_finished_run_is_scored_again_without_training(age_run, ou_mvlp):
    workdir, results = age_run
    again = run("ou_isir", workdir, data__path=ou_mvlp, **TINY)
    assert (again["metrics"], again["stages"]) == (results["metrics"], results["stages"])


def test_another_config_or_other_files_in_the_workdir_are_refused(age_run, ou_mvlp, tmp_path):
    workdir, _ = age_run
    before = (workdir / "results.json").read_bytes()
    with pytest.raises(InputError, match="seed is 0 there and 1 here"):
        run("ou_isir", workdir, data__path=ou_mvlp, seed=1, **TINY)
    assert (workdir / "results.json").read_bytes() == before
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        run("ou_isir:quick", tmp_path)
    manifest = runs.read_manifest(workdir)
    with pytest.raises(InputError, match="have changed"):
        runs.refuse_other(workdir, manifest["config"], "other data")
    with runs.claimed(workdir, manifest), pytest.raises(InputError, match="Another process"):
        run("ou_isir", workdir, data__path=ou_mvlp, **TINY)


def test_predict_picks_the_views_models_and_says_why_it_cannot_answer(age_run, ou_mvlp, tmp_path, capsys):
    workdir, walk = age_run[0], ou_mvlp / "Silhouette_090-00" / "00003"
    [answer] = predict(workdir, [walk])
    assert sum(answer["scores"].values()) == pytest.approx(1)
    assert answer["label"] == max(answer["scores"], key=answer["scores"].get)
    shutil.copytree(walk, tmp_path / "new" / "whole")
    (tmp_path / "new" / "short").mkdir()
    shutil.copy(next(walk.iterdir()), tmp_path / "new" / "short")
    with pytest.raises(InputError, match="--view from 000, 090"):
        predict(workdir, [tmp_path / "new"])
    assert cli.main(["predict", "--run", str(workdir), str(tmp_path / "new"), "--view=90", "--json"]) == 1
    printed = capsys.readouterr()
    short, whole = json.loads(printed.out)
    assert whole["scores"] == pytest.approx(answer["scores"])
    assert short["label"] is None
    assert "too few usable frames" in printed.err
    assert "SIMULATED" in printed.err
    shutil.copytree(walk, tmp_path / "ann" / "monday" / "090")
    assert predict(workdir, [tmp_path / "ann"])[0]["scores"] == pytest.approx(answer["scores"])
    assert predict(workdir, [walk], view="0")[0]["scores"] != answer["scores"]


def test_a_model_takes_frames_of_any_size_and_refuses_images_of_another(age_run, ou_mvlp, tmp_path):
    workdir, walk = age_run[0], ou_mvlp / "Silhouette_090-00" / "00003"
    for file in walk.iterdir():
        Image.fromarray(np.pad(Image.open(file), ((40, 9), (70, 3)))).save(tmp_path / file.name)
    [padded], [answer] = (predict(workdir, [path], view="90") for path in (tmp_path, walk))
    assert padded["scores"] == pytest.approx(answer["scores"], abs=1e-3)
    head = system.build_system(config.load("ou_isir", TINY)).heads["cnn"]
    with pytest.raises(InputError, match=r"trained on inputs of shape \(32, 32\), not \(64, 64\)"):
        head.apply(runs.load_stage(workdir, "fold1_view0", "heads/cnn"), np.zeros((1, 64, 64), np.uint8))


def test_test_labels_change_no_prediction_and_predict_repeats_them(ou_mvlp, tmp_path):
    def predictions(name, test_age):
        ages = {number: test_age if number % 2 == 0 else 7 * number for number in range(1, 13)}
        labels = tmp_path / f"{name}.csv"
        labels.write_text("ID,age\n" + "".join(f"{number},{age}\n" for number, age in ages.items()))
        overrides = {"data.path": ou_mvlp, "data.labels": labels, "protocol.folds": 0, "protocol.per_view": False}
        run("ou_isir", tmp_path / name, **overrides, **TINY)
        return table(tmp_path / name / "predictions.csv")

    young, old = predictions("young", 7), predictions("old", 86)
    assert {row["label"] for row in young} == {"5-9"} != {row["label"] for row in old}
    assert [(row["predicted"], row["score"]) for row in young] == [(row["predicted"], row["score"]) for row in old]
    first = young[0]
    walk = ou_mvlp / "Silhouette_{view}-{sequence}/{subject}".format(**first)
    [answer] = predict(tmp_path / "young", [walk], mirror=False)
    assert (answer["label"], answer["score"]) == (first["predicted"], pytest.approx(float(first["score"]), abs=1e-4))


def test_the_cnn_learns_true_labels_and_scores_chance_on_shuffled_ones(tmp_path):
    true, shuffled = (
        run("casia_b_cei:quick", tmp_path / str(s), task__shuffle=s, protocol__folds=2) for s in (False, True)
    )
    assert true["metrics"]["balanced_accuracy"] > 0.6
    assert shuffled["metrics"]["balanced_accuracy"] == pytest.approx(1 / 3, abs=0.08)
    with pytest.raises(InputError, match="random labels"):
        predict(tmp_path / "True", [tmp_path])


def test_the_leak_beats_chance_on_random_labels_and_is_marked_and_refused(tmp_path, capsys):
    flags = ["--config=ou_isir:leak", f"--workdir={tmp_path}", "--config.heads.cnn.model.widths=16,32"]
    flags += ["--config.protocol.folds=0", "--config.protocol.test_share=0.5"]  # the first of its two folds
    assert main.main([*flags, "--config.simulated.frames=12", "--config.data.size", "32"]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["valid"] is False
    assert results["without_leak"]["accuracy"] < 0.08 < 0.09 < results["metrics"]["accuracy"]
    outputs = [(tmp_path / name).read_text() for name in ("results.json", "predictions.csv", "report.html", "run.json")]
    assert all("INVALID" in text for text in (*outputs, capsys.readouterr().out))
    with pytest.raises(InputError, match="leak demonstration"):
        predict(tmp_path, [tmp_path])


def test_untidy_folders_are_reported_and_names_stay_text(tmp_path, capsys):
    data = simulator.write(tmp_path / "data", "folders_views", people=7, views=(90,), frames=8)
    (data / "person001").rename(data / "=1+1")
    for walk in (data / "person002").iterdir():
        (walk / "090").rename(walk / "<b>$x_$")
    broken = sorted((data / "person003").rglob("*.png"))[0]
    broken.write_bytes(broken.read_bytes()[:40])
    ages = {"=1+1": 30} | {f"person00{number}": 9 * number for number in range(2, 7)}
    (data / "labels.csv").write_text("ID,age\n" + "".join(f"{name},{age}\n" for name, age in ages.items()))

    flags = [f"--config.{key}={value}" for key, value in TINY.items()]
    assert main.main(["--config=ou_isir:quick", f"--config.data.path={data}", f"--workdir={tmp_path}/run", *flags]) == 0
    told = capsys.readouterr().err
    assert re.search(f"{re.escape(str(broken))}.*Replace or delete", told)
    assert "no label: person007. Add it to the label file" in told
    assert {str(broken), "person007"} <= {row["path"] for row in table(tmp_path / "run" / "skipped.csv")}
    assert "'=1+1" in {row["subject"] for row in table(tmp_path / "run" / "predictions.csv")}
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_a_run_on_geis_names_its_image_and_can_judge_frames(ou_mvlp, tmp_path):
    data = simulator.write(tmp_path / "data", "oulp_age", people=8, frames=12)
    results = run("ou_isir:quick", tmp_path / "run", data__path=data, protocol__folds=0, **TINY)
    assert results["data"]["image"] == "CEI without AFDEI + Hu moments, from ready-made GEIs"
    assert "GEI_IDList_test.txt" in results["protocol"]
    assert predict(tmp_path / "run", [ou_mvlp / "Silhouette_090-00" / "00003"])[0]["label"] in results["classes"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.data.path=/no/such/folder", "/no/such/folder"),
        ("--config.data.path=", "does not exist"),
        ("--config.data.path={empty}", "holds no silhouettes"),
        ("--config.data.path={unlabelled}", "--config.data.labels"),
        ("--config.data.pth=x", "Did you mean data.path"),
        ("--config.images.kind=gie", "Choose from cei"),
        ("--config.task.name=height", "Choose from 'age'"),
        ("--config.seed=1e30", "must be a whole number from 0 to"),
        ("--config.data.size=100000", "from 16 to 512"),
        ("--config.data.people=-3", "data.people=-3 must be a whole number of at least 0"),
        ("--config.simulated.frames=1e8", "from 1 to 5,000"),
        ("--config.simulated.people=1e9", "from 1 to 1,000,000"),
        ("--config.images.cycles=1e30", "from 0 to 5,000"),
        ("--config.protocol.folds=1", "at least 2"),
        ("--config.protocol.test_share=20", "between 0 and 1"),
        ("--epochs=3", "--config.KEY=VALUE"),
    ],
)
def test_bad_input_is_a_message_and_writes_nothing(flag, message, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "unlabelled" / "ann").mkdir(parents=True)
    Image.new("L", (8, 8)).save(tmp_path / "unlabelled" / "ann" / "1.png")
    flag = flag.format(empty=tmp_path / "empty", unlabelled=tmp_path / "unlabelled")
    assert main.main(["--config=ou_isir:quick", f"--workdir={tmp_path / 'run'}", flag]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


CAPPED_RUNS = """
import resource, sys
from gaitjax import experiment, main
from gaitjax.evaluation import summary

with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for key in sys.argv[1:]:
    assert main.main(["--config=gei_identity", f"--config.{key}=1e9"]) == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_settings_past_the_limits_are_refused_in_little_memory(tmp_path):
    keys = "data.size", "images.size", "images.frames", "images.cycles", "simulated.people", "simulated.frames"
    command = [sys.executable, "-c", CAPPED_RUNS, *keys]
    told = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=120).stderr
    assert re.findall(r"error: (\S+)=1000000000 must be a whole number from", told) == list(keys)


def test_a_class_absent_from_a_fold_counts_as_missed_and_a_fold_of_one_class_is_named(tmp_path):
    data = simulator.write(tmp_path / "data", "casia_b", people=4, frames=12, views=(90,), sequences=("nm-01", "bg-01"))
    (data / "001/bg-01").rename(data / "001/cl-01")
    settings = {"data.path": data, "encoder.order": (), "heads.order": ("kelm",), "protocol.folds": 4}
    results = run("gei_classifiers", tmp_path / "run", protocol__validation_share=0.0, **settings)
    assert results["classes"] == ["bg", "cl", "nm"]
    confusion = np.array(results["confusion"])
    assert (confusion.sum(axis=1).tolist(), confusion[1, 1]) == ([3, 1, 4], 0)
    assert results["metrics"]["balanced_accuracy"] == pytest.approx(np.mean(confusion.diagonal() / [3, 1, 4]))

    for walk in data.glob("*/bg-01"):
        shutil.rmtree(walk)
    with pytest.raises(InputError, match=r"Fold \d: every walk to train on has the condition nm"):
        run("gei_classifiers", tmp_path / "refused", protocol__validation_share=0.0, **settings)
    assert not (tmp_path / "refused/models").exists()


def test_weights_that_the_last_step_ruined_give_no_score(ou_mvlp, tmp_path):
    one_step = {"epochs": 1, "batch_size": 64, "schedule": "constant", "learning_rate": 1e30}
    settings = {f"heads.two_layer.{key}": value for key, value in one_step.items()}
    settings |= {"data.path": ou_mvlp, "task.name": "view", "encoder.order": (), "heads.order": ("two_layer",)}
    with pytest.raises(InputError, match="two_layer answers NaN, so its training diverged"):
        run("gei_classifiers", tmp_path, protocol__validation_share=0.0, **settings)
    assert not (tmp_path / "results.json").exists()


@pytest.mark.parametrize("zeros", [np.zeros, jnp.zeros])
def test_running_out_of_memory_is_a_message(zeros, capsys):
    with jax.default_device(jax.devices("cpu")[0]):
        assert console.guarded(lambda: zeros((2**23, 2**23)).sum().item()) == 2  # more than can be addressed
    assert capsys.readouterr().err.startswith("error: Out of memory (")
    with pytest.raises(RuntimeError, match="another fault"):
        console.guarded(mock.Mock(side_effect=RuntimeError("another fault")))


def test_a_view_with_no_gallery_is_matched_with_the_others_and_never_with_itself(tmp_path):
    sequences = "nm-01", "nm-05", "bg-01"
    data = simulator.write(tmp_path / "data", "casia_b", people=5, frames=12, views=(72, 90), sequences=sequences)
    for walk in data.glob("*/nm-01/072"):
        shutil.rmtree(walk)
    results = run("gei_identity", tmp_path / "run", data__path=data)
    assert results["view_pairs"]["nm"]["gallery_views"] == ["090"]
    rows = [row for row in table(tmp_path / "run/predictions.csv") if (row["probe_set"], row["view"]) == ("nm", "072")]
    assert results["metrics"]["rank1_nm"] == np.mean([row["subject"] == row["predicted"] for row in rows])

    for walk in data.glob("*/bg-01/072"):
        shutil.rmtree(walk)
    for overrides, message in (
        ({}, "bg probes have no gallery in another view than their own, 090"),
        ({"protocol.gallery": "nm-01,nm-5"}, "No test person has the sequence 'nm-5'"),
        ({"protocol.test_share": 0.1}, r"only 00\d has a walk to enrol"),
    ):
        with pytest.raises(InputError, match=message):
            run("gei_identity", tmp_path / "refused", data__path=data, **overrides)
        assert not (tmp_path / "refused/models").exists()


def test_a_setting_that_the_first_fit_refused_can_be_corrected_in_place(ou_mvlp, tmp_path):
    with pytest.raises(InputError, match=r"Raise images\.size"):
        run("ou_isir:quick", tmp_path, data__path=ou_mvlp, **TINY | {"heads.cnn.model.widths": (4,) * 6})
    assert run("ou_isir:quick", tmp_path, data__path=ou_mvlp, **TINY)["valid"]


def test_a_killed_run_resumes_to_the_same_result(ou_mvlp, tmp_path):
    script = "import sys; from gaitjax import main, runtime; runtime.configure(); from gaitjax.stages import training\n"
    script += "training._SECONDS_BETWEEN_CHECKPOINTS = 0; sys.exit(main.main())"
    flags = [f"--config.{key}={value}" for key, value in (TINY | {"heads.cnn.epochs": 12}).items()]
    command = [sys.executable, "-c", script, "--config=ou_isir:quick", f"--config.data.path={ou_mvlp}", *flags]
    repeatable = os.environ | {"JAX_PLATFORMS": "cpu"}  # a GPU sums in an order of its own choosing
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    subprocess.run([*command, f"--workdir={whole}"], check=True, env=repeatable)
    with subprocess.Popen([*command, f"--workdir={killed}"], env=repeatable) as process:
        while process.poll() is None and not list(killed.glob("checkpoints/fold2/heads/cnn/epoch_00000[2-9]")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="has not finished"):
        predict(killed, [ou_mvlp])
    subprocess.run([*command, f"--workdir={killed}"], check=True, env=repeatable)
    assert (killed / "predictions.csv").read_text() == (whole / "predictions.csv").read_text()
    assert not (killed / "checkpoints").exists()


def test_raw_casia_a_frames_go_through_the_same_path(casia_a, tmp_path):
    results = run("casia_b_cei:quick", tmp_path, data__path=casia_a, data__people=0, task__name="view")
    assert (results["data"]["sequences"], results["data"]["test_subjects"]) == (240, 8)
    assert results["data"]["simulated"] is False
    assert results["metrics"]["accuracy"] > 0.85


def test_selection_and_several_classifiers_are_compared_and_stored(ou_mvlp, tmp_path):
    results = run("gei_classifiers:quick", tmp_path, heads__order="kelm,elm,knn,narrow,naive_bayes", data__people=0)
    assert list(results["classifiers"]) == ["kelm", "elm", "knn", "narrow", "naive_bayes"]
    assert results["metrics"] == results["classifiers"]["kelm"]["metrics"]
    assert results["metrics"]["accuracy"] > results["baseline"]["accuracy"] + 0.15
    assert all(row["fit_seconds"] > 0 < row["predict_seconds"] for row in results["classifiers"].values())
    page = (tmp_path / "report.html").read_text()
    assert "ROC curves" in page
    assert 'alt="encoder/select:' in page
    assert predict(tmp_path, [ou_mvlp / "Silhouette_090-00" / "00003"])[0]["label"] in ("nm", "bg", "cl")


@pytest.mark.parametrize(
    ("layout", "written", "sets", "one_view"),
    [
        ("ou_mvlp", {"views": (75, 90)}, {"nm"}, False),
        ("folders", {}, {"walk"}, True),
        ("casia_b", {"views": (90,), "sequences": ("nm-01", "nm-05", "cl-01")}, {"nm", "cl"}, True),
    ],
)
def test_identification_follows_each_layout_despite_an_absent_walk(layout, written, sets, one_view, tmp_path):
    data = simulator.write(tmp_path / "data", layout, people=12, frames=32, **written)
    shutil.rmtree(max(data.rglob("*.png")).parent)
    results = run("gei_identity", tmp_path / "run", data__path=data, encoder__order="lda" * (layout == "ou_mvlp"))
    assert {key.removeprefix("rank1_") for key in results["intervals"]} == sets
    assert results["same_view_only"] is one_view
    assert max(results["metrics"][key] for key in results["intervals"]) > 0.5
    assert len(table(tmp_path / "run" / "predictions.csv")) == results["probe_walks"]


def test_nearest_gei_gives_the_known_figures_on_casia_b(casia_b, tmp_path):
    metrics = run("gei_identity", tmp_path, data__path=casia_b)["metrics"]
    found = [100 * metrics[f"rank1_{name}"] for name in ("nm", "bg", "cl")]
    assert found == pytest.approx([23.38, 16.19, 6.63], abs=0.02)  # 8-bit images move one match in 11,000
