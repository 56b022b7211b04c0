"""From files to records, and the cache that holds them."""

import io
import os
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_frames import ENCODINGS, grey

from gaitjax import images
from gaitjax.data import aligning, builder, records, simulated, simulator, workers
from gaitjax.data.builder import SPLIT, GaitWalks
from gaitjax.data.catalog import Catalog, Reason, Skip, Walk, describe_skipped
from gaitjax.data.conventions import partition
from gaitjax.data.labels import Label, find_labels, person_key, read_labels
from gaitjax.data.layouts import survey
from gaitjax.data.spool import Spool
from gaitjax.errors import InputError

SIZE = 64
SAMPLE = Path(__file__).with_name("prepared_format_1.tar.xz")


def save(folder, masks, encode=grey, suffix=".png", absent=()):
    folder.mkdir(parents=True, exist_ok=True)
    for time, mask in enumerate(masks):
        if time not in absent:
            encode(mask).save(folder / f"{time + 1}{suffix}")
    return folder


def prepared(folder):
    (walk,) = survey(folder).walks
    return records.prepare(walk, SIZE)


def assert_aligned(record, masks, wanted=None):
    """The record holds what `images.align` gives, but for whole words without a valid frame at either end."""
    spare = (0, -len(masks) % 160)  # one length, so one compilation
    wanted = np.ones(len(masks), bool) if wanted is None else wanted
    frames, valid = map(np.asarray, images.align(np.pad(masks, (spare, (0, 0), (0, 0))), np.pad(wanted, spare)))
    kept = slice(valid.argmax() // 32 * 32, (np.flatnonzero(valid)[-1] // 32 + 1) * 32)
    for packed, expected in (record.valid, valid), (record.pixels, frames):
        bits = np.stack([(word >> bit) & 1 for word in packed for bit in range(32)])
        np.testing.assert_array_equal(bits, expected[kept])


def assert_same(record, other):
    for field, expected in zip(record, other, strict=True):
        np.testing.assert_array_equal(field, expected)


def geis(root, count, blank=()):
    """GEIs need no compiled program. Each has its own number, times ten, in its middle."""
    (root / "GEI").mkdir(parents=True)
    for number in range(1, count + 1):
        Image.new("L", (88, 128), 0 if number in blank else 10 * number).save(root / f"GEI/{number:08d}.png")
    return root


def build(root, cache, size=SIZE):
    return GaitWalks(survey(root), size=size, data_dir=cache).prepare()


def middles(dataset):
    return [int(record.pixels[0, 8, dataset.size // 2]) for record in dataset.records(range(len(dataset.walks)))]


@pytest.mark.parametrize(
    ("layout", "found", "dataset", "sequence", "labelled", "divided"),
    [
        ("ou_mvlp", "ou_mvlp", "ou_mvlp", "01", True, True),
        ("ou_mvlp_gei", "ou_mvlp_gei", "ou_mvlp", "01", True, True),
        ("oulp_age", "oulp_age", "oulp_age", "01", True, True),
        ("casia_b", "casia_b", "casia_b", "nm-01", False, False),
        ("casia_a", "casia_a", "casia_a", "1", False, False),
        ("opengait", "opengait", "casia_b", "nm-01", False, True),
        ("folders", "folders", "folders", "walk1", True, False),
        ("folders_views", "folders", "folders", "walk1", True, False),
    ],
)
def test_every_layout_is_prepared_and_read_back(tmp_path, layout, found, dataset, sequence, labelled, divided):
    view = 0 if layout == "casia_a" else 90
    catalog = survey(simulator.write(tmp_path, layout, people=2, views=[view], sequences=[sequence], frames=20))
    assert (catalog.layout, catalog.name, catalog.simulated, catalog.skipped) == (found, dataset, True, [])
    first, second = (walk.subject for walk in catalog.walks)
    assert (partition(catalog) or ())[:2] == (({first}, {second}) if divided else ())
    assert bool(find_labels(catalog)) == labelled
    if labelled:
        person = simulator.person(0, 1)
        assert read_labels(find_labels(catalog))[person_key(second)] == Label(person.age, person.sex)

    built = GaitWalks(catalog, size=SIZE).prepare()
    examples = built.as_data_source(SPLIT)
    assert len(examples) == 2
    for number, (walk, record) in enumerate(zip(catalog.walks, built.records([0, 1]), strict=True)):
        example = examples[number]
        assert tuple(example[key].decode() for key in ("subject", "sequence", "view")) == walk[:3]
        assert_same(record, [example[key] for key in record._fields])
        if walk.storage == "gei":
            expected = np.pad(Image.open(walk.path), ((0, 0), (20, 20))).reshape(SIZE, 2, SIZE, 2).mean((1, 3))
            assert np.abs(record.pixels[0] - expected).mean() < 2
        else:
            assert_aligned(record, simulator.walk(0, number, view=90, take=1, frames=20))
    assert "tensorflow" not in sys.modules


def test_silhouettes_in_the_layout_of_tum_gaid(tmp_path):
    masks = simulator.walk(0, 1, frames=20)
    save(tmp_path / "data/image/p003/b01", masks, suffix=".jpg")
    built = build(tmp_path / "data", tmp_path / "cache")
    assert (built.catalog.name, built.walks[0][:3]) == ("tum_gaid", ("p003", "b01", ""))
    assert_aligned(next(built.records([0])), masks)


def test_simulated_walkers_are_prepared_without_files():
    catalog, labels = simulated.simulate(people=2, views=["090"], sequences=["bg-02"], frames=20, seed=3)
    (record,) = GaitWalks(catalog, size=SIZE).prepare().records([1])
    assert_aligned(record, simulator.walk(3, 1, condition="bg", take=2, frames=20))
    assert labels["2"].age == simulator.person(3, 1).age
    with pytest.raises(InputError, match="at least one person"):
        simulated.simulate(people=0, views=["090"], sequences=["nm-01"], frames=20)


@pytest.mark.parametrize("length", [1, 31, 32, 33, 128, 129, 160])
def test_streaming_equals_aligning_the_whole_walk(tmp_path, length):
    masks = simulator.walk(0, 1, frames=length).copy()
    masks[30:34] = np.roll(masks[30:34], 30, axis=1)  # cut by the edge, on both sides of a word's end
    record, _ = prepared(save(tmp_path, masks))
    assert_aligned(record, masks)
    if length >= 128:
        assert abs(record.period - simulator.person(0, 1).period) <= 2


@pytest.mark.parametrize("absent", [[5, 6, 40], range(30, 70)])
def test_gaps_in_the_numbering_become_invalid_frames(tmp_path, absent):
    masks = simulator.walk(0, 1, frames=100)
    record, _ = prepared(save(tmp_path, masks, absent=absent))
    assert_aligned(record, masks, ~np.isin(np.arange(100), absent))


def test_a_first_word_that_is_unreadable_costs_only_its_own_frames(tmp_path):
    masks = simulator.walk(0, 1, frames=50)
    save(tmp_path, masks)
    for number in range(1, 34):
        (tmp_path / f"{number}.png").write_text("damaged")
    assert_aligned(prepared(tmp_path)[0], masks, np.arange(50) >= 33)


def test_every_encoding_gives_the_same_record(tmp_path):
    masks = simulator.walk(0, 0, frames=4)
    for name, encode in ENCODINGS.items():
        assert_aligned(prepared(save(tmp_path / name, masks, encode, name))[0], masks)


def test_frames_cropped_to_the_body_give_the_record_of_whole_frames(tmp_path):
    def cropped(mask):
        return grey(mask).crop(grey(mask).getbbox())

    masks = np.asarray(images.align(simulator.walk(0, 1, frames=20)).frames)
    whole = np.pad(masks, ((0, 0), (32, 32), (16, 16)))
    assert_aligned(prepared(save(tmp_path, masks, cropped))[0], whole)


@pytest.mark.parametrize("speck", [False, True])
def test_a_wide_picture_gives_the_record_of_align_whether_or_not_a_window_holds_the_walk(speck):
    masks = np.pad(simulator.walk(0, 1, frames=40, height=64, width=48), ((0, 0), (0, 0), (0, 112)))
    masks = np.stack([np.roll(mask, 4 * time - 20, axis=1) for time, mask in enumerate(masks)])
    masks[:5, :, 80:] = masks[-3:, :, :80] = False  # the body enters and leaves by the edges
    masks[20, 3, 0] = speck
    widths = [aligning._narrowed(stack)[0].shape[2] for stack, _ in aligning._stacks(masks)]
    assert widths == [160 if speck else 64, 64]
    assert_aligned(records.from_masks(masks, SIZE), masks)


@pytest.mark.parametrize(("size", "scale", "columns"), [(100, 1, np.s_[10:-10]), (48, 2, np.s_[:])])
def test_an_aligned_walk_is_rescaled_as_align_does_it(size, scale, columns):
    masks = np.array(images.align(simulator.walk(0, 1, view=0, frames=20)).frames)[:, :, columns]
    masks = masks.repeat(scale, axis=1).repeat(scale, axis=2)  # doubled, a window holds it
    masks[7] = False
    expected = images.align(masks, size=size)
    record = records.from_masks(masks, size)
    np.testing.assert_array_equal(record.pixels, images.pack(expected.frames))
    assert record.frames == 19


def test_what_is_left_out_is_counted_and_named(tmp_path):
    masks = simulator.walk(0, 1, frames=12).copy()
    masks[2:4], masks[7] = False, np.roll(masks[7], 30, axis=0)
    (save(tmp_path / "data/ann/w", masks) / "10.png").write_text("damaged")
    save(tmp_path / "data/bob/w", masks[2:4])
    (save(tmp_path / "data/cat/w", []) / "w.pkl").write_text("damaged")
    built = build(tmp_path / "data", tmp_path / "cache")
    assert [(walk.subject, walk.files) for walk in built.walks] == [("ann", 8)]
    assert [(os.path.relpath(path, tmp_path / "data"), *rest) for path, *rest, _ in built.skipped] == [
        ("ann/w/10.png", "unreadable_frame", 1),
        ("ann/w", "blank_frame", 2),
        ("ann/w", "cut_frame", 1),
        ("bob/w", "blank_frame", 2),
        ("bob/w", "no_frames", 1),
        ("cat/w", "unreadable_walk", 1),
    ]
    assert "10.png (damaged, or not an image). Replace or delete the file." in describe_skipped(built.skipped)[0]


def test_workers_give_the_records_of_one_process_in_order(tmp_path, monkeypatch):
    walks = survey(geis(tmp_path, 6)).walks
    monkeypatch.setattr(workers, "_FRAMES_A_WORKER", 1)
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 2)
    with monkeypatch.context() as patch:
        patch.delattr(records, "prepare")  # so that only another process can do the work
        found = list(workers.prepare_all(walks, SIZE))
    for (record, _), walk in zip(found, walks, strict=True):
        assert_same(record, records.prepare(walk, SIZE)[0])


def test_the_cache_is_reused_until_a_frame_or_the_size_changes(tmp_path, monkeypatch):
    masks, builds = simulator.walk(0, 1, frames=8), []
    root, cache = save(tmp_path / "walk", masks), tmp_path / "cache"
    monkeypatch.setattr(builder, "prepare_all", lambda *given: builds.append(given) or workers.prepare_all(*given))
    first, again = build(root, cache), build(root, cache)
    assert (len(builds), again.walks, again.skipped) == (1, first.walks, first.skipped)

    save(root, masks[::-1][:1])
    assert_aligned(next(build(root, cache).records([0])), masks[[7, *range(1, 8)]])
    assert len(builds) == 2
    assert not Path(first.data_dir).exists()

    assert next(build(root, cache, 32).records([0])).pixels.shape == (1, 32, 32)
    build(root, cache)
    assert len(builds) == 3


@pytest.mark.parametrize(
    ("count", "blank"), [(1, []), (2, []), (4, []), (5, []), (5, [1, 2]), (5, [3, 4]), (5, [5]), (2, [1, 2])]
)
def test_shards_that_are_empty_or_exactly_full(tmp_path, monkeypatch, count, blank):
    monkeypatch.setattr(builder, "_WALKS_A_SHARD", 2)
    built = build(geis(tmp_path / "data", count, blank), tmp_path / "cache")
    kept = [number for number in range(1, count + 1) if number not in blank]
    assert [int(walk.subject) for walk in built.walks] == (built.places + 1).tolist() == kept
    assert len(built.skipped) == len(blank)
    if kept:
        assert middles(built) == [10 * number for number in kept]


STALLING_BUILD = """
import itertools, sys
from gaitjax.data import builder, layouts, records

def stalling(*given, prepare=records.prepare, calls=itertools.count()):
    if next(calls) == 3:
        print("halfway", file=sys.__stdout__, flush=True)
        sys.stdin.readline()
    return prepare(*given)

builder._WALKS_A_SHARD, records.prepare = 2, stalling
builder.GaitWalks(layouts.survey(sys.argv[1]), size=64, data_dir=sys.argv[2]).prepare()
"""


@pytest.fixture
def source(tmp_path, request):
    """Five GEIs in a folder or, if the test asks, backwards in a tar."""
    folder = geis(tmp_path / "data", 5)
    if getattr(request, "param", "folder") == "folder":
        return folder
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as archive:
        for file in sorted(folder.rglob("*.png"), reverse=True):
            archive.add(file, file.relative_to(folder))
    return tmp_path / "data.tar.gz"


@pytest.fixture
def halfway(tmp_path, source):
    """Another process that has prepared three walks of a build, and waits for a line of input."""
    command = [sys.executable, "-c", STALLING_BUILD, source, tmp_path / "cache"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "halfway\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("source", "left"), [("folder", [4, 5]), ("tar", [2, 1])], indirect=["source"])
def test_a_killed_build_keeps_the_walks_that_it_finished(tmp_path, source, halfway, left, monkeypatch):
    halfway.send_signal(signal.SIGKILL)
    assert halfway.wait() == -signal.SIGKILL
    assert list(tmp_path.glob("cache/**/incomplete*"))
    unbroken, made, prepare = build(source, tmp_path / "other"), [], records.prepare
    monkeypatch.setattr(records, "prepare", lambda walk, *rest: made.append(int(walk.subject)) or prepare(walk, *rest))
    resumed = build(source, tmp_path / "cache")
    assert (made, middles(resumed)) == (left, [10, 20, 30, 40, 50])
    assert (resumed.digest, resumed.walks) == (unbroken.digest, unbroken.walks)
    for record, expected in zip(resumed.records(range(5)), unbroken.records(range(5)), strict=True):
        assert_same(record, expected)
    assert not [*tmp_path.glob("cache/**/incomplete*"), *tmp_path.glob("cache/**/*.spool")]


@pytest.mark.parametrize(
    ("damage", "again"),
    [(lambda kept: kept[:-1], [2, 3]), (lambda kept: kept[:-9] + bytes(99), [2, 3]), (lambda kept: kept + b"x", [2])],
)
def test_a_finished_walk_is_made_again_if_it_is_torn_or_its_files_changed(tmp_path, monkeypatch, damage, again):
    root, kept, made, prepare = geis(tmp_path / "data", 3, blank=[1]), tmp_path / "kept", [], records.prepare
    first = list(workers.prepare_all(survey(root).walks, SIZE, kept))
    kept.write_bytes(damage(kept.read_bytes()))
    os.utime(root / "GEI/00000002.png", (0, 0))
    monkeypatch.setattr(records, "prepare", lambda walk, *rest: made.append(int(walk.subject)) or prepare(walk, *rest))
    for _ in range(2):
        np.testing.assert_equal(list(workers.prepare_all(survey(root).walks, SIZE, kept)), first)
        assert made == again


def test_the_digest_of_a_build_is_that_of_format_1():
    walks = [Walk("ann", "nm-01", "090", "/data/ann/nm-01/090", "frames", 3, "0123456789abcdef")]
    named = GaitWalks(Catalog("folders", "folders", "/data", False, walks, []), size=SIZE)
    assert (named.family, named.digest) == ("folders_647281467fc02944", "f29512e27940027d")


def test_a_second_process_waits_for_the_first_and_builds_nothing(tmp_path, halfway, monkeypatch):
    monkeypatch.delattr(builder, "prepare_all")
    with ThreadPoolExecutor() as threads:
        second = threads.submit(build, tmp_path / "data", tmp_path / "cache")
        finished_early, _ = wait([second], timeout=0.5)
        halfway.communicate("\n")
    assert (finished_early, halfway.returncode) == (set(), 0)
    assert middles(second.result()) == [10, 20, 30, 40, 50]


def test_a_name_that_is_not_text_is_prepared(tmp_path):
    folder = save(tmp_path / "plain", simulator.walk(0, 1, frames=4))
    try:
        shutil.copytree(folder, tmp_path / "data" / os.fsdecode(b"jos\xe9"))
    except OSError:
        pytest.skip("this file system takes only valid text in names")
    assert [walk.files for walk in build(tmp_path / "data", tmp_path / "cache").walks] == [4]


def test_real_frames_are_aligned_as_the_library_does(casia_a):
    files = sorted((casia_a / "fyc/00_1").iterdir())
    masks = np.stack([np.asarray(Image.open(file).convert("L")) > 127 for file in files])
    assert_aligned(prepared(casia_a / "fyc/00_1")[0], masks)


def test_real_pickles_are_kept_as_they_are(casia_b):
    (file,) = (casia_b / "001/nm-01/090").iterdir()
    masks = np.load(file, allow_pickle=True) > 127
    np.testing.assert_array_equal(images.unpack(prepared(file.parent)[0].pixels)[: len(masks)], masks)


def test_one_picture_of_another_size_does_not_excuse_cut_frames():
    walk = simulator.walk(0, 2, frames=20)
    masks = [*walk[:15], *np.roll(walk[15:], 48, axis=2), np.pad(np.ones((8, 4), bool), 4)]
    record, left_out = records._aligned(masks, 32)
    assert (record.frames, left_out) == (15, {Reason.blank_frame: 0, Reason.cut_frame: 5, Reason.odd_size: 1})


def test_a_rebuild_replaces_the_old_build_without_harming_its_reader(tmp_path):
    root = geis(tmp_path / "data", 3)
    old = build(root, tmp_path / "cache")
    (root / "GEI/00000003.png").unlink()
    new = build(root, tmp_path / "cache")
    assert (middles(old), middles(new)) == ([10, 20, 30], [10, 20])
    assert len(list((tmp_path / "cache").rglob("metadata.json"))) == 1


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[: min(999, file.stat().st_size // 2)]),
    "zeros": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "not_text": lambda file: file.write_bytes(b"\xff" * 9),
    "other_json": lambda file: file.write_bytes(b"{}"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["*.array_record*", "dataset_info.json", "metadata.json"])
def test_a_build_with_a_damaged_file_is_made_again(name, damage, tmp_path):
    root = geis(tmp_path / "data", 3)
    build(root, tmp_path / "cache")
    DAMAGE[damage](next((tmp_path / "cache").rglob(name)))
    again = build(root, tmp_path / "cache")
    assert (middles(again), len(again.as_data_source(SPLIT))) == ([10, 20, 30], 3)


def test_damage_within_a_shard_is_named_and_the_next_run_mends_it(tmp_path):
    root = geis(tmp_path / "data", 3)
    with next(Path(build(root, tmp_path / "cache").data_dir).glob("*.array_record*")).open("r+b") as shard:
        shard.seek(150)
        shard.write(b"\xff" * 8)
    with pytest.raises(InputError, match=r"cache/gait_walks/.* cannot be read.*Run the same command again"):
        middles(build(root, tmp_path / "cache"))
    assert middles(build(root, tmp_path / "cache")) == [10, 20, 30]


@pytest.mark.parametrize(("room", "left"), [(500, {4}), (30_000, set())], ids=["in the spool", "in a shard"])
def test_a_full_disk_is_named_and_costs_neither_the_last_build_nor_finished_walks(tmp_path, monkeypatch, room, left):
    root, cache, limits = geis(tmp_path / "data", 4), tmp_path / "cache", resource.getrlimit(resource.RLIMIT_FSIZE)
    last = (root / "GEI/00000004.png").rename(tmp_path / "00000004.png")
    earlier = Path(build(root, cache).data_dir)
    before = {file: file.read_bytes() for file in earlier.iterdir()}
    last.rename(root / "GEI" / last.name)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=r"no room left in .*cache/gait_walks \(File too large\)"):
            build(root, cache)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in earlier.iterdir()} == before
    made, prepare = [], records.prepare
    monkeypatch.setattr(records, "prepare", lambda walk, *rest: made.append(int(walk.subject)) or prepare(walk, *rest))
    assert (middles(build(root, cache)), {1, 4} & set(made), earlier.exists()) == ([10, 20, 30, 40], left, False)


def test_untidy_names_and_a_source_that_stays_untouched(tmp_path):
    def state():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in tmp_path.glob("my data/**/*")}

    masks = simulator.walk(0, 1, frames=12)
    folder = save(tmp_path / "my data/Zoë 歩/été 1 ", masks, suffix=".PNG")
    for name in ("._1.PNG", ".DS_Store", "Thumbs.db", "3 (1).PNG", "Copy of 12.PNG"):
        shutil.copy(folder / "3.PNG", folder / name)
    (folder / "5.PNG").rename(tmp_path / "elsewhere")
    (folder / "5.PNG").symlink_to(tmp_path / "elsewhere")
    for path in (before := state()):
        path.chmod(0o555)
    built = build(tmp_path / "my data", tmp_path / "cache")
    assert_aligned(next(built.records([0])), masks)
    assert (built.walks[0][:2], state()) == (("Zoë 歩", "été 1 "), before)


@pytest.mark.parametrize(
    ("kind", "usable", "skipped"),
    [
        ("silhouettes", [("ann", 34), ("zoë", 6)], ["blank_frame", "unreadable_frame", "blank_frame", "no_frames"]),
        ("geis", [("00000001", 1), ("00000002", 1)], []),
        ("colour", [("ann", 3)], []),
    ],
)
def test_released_prepared_data_opens_whole_and_would_be_made_the_same(tmp_path, monkeypatch, kind, usable, skipped):
    """The sample is simulated walkers in /tmp/format_1/data, and the cache that the first release made of them.

    A build is named after the paths of its walks, so the catalog is told where they lay then.
    """
    with tarfile.open(SAMPLE) as sample:
        sample.extractall(tmp_path, filter="data")
    here = survey(tmp_path / "data" / kind, colour=kind == "colour")
    walks = [walk._replace(path=walk.path.replace(str(tmp_path), "/tmp/format_1")) for walk in here.walks]
    then = here._replace(root=f"/tmp/format_1/data/{kind}", walks=walks)
    monkeypatch.delattr(builder, "prepare_all")
    opened = GaitWalks(then, size=32, data_dir=tmp_path / "cache").prepare()
    assert [(walk.subject, walk.files) for walk in opened.walks] == usable
    assert (sorted(skip.reason for skip in opened.skipped), opened.copies()) == (sorted(skipped), [])
    stored = zip(opened.places, opened.records(range(len(usable))), opened.as_data_source(SPLIT), strict=True)
    for at, record, example in stored:
        assert_same(record, [example[key] for key in record._fields])
        assert_same(record, records.prepare(here.walks[at], 32)[0])


def test_a_resumed_preparation_tries_an_unreadable_walk_again():
    blank, dropped = (Walk("ann", name, "", name, "frames", 1) for name in ("blank", "dropped"))
    spool = Spool(file := io.BytesIO())
    spool[dropped] = None, [Skip("dropped", Reason.unreadable_walk.name)]
    spool[blank] = None, [Skip("blank", Reason.no_frames.name)]
    assert dropped in spool and blank in Spool(file) and dropped not in Spool(file)
