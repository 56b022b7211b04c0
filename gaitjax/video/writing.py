"""Saving the walks in some footage as folders of PNG silhouettes, and reading back when each was filmed."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice, repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gaitjax.data import timing, tree
from gaitjax.data.frames import Mask
from gaitjax.errors import InputError
from gaitjax.video import sheet
from gaitjax.video.finding import find_walks
from gaitjax.video.sightings import Sighting

_FORMAT, _INDEX = 1, "walks.json"
_WALKS_A_SHEET = 20

_log = logging.getLogger(__name__)


def write_silhouettes(
    path: str | Path,
    out: str | Path,
    *,
    empty: str | Path | None = None,
    segmenter: str | Path | None = None,
    fps: float | None = None,
) -> list[dict[str, Any]]:
    """Write one folder a walk, contact sheets and `walks.json` to a new or empty folder, and describe each walk.

    Each `folder` is a name inside `out`, and holds 25 frames a second whatever the footage's rate. If the footage
    turns out to be faulty, nothing is left there.
    """
    out = Path(out).expanduser()
    if out.exists() and (not out.is_dir() or tree.entries(str(out))):
        raise InputError(f"{out} exists already, and is not an empty folder. Name a new one.")
    made, walks, sheets = [folder for folder in (out, *out.parents) if not folder.exists()], [], []
    sightings = find_walks(path, empty=empty, segmenter=segmenter, fps=fps)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)  # silhouettes are biometric data
    try:
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as name:
            draft = Path(name)
            for page in count(1):
                rows = []
                for walk in islice(sightings, _WALKS_A_SHEET):
                    walks.append(_write_walk(draft, walk, path))
                    rows.append(sheet.row(walks[-1]["folder"], walk))
                if not rows:
                    break
                sheets.append(tree.CONTACT_SHEET + (".png" if page == 1 else f"_{page}.png"))
                sheet.sheet(rows).save(draft / sheets[-1])
            index = {"format": _FORMAT, "fps": timing.FRAME_RATE, "walks": walks, "contact_sheets": sheets}
            (draft / _INDEX).write_text(json.dumps(index, indent=2) + "\n")
            for entry in sorted(draft.iterdir()):
                entry.rename(out / entry.name)
    except BaseException:
        with suppress(OSError):  # someone else has put something there
            for folder in made:
                folder.rmdir()
        raise
    _log.info(f"Check the silhouettes by eye in {out / sheets[0]}")
    return walks


def retimed_masks(walk: Sighting, footage: str | Path) -> Iterator[Mask | None]:
    """A walk's masks at 25 frames a second, so that training and every answer see one tempo."""
    timing.check_rate(walk.fps, f"The frame rate of {footage}")
    copies = np.bincount(timing.nearest_frames(walk.frames, walk.fps / timing.FRAME_RATE))
    for mask, times in zip(walk.masks(), copies.tolist(), strict=False):
        yield from repeat(mask, times)


def written_walks(out: Path) -> dict[str, dict[str, Any]]:
    """The `walk` number, `start` and `end` of each folder that `write_silhouettes` put in `out`, if it did."""
    if not (index := out / _INDEX).is_file():
        return {}
    try:
        return {
            walk["folder"]: {"walk": number, "start": float(walk["start"]), "end": float(walk["end"])}
            for number, walk in enumerate(json.loads(index.read_text(encoding="utf-8"))["walks"], 1)
        }
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} is damaged. Delete it, or run `gaitjax silhouettes` again.") from None


def _write_walk(root: Path, walk: Sighting, footage: str | Path) -> dict[str, Any]:
    (folder := root / f"walk-{walk.number:03d}").mkdir()
    # A lost frame leaves a gap in the numbers, which keeps the others in their places in time.
    for number, mask in enumerate(retimed_masks(walk, footage), 1):
        if mask is not None:
            (folder / f"{number:04d}.png").write_bytes(cv2.imencode(".png", mask * np.uint8(255))[1].data)
    times = {"start": round(walk.start, 2), "end": round(walk.end, 2)}
    return {"folder": folder.name, **times, "frames": number, "direction": walk.direction}
