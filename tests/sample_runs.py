"""Makes runs_format_1.tar.xz: tiny runs on simulated walkers, with the answers that their own release gave.

    PYTHONPATH=CHECKOUT_OF_THAT_RELEASE python tests/sample_runs.py OUT.tar.xz

A new format gets an archive of its own, and the old one is never made again. This file is also the runs' config.
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from walk_tools import saved

import gaitjax
from gaitjax import config, experiment, images, models, stages, sweep
from gaitjax.data import simulator
from gaitjax.evaluation.matchers import by_distance
from gaitjax.gallery import store
from gaitjax.parts import in_turn, part, side_by_side
from gaitjax.stage import each

_UNREAD = ("report.html", "tensorboard", ".lock")


def get_config(task="condition"):
    found = config.base(f"sample_{task}", task=task)
    found.data.size = 32
    found.simulated.update(people=16, sequences=("nm-01", "nm-02", "bg-01"), frames=32)
    found.protocol.update(test_share=0.3, validation_share=0.25)
    if task == "condition":
        found.images.update(size=32, width=32)
        networks = {"cnn": part(models.age_cnn, widths=(2, 4, 4, 8), hidden=12)}
        networks["plain"] = part(models.silhouette_cnn, widths=(2, 4, 4), depth=1, hidden=(12,))
        trained = {name: part(stages.network, model=net, output="features", epochs=2) for name, net in networks.items()}
        found.encoder = in_turn(
            networks=side_by_side(**trained),
            scale=part(each, stage=part(stages.standardize)),
            fuse=part(stages.cca),
            select=part(stages.swarm_selection, population=4, iterations=2),
        )
        heads = {"kelm": part(stages.kelm), "elm": part(stages.elm, hidden=16), "knn": part(stages.knn, k=3)}
        found.heads = side_by_side(**heads, svm=part(stages.scikit, name="svm"))
        return found
    found.images.update(kind="clips", frames=32, width=24, moments=False)
    strips = part(models.strip_net, frames=2, frame_channels=8, channels=8, strips=4, width=8, windows=2)
    training = {"model": strips, "steps": 20, "augmentation": part(images.disturb)}
    if task == "identity":
        found.encoder = in_turn(network=part(stages.embedding, people=4, walks=2, cohort=16, mirror=True, **training))
        found.heads = side_by_side(parts=part(by_distance, metric="parts"))
    else:
        found.simulated.update(people=60, sequences=("nm-01",))
        found.heads = side_by_side(network=part(stages.age_and_sex, batch_size=8, **training))
    return found


def get_ablations(found):
    return {"heads": {name: {"heads.order": (name,)} for name in ("elm", "knn", "svm")}}


def make(archive):
    """In the current folder, which is empty."""
    masks = {
        name: simulator.walk(1, person, take=take, frames=40, height=64, width=48)
        for name, person, take in (("ann", 0, 0), ("bob", 1, 0), ("probe", 0, 1))
    }
    Path("sample").mkdir()
    np.savez("sample/walks.npz", **masks)
    walks = {name: saved(Path("walks", name), frames) for name, frames in masks.items()}

    answers = {"sweep": sweep.rows(__file__, "sample/sweep")}
    for task in "identity", "years":
        experiment.run(config.load(f"{__file__}:{task}"), f"sample/{task}")
    answers["predict"] = {
        run.relative_to("sample").as_posix(): gaitjax.predict(run, walks["probe"])[0]
        for run in (Path("sample/years"), *sorted(Path().glob("sample/sweep/variants/*/seed0")))
    }
    for name in "ann", "bob":
        gaitjax.enroll("gallery", name, walks[name], run="sample/identity")
    [answers["identify"]] = gaitjax.identify("gallery", walks["probe"], run="sample/identity")
    Path("sample/answers.json").write_text(json.dumps(answers, indent=1))

    # Galleries, runs and orbax note where they were made, which is nobody else's business.
    gallery = store.read("gallery")
    store.add("sample/gallery", gallery._replace(encoder=gallery.encoder | {"name": "the run identity"}))
    for file in *Path().glob("sample/**/*.json"), *Path().glob("sample/**/*.txt"):
        file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
    with tarfile.open(archive, "w:xz") as tar:
        tar.add("sample", ".", filter=_anonymous)


def _anonymous(member):
    if Path(member.name).name not in _UNREAD:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make(out)
