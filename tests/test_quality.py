"""A walk's rhythm and its verdict."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from walk_tools import saved

from gaitjax import images
from gaitjax.data import records, simulator
from gaitjax.data.energy import Recipe
from gaitjax.data.packing import unpacked
from gaitjax.observations import Camera, observe
from gaitjax.quality import ONE_CYCLE, assess


def scissors(frames, period):
    """A trunk on two legs, from the side. Its two steps look exactly alike."""
    for time in range(frames):
        picture, reach = Image.new("1", (96, 128)), 26 * np.sin(2 * np.pi * time / period)
        pen = ImageDraw.Draw(picture)
        pen.rectangle((40, 12, 56, 66), fill=1)
        for foot in 48 - reach, 48 + reach:
            pen.line((48, 64, foot, 114), fill=1, width=8)
        yield np.array(picture)


def verdict(masks):
    record = records.from_masks(masks, 64)
    return assess((record, records.mirrored(record)) if record.frames else (), ONE_CYCLE)


@pytest.mark.parametrize(("fps", "seconds"), [(25, 0.8), (25, 1.6), (30, 1.25), (60, 1.1), (12, 1.0)])
def test_cadence_is_found_at_any_frame_rate_and_pace(fps, seconds, tmp_path):
    folder = saved(tmp_path / "walk", scissors(round(2.5 * seconds * fps), seconds * fps))
    found = observe(folder, Recipe(), 64, ONE_CYCLE, Camera(fps=fps))[0].facts
    measured = found["cycle_seconds"], found["cadence"], found["cycles"]
    assert (found["quality"], measured) == ("good", pytest.approx((seconds, 120 / seconds, 2.5), rel=0.05))


@pytest.mark.parametrize(
    ("spoil", "quality", "reason"),
    [
        (lambda masks: masks, "good", ""),
        (lambda masks: masks[:17], "unusable", "too few usable frames (17 of 18)"),
        (lambda masks: masks[:20], "poor", "no gait cycle"),
        (np.zeros_like, "unusable", "no usable frame"),
        (lambda masks: masks[:1].repeat(60, axis=0), "unusable", "do not move"),
        (lambda masks: [mask if time % 4 else None for time, mask in enumerate(masks)], "poor", "missing frames"),
        (lambda masks: [mask if time % 2 else None for time, mask in enumerate(masks)], "unusable", "missing frames"),
        (lambda masks: masks & (np.random.default_rng(0).random(masks.shape) < 0.7), "unusable", "broken"),
        (lambda masks: np.pad(np.ones((60, 60, 80), bool), ((0, 0), (34, 34), (8, 8))), "unusable", "not the shape"),
    ],
)
def test_each_fault_has_its_reason(spoil, quality, reason):
    found = verdict(spoil(simulator.walk(0, 1, frames=60)))
    assert found.quality == quality
    assert reason in (found.reason or "")


def test_a_record_is_mirrored_and_retimed_as_its_frames_would_be():
    masks = simulator.walk(0, 2, frames=70)
    record = records.from_masks(masks, 64)
    np.testing.assert_array_equal(unpacked(record.pixels), images.unpack(record.pixels))
    for found, frames in (records.mirrored(record), masks[:, :, ::-1]), (records.retimed(record, 2), masks[::2]):
        expected = records.from_masks(frames, 64)
        assert (found.period, found.valid.tolist()) == (expected.period, expected.valid.tolist())
        # A frame whose mass splits in the middle of a column is centred to the same side either way round.
        assert unpacked(found.pixels ^ expected.pixels).any(axis=(1, 2)).sum() <= 1
