"""Which walks take part in a run: copies, two spellings of one person, and classes that cannot be learnt."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_preparation import save

from gaitjax import config
from gaitjax.data import builder, records, simulator
from gaitjax.data.copies import find_copies
from gaitjax.data.layouts import survey
from gaitjax.data.packing import packed
from gaitjax.data.records import Record
from gaitjax.errors import InputError
from gaitjax.study import load_study

PEOPLE = ("ann", "bob", "cat", "zoë")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for number, person in enumerate(PEOPLE):
        for condition in ("nm", "bg"):
            save(root / person / f"{condition}-01", simulator.walk(0, number, condition=condition, frames=14))
    (root / "labels.csv").write_text("ID,age,sex\nann,20,F\nbob,30,M\ncat,40,F\nzoë,50,F\n", encoding="utf-8")
    (root / "partition.json").write_text('{"TRAIN_SET": ["ann", "bob"], "TEST_SET": ["cat", "zo\\u00eb"]}')
    return root


@pytest.fixture
def data(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "data")


def study(data, task, **overrides):
    settings = {"data.path": data, "task.name": task} | {key.replace("__", "."): v for key, v in overrides.items()}
    return load_study(config.load("gei_identity", settings))


def test_a_walk_under_two_people_is_refused_although_it_was_cut_renamed_and_saved_again(data):
    for number, file in enumerate(f"{time}.png" for time in range(4, 14)):
        (data / "cat/nm-02").mkdir(exist_ok=True)
        Image.open(data / "ann/nm-01" / file).point(lambda level: 255 - level).save(data / f"cat/nm-02/f{number}.bmp")
    for task in ("age", "condition", "identity"):
        with pytest.raises(InputError, match=f"^{data}/ann/nm-01 and {data}/cat/nm-02 show the same walk under two"):
            study(data, task)
    (data / "labels.csv").write_text("ID,age\nbob,30\ncat,40\n")
    assert set(study(data, "age").subjects) == {"bob", "cat"}


def test_a_copy_within_one_person_is_refused_where_it_could_change_a_score(data, caplog):
    shutil.copytree(data / "cat/nm-01", data / "cat/nm-01 - Copy")
    with pytest.raises(InputError, match=r"nm-01 - Copy show the same walk, which could be both enrolled and a probe"):
        study(data, "identity")
    with pytest.raises(InputError, match="both sides of a split by walk"):
        study(data, "age", protocol__split="walk")
    with caplog.at_level(logging.WARNING, "gaitjax"):
        assert len(study(data, "condition").walks) == 9
    assert "nm-01 - Copy show the same walk, so it counts twice" in caplog.text
    (data / "cat/nm-01 - Copy").rename(data / "cat/bg-02")
    with pytest.raises(InputError, match="under two names for its condition"):
        study(data, "condition")


def test_copies_are_looked_for_once_and_again_if_the_note_is_torn(data, monkeypatch):
    shutil.copytree(data / "ann/bg-01", data / "zoë/x")
    built = builder.GaitWalks(survey(data), size=64).prepare()
    assert built.copies() == [[0, 8]]
    with monkeypatch.context() as patch:
        patch.delattr(builder, "find_copies")
        assert builder.GaitWalks(survey(data), size=64).prepare().copies() == [[0, 8]]
    Path(built.data_dir, "copies.json").write_text("[[0, ")
    assert built.copies() == [[0, 8]]


@pytest.mark.parametrize("size", [16, 25])
def test_copies_share_eight_poses_in_a_row_or_all_of_at_least_four(size):
    poses = np.random.default_rng(0).random((200, size, size)) < 0.3
    nearly = poses[:70].copy()
    nearly[::7, 3, 5] ^= True

    def copied(*walks):
        return find_copies(Record(packed(w), packed(w.any(axis=(1, 2))), 0) for w in walks)

    assert copied(poses[:70], poses[100:], poses[62:90], poses[5:60].repeat(2, axis=0)) == [[0, 2], [0, 3]]
    assert copied(poses[:4], poses[:4], poses[:4]) == [[0, 1, 2]]
    assert copied(poses[:70], poses[63:], nearly) == []
    for trivial in poses[:1], poses[[0] * 40], poses[[0, 1, 2] * 20], poses[:9] & False:
        assert copied(trivial, trivial) == []
    fixed_object = [0] * 20
    assert copied(poses[[*fixed_object, *range(1, 30)]], poses[[*fixed_object, *range(30, 60)]]) == []


@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 16, 16, 3)], ids=["gei", "colour"])
def test_pictures_are_copies_if_they_are_equal_and_no_placeholders(shape):
    picture = np.random.default_rng(0).integers(255, size=shape, dtype=np.uint8)
    other, plain = picture.copy(), picture // 128
    other.flat[-1] += 1
    found = find_copies(Record(p, np.ones(len(p), np.uint32), 0) for p in (picture, plain, other, plain, picture))
    assert found == [[0, 4]]


def test_real_walks_are_no_copies(casia_b):
    """From the front, one person's poses differ least."""
    walks = [records.prepare(walk, 64)[0] for walk in survey(casia_b / "001").walks if walk.view == "000"]
    assert find_copies([*walks, walks[3]]) == [[3, 10]]


@pytest.mark.parametrize("spelling", ["zoe\N{COMBINING DIAERESIS}", "Zoë", "zoë "])
def test_another_spelling_finds_its_label_and_two_spellings_are_refused(data, spelling):
    (data / "zoë").rename(data / spelling)
    found = study(data, "age")
    assert found.task.ages[found.splits[0].test].tolist().count(50) == 2
    if (data / "zoë").exists():
        pytest.skip("this file system takes both spellings for one")
    save(data / "zoë/nm-02", simulator.walk(0, 3, take=1, frames=14))
    with pytest.raises(InputError, match="name one person"):
        study(data, "identity")


@pytest.mark.parametrize("task", ["age", "sex"])
def test_labels_for_other_people_are_blamed_on_the_ids(data, task):
    (data / "labels.csv").write_text("ID,age,sex\n1,20,F\n2,30,M\n")
    with pytest.raises(InputError, match=f"has a known {task}. IDs must be folder names, such as ann"):
        study(data, task)


@pytest.mark.parametrize("kind", ["gei", "frames"])
def test_a_class_that_only_test_people_have_changes_nothing_and_is_named(clean, data, kind):
    save(data / "cat/cl-01", simulator.walk(0, 2, condition="cl", frames=14))
    save(data / "ann/at-01", np.zeros((14, 128, 96), bool))
    found, expected = (study(root, "condition", images__kind=kind) for root in (data, clean))
    assert found.task.classes == ["bg", "nm"]
    assert (f"{data}/cat/cl-01", "untaught") in [skip[:2] for skip in found.skipped]
    for field in ("task", "subjects", "views", "owners", "splits"):
        np.testing.assert_equal(getattr(found, field), getattr(expected, field))
    np.testing.assert_array_equal(found.inputs(found.splits[0].test), expected.inputs(expected.splits[0].test))
    assert study(data, "condition", protocol__folds=2).task.classes == ["bg", "cl", "nm"]


def test_one_class_to_train_on_is_refused(data):
    for person in PEOPLE[:2]:
        shutil.rmtree(data / person / "bg-01")
    with pytest.raises(InputError, match=r"walks to train on takes only the values \['nm'\]"):
        study(data, "condition")


def test_sites_are_not_taken_for_people_unless_the_labels_or_the_user_say_so(data):
    (data / "partition.json").unlink()
    for site, people in {"leeds": PEOPLE[:2], "york": PEOPLE[2:]}.items():
        (data / site).mkdir()
        for person in people:
            (data / person).rename(data / site / person)
    for task in ("age", "identity"):
        with pytest.raises(InputError, match=r"leeds/ann/bg-01 is person leeds, walk ann, view bg-01, but bg-01 is no"):
            study(data, task)
    assert set(study(data, "identity", data__layout="folders").subjects) == {"leeds", "york"}
    (data / "labels.csv").write_text("ID,age\nleeds,20\nyork,30\n")
    assert set(study(data, "identity").subjects) == {"leeds", "york"}


def test_a_walk_of_one_frame_is_named(data):
    save(data / "ann/nm-02", simulator.walk(0, 0, take=1, frames=1))
    assert study(data, "age", data__min_frames=5).skipped == [(f"{data}/ann/nm-02", "too_short", 1, "1 of 5")]
