"""Tasks, protocols and metrics against scikit-learn, SciPy and plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from gaitjax.data.catalog import Walk
from gaitjax.data.conventions import CONVENTIONS, Partition
from gaitjax.data.labels import Label
from gaitjax.errors import InputError
from gaitjax.evaluation import classification, protocols, tasks
from gaitjax.evaluation.intervals import resampled_interval


def crowd(people, views=("000", "090"), sequences=("nm-01", "bg-01")):
    return [Walk(f"{n:03d}", s, v, "", "frames") for n in range(people) for s in sequences for v in views]


def divided(walks, partition=None, **changes):
    subjects, views = np.array([walk.subject for walk in walks]), np.array([walk.view for walk in walks])
    settings = {"folds": 0, "test_share": 0.2, "validation_share": 0.1, "per_view": False, "seed": 0} | changes
    return subjects, views, protocols.divide(subjects, views, partition, **settings)[1]


@given(st.integers(5, 40), st.integers(2, 5), st.booleans(), st.integers(0, 99))
def test_folds_test_every_walk_once_and_keep_people_apart(people, folds, per_view, seed):
    subjects, views, splits = divided(crowd(people), folds=folds, per_view=per_view, seed=seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(subjects)))
    for split in splits:
        sides = [set(subjects[rows]) for rows in (split.train, split.validation, split.test)]
        assert sum(map(len, sides)) == len(set.union(*sides)) == people
        assert set(views[split.train]) == ({split.view} if per_view else {"000", "090"})


def test_a_partition_is_followed_and_validation_comes_from_its_training_side():
    names = [f"{n:03d}" for n in range(30)]
    subjects, _, [split] = divided(crowd(30), Partition(set(names[:20]), set(names[20:]), "a list"))
    assert set(subjects[split.test]) == set(names[20:])
    assert len(set(subjects[split.validation])) == 2


def test_too_few_people_is_an_error():
    with pytest.raises(InputError, match="people number 3, too few for 5 folds"):
        divided(crowd(3), folds=5)
    with pytest.raises(InputError, match="people number 1, too few for training and testing"):
        divided(crowd(1))
    with pytest.raises(InputError, match="View 180 has nobody to train on"):
        divided(crowd(4) + crowd(1, views=["180"]), folds=2, per_view=True)


def test_gallery_and_probes_follow_the_convention_or_else_the_first_half():
    sequences = np.array(["nm-01", "nm-04", "nm-05", "bg-01", "cl-02"])
    enrolled, probes = protocols.gallery_and_probes(np.zeros(5), sequences, CONVENTIONS["casia_b"])
    assert sequences[enrolled].tolist() == ["nm-01", "nm-04"]
    assert {name: sequences[mask].tolist() for name, mask in probes.items()} == {
        "nm": ["nm-05"],
        "bg": ["bg-01"],
        "cl": ["cl-02"],
    }
    enrolled, probes = protocols.gallery_and_probes(np.array([1, 1, 2, 2]), np.array(["1", "2", "3", "4"]), None)
    assert enrolled.tolist() == (~probes["nm"]).tolist() == [True, False, True, False]


def test_age_groups():
    ages = [0, 4.9, 5, 84, 85, 101, None]
    task = tasks.label_walks("age", crowd(7, [""], [""]), {str(n): Label(age) for n, age in enumerate(ages)})
    assert [task.classes[y] for y in task.y[:-1]] == ["0-4", "0-4", "5-9", "80-84", "85+", "85+"]
    assert task.y[-1] == tasks.UNLABELLED


def test_shuffling_keeps_one_age_a_person():
    walks = crowd(30)
    task = tasks.label_walks("age", walks, {str(n): Label(3.0 * n) for n in range(30)})
    mixed = tasks.shuffled(task, np.array([walk.subject for walk in walks]), seed=0)
    assert sorted(mixed.ages) == sorted(task.ages)
    assert (mixed.ages != task.ages).mean() > 0.8
    assert np.ptp(mixed.ages.reshape(30, 4), axis=1).max() == 0


def test_summary_matches_scikit_learn_and_a_plain_loop():
    generator, walks = np.random.default_rng(0), crowd(60)
    task = tasks.label_walks("age", walks, {str(n): Label(float(generator.integers(2, 60))) for n in range(60)})
    subjects, views, splits = divided(walks, folds=3, per_view=True)
    rows = np.concatenate([split.test for split in splits])
    y, ages = task.y[rows], task.ages[rows]
    scores = generator.random((len(rows), 18)) + 0.5 * np.eye(18)[y]
    found, predicted = classification.summarise(task, subjects, views, splits, scores), scores.argmax(axis=1)

    with pytest.warns(UserWarning, match="classes not in y_true"):
        balanced = balanced_accuracy_score(y, predicted)
    assert found["metrics"] == pytest.approx(
        {
            "accuracy": accuracy_score(y, predicted),
            "balanced_accuracy": balanced,
            "accuracy_within_one_group": np.mean(np.abs(y - predicted) <= 1),
            "mae_years": np.mean(np.abs(5 * predicted + 2 - ages)),
        }
    )
    assert found["roc"]["5-9"]["auc"] == pytest.approx(roc_auc_score(y == 1, scores[:, 1]))
    errors, by_fold, start = [], [], 0
    for split in splits:
        errors += list(np.abs(np.median(task.ages[[*split.train, *split.validation]]) - task.ages[split.test]))
        if split.view == "090":
            by_fold.append(np.mean((predicted == y)[start : start + len(split.test)]))
        start += len(split.test)
    assert found["baseline"]["mae_years"] == pytest.approx(np.mean(errors))
    assert [found["by_view"]["090"][key] for key in ("worst", "best")] == [min(by_fold), max(by_fold)]


def test_intervals_count_people_and_not_walks():
    right = np.arange(400) % 2.0
    once = resampled_interval(np.arange(400), right, np.ones((400, 1)))
    assert once == pytest.approx([0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025], abs=0.008)
    assert resampled_interval(np.tile(np.arange(400), 9), np.tile(right, 9), np.ones((3600, 1))) == pytest.approx(once)
