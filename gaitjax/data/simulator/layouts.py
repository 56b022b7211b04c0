"""Simulated walkers on disk, laid out as each real dataset is."""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from PIL import Image

from gaitjax import images
from gaitjax.data.catalog import SIMULATED_MARKER
from gaitjax.data.simulator.colour import film
from gaitjax.data.simulator.people import FRAME_RATE, Person, person
from gaitjax.data.simulator.walks import CONDITIONS, walk
from gaitjax.errors import InputError

_OU_VIEWS = (*range(0, 91, 15), *range(180, 271, 15))
_CASIA_B_VIEWS = tuple(range(0, 181, 18))
_CASIA_B_SEQUENCES = (*(f"nm-0{take}" for take in range(1, 7)), "bg-01", "bg-02", "cl-01", "cl-02")
_TUM_GAID_SEQUENCES = (*(f"n0{take}" for take in range(1, 7)), "b01", "b02", "s01", "s02")
# Walkers have no coated shoes, so a coat stands in as TUM-GAID's third condition.
_TUM_GAID_CONDITIONS = {"b": "bg", "s": "cl"}
_EMPTY_FRAMES = 8


class _Layout(NamedTuple):
    """`path` is a template over id (counted from 1), letters, sequence and view; `save` writes one walk there."""

    views: tuple[int, ...]
    sequences: tuple[str, ...]
    path: str
    save: Callable[[Path, np.ndarray], None]
    label: Callable[[Path, dict[int, Person]], None] | None = None
    camera: Callable[[int, int], int] = lambda view, take: view
    draw: Callable[..., np.ndarray] = walk


def write(
    root: Path,
    layout: str,
    *,
    people: int,
    seed: int = 0,
    views: Sequence[int] | None = None,
    sequences: Sequence[str] | None = None,
    frames: int = 48,
) -> Path:
    """Write the first `people` of the population `seed` under `root`, with label files, and return `root`.

    The person with ID 1 is `person(seed, 0)`. `views` and `sequences` default to the dataset's own. A sequence's name
    gives its condition and take: "bg-02" is `walk(..., condition="bg", take=2)`, and "01" is a normal walk, take 1.
    """
    if layout not in _LAYOUTS:
        raise InputError(f"Simulated walkers have no layout {layout!r}. Use one of {', '.join(_LAYOUTS)}.")
    root, form = Path(root), _LAYOUTS[layout]
    views = form.views if views is None else views
    sequences = form.sequences if sequences is None else sequences
    if people < 1 or not len(views) or not len(sequences):
        raise InputError(f"There is nothing to write to {root}. Ask for at least one person, view and sequence.")
    for field, values in (("view", views), ("sequence", sequences)):
        if len(values) > 1 and "{" + field not in form.path:
            raise InputError(f"The layout {layout!r} has room for one {field}, not {len(values)}. Give only one.")
    occasions = {sequence: _condition_and_take(sequence) for sequence in sequences}

    if root.exists() and not (root / SIMULATED_MARKER).exists() and (root.is_file() or any(root.iterdir())):
        raise InputError(f"{root} holds files that are not simulated. Write simulated walkers to an empty folder.")
    root.mkdir(parents=True, exist_ok=True)
    (root / SIMULATED_MARKER).touch()
    for number, sequence, view in product(range(people), sequences, views):
        condition, take = occasions[sequence]
        drawn = form.draw(seed, number, view=form.camera(view, take), condition=condition, take=take, frames=frames)
        path = root / form.path.format(id=number + 1, letters=_letters(number), sequence=sequence, view=view)
        path.parent.mkdir(parents=True, exist_ok=True)
        form.save(path, drawn)
    if form.label:
        form.label(root, {number + 1: person(seed, number) for number in range(people)})
    return root


def _condition_and_take(sequence: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\D*)(\d+)", sequence)
    if not match:
        raise InputError(f"The sequence {sequence!r} does not end in a take's number. Name it like '01' or 'bg-02'.")
    condition = _TUM_GAID_CONDITIONS.get(match[1], match[1][:2])
    return condition if condition in CONDITIONS else "nm", int(match[2])


def _letters(number: int) -> str:
    """aaa, aab, ...: names that sort as their numbers do."""
    return "".join(ascii_lowercase[number // 26**place % 26] for place in (2, 1, 0))


def _casia_a_camera(direction: int, take: int) -> int:
    """CASIA-A measures from the side view, and its people walk there and back in turn."""
    return 90 - direction + (0 if take % 2 else 180)


def _numbered(path: Path, number: int) -> Path:
    """The run of # in the file's name becomes the frame's number."""
    digits = path.name.count("#")
    return path.with_name(path.name.replace("#" * digits, str(number).zfill(digits)))


def _save_frames(path: Path, silhouettes: np.ndarray) -> None:
    for number, frame in enumerate(silhouettes, start=1):
        Image.fromarray(frame * np.uint8(255)).save(_numbered(path, number), compress_level=1)


def _save_photos(path: Path, pictures: np.ndarray) -> None:
    for number, picture in enumerate(pictures, start=1):
        Image.fromarray(picture).save(_numbered(path, number), quality=90)


def _save_casia_b_video(path: Path, pictures: np.ndarray) -> None:
    """The walk, and beside it the empty scene of its person and view."""
    _save_video(path, pictures)
    _save_video(path.with_name(re.sub("-.*-", "-bkgrd-", path.name)), pictures[:_EMPTY_FRAMES])


def _save_video(path: Path, pictures: np.ndarray) -> None:
    import av

    with av.open(path.absolute(), "w") as container:
        height, width = pictures.shape[1:3]
        stream = container.add_stream("mpeg4", FRAME_RATE, {"qmax": "3"}, width=width, height=height)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())


def _save_gei(path: Path, silhouettes: np.ndarray) -> None:
    energy: np.ndarray = np.asarray(images.gei(*images.align(silhouettes, size=128)))
    Image.fromarray(np.round(255 * energy[:, 20:108]).astype(np.uint8)).save(path)


def _save_pickle(path: Path, silhouettes: np.ndarray) -> None:
    aligned, valid = map(np.asarray, images.align(silhouettes, size=64))
    path.write_bytes(pickle.dumps(aligned[valid] * np.uint8(255)))


def _write_lines(path: Path, lines: Iterable[str], newline: str = "\n") -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="ascii", newline=newline)


def _label_ou_mvlp(root: Path, walkers: dict[int, Person]) -> None:
    rows = [f"{subject},{walker.sex},{walker.age}" for subject, walker in walkers.items()]
    _write_lines(root / "subject_info_OUMVLP.csv", ["ID,gender,age", *rows], "\r\n")
    # Odd IDs train and even IDs test; a last ID without a partner tests too.
    pairs = [f"{odd},{odd + 1}" if odd + 1 in walkers else f",{odd}" for odd in list(walkers)[::2]]
    prose = ["These are simulated walkers, not people.", "The list splits them for training and testing.", ""]
    (root / "ID_list.csv").write_bytes(
        "\r\n".join([*prose, "Training subject ID, Testing subject ID", *pairs]).encode()
    )


def _label_oulp_age(root: Path, walkers: dict[int, Person]) -> None:
    rows = [f"{subject:08d},{walker.age},{walker.sex}" for subject, walker in walkers.items()]
    _write_lines(root / "Age_gender_info.csv", ["ID,Age,Gender", *rows])
    names = [f"{subject:08d}" for subject in walkers]
    _write_lines(root / "GEI_IDList_train.txt", names[::2])
    _write_lines(root / "GEI_IDList_test.txt", names[1::2])


def _label_opengait(root: Path, walkers: dict[int, Person]) -> None:
    names = [f"{subject:03d}" for subject in walkers]
    training = round(len(names) * 74 / 124)  # CASIA-B's share
    partition = {"TRAIN_SET": names[:training], "TEST_SET": names[training:]}
    _write_lines(root / "partition.json", [json.dumps(partition, indent=2)])


def _label_folders(root: Path, walkers: dict[int, Person]) -> None:
    rows = [f"person{subject:03d},{walker.age},{walker.sex}" for subject, walker in walkers.items()]
    _write_lines(root / "labels.csv", ["ID,age,gender", *rows])


_LAYOUTS = {
    "ou_mvlp": _Layout(
        _OU_VIEWS, ("00", "01"), "Silhouette_{view:03d}-{sequence}/{id:05d}/####.png", _save_frames, _label_ou_mvlp
    ),
    "ou_mvlp_gei": _Layout(
        _OU_VIEWS, ("00", "01"), "GEI/{view:03d}-{sequence}/{id:05d}.png", _save_gei, _label_ou_mvlp
    ),
    "oulp_age": _Layout((90,), ("00",), "GEI/{id:08d}.png", _save_gei, _label_oulp_age),
    "casia_b": _Layout(
        _CASIA_B_VIEWS,
        _CASIA_B_SEQUENCES,
        "{id:03d}/{sequence}/{view:03d}/{id:03d}-{sequence}-{view:03d}-###.png",
        _save_frames,
    ),
    "casia_b_videos": _Layout(
        _CASIA_B_VIEWS,
        _CASIA_B_SEQUENCES,
        "{id:03d}-{sequence}-{view:03d}.avi",
        _save_casia_b_video,
        draw=partial(film, empty=_EMPTY_FRAMES),
    ),
    "tum_gaid": _Layout((90,), _TUM_GAID_SEQUENCES, "image/p{id:03d}/{sequence}/###.jpg", _save_photos, draw=film),
    "casia_a": _Layout(
        (0, 45, 90),
        ("1", "2", "3", "4"),
        "{letters}/{view:02d}_{sequence}/{letters}-{view:02d}_{sequence}-###.png",
        _save_frames,
        camera=_casia_a_camera,
    ),
    "opengait": _Layout(
        _CASIA_B_VIEWS,
        _CASIA_B_SEQUENCES,
        "{id:03d}/{sequence}/{view:03d}/{view:03d}.pkl",
        _save_pickle,
        _label_opengait,
    ),
    "folders": _Layout((90,), ("walk1", "walk2"), "person{id:03d}/{sequence}/####.png", _save_frames, _label_folders),
    "folders_views": _Layout(
        (0, 45, 90), ("walk1", "walk2"), "person{id:03d}/{sequence}/{view:03d}/####.png", _save_frames, _label_folders
    ),
}
