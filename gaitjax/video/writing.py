"""Saving the walks in some footage as folders of PNG silhouettes."""

import json
import logging
import tempfile
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gaitjax.data import tree
from gaitjax.errors import InputError
from gaitjax.video import sheet
from gaitjax.video.finding import find_walks
from gaitjax.video.sightings import Sighting

_FORMAT = 1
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

    Each `folder` is a name inside `out`. If the footage turns out to be faulty, nothing is left there.
    """
    out = Path(out).expanduser()
    if out.exists() and (not out.is_dir() or tree.entries(str(out))):
        raise InputError(f"{out} exists already, and is not an empty folder. Name a new one.")
    made, walks, sheets = [folder for folder in (out, *out.parents) if not folder.exists()], [], []
    sightings = find_walks(path, empty=empty, segmenter=segmenter, fps=fps)
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as name:
            draft = Path(name)
            for page in count(1):
                rows = []
                for walk in islice(sightings, _WALKS_A_SHEET):
                    walks.append(_write_walk(draft, walk))
                    rows.append(sheet.row(walks[-1]["folder"], walk))
                if not rows:
                    break
                sheets.append(tree.CONTACT_SHEET + (".png" if page == 1 else f"_{page}.png"))
                sheet.sheet(rows).save(draft / sheets[-1])
            index = {"format": _FORMAT, "fps": walk.fps, "walks": walks, "contact_sheets": sheets}
            (draft / "walks.json").write_text(json.dumps(index, indent=2) + "\n")
            for entry in sorted(draft.iterdir()):
                entry.rename(out / entry.name)
    except BaseException:
        with suppress(OSError):  # someone else has put something there
            for folder in made:
                folder.rmdir()
        raise
    _log.info(f"Check the silhouettes by eye in {out / sheets[0]}")
    return walks


def _write_walk(root: Path, walk: Sighting) -> dict[str, Any]:
    (folder := root / f"walk-{walk.number:03d}").mkdir()
    # A lost frame leaves a gap in the numbers, which keeps the others in their places in time.
    for number, mask in enumerate(walk.masks(), 1):
        if mask is not None:
            (folder / f"{number:04d}.png").write_bytes(cv2.imencode(".png", mask * np.uint8(255))[1].data)
    times = {"start": round(walk.start, 3), "end": round(walk.end, 3)}
    return {"folder": folder.name, **times, "frames": walk.frames, "direction": walk.direction}
