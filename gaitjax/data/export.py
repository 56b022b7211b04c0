"""Writing a folder's energy images as PNG files, with their Hu moments."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from PIL import Image

from gaitjax.data.catalog import SIMULATED_MARKER, Skip, Walk
from gaitjax.data.energy import Recipe, energy_images
from gaitjax.data.layouts import survey
from gaitjax.data.records import Record
from gaitjax.data.tables import write_table
from gaitjax.data.workers import prepare_all
from gaitjax.errors import InputError

MOMENTS_FILE = "hu_moments.csv"
_WALKS_AT_A_TIME = 512


def write_images(
    path: str | Path, out: str | Path, *, kinds: Sequence[str] = (), size: int = 100, fuse: bool = False
) -> tuple[int, list[Skip]]:
    """Write `out/kind/person/walk/view.png` and `out/hu_moments.csv`. Returns the walks done, and what was not.

    `kinds` defaults to the GEI, the AFDEI and the CEI, or to as much of them as ready-made GEIs allow.
    """
    catalog, out = survey(path), Path(out).expanduser()
    if out.resolve().is_relative_to(Path(catalog.root).resolve()):
        raise InputError(f"{out} is inside the data, where its images would be taken for walks. Write elsewhere.")
    if out.exists() and not (out / MOMENTS_FILE).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds other files, which could be overwritten. Choose a new folder.")
    from_geis = catalog.walks[0].storage == "gei"
    kinds = kinds or (("gei", "cei") if from_geis else ("gei", "afdei", "cei"))
    recipes = [Recipe(kind, moments=fuse).suited(from_geis) for kind in kinds]
    skipped, done = list(catalog.skipped), set()

    def usable() -> Iterator[tuple[Walk, Record]]:
        for walk, (record, left_out) in zip(catalog.walks, prepare_all(catalog.walks, size), strict=True):
            skipped.extend(left_out)
            if record:
                yield walk, record

    def rows(pending: Iterator[tuple[Walk, Record]]) -> Iterator[list]:
        while group := list(islice(pending, _WALKS_AT_A_TIME)):
            walks, records = zip(*group, strict=True)
            for recipe in recipes:
                for walk, image, moments in zip(walks, *energy_images(records, len(records), recipe), strict=True):
                    name = "/".join(filter(None, (recipe.kind, *walk[:3]))) + ".png"
                    (out / name).parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(image).save(out / name, compress_level=1)
                    done.add(walk)
                    yield [name, *walk[:3], recipe.kind, *moments, catalog.simulated]

    out.mkdir(parents=True, exist_ok=True)
    header = ["file", "subject", "sequence", "view", "kind", *(f"hu{number}" for number in range(1, 8)), "simulated"]
    write_table(out / MOMENTS_FILE, header, rows(usable()))
    if catalog.simulated:
        (out / SIMULATED_MARKER).touch()
    return len(done), skipped
