"""A gallery on disk: a folder that only its owner can open, with one file that is replaced whole. Needs no JAX."""

import errno
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from gaitjax import files
from gaitjax.errors import InputError

FORMAT = 1
_FILE, _DRAFT = "gallery.npz", ".draft"


class Gallery(NamedTuple):
    """`names`, `digests` and `embeddings` have one entry a walk. An embedding is of the walk and of its mirror image.

    `encoder` has the `digest` and the `name` of what made the embeddings.
    """

    encoder: dict[str, str]
    names: list[str]
    digests: list[str]
    embeddings: Float[np.ndarray, "walks 2 ..."]


def enrolled(gallery: str | Path) -> list[dict[str, Any]]:
    """Each person's `name` and number of `walks`."""
    return [{"name": name, "walks": walks} for name, walks in sorted(Counter(read(gallery).names).items())]


def remove(gallery: str | Path, name: str) -> int:
    """Erase all that the gallery holds of one person, and return how many walks that was."""
    read(gallery)  # so that a mistyped path is not made into a gallery
    with _locked(gallery) as folder:
        old = read(folder)
        kept = [at for at, each in enumerate(old.names) if each != name]
        if len(kept) == len(old.names):
            raise InputError(f"Nobody named {name!r} is in {gallery}. `gaitjax list` shows who is.")
        names, digests = ([column[at] for at in kept] for column in (old.names, old.digests))
        _write(folder, Gallery(old.encoder, names, digests, old.embeddings[kept]))
    return len(old.names) - len(kept)


def add(gallery: str | Path, new: Gallery) -> list[bool]:
    """Add walks to a gallery, which is made if need be. Says of each whether it was new."""
    with _locked(gallery) as folder:
        old = read(folder, new.encoder) if (folder / _FILE).exists() else Gallery({}, [], [], new.embeddings[:0])
        owners, added = dict(zip(old.digests, old.names, strict=True)), []
        for name, digest in zip(new.names, new.digests, strict=True):
            added.append(digest not in owners)
            if (owner := owners.setdefault(digest, name)) != name:
                raise InputError(f"One of these walks is in {gallery} already, as {owner!r}. A walk has one walker.")
        embeddings = np.concatenate([old.embeddings, new.embeddings[added]])
        _write(folder, Gallery(new.encoder, list(owners.values()), list(owners), embeddings))
    return added


def check_room(gallery: str | Path, encoder: dict[str, str]) -> None:
    """Raise unless `add` would take this encoder's walks."""
    folder = Path(gallery).expanduser()
    if (folder / _FILE).exists():
        read(folder, encoder)
    else:
        _check_own(folder)


def read(gallery: str | Path, encoder: dict[str, str] | None = None) -> Gallery:
    """Raises if there is no gallery that this release can open, or if `encoder` is given and did not make it."""
    file = Path(gallery).expanduser() / _FILE
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            index = json.loads(arrays["index"].tobytes())
            if (version := int(index["format"])) <= FORMAT:
                made_by = {key: str(index["encoder"][key]) for key in ("digest", "name")}
                found = Gallery(made_by, index["names"], index["digests"], arrays["embeddings"])
                if not len(found.names) == len(found.digests) == len(found.embeddings):
                    raise ValueError
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"There is no gallery at {gallery}. `gaitjax enroll` makes one.") from None
    except files.DAMAGE as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # the disk's fault, and not the file's
            raise
        raise InputError(f"{file} is damaged, or not gaitjax's. Restore it from a copy, or enrol afresh.") from None
    files.refuse_newer(gallery, version, FORMAT)
    if encoder and encoder["digest"] != found.encoder["digest"]:
        given = "a run that has since changed" if encoder["name"] == found.encoder["name"] else encoder["name"]
        raise InputError(
            f"{gallery} was made with {found.encoder['name']}, and cannot be matched with {given}. "
            "Use the same encoder (see --run), or enrol into a new gallery."
        )
    return found


def _check_own(folder: Path) -> None:
    """A folder's permissions are about to be narrowed, so it must hold nothing else."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or (_FILE not in names and names - {_DRAFT, files.LOCK}):
        raise InputError(f"{folder} is not a gallery, and holds other things. Name a new folder.")


@contextmanager
def _locked(gallery: str | Path) -> Iterator[Path]:
    """Writers take turns. A reader needs no lock, since it sees the old file or the new one."""
    folder = Path(gallery).expanduser()
    _check_own(folder)
    with files.holding(folder):
        folder.chmod(0o700)
        yield folder


def _write(folder: Path, gallery: Gallery) -> None:
    index = {"format": FORMAT, "encoder": gallery.encoder, "names": gallery.names, "digests": gallery.digests}
    with files.replacing(folder / _FILE, folder / _DRAFT) as draft, draft.open("wb") as stream:
        draft.chmod(0o600)
        np.savez(stream, index=np.frombuffer(json.dumps(index).encode(), np.uint8), embeddings=gallery.embeddings)
