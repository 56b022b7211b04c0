"""Single frames, three-channel images and pooling, against plain loops."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitjax import images
from gaitjax.data.energy import Recipe
from gaitjax.data.records import Record
from gaitjax.data.samples import samples
from gaitjax.errors import InputError
from gaitjax.evaluation.pooling import pooled


def walk(valid, seed=0):
    frames = np.random.default_rng(seed).random((len(valid), 16, 16)) > 0.5
    return frames, Record(np.asarray(images.pack(frames)), np.asarray(images.pack(np.array(valid))), 0)


@given(st.sets(st.integers(0, 69), min_size=1), st.integers(1, 12))
def test_chosen_frames_are_usable_distinct_and_in_order(usable, count):
    frames, record = walk([time in usable for time in range(70)])
    found = samples([record, record], [len(usable)] * 2, Recipe("frames", frames=count, width=10))
    assert len(found) == 2 * min(count, len(usable))
    times = [int(np.flatnonzero((255 * frames[:, :, 3:13] == x).all(axis=(1, 2)))[0]) for x in found[: len(found) // 2]]
    assert times == sorted(set(times))
    assert set(times) <= usable
    places = np.searchsorted(sorted(usable), times)
    assert np.diff([-1, *places, len(usable)]).max() <= len(usable) / len(times) + 1


@given(st.sets(st.integers(0, 99), min_size=1), st.sampled_from([0, 20]))
def test_cycles_run_from_the_first_usable_frame_to_the_last(usable, period):
    frames, record = walk([time in usable for time in range(100)])
    found = samples([record._replace(period=period)], [len(usable)], Recipe("gei", moments=False, cycles=3))
    kept, length = frames[sorted(usable)], period or 28
    assert len(found) == min(3, len(usable))
    np.testing.assert_allclose(found[0], 255 * kept[:length].mean(axis=0), atol=0.51)
    np.testing.assert_allclose(found[-1], 255 * kept[-length:].mean(axis=0), atol=0.51)


def test_three_channels_are_shape_motion_and_spread():
    frames, record = walk([True] * 40)
    gei, afdei = frames.mean(axis=0), (frames[1:] != frames[:-1]).mean(axis=0)
    expected = 255 * np.dstack([gei, afdei**0.5, 2 * (gei * (1 - gei)) ** 0.5])
    [found] = samples([record], [40], Recipe("energies", whole_cycles=False).suited(to_geis=False))
    np.testing.assert_allclose(found, expected, atol=0.51)


def test_stretching_equals_opencv_and_leaves_a_flat_image_finite():
    image = np.random.default_rng(0).uniform(0.3, 0.6, (8, 8)).astype(np.float32)
    np.testing.assert_allclose(images.stretch(image), cv2.normalize(image, None, 0, 1, cv2.NORM_MINMAX), atol=1e-6)
    assert not images.stretch(np.ones((8, 8), np.float32)).any()


@given(st.lists(st.integers(1, 5), min_size=1, max_size=9))
def test_pooling_is_the_mean_of_each_walk(counts):
    owners = 3 * np.repeat(np.arange(len(counts)), counts)
    values = np.random.default_rng(0).normal(size=(len(owners), 2, 3))
    expected = [values[owners == owner].mean(axis=0) for owner in np.unique(owners)]
    np.testing.assert_allclose(pooled(values, owners), expected, atol=1e-6)


def test_frames_cannot_be_had_from_geis():
    with pytest.raises(InputError, match="only GEIs"):
        Recipe("frames").suited(to_geis=True)
