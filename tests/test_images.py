"""Energy images and moments against NumPy and OpenCV."""

import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitjax import images
from gaitjax.data import simulator
from gaitjax.data.energy import Recipe, energy_images
from gaitjax.data.records import Record
from gaitjax.images.cycle import packed_period


def opencv_edge(image):
    return np.hypot(cv2.Sobel(image, cv2.CV_64F, 1, 0), cv2.Sobel(image, cv2.CV_64F, 0, 1)).clip(0, 1)


def numpy_cei(frames):
    frames = frames.astype(float)
    motion = np.abs(np.diff(frames, axis=0)).mean(axis=0) if len(frames) > 1 else 0
    return np.maximum((frames.mean(axis=0) + opencv_edge(frames.max(axis=0))) / 2, motion)


def opencv_hu(image):
    return cv2.HuMoments(cv2.moments(np.asarray(image, float))).ravel()


def assert_hu_close(found, expected):
    # The last three are differences of nearly equal products, so their scale is that of the products.
    third = max(expected[2:4])
    scale = np.array([*expected[:2], third, third, third**2, np.sqrt(expected[1]) * third, third**2])
    np.testing.assert_allclose(np.asarray(found) / scale, expected / scale, atol=2e-3)


@pytest.fixture(scope="module", params=["simulated", "casia_a"])
def frames(request):
    """Raw frames."""
    if request.param == "simulated":
        return simulator.walk(0, 3, frames=40)
    files = sorted((request.getfixturevalue("casia_a") / "fyc" / "00_1").glob("*.png"))
    return np.stack([cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) > 127 for file in files[:40]])


@pytest.fixture(scope="module")
def aligned(frames):
    found, valid = images.align(frames)
    return np.asarray(found)[np.asarray(valid)]


def test_energy_images_match_numpy_and_opencv(aligned):
    forward, backward = aligned[1:] & ~aligned[:-1], aligned[:-1] & ~aligned[1:]
    np.testing.assert_allclose(images.gei(aligned), aligned.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(images.afdei(aligned), forward.mean(axis=0) + backward.mean(axis=0), atol=1e-6)
    np.testing.assert_array_equal(images.gei_max(aligned), aligned.max(axis=0))
    np.testing.assert_allclose(images.cei(aligned), numpy_cei(aligned), atol=1e-6)
    faint = aligned.mean(axis=0) / 5  # so that the clip hides nothing
    np.testing.assert_allclose(images.sobel_edge(faint), opencv_edge(faint), atol=1e-6)


def test_hu_moments_match_opencv(frames, aligned):
    far_corner = np.pad(frames[10], ((700, 0), (900, 0)))
    for image in (numpy_cei(aligned), frames[10], far_corner):
        assert_hu_close(images.hu_moments(image), opencv_hu(image))


def test_hu_moments_ignore_turning_and_only_the_last_notices_a_mirror():
    image = np.random.default_rng(0).random((12, 9)) ** 6
    moments = images.hu_moments(image)
    np.testing.assert_allclose(images.hu_moments(np.rot90(image)), moments, rtol=1e-3)
    np.testing.assert_allclose(images.hu_moments(image[:, ::-1]), moments * np.array([1] * 6 + [-1]), rtol=1e-3)


@pytest.mark.parametrize("factor", [1, 18, 1000])
def test_fusion_follows_the_papers_equations(factor):
    image = np.random.default_rng(1).random((12, 9)) ** 6
    hu = opencv_hu(255 * image)
    level = min(abs(factor * np.mean(-np.sign(hu) * np.log10(np.abs(hu)))), 255)
    fused = images.fuse_moments(image, images.hu_moments(image), factor)
    np.testing.assert_allclose(255 * fused, (255 * image + level) / 2, atol=0.02)


def test_blank_walk_gives_blank_images_and_no_nan():
    image = images.cei(np.ones((4, 8, 8)), np.zeros(4, bool))
    assert not np.asarray(images.fuse_moments(image, images.hu_moments(image))).any()


@pytest.mark.parametrize("function", [images.gei, images.afdei, images.gei_max, images.cei])
def test_padding_changes_nothing_and_compiles_once(function):
    generator, lengths = np.random.default_rng(2), np.array([1, 5, 12])
    walks = generator.random((3, 12, 9, 7)).astype(np.float32)
    batched = jax.jit(jax.vmap(function))
    for shift in (0, 1):
        valid = np.arange(12) < np.roll(lengths, shift)[:, None]
        found = batched(np.where(valid[..., None, None], walks, np.nan), valid)
        for walk, length, image in zip(walks, np.roll(lengths, shift), found, strict=True):
            np.testing.assert_allclose(image, function(walk[:length]), atol=1e-5)
    assert batched._cache_size() == 1


def test_a_dropped_frame_makes_no_difference_image():
    walk = np.zeros((5, 4, 4), bool)
    walk[:2, 0], walk[3:, 3] = True, True  # still, a gap, then still somewhere else
    assert not np.asarray(images.afdei(walk, np.array([1, 1, 0, 1, 1], bool))).any()
    assert np.asarray(images.afdei(walk[[0, 1, 3, 4]])).any()


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.0, 0.5, 0.9, 1.0]), st.sampled_from([32, 33, 96]))
def test_counting_bits_equals_summing_frames(seed, share_valid, length):
    generator = np.random.default_rng(seed)
    walk, valid = generator.random((length, 5, 4)) < 0.3, generator.random(length) < share_valid
    found = images.packed_energies(images.pack(walk), images.pack(valid))
    for image, function in zip(found, (images.gei, images.afdei, images.gei_max), strict=True):
        np.testing.assert_allclose(image, function(walk, valid), atol=1e-6)


def test_batched_pictures_match_a_plain_loop_for_any_length_and_order():
    generator = np.random.default_rng(3)
    lengths = generator.choice([1, 20, 50, 170], 70)
    walks = [generator.random((length, 16, 16)) < np.linspace(0, 0.4, 16) ** 3 for length in lengths]
    records = [Record(np.asarray(images.pack(w)), np.asarray(images.pack(np.ones(len(w), bool))), 18) for w in walks]
    found = energy_images(records, len(records), Recipe(moments=False, width=10))
    for walk, image, moments in zip(walks, *found, strict=True):
        spare = len(walk) % 18 if len(walk) >= 18 else 0
        expected = numpy_cei(walk[spare // 2 :][: len(walk) - spare])
        np.testing.assert_allclose(image, 255 * expected[:, 3:13], atol=0.51)
        np.testing.assert_allclose(moments[:2], opencv_hu(expected)[:2], rtol=1e-3)


@pytest.mark.parametrize("view", [0, 45, 90])
def test_gait_period_finds_the_simulated_cycle(view):
    errors = []
    for number in range(8):
        period = images.gait_period(*images.align(simulator.walk(0, number, view=view, frames=96)))
        errors.append(abs(int(period) - simulator.person(0, number).period))
    assert np.sum(np.array(errors) <= 2) >= 7, errors


def test_gait_period_is_zero_without_a_cycle_and_ignores_padding():
    walk, valid = images.align(simulator.walk(0, 1, frames=96))
    noise = np.random.default_rng(0).random((96, 64, 64)) < 0.5
    assert images.gait_period(noise) == images.gait_period(np.repeat(walk[:1], 96, axis=0)) == 0
    assert images.gait_period(walk, np.arange(96) < 15) == 0
    first = np.arange(96) < 60
    padded = images.gait_period(np.where(first[:, None, None], walk, noise), valid & first)
    assert padded == images.gait_period(walk[:60], valid[:60]) > 0


def test_the_period_of_packed_frames_is_that_of_the_frames():
    generator, period_of = np.random.default_rng(0), jax.jit(packed_period)
    for number in range(12):
        walk = simulator.walk(0, number, view=30 * (number % 4), frames=96)[:, ::4, ::4]
        valid = (generator.random(96) < 0.85) & (np.arange(96) < generator.integers(20, 140))
        assert period_of(images.pack(walk), images.pack(valid)) == jax.jit(images.gait_period)(walk, valid)
    assert period_of(images.pack(walk[:1].repeat(96, axis=0)), images.pack(valid)) == 0


def test_jitter_mirrors_about_half_and_moves_little():
    image = np.asarray(images.gei(*images.align(simulator.walk(0, 1, frames=96))))
    keys = jax.random.split(jax.random.key(0), 64)
    flipped = jax.vmap(images.jitter(degrees=0, zoom=0, shift=0), (0, None))(keys, image)
    mirrored = [np.array_equal(each, image[:, ::-1]) for each in flipped]
    assert 20 < sum(mirrored) < 44
    assert all(np.array_equal(each, image) for each, mirror in zip(flipped, mirrored, strict=True) if not mirror)
    changes = np.abs(jax.vmap(images.jitter(flip=False), (0, None))(keys, image) - image).mean(axis=(1, 2))
    assert 0 < changes.min() <= changes.max() < 0.06
