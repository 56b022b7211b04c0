"""Alignment against OpenCV, and on the frames that fool a bounding box."""

import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitjax.images import align

SHAPE = (120, 160)


def figure(top=20, middle=80, scale=1.0):
    """A lopsided stick figure about 80 rows tall."""
    frame = np.zeros(SHAPE, np.uint8)

    def at(across, down):
        return round(middle + scale * across), round(top + scale * down)

    cv2.circle(frame, at(0, 7), round(7 * scale), 1, -1)
    for start, end, thickness in [((0, 14), (0, 44), 15), ((0, 44), (-14, 76), 7), ((0, 44), (9, 76), 7)]:
        cv2.line(frame, at(*start), at(*end), 1, round(thickness * scale))
    return frame > 0


def aligned(*frames):
    """Padded to one length, so that these tests share a program."""
    padded = np.zeros((9, *SHAPE), bool)
    padded[: len(frames)] = frames
    found, valid = align(padded, np.arange(9) < len(frames))
    return np.asarray(found)[: len(frames)], np.asarray(valid)[: len(frames)]


@pytest.mark.parametrize("scale", [0.5, 1.0, 1.15])
def test_matches_an_opencv_warp(scale):
    frame = figure(scale=scale)
    rows, mass = np.flatnonzero(frame.any(axis=1)), frame.sum(axis=0)
    centre = 1 + np.abs(np.cumsum(mass) - mass.sum() / 2).argmin()
    body, step = frame[rows[0] : rows[-1] + 1].astype(np.float32), len(rows) / 64
    back = np.array([[step, 0, centre - 31.5 * step - 0.5], [0, step, step / 2 - 0.5]])
    expected = cv2.warpAffine(body, back, (64, 64), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    clear = np.abs(expected - 0.5) > 0.04  # OpenCV may round positions to 1/32 of a pixel
    np.testing.assert_array_equal(aligned(frame)[0][0][clear], (expected > 0.5)[clear])


@given(st.integers(2, 36), st.integers(25, 135))
def test_position_makes_no_difference(top, middle):
    found, valid = aligned(figure(), np.roll(figure(), (top - 20, middle - 80), (0, 1)))
    assert valid.all()
    np.testing.assert_array_equal(found[0], found[1])


def test_a_mirrored_frame_gives_the_mirrored_result():
    found, _ = aligned(figure(), figure()[:, ::-1])
    assert (found[0] != found[1, :, ::-1]).sum() <= 2


@given(st.integers(0, 2**32 - 1))
def test_specks_and_far_blobs_change_nothing(seed):
    generator, clean = np.random.default_rng(seed), figure()
    apart = cv2.dilate(clean.astype(np.uint8), np.ones((3, 3))) == 0
    noisy = clean | (generator.random(SHAPE) < 0.01) & apart
    noisy[2:7, 78:83] = noisy[50:56, 0:6] = noisy[112:, 150:] = True
    found, valid = aligned(clean, noisy)
    assert valid.all()
    np.testing.assert_array_equal(found[0], found[1])


def test_a_head_parted_from_its_body_is_kept():
    parted = figure()
    parted[32:36] = False
    found, _ = aligned(figure(), parted)
    np.testing.assert_array_equal(found[0, 16:], found[1, 16:])
    np.testing.assert_array_equal(found[0, :8], found[1, :8])


@pytest.mark.parametrize("where", [{"middle": 4}, {"middle": 156}, {"top": -5}, {"top": 46}])
def test_a_cut_body_is_left_out_and_keeps_its_place_in_time(where):
    found, valid = aligned(figure(), figure(**where), np.zeros(SHAPE, bool), figure())
    assert valid.tolist() == [True, False, False, True]
    assert found.any(axis=(1, 2)).tolist() == valid.tolist()


def test_a_body_that_loses_its_upper_half_is_left_out():
    legs = figure()
    legs[:60] = False
    assert aligned(figure(), figure(), legs, figure())[1].tolist() == [True, True, False, True]


def test_aligned_frames_pass_unchanged_although_they_touch_the_edge():
    once, _ = aligned(figure(), figure(scale=0.9), figure(scale=1.1))
    twice, valid = align(once.astype(np.float32))
    assert np.all(valid)
    np.testing.assert_array_equal(twice, once)


def test_padding_and_vmap_change_nothing():
    walk = np.stack([figure(middle=40 + 5 * time, scale=1 + time / 100) for time in range(9)])
    lengths = np.array([9, 4])
    found, valid = jax.vmap(align)(np.stack([walk, walk]), np.arange(9) < lengths[:, None])
    assert np.asarray(valid).sum(axis=1).tolist() == lengths.tolist()
    for frames, length in zip(found, lengths, strict=True):
        np.testing.assert_array_equal(frames[:length], aligned(*walk[:length])[0])
