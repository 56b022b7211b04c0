import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score, roc_curve
from stage_tools import form  # noqa: F401

from gaitjax.errors import InputError
from gaitjax.evaluation import identification
from gaitjax.evaluation.identification import Walks, cross_view, equal_error_rate, summarise
from gaitjax.evaluation.matchers import by_classifier, by_distance
from gaitjax.stage import fixed
from gaitjax.stages.kelm import kelm
from gaitjax.stages.neighbours import knn

DISTANCES = {
    "euclidean": lambda a, b: cdist(a.reshape(len(a), -1), b.reshape(len(b), -1)),
    "cosine": lambda a, b: cdist(a.reshape(len(a), -1), b.reshape(len(b), -1), "cosine"),
    "parts": lambda a, b: np.mean([cdist(a[:, part], b[:, part]) for part in range(a.shape[1])], axis=0),
}


def walks(seed, people=12, views=(0, 18, 36), repeats=2, kept=0.7):
    """Shuffled walks of which some are absent."""
    random = np.random.default_rng(seed)
    subjects, angles, _ = (axis.ravel() for axis in np.meshgrid(np.arange(people), views, np.arange(repeats)))
    x = np.random.default_rng(99).normal(size=(people, 2, 3))[subjects] + 0.7 * random.normal(size=(len(angles), 2, 3))
    chosen = random.permutation(len(x))[: int(kept * len(x))]
    return Walks(x[chosen].astype(np.float32), subjects[chosen] + 100, angles[chosen])


def scikit_equal_error_rate(own, distances):
    accepted, found, _ = roc_curve(own, -np.asarray(distances), drop_intermediate=False)
    return np.interp(0, accepted + found - 1, accepted)


def assert_equals_a_plain_loop(matcher, distance, gallery, probes):
    summary, everything = summarise(cross_view(matcher, gallery, probes), (1, 3)), distance(probes.x, gallery.x)
    means = {"all": [], "enrolled": [], "same": []}
    for probe_view in np.unique(probes.views):
        for gallery_view in np.unique(gallery.views):
            results, columns = [], gallery.views == gallery_view
            for probe in np.flatnonzero(probes.views == probe_view):
                own, row = gallery.subjects[columns] == probes.subjects[probe], everything[probe, columns]
                if own.any():
                    order = own[np.lexsort((own, row))]
                    results.append([order[0], order[:3].any(), average_precision_score(own, -row)])
            overall = np.sum(results, axis=0) / np.sum(probes.views == probe_view)
            means["same" if probe_view == gallery_view else "all"].append(overall)
            if probe_view != gallery_view:
                means["enrolled"].append(np.mean(results, axis=0))
    assert not summary.same_view_only
    assert_allclose([*summary.rank.values(), summary.mean_average_precision], np.mean(means["all"], axis=0))
    enrolled = [*summary.rank_enrolled.values(), summary.mean_average_precision_enrolled]
    assert_allclose(enrolled, np.mean(means["enrolled"], axis=0))
    assert_allclose(list(summary.same_view_rank.values()), np.mean(means["same"], axis=0)[:2])
    assert_allclose(summary.weight @ summary.share_correct, summary.rank[1])
    differing, own = probes.views[:, None] != gallery.views, probes.subjects[:, None] == gallery.subjects
    assert_allclose(summary.equal_error_rate, scikit_equal_error_rate(own[differing], everything[differing]))
    return summary, gallery.subjects[np.where(differing, everything, np.inf).argmin(axis=1)]


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("metric", DISTANCES)
def test_equals_a_plain_loop_with_absent_walks(metric, monkeypatch):
    monkeypatch.setattr(identification, "block_rows", lambda width: 28)
    gallery, probes = walks(0, views=(0, 18)), walks(1, people=13, kept=0.72)
    summary, nearest = assert_equals_a_plain_loop(by_distance(metric), DISTANCES[metric], gallery, probes)
    assert_array_equal(summary.top_match, nearest)
    assert summary.rank[1] < summary.rank_enrolled[1]


@pytest.mark.parametrize("seed", range(3))
def test_equals_a_plain_loop_when_many_distances_tie(seed):
    def distance(a, b):
        return DISTANCES["euclidean"](a, b).round()

    def matcher(gallery, subjects):
        return subjects, lambda probes: distance(probes, gallery)

    assert_equals_a_plain_loop(matcher, distance, walks(seed, repeats=3), walks(seed + 10))


@pytest.mark.parametrize("metric", DISTANCES)
def test_ties_are_not_wins(metric):
    gallery = walks(0, people=38, repeats=1, kept=1)
    twins = gallery._replace(x=np.random.default_rng(0).normal(size=(19, 2, 40))[gallery.subjects % 19])
    summary = summarise(cross_view(by_distance(metric), twins, twins), (1, 2))
    assert summary.rank == {1: 0, 2: 1} and (summary.top_match != twins.subjects).all()
    collapsed = gallery._replace(x=0 * gallery.x)
    summary = summarise(cross_view(by_distance(metric), collapsed, collapsed))
    assert summary.rank[10] == 0 and summary.equal_error_rate == 0.5


def test_a_single_view_is_flagged_and_names_may_be_strings():
    gallery, probes = (walks(seed, views=("side",), kept=1) for seed in (0, 1))
    gallery, probes = (each._replace(subjects=each.subjects.astype(str)) for each in (gallery, probes))
    summary = summarise(cross_view(by_distance(), gallery, probes))
    nearest = gallery.subjects[DISTANCES["euclidean"](probes.x, gallery.x).argmin(axis=1)]
    assert summary.same_view_only and summary.rank == summary.same_view_rank
    assert_array_equal(summary.top_match, nearest)
    assert_array_equal(summary.share_correct, nearest == probes.subjects)


def test_some_of_the_matches_summarise_as_those_probes_alone():
    gallery, probes = walks(0), walks(1)
    some = probes.views > 0
    alone = summarise(cross_view(by_distance(), gallery, Walks(*(field[some] for field in probes))))
    assert summarise(cross_view(by_distance(), gallery, probes).take(some))[:7] == alone[:7]


def test_classifiers_are_fitted_on_each_gallery_view():
    gallery, probes, key = walks(0, views=(0,)), walks(1), jax.random.key(0)
    expected = cross_view(by_distance(), gallery, probes)
    assert_array_equal(cross_view(by_classifier(knn(), key), gallery, probes).top_subject, expected.top_subject)
    gallery = walks(0, kept=1)
    gallery.views[0] = 90
    matches = cross_view(by_classifier(kelm(), key), gallery, probes)
    assert np.mean(matches.rank[:, :3] == 1) > 0.4
    assert_array_equal(matches.rank[:, 3], probes.subjects == gallery.subjects[0])


def test_sampled_impostors_give_nearly_the_exact_rate(monkeypatch):
    gallery, probes = walks(0, people=200), walks(1, people=200)
    exact = summarise(cross_view(by_distance(), gallery, probes))
    monkeypatch.setattr(identification, "IMPOSTOR_PAIRS", 100_000)
    matches = cross_view(by_distance(), gallery, probes)
    assert matches.impostor.size <= 100_000 and summarise(matches).rank == exact.rank
    assert summarise(matches).equal_error_rate == pytest.approx(exact.equal_error_rate, abs=0.004)


def test_equal_error_rate_at_its_extremes():
    near, far = np.array([0.0, 1]), np.array([2.0, 3])
    assert (equal_error_rate(near, far), equal_error_rate(far, near), equal_error_rate(near, far[:0])) == (0, 1, None)


def test_bad_input_is_explained():
    gallery, probes = walks(0), walks(1)
    diverged = by_classifier(fixed(lambda x: np.full((len(x), 12), np.nan)), jax.random.key(0))
    for matcher, enrolled, probed, message in [
        (by_distance(), gallery._replace(x=gallery.x * np.nan), probes, "NaN"),
        (by_distance(), gallery, probes._replace(x=probes.x * np.inf), "infinity"),
        (by_distance(), gallery, probes._replace(x=probes.x * 1e30), "infinite"),
        (by_distance(), gallery, probes._replace(x=probes.x[:, :1]), "3 features"),
        (by_distance(), gallery, probes._replace(views=probes.views[1:]), "49 views for the probes"),
        (by_distance(), gallery, Walks(*(field[:0] for field in probes)), "at least one row"),
        (by_distance(), gallery._replace(subjects=0 * gallery.subjects), probes, "only one person"),
        (by_distance(), gallery, probes._replace(subjects=probes.subjects + 50), "No probe's person"),
        (by_distance(), gallery, probes._replace(views=probes.views.astype(str)), "numbers and strings"),
        (by_distance(), gallery, probes._replace(subjects=probes.subjects.astype(str)), "numbers and strings"),
        (by_distance("parts"), gallery._replace(x=gallery.x[:, 0]), probes, "rows, parts, width"),
        (diverged, walks(0, kept=1), probes, "diverged"),
    ]:
        with pytest.raises(InputError, match=message):
            summarise(cross_view(matcher, enrolled, probed))
