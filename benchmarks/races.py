"""Every race, at two sizes about ten times apart. Each group makes its inputs when it is first asked for a race."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle, product
from pathlib import Path
from typing import Any, NamedTuple

import inputs
import limits
import numpy as np
import ours
import torch
from features import LAST_TRAINING_SUBJECT, casia_b_features
from inputs import Rows
from peers import numpy_matching, opencv_images, scikit, torch_networks
from PIL import Image
from racing import Entry, command

import gaitjax
from gaitjax import runtime
from gaitjax.data.builder import GaitWalks
from gaitjax.data.layouts import survey
from gaitjax.data.packing import unpacked
from gaitjax.data.records import Record
from gaitjax.models import backbones
from gaitjax.stages.engmwce import quantile_bins
from gaitjax.stages.ridge import RELATIVE_C

_WORK = {"training": True, "inference": False}


class Data(NamedTuple):
    casia_a: Path
    casia_b: Path


class Race(NamedTuple):
    """`ours` is by interface and `peers` by name. `agree(our result, a peer's)` shows that both did the same work."""

    work: str
    size: str
    ours: dict[str, Entry]
    peers: dict[str, Entry]
    limit: limits.Limit | None = None
    agree: Callable[[Any, Any], bool] = np.array_equal


def images(data: Data) -> Iterator[Race]:
    prepared = GaitWalks(survey(data.casia_b), size=64).prepare()
    aligned = _new_folder()
    for walk, record in zip(prepared.walks, prepared.records(range(220)), strict=False):
        (folder := aligned.joinpath(*walk[:3])).mkdir(parents=True)
        for number, frame in enumerate(_frames(record)):
            Image.fromarray(255 * frame).save(folder / f"{number:03d}.png")
    sources = {"352x240": Path(shutil.copytree(data.casia_a, _new_folder() / "a")), "64x64": aligned}
    for (shape, source), frames in product(sources.items(), (20_000, 200_000)):
        folder = _repeated(source, frames)
        peer = {"OpenCV": partial(command, opencv_images.__file__, folder, "OUT")}
        ours_ = _commanded("images", folder, "OUT")
        yield Race("`images`", f"{frames:,} PNGs of {shape}", ours_, peer, limits.decoding(folder), _alike_geis)


def energy(data: Data) -> Iterator[Race]:
    prepared, folder = GaitWalks(catalog := survey(data.casia_b), size=64).prepare(), _new_folder()
    files, periods, sizes = [], [], []
    for row, record in enumerate(prepared.records(range(len(prepared.walks)))):
        np.save(file := folder / f"{row}.npy", _frames(record))
        files.append(file), periods.append(record.period), sizes.append(record.pixels.nbytes)
    loops = {"OpenCV": opencv_images.plain_cei, "tuned OpenCV": opencv_images.tuned_cei}
    for from_disk, walks in product((True, False), (len(files) // 10, len(files))):
        stored = files[:walks], periods[:walks], from_disk
        yield Race(
            f"CEI + Hu, {'from disk' if from_disk else 'in memory'}",
            f"{walks:,} walks",
            {"Python": partial(ours.fused_images, catalog, runtime.cache_folder(), walks, from_disk)},
            {name: partial(opencv_images.fused_images, loop, *stored) for name, loop in loops.items()},
            limits.reading(sum(sizes[:walks])),
            lambda ours, theirs: np.mean(abs(ours.astype(int) - theirs).max(axis=(1, 2)) <= 1) > 0.95,
        )


def age_cnn(data: Data) -> Iterator[Race]:
    operations = torch_networks.operations(torch_networks.age_model, (1, 1, 100, 100))
    for (work, training), rows in product(_WORK.items(), (600, 6000)):
        sides = _networks("age_cnn", rows, training)
        yield Race(
            f"age CNN, {work}", f"{rows:,} images", *sides, limits.matmul(operations * rows * (1 + 2 * training))
        )


def identity(data: Data) -> Iterator[Race]:
    operations = torch_networks.operations(torch_networks.StripNet, (1, 32, 64, 44), torch.uint8)
    for steps in 20, 200:
        limit = limits.matmul(operations * steps * 64 * 3)
        yield Race("strip network, training", f"{steps} steps", *_networks("strip_network", steps, True), limit)
    for walks in 150, 1500:
        limit = limits.matmul(operations * walks * 8)
        yield Race("strip network, inference", f"{walks:,} walks", *_networks("strip_network", walks, False), limit)


def backbone(name: str, data: Data) -> Iterator[Race]:
    for (work, training), shape in product(_WORK.items(), ((1, 32, 96, 66), (4, 10, 224, 224))):
        batches, batch, height, width = shape
        operations = torch_networks.operations(partial(torch_networks.backbone_model, name), (batch, 3, height, width))
        limit = limits.matmul(operations * batches * (1 + 2 * training))
        size = f"{batches * batch} of {height}x{width}"
        yield Race(f"`{name}`, {work}", size, *_networks("backbone", name, shape, training), limit)


def selection(data: Data) -> Iterator[Race]:
    for rows, columns in (1000, 300), (3000, 1000):
        train, validation, _ = _condition(data, rows, columns)
        for algorithm in "mfo", "mrfo":
            task = algorithm, 40, train, validation
            ours_ = {"Python": partial(ours.selection, *task), "sklearn": partial(ours.selector, *task)}
            subsets = inputs.POPULATION * (1 + 40 * (2 if algorithm == "mrfo" else 1))
            limit = limits.matmul(subsets * len(train.y) * len(validation.y) * columns)  # of half the columns
            peer = {"mealpy": partial(scikit.selection, *task)}
            yield Race(f"{algorithm.upper()} selection", f"{rows:,} x {columns:,}", ours_, peer, limit, _within(0.1))
        peer = {"scikit-learn": partial(scikit.class_information, train, quantile_bins(train.x, 8))}
        ours_, size = {"Python": partial(ours.information, train)}, f"{len(train.y):,} x {columns:,}"
        yield Race("ENGMwCE's scores", size, ours_, peer, limits.reading(train.x.nbytes), _within(1e-6))


def classifiers(data: Data) -> Iterator[Race]:
    for rows, columns in (1500, 360), (5400, 1000):
        train, validation, test = _condition(data, rows, columns)
        both, size = Rows(*map(np.concatenate, zip(train, validation, strict=True))), f"{rows:,} x {columns:,}"
        kernel = limits.matmul(rows**2 * columns + rows**3 / 3 + 2 * rows * len(test.y) * columns)
        ours_ = {"Python": partial(ours.kelm, both, test), "sklearn": partial(ours.kelm_estimator, both, test)}
        yield Race("KELM", size, ours_, {"`KernelRidge`": partial(scikit.kelm, both, test)}, kernel, _within(0.01))

        ours_ = {"Python": partial(ours.kelm, train, test, validation, values := RELATIVE_C.tolist())}
        peer = {"`GridSearchCV`": partial(scikit.tuned_kelm, train, validation, test, values)}
        yield Race("KELM, choosing C from 10", size, ours_, peer, kernel, _within(0.03))

        units, side = inputs.ELM_UNITS, min(rows, inputs.ELM_UNITS)
        limit = limits.matmul(2 * (rows + len(test.y)) * columns * units + rows * units * side + side**3 / 3)
        ours_ = {"Python": partial(ours.elm, both, test), "sklearn": partial(ours.elm_estimator, both, test)}
        yield Race("ELM", size, ours_, {"`Ridge`": partial(scikit.elm, both, test)}, limit, _within(0.05))

        for name, views in {"CCA": 2, "MCCA": 3}.items():
            task, limit = (both, views, columns // 10), limits.matmul(1.2 * rows * columns**2)
            sides = {"Python": partial(ours.cca, *task)}, {"cca-zoo": partial(scikit.cca, *task)}
            yield Race(name, size, *sides, limit, _within(0.01))


def cross_view(data: Data) -> Iterator[Race]:
    for people in 515, 5154:
        yield Race(
            "cross-view evaluation",
            f"{people:,} people",
            {"Python": partial(ours.cross_view_figures, people)},
            {
                "NumPy": partial(numpy_matching.all_figures, people),
                "NumPy, rank-1 alone": partial(numpy_matching.rank_one, people),
            },
            limits.matmul(2 * (people * inputs.VIEWS) ** 2 * inputs.EMBEDDING),
            lambda ours, theirs: np.allclose(ours[: len(theirs)], theirs, atol=1e-3),
        )


def commands(data: Data) -> Iterator[Race]:
    import video

    yield Race("`--help`", "", _commanded("--help"), {})
    for people in 6400, 64_000:
        lines = (f"{number},{number % 80 + 2},{'MF'[number % 2]}\n" for number in range(people))
        (labels := _new_folder() / "labels.csv").write_text("ID,age,sex\n" + "".join(lines))
        yield Race("`inspect`", f"{people:,} labels", _commanded("inspect", labels), {})

    # The models are of full size, and hardly trained.
    age = _trained("ou_isir", {"simulated.people": 60, "heads.cnn.epochs": 1})
    strips = _trained(
        "casia_b_identity:cpu", {"data.path": data.casia_b, "encoder.network.steps": 10, "data.people": 40}
    )
    galleries = {(): _new_folder(), ("--run", strips): _new_folder()}
    for (flags, gallery), person in product(galleries.items(), (f"{number:03d}" for number in range(75, 100))):
        walks = [data.casia_b / person / f"nm-0{take}" / "090" for take in range(1, 5)]
        gaitjax.enroll(gallery, person, walks, run=strips if flags else None)
    everyone = sorted(data.casia_a.glob("*/00_1"))
    for size, walks in {"1 walk": everyone[:1], "10 walks": everyone[:10]}.items():
        yield Race("`predict`, five age CNNs", size, _commanded("predict", "--run", age, "--view=090", *walks), {})
        for flags, gallery in galleries.items():
            yield Race(f"`identify{' --run' * bool(flags)}`", size, _commanded("identify", *flags, gallery, *walks), {})
    enrolling = _commanded("enroll", "--run", strips, "OUT", "ann", everyone[0])
    yield Race("`enroll --run`", "1 walk", enrolling, {})
    yield Race("`export`", "strip network", _commanded("export", "--run", strips, "OUT"), {})

    video.draw(once := _new_folder() / "once.mp4", 720)
    for passes in 1, 10:
        video.repeat(once, clip := once.with_stem(str(passes)), passes)
        limit = limits.decoding_video(clip)
        yield Race("`silhouettes`", f"{5 * passes} s of 720p", _commanded("silhouettes", clip, "OUT"), {}, limit)
    training = partial(command, "-m", "gaitjax.main", "--config=ou_isir:quick", "--workdir=OUT")
    yield Race("`gaitjax.main`", "`ou_isir:quick`", {"command": training}, {})


GROUPS: dict[str, Callable[[Data], Iterator[Race]]] = {
    **{group.__name__: group for group in (images, energy, age_cnn, identity)},
    **{name: partial(backbone, name) for name in backbones.NAMES},
    **{group.__name__: group for group in (selection, classifiers, cross_view, commands)},
}


def _commanded(*arguments: Any) -> dict[str, Entry]:
    return {"command": partial(command, "-m", "gaitjax.cli", *arguments)}


def _networks(name: str, *settings: Any) -> tuple[dict[str, Entry], dict[str, Entry]]:
    entries = partial(getattr(ours, name), *settings), partial(getattr(torch_networks, name), *settings)
    return {"Python": entries[0]}, {"PyTorch": entries[1]}


def _within(tolerance: float) -> Callable[[Any, Any], bool]:
    return partial(np.allclose, atol=tolerance)


def _new_folder() -> Path:
    return Path(tempfile.mkdtemp())


def _frames(record: Record) -> np.ndarray:
    return unpacked(record.pixels)[unpacked(record.valid)].astype(np.uint8)


def _repeated(source: Path, frames: int) -> Path:
    """Links to the walks of a folder, under new people each time round, until there are so many frames."""
    root, walks = _new_folder(), sorted({file.parent for file in source.rglob("*.png")})
    for number, walk in zip(count(), cycle(walks)):
        person, *rest = walk.relative_to(source).parts
        folder = root.joinpath(f"{person}copy{number // len(walks)}", *rest)
        shutil.copytree(walk, folder, copy_function=os.link)
        if (frames := frames - len(list(folder.iterdir()))) <= 0:
            break
    return root


def _alike_geis(*outs: str) -> bool:
    """The peer aligns more crudely, so only the means over all walks are near."""
    means = [np.mean([Image.open(file) for file in Path(out, "gei").rglob("*.png")], axis=0) for out in outs]
    return np.corrcoef([mean.ravel() for mean in means])[0, 1] > 0.98


def _condition(data: Data, rows: int, columns: int) -> tuple[Rows, Rows, Rows]:
    """Two thirds and one third of `rows` from different training people, and a quarter as many from the others."""
    found, random = casia_b_features(data.casia_b, columns), np.random.default_rng(0)
    part = np.digitize(found.subject, [50, LAST_TRAINING_SUBJECT], right=True)
    sizes = rows * 2 // 3, rows - rows * 2 // 3, rows // 4
    chosen = [random.choice(np.flatnonzero(part == at), size, replace=False) for at, size in enumerate(sizes)]
    return tuple(Rows(found.x[each], found.condition[each], found.subject[each]) for each in chosen)


def _trained(config: str, settings: dict[str, Any]) -> str:
    flags = (f"--config.{key}={value}" for key, value in settings.items())
    return command("-m", "gaitjax.main", f"--config={config}", "--workdir=OUT", *flags)()
