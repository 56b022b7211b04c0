"""Writing a folder's energy images as PNG files, with their Hu moments."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2

from gaitjax.data.catalog import SIMULATED_MARKER, SIZES, Reason, Skip, Walk
from gaitjax.data.energy import KIND_NAMES, Recipe, energy_images
from gaitjax.data.layouts import survey
from gaitjax.data.records import Record
from gaitjax.data.spreadsheets import write_skipped, write_table
from gaitjax.data.workers import prepare_all
from gaitjax.errors import InputError

MOMENTS_FILE = "hu_moments.csv"
SKIPPED_FILE = "skipped.csv"
_WALKS_AT_A_TIME = 64
_FEWEST_FRAMES = 2  # one frame shows no motion


def write_images(
    path: str | Path, out: str | Path, *, kinds: Sequence[str] = (), size: int = 100, fuse: bool = False
) -> tuple[int, list[Skip]]:
    """Write `out/kind/person/walk/view.png` and two tables. Returns the number of walks done, and what was not.

    `kinds` defaults to the GEI, the AFDEI and the CEI, or to as much of them as ready-made GEIs allow.
    """
    if size not in SIZES:
        raise InputError(f"The size is {size}. Choose from {SIZES[0]} to {SIZES[-1]} pixels.")
    if unknown := [kind for kind in kinds if kind not in KIND_NAMES]:
        raise InputError(f"There is no kind of image {unknown[0]!r}. Choose from {', '.join(KIND_NAMES)}.")
    catalog, out = survey(path), Path(out).expanduser()
    if out.resolve().is_relative_to(Path(catalog.root).resolve()):
        raise InputError(f"{out} is inside the data, where its images would be taken for walks. Write elsewhere.")
    if out.exists() and not (out / MOMENTS_FILE).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds other files, which could be overwritten. Choose a new folder.")
    from_geis = catalog.walks[0].storage == "gei"
    kinds = kinds or (("gei", "cei") if from_geis else ("gei", "afdei", "cei"))
    recipes = dict.fromkeys(Recipe(kind, moments=fuse).suited(from_geis) for kind in kinds)
    skipped, done = list(catalog.skipped), set()

    def usable() -> Iterator[tuple[Walk, Record]]:
        for walk, (record, left_out) in zip(catalog.walks, prepare_all(catalog.walks, size), strict=True):
            skipped.extend(left_out)
            if record and record.frames < _FEWEST_FRAMES and not from_geis:
                skipped.append(Skip(walk.path, Reason.too_short.name, 1, f"{record.frames} of {_FEWEST_FRAMES}"))
            elif record:
                yield walk, record

    def rows(pending: Iterator[tuple[Walk, Record]]) -> Iterator[list]:
        if catalog.simulated:  # before any image, so that a run that is cut short is marked too
            (out / SIMULATED_MARKER).touch()
        while group := list(islice(pending, _WALKS_AT_A_TIME)):
            walks, records = zip(*group, strict=True)
            for recipe in recipes:
                for walk, image, moments in zip(walks, *energy_images(records, len(records), recipe), strict=True):
                    name = "/".join(filter(None, (recipe.kind, *walk[:3]))) + ".png"
                    (out / name).parent.mkdir(parents=True, exist_ok=True)
                    (out / name).write_bytes(cv2.imencode(".png", image)[1].data)
                    done.add(walk)
                    yield [name, *walk[:3], recipe.kind, *moments, catalog.simulated]

    out.mkdir(mode=0o700, parents=True, exist_ok=True)  # silhouettes are biometric data
    header = ["file", "subject", "sequence", "view", "kind", *(f"hu{number}" for number in range(1, 8)), "simulated"]
    write_table(out / MOMENTS_FILE, header, rows(usable()))
    write_skipped(out / SKIPPED_FILE, skipped)
    return len(done), skipped
