"""Simulated walkers: who they are, how they move, how they are drawn and how they are written to disk."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, spatial, stats

from gaitjax import images
from gaitjax.data.simulator import person, walk, write
from gaitjax.data.simulator.body import Solid, ellipsoid
from gaitjax.data.simulator.people import GROUP_COUNTS
from gaitjax.data.simulator.render import Camera, draw_chunk, render
from gaitjax.data.simulator.skeleton import BALL_RADIUS, HEEL_RADIUS, TOE_RADIUS, pose
from gaitjax.errors import InputError


@pytest.fixture(scope="module")
def population():
    return [person(0, number) for number in range(3000)]


def aged(population, youngest, oldest, sex="FM"):
    return [number for number, one in enumerate(population) if youngest <= one.age <= oldest and one.sex in sex]


def mean_trait(population, trait, *group):
    return np.mean([getattr(population[number], trait) for number in aged(population, *group)])


def found(frames):
    return frames[frames.any(axis=(1, 2))]


def energy(frames):
    return np.asarray(images.gei(*images.align(frames)))


def test_ages_follow_the_group_counts_of_ou_mvlp(population):
    ages = np.array([one.age for one in population])
    assert ages.min() == 2 and 80 <= ages.max() <= 87
    expected = len(ages) * np.divide(GROUP_COUNTS, sum(GROUP_COUNTS))
    assert stats.chisquare(np.bincount(ages // 5, minlength=18), expected).pvalue > 0.001
    assert np.mean([one.sex == "F" for one in population]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("trait", "less", "more"),
    [
        ("head", (20, 40), (2, 9)),
        ("leg", (2, 9), (20, 40)),
        ("cadence", (20, 40), (2, 9)),
        ("stoop", (20, 40), (70, 87)),
        ("stride", (70, 87), (20, 40)),
        ("stature", (20, 60, "F"), (20, 60, "M")),
        ("shoulders", (20, 60, "F"), (20, 60, "M")),
        ("hips", (20, 60, "M"), (20, 60, "F")),
    ],
)
def test_traits_follow_age_and_sex(population, trait, less, more):
    assert mean_trait(population, trait, *more) > 1.05 * mean_trait(population, trait, *less)


def test_age_shows_in_the_silhouettes(population):
    def side_view(youngest, oldest):
        return np.mean([energy(walk(0, number)) for number in aged(population, youngest, oldest)[:12]], axis=0)

    def head_column(image):
        return ndimage.center_of_mass(image[:7])[1]

    child, adult, elder = side_view(2, 6), side_view(20, 30), side_view(75, 87)
    assert child[:9].sum() > 1.1 * adult[:9].sum()
    assert head_column(elder) < head_column(adult) - 1  # they walk to the left


def test_a_walk_depends_on_its_arguments_alone():
    first = walk(1, 2)
    assert first.shape == (48, 128, 96) and first.dtype == bool
    for other in walk(2, 2), walk(1, 3), walk(1, 2, take=1), walk(1, 2, view=91), walk(1, 2, condition="bg"):
        assert not np.array_equal(first, other)
    np.testing.assert_array_equal(first, walk(1, 2))
    np.testing.assert_array_equal(walk(1, 2, view=0), walk(1, 2, view=360))


@pytest.mark.parametrize("frames", [1, 16, 17])
def test_a_longer_walk_starts_the_same(frames):
    np.testing.assert_array_equal(walk(0, 4, frames=frames), walk(0, 4, frames=70)[:frames])


def test_nothing_is_compiled_twice():
    walk(0, 0)
    compiled = draw_chunk._cache_size()
    for number in range(12):
        walk(3, number, view=31.5 * number, condition=("nm", "bg", "cl")[number % 3], frames=1 + 7 * number)
    assert draw_chunk._cache_size() == compiled


def leg_spread(frames):
    """The standard deviation of the columns that the lower legs cover, less its mean; 0 in a lost frame."""
    mass = frames[:, 88:].sum(axis=1)
    seen = mass.any(axis=1)
    spread = np.zeros(len(frames))
    spread[seen] = [np.cov(np.arange(len(row)), fweights=row) ** 0.5 for row in mass[seen]]
    return np.where(seen, spread - spread[seen].mean(), 0)


@pytest.mark.parametrize("number", range(8))
def test_the_measured_cycle_is_the_persons(number):
    spectrum = np.abs(np.fft.rfft(leg_spread(walk(0, number, frames=150)), 8192))
    step = 8192 / spectrum.argmax()
    assert 2 * step == pytest.approx(person(0, number).period, rel=0.045)


def test_one_take_is_the_same_motion_from_every_view():
    left, right = leg_spread(walk(0, 5, view=90)), leg_spread(walk(0, 5, view=270))
    assert np.corrcoef(left, right)[0, 1] > 0.9


def test_people_differ_more_than_their_walks(population):
    adults = aged(population, 20, 40)[:12]
    first, second = (np.array([energy(walk(0, number, take=take)).ravel() for number in adults]) for take in (0, 1))
    distances = spatial.distance.cdist(first, second)
    assert np.diag(distances).mean() < 0.7 * distances[~np.eye(len(adults), dtype=bool)].mean()


def test_the_standing_foot_stays_on_the_floor_and_moves_back():
    walker = replace(person(0, 0), unsteadiness=0.0)
    joints = pose(walker, np.random.default_rng(0), 200)
    soles = np.min([joints.heel - HEEL_RADIUS, joints.ball - BALL_RADIUS, joints.toe - TOE_RADIUS], axis=0)[..., 2]
    np.testing.assert_allclose(soles.min(axis=0), 0, atol=1e-9)
    standing = soles[:, :-1] < 1e-9
    assert np.mean(np.diff(joints.ankle[..., 0])[standing] < 0) > 0.9
    assert 0.01 < np.ptp(joints.pelvis[:, 2]) < 0.05
    assert np.corrcoef(joints.wrist[0, :, 0], joints.ankle[0, :, 0])[0, 1] < -0.7


def test_the_body_fills_the_frame_and_is_never_cut(population):
    by_reach = sorted(range(len(population)), key=lambda number: population[number].stride * population[number].leg)
    random = np.random.default_rng(0)
    for number in [*range(60), *by_reach[-15:], *aged(population, 2, 2)[:10]]:
        view = 90 if number in by_reach[-15:] else random.uniform(0, 360)
        frames = found(walk(0, number, view=view, condition=random.choice(["nm", "bg", "cl"]), frames=96))
        assert not frames[:, [0, -1]].any() and not frames[:, :, [0, -1]].any()
        fill = np.median(frames.any(axis=2).mean(axis=1))
        assert (0.7 if population[number].age >= 20 else 0.55) < fill < 0.9


@pytest.mark.parametrize(("height", "width"), [(240, 352), (128, 50)])
def test_other_frame_sizes_hold_the_whole_body(height, width):
    frames = walk(0, 1, height=height, width=width)
    assert frames.shape == (48, height, width) and frames.any()
    assert not frames[:, [0, -1]].any() and not frames[:, :, [0, -1]].any()


@pytest.mark.parametrize("change", ["backpack", "shoulder bag", "hand bag", "coat"])
def test_bags_and_coats_add_area(population, change):
    numbers = [number for number, one in enumerate(population) if change in (one.bag, "coat")][:10]
    normal, changed = (
        np.mean([energy(walk(0, number, condition=condition)).sum() for number in numbers])
        for condition in ("nm", "cl" if change == "coat" else "bg")
    )
    assert changed > 1.03 * normal


def test_segmentation_has_occasional_faults():
    frames = np.concatenate([walk(0, number) for number in range(40)])
    assert 0 < len(frames) - len(found(frames)) < 0.02 * len(frames)
    assert 0.02 < np.mean([ndimage.label(frame, np.ones((3, 3)))[1] > 1 for frame in frames]) < 0.6


@pytest.mark.parametrize("seed", range(8))
def test_a_solid_is_drawn_as_the_hull_of_its_projected_surface(seed):
    random = np.random.default_rng(seed)
    centres, radii = random.uniform(-0.2, 0.2, (2, 3)) + np.array([0, 0, 0.5]), random.uniform(0.04, 0.07, (2, 3))
    camera = Camera(random.uniform(0, 360), 10, 4, np.array([110.0]), np.array([[48.0, 64.0]]))
    solid = Solid(centres[0], radii[0], centres[1], radii[1])
    drawn = render([solid], [], camera, np.zeros((1, 2, 128)), width=96)[0]

    sphere = random.standard_normal((4000, 1, 3))
    surface = (centres + radii * sphere / np.linalg.norm(sphere, axis=-1, keepdims=True)).reshape(-1, 3)
    turn = spatial.transform.Rotation.from_euler("zy", [-camera.view, camera.elevation], degrees=True)
    nearer, right, up = turn.apply(surface - np.array([0, 0, 0.5])).T
    outline = spatial.ConvexHull(camera.centre + 110 * 4 * (np.array([right, -up]) / (4 - nearer)).T)
    rows, columns = np.indices(drawn.shape) + 0.5
    outside = (np.dstack([columns, rows, np.ones_like(rows)]) @ outline.equations.T).max(axis=-1)
    assert drawn[outside < -0.3].all() and not drawn[outside > 0.3].any()


def test_a_hole_is_cut_out():
    camera, centre = Camera(0, 0, 4, np.array([100.0]), np.array([[48.0, 64.0]])), np.array([0, 0, 0.5])
    ring = render([ellipsoid(centre, 0.3)], [ellipsoid(centre, 0.1)], camera, np.zeros((1, 2, 128)), width=96)[0]
    radius = np.hypot(*(np.mgrid[-64:64, -48:48] + 0.5))
    np.testing.assert_array_equal(ring, (radius > 10) & (radius < 30))


def files(root):
    return {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("layout", "walks", "example", "extras"),
    [
        ("ou_mvlp", 28, "Silhouette_075-00/00001/0001.png", {"subject_info_OUMVLP.csv", "ID_list.csv"}),
        ("ou_mvlp_gei", 28, "GEI/270-01/00001.png", {"subject_info_OUMVLP.csv", "ID_list.csv"}),
        ("oulp_age", 1, "GEI/00000001.png", {"Age_gender_info.csv", "GEI_IDList_train.txt", "GEI_IDList_test.txt"}),
        ("casia_b", 110, "001/cl-02/090/001-cl-02-090-001.png", set()),
        ("tum_gaid", 10, "image/p001/s02/001.jpg", set()),
        ("casia_a", 12, "aaa/00_1/aaa-00_1-001.png", set()),
        ("opengait", 110, "001/nm-01/090/090.pkl", {"partition.json"}),
        ("folders", 2, "person001/walk1/0001.png", {"labels.csv"}),
        ("folders_views", 6, "person001/walk2/045/0001.png", {"labels.csv"}),
    ],
)
def test_each_layout_has_its_files(tmp_path, layout, walks, example, extras):
    assert write(tmp_path / "data", layout, people=1, frames=1) == tmp_path / "data"
    names = files(tmp_path / "data")
    assert {name for name in names if "/" not in name} == {"SIMULATED", *extras}
    assert example in names and len(names) == walks + len(extras) + 1


@pytest.mark.parametrize(
    ("layout", "view", "sequence", "folder", "arguments"),
    [
        ("casia_b", 36, "bg-02", "002/bg-02/036", {"view": 36, "condition": "bg", "take": 2}),
        ("ou_mvlp", 195, "01", "Silhouette_195-01/00002", {"view": 195, "take": 1}),
        ("casia_a", 0, "1", "aab/00_1", {"view": 90, "take": 1}),
    ],
)
def test_written_frames_are_the_walk(tmp_path, layout, view, sequence, folder, arguments):
    write(tmp_path, layout, people=2, seed=5, views=[view], sequences=[sequence], frames=11)
    frames = np.array([Image.open(path) for path in sorted((tmp_path / folder).iterdir())])
    np.testing.assert_array_equal(frames, 255 * walk(5, 1, frames=11, **arguments))


def test_ou_mvlp_labels_have_the_real_quirks(tmp_path):
    write(tmp_path, "ou_mvlp", people=3, views=[90], sequences=["00"], frames=1)
    rows = "".join(f"{number + 1},{person(0, number).sex},{person(0, number).age}\r\n" for number in range(3))
    assert (tmp_path / "subject_info_OUMVLP.csv").read_bytes().decode() == "ID,gender,age\r\n" + rows
    ending = b"\r\n\r\nTraining subject ID, Testing subject ID\r\n1,2\r\n,3"
    assert (tmp_path / "ID_list.csv").read_bytes().endswith(ending)


def test_oulp_age_holds_energy_images_and_a_split(tmp_path):
    write(tmp_path, "oulp_age", people=3)
    image = np.array(Image.open(tmp_path / "GEI/00000002.png"))
    assert image.shape == (128, 88) and image.max() == 255 and len(np.unique(image)) > 20
    second = person(0, 1)
    assert (tmp_path / "Age_gender_info.csv").read_text().splitlines()[2] == f"00000002,{second.age},{second.sex}"
    assert (tmp_path / "GEI_IDList_train.txt").read_text().split() == ["00000001", "00000003"]
    assert (tmp_path / "GEI_IDList_test.txt").read_text().split() == ["00000002"]


def test_opengait_holds_aligned_frames_and_a_partition(tmp_path):
    write(tmp_path, "opengait", people=3, views=[90], sequences=["nm-01"])
    frames = pickle.loads((tmp_path / "001/nm-01/090/090.pkl").read_bytes())
    assert frames.dtype == np.uint8 and frames.shape[1:] == (64, 64) and 44 < len(frames) <= 48
    assert frames.max() == 255 and frames[:, :2].any(axis=(1, 2)).all()
    assert json.loads((tmp_path / "partition.json").read_text()) == {"TRAIN_SET": ["001", "002"], "TEST_SET": ["003"]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda root: person(-1, 0), "0 or more"),
        (lambda root: walk(0, 0, condition="hat"), "'hat'.*nm, bg, cl"),
        (lambda root: walk(0, 0, frames=0), "frames=0"),
        (lambda root: walk(0, 0, view=float("nan")), "0 to 360"),
        (lambda root: write(root, "casia_c", people=1), "'casia_c'.*casia_b"),
        (lambda root: write(root, "casia_b", people=0), "at least one"),
        (lambda root: write(root, "folders", people=1, views=[0, 90]), "one view"),
        (lambda root: write(root, "folders", people=1, sequences=["morning"]), "'morning'"),
    ],
)
def test_bad_input_names_its_remedy(tmp_path, call, message):
    with pytest.raises(InputError, match=message):
        call(tmp_path)
    assert not files(tmp_path)


def test_real_data_is_never_written_over(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="empty folder"):
        write(tmp_path, "folders", people=1)
    assert files(tmp_path) == {"labels.csv"} and (tmp_path / "labels.csv").read_text() == "mine"
