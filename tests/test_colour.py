"""Videos and photographs: finding them, decoding them, and choosing their frames."""

import os
import socket
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from test_layouts import left_out, make, names

from gaitjax.data import builder, footage, frames, records, simulated, simulator, video
from gaitjax.data.builder import SPLIT, GaitWalks
from gaitjax.data.catalog import COLOUR, describe_skipped
from gaitjax.data.conventions import convention_of, partition
from gaitjax.data.inspection import inspect
from gaitjax.data.layouts import survey
from gaitjax.errors import InputError

SIZE = 32
RED = (200, 30, 30)
SCENE = np.random.default_rng(0).integers(90, 170, (12, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1)


def footage_of(boxes, noise=3):
    """A noisy 128x96 scene, with a red walker in each frame's (left, top, right, bottom) that is not None."""
    film = np.repeat(SCENE[None], len(boxes), axis=0)
    for frame, box in zip(film, boxes, strict=True):
        if box:
            frame[box[1] : box[3], max(box[0], 0) : max(box[2], 0)] = RED
    return film + np.random.default_rng(1).integers(0, noise + 1, film.shape, np.uint8)


def crossing(before=10, after=10, step=3):
    return [None] * before + [(left, 20, left + 16, 80) for left in range(-15, 128, step)] + [None] * after


def red(pictures):
    return np.abs(pictures.astype(int) - RED).max(axis=-1) < 40


def save_video(path, film, codec="mpeg4", rate=25, rotation=0, times=None, sound=0, options=None, mirror=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, rate, width=film.shape[2], height=film.shape[1], bit_rate=2_000_000)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        if sound:
            audio = container.add_stream("mp2", 32000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000 * sound), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 32000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
        for number, picture in enumerate(film):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts, frame.time_base = times[number] if times else number, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def save_photos(folder, film, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(film):
        Image.fromarray(picture).save(folder / f"{number}.jpg", quality=95, **options)
    return folder


def save_silhouettes(folder):
    return save_photos(folder, red(footage_of(crossing(0, 0, 30))) * np.uint8(255))


def prepared(path, size=SIZE):
    (walk,) = survey(path, colour=True).walks
    return records.prepare(walk, size)


def by_opencv(path):
    capture, pictures = cv2.VideoCapture(str(path)), []
    while (picture := capture.read()[1]) is not None:
        pictures.append(picture[..., ::-1])
    return np.array(pictures)


@pytest.mark.parametrize(
    ("name", "codec", "rotation"),
    [
        ("a.avi", "mpeg4", 0),
        ("a.avi", "libx264", 0),
        ("a.mkv", "ffv1", 0),
        ("a.wmv", "wmv2", 0),
        ("a.mpg", "mpeg2video", 0),
        ("a.mts", "libx264", 0),
        ("a.mp4", "libx264", 90),
        ("a.mov", "mpeg4", -90),
        ("a.m4v", "libx264", 180),
    ],
)
def test_frames_are_what_opencv_shows(tmp_path, name, codec, rotation):
    path = save_video(tmp_path / name, footage_of(crossing(0, 0, 12), noise=0), codec, 30, rotation)
    numbers, seconds, pictures = zip(*video.read_frames(path), strict=True)
    assert numbers == tuple(range(12)) and video.read_header(path).rate == pytest.approx(30)
    np.testing.assert_allclose(seconds, np.arange(12) / 30, atol=2e-3)
    assert pictures[0].shape == ((128, 96, 3) if abs(rotation) == 90 else (96, 128, 3))
    assert np.abs(np.array(pictures, int) - by_opencv(path)).mean() < 2


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_mirror_flag_is_obeyed(tmp_path, rotation):
    film = footage_of([(10, 10, 40, 60)], noise=0)
    [frame] = video.read_frames(save_video(tmp_path / "a.mp4", film, rotation=rotation, mirror=True))
    assert np.abs(frame.pixels.astype(int) - np.rot90(film[0], rotation // 90)[:, ::-1]).mean() < 4


def test_time_goes_on_where_two_recordings_were_joined(tmp_path):
    path = save_video(tmp_path / "a.ts", footage_of([None] * 20), "mpeg2video")
    path.write_bytes(path.read_bytes() * 2)
    np.testing.assert_allclose([frame.seconds for frame in video.read_frames(path)], np.arange(40) / 25, atol=1e-6)


def test_an_uneven_rate_shows_in_the_times(tmp_path):
    times = [0, 1, 2, 7, 8, 20]
    path = save_video(tmp_path / "a.mp4", footage_of([None] * 6), times=times)
    found = [frame[:2] for frame in video.read_frames(path, only={1, 3, 5})]
    np.testing.assert_allclose(found, [(1, 1 / 25), (3, 7 / 25), (5, 20 / 25)])


def test_sound_that_outlasts_the_picture_is_no_truncation(tmp_path):
    assert len(list(video.read_frames(save_video(tmp_path / "a.mkv", footage_of([None] * 5), sound=2)))) == 5


def test_a_long_video_is_never_held_whole(tmp_path):
    film = footage_of(crossing()).repeat(3, 1).repeat(3, 2)
    path = save_video(tmp_path / "a.avi", film)
    tracemalloc.start()
    try:
        assert prepared(path)[0].frames == 16
        assert tracemalloc.get_traced_memory()[1] < film.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "options"), [("a.avi", None), ("a.mkv", None), ("a.mp4", None), ("a.mp4", {"movflags": "faststart"})]
)
def test_a_truncated_video_is_skipped(tmp_path, name, options):
    path = save_video(tmp_path / name, footage_of(crossing()), options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    record, (skip,) = prepared(path)
    assert (record, skip.path, skip.reason) == (None, str(path), "unreadable_walk")
    assert skip.detail.startswith(("truncated", "damaged"))


@pytest.mark.parametrize("content", [b"", b"not a video\n" * 99, np.random.default_rng(0).bytes(9999)])
def test_a_file_that_is_no_video_is_skipped(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    assert "a.mp4 (damaged, or not a video). Replace" in describe_skipped(prepared(tmp_path)[1])[0]


def test_a_file_of_sound_alone_is_skipped(tmp_path):
    path = save_video(tmp_path / "a.mkv", footage_of([None])[:0], sound=1)
    record, (skip,) = prepared(path)
    assert (record, skip.reason) == (None, "unreadable_walk")


def test_limits(tmp_path, monkeypatch):
    path = save_video(tmp_path / "a.avi", footage_of(crossing()))
    monkeypatch.setattr(frames, "MOST_FRAMES", 20)
    assert "limit of 20 frames" in prepared(path)[1][0].detail
    monkeypatch.setattr(video, "MOST_PIXELS", 1000)
    assert "limit of 1,000 pixels" in prepared(path)[1][0].detail


def test_nothing_is_opened_but_the_file_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_video(tmp_path / "other.ts", footage_of([None] * 3))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        lists = {"a.m3u8": playlist.format(url), "b.m3u8": playlist.format("other.ts"), "c.mp4": playlist.format(url)}
        lists["d.mp4"] = "ffconcat version 1.0\nfile other.ts\n"
        for name, text in lists.items():
            (tmp_path / name).write_text(text)
        for path in url, "concat:other.ts", "file:other.ts", *lists:
            with pytest.raises(InputError, match=r"not a (file|video)"):
                next(video.read_frames(path))
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["concat:a.avi", "50%d.avi", "歩く 1.AVI", os.fsdecode(b"jos\xe9.avi")])
def test_any_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    try:
        save_video(tmp_path / "plain.avi", footage_of([None] * 3)).rename(name)
    except OSError:
        pytest.skip("this file system does not take the name")
    assert len(list(video.read_frames(name))) == 3


@pytest.mark.parametrize("save", [lambda root, film: save_video(root / "a.avi", film), save_photos])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (70, 5)])
def test_whole_frames_are_spread_evenly_over_the_walk(tmp_path, save, before, after):
    film = footage_of(crossing(before, after))
    record, skipped = prepared(save(tmp_path, film))
    assert (record.pixels.shape, record.pixels.dtype, skipped) == ((16, SIZE, SIZE, 3), np.uint8, [])
    assert (record.valid.tolist(), record.valid.dtype, record.period, record.frames) == ([1] * 16, np.uint32, 0, 16)
    whole = film.reshape(-1, SIZE, 3, SIZE, 4, 3).mean((2, 4))
    errors = np.abs(record.pixels[:, None] - whole).mean((2, 3, 4))
    chosen = errors.argmin(axis=1) - before
    assert errors.min(axis=1).max() < 5
    assert 5 <= chosen[0] <= 8 and 39 <= chosen[-1] <= 42 and set(np.diff(chosen)) <= {2, 3}


def test_a_short_walk_keeps_each_frame_once(tmp_path):
    record, _ = prepared(save_photos(tmp_path, footage_of(crossing(0, 0, 20)[1:-1])))
    lefts = red(record.pixels).any(axis=1).argmax(axis=1)
    np.testing.assert_allclose(lefts, np.arange(5, 125, 20) / 4, atol=1.5)


def occupied(film):
    return footage.occupied(np.stack([cv2.resize(each, (64, 64), interpolation=cv2.INTER_AREA) for each in film]))


def test_the_wait_between_two_passes_is_left_out_although_the_exposure_drifts():
    boxes = crossing(5, 30) + crossing(0, 5)[::-1]
    film = footage_of(boxes) + (30 * (np.arange(len(boxes)) % 2)).astype(np.uint8)[:, None, None, None]
    found, areas = occupied(film), red(footage_of(boxes)).sum((1, 2))
    clear_of_the_sides = [bool(box) and box[0] > 1 and box[2] < 127 for box in boxes]
    assert found[clear_of_the_sides].all() and not found[areas < 16 * 60].any()


def test_someone_who_never_clears_the_side_is_kept():
    assert occupied(footage_of([(0, 20 + time % 2 * 9, 30, 80) for time in range(10)])).all()


def test_someone_who_walks_at_the_camera_is_not_taken_for_the_scene():
    sway = np.arange(50) % 2 * 3
    nearing = [(56 - t // 5 + x, 30 - t // 3, 72 + t // 5 + x, 66 + t // 2) for t, x in enumerate(sway)]
    found = occupied(footage_of([None] * 10 + nearing + [None] * 10))
    assert found[10:60].mean() > 0.8 and not found[:9].any() and not found[61:].any()


@pytest.mark.parametrize("length", [1, 20])
def test_an_empty_scene_is_no_walk(tmp_path, length):
    record, (skip,) = prepared(save_video(tmp_path / "a.avi", footage_of([None] * length)))
    assert (record, skip.reason) == (None, "nobody_moves")


def test_photographs_are_turned_upright_and_bad_ones_are_listed(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    film = footage_of(crossing(0, 0, 12)[1:-1])
    upright, _ = prepared(save_photos(tmp_path / "upright", film))
    folder = save_photos(tmp_path / "turned", np.rot90(film, axes=(1, 2)), exif=exif)
    (folder / "3b.jpg").write_text("damaged")
    Image.fromarray(film[0, ..., 0] * np.uint16(200)).save(folder / "4b.png")
    turned, skipped = prepared(folder)
    assert np.abs(turned.pixels.astype(int) - upright.pixels).mean() < 2
    assert [(skip.path[-6:], skip.detail[:7]) for skip in skipped] == [("3b.jpg", "damaged"), ("4b.png", "more th")]


@pytest.mark.parametrize("folder", ["", "DatasetB-1/video/", "{who}/", "{who}/bg-02/"])
def test_casia_b_videos(tmp_path, folder):
    files = [f"{folder}{{who}}-{walk}-090.avi".format(who=who) for who in ("001", "100") for walk in ("bg-02", "bkgrd")]
    catalog = survey(make(tmp_path, *files), colour=True)
    assert (catalog.name, names(catalog), catalog.skipped) == ("casia_b", ["001/bg-02/090", "100/bg-02/090"], [])
    assert {walk.storage for walk in catalog.walks} == {"video"}
    assert partition(catalog)[:2] == ({"001"}, {"100"})
    assert names(survey(catalog.walks[1].path, colour=True)) == ["100/bg-02/090"]


@pytest.mark.parametrize("part", ["", "image"])
def test_tum_gaid_among_its_other_folders(tmp_path, part):
    walks = ["p001/n01", "p003/b02"]
    make(tmp_path, *(f"{kind}/{walk}" for kind in ("image", "depth") for walk in walks), "audio/p001/n01.wav")
    catalog = survey(tmp_path / part, colour=True)
    assert (names(catalog), catalog.skipped, partition(catalog)[:2]) == (walks, [], ({"p001"}, {"p003"}))
    assert [walk[3:5] for walk in catalog.walks] == [(str(tmp_path / "image" / walk), "photos") for walk in walks]
    assert "s01" in convention_of(catalog).probes["shoes"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["ann.mp4", "bob.MOV"], ["ann", "bob"]),
        (["all/ann/nm-1.5.mp4", "all/bob/bg.mkv", "all/bob/cl"], ["ann/nm-1.5", "bob/bg", "bob/cl"]),
        (["ann/w/090.mp4", "bob/w/000.mp4"], ["ann/w/090", "bob/w/000"]),
        (["ann/w/090/IMG_1.mp4", "bob/w/000/IMG_2.mp4"], ["ann/w/090", "bob/w/000"]),
        (["ann/w.mp4", "bob/w.mp4", "ann/portrait.jpg"], ["ann/w", "bob/w"]),
        (["train/ann/w.mp4", "test/bob/w.mp4"], ["ann/w", "bob/w"]),
    ],
)
def test_own_footage(tmp_path, paths, expected):
    catalog = survey(make(tmp_path, *paths), colour=True)
    assert (catalog.name, names(catalog)) == ("folders", expected)
    assert all(walk.storage in COLOUR for walk in catalog.walks)


def test_two_videos_for_one_walk_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"w.avi and .*w.mp4 are both read as ann/w"):
        survey(make(tmp_path, "ann/w.avi", "ann/w.mp4", "bob/w.avi"), colour=True)


def test_the_wrong_kind_of_data_names_the_setting_that_reads_it(tmp_path):
    save_photos(tmp_path / "tum/image/p001/n01", footage_of(crossing(0, 0, 30)))
    save_silhouettes(tmp_path / "masks/ann/w")
    make(tmp_path, "videos/a.avi", "pickles/ann/w/w.pkl", "GEI/00000001.png", "tum/depth/p001/n01", "masks/demo.mp4")
    for path, found in ("tum", "photographs"), ("videos", "video"), ("videos/a.avi", "video"):
        with pytest.raises(InputError, match=rf"{path} holds {found}, .*images.kind=rgb"):
            survey(tmp_path / path)
    for path, found in ("masks/ann", "silhouettes"), ("pickles", "silhouettes"), ("GEI", "ready-made GEIs"):
        with pytest.raises(InputError, match=rf"{path} holds {found}, .*images.kind=frames"):
            survey(tmp_path / path, colour=True)


def test_a_bright_photograph_is_not_taken_for_a_silhouette(tmp_path):
    picture = SCENE // 4 + 210
    picture[20:80, 50:60] = np.linspace(0, 200, 60)[:, None, None]
    with pytest.raises(InputError, match="holds photographs"):
        survey(save_photos(tmp_path, [picture]))


def test_one_folder_with_both_kinds_gives_the_one_asked_for(tmp_path):
    save_silhouettes(tmp_path / "silhouettes/001/nm-01/090")
    make(tmp_path, "videos/001-nm-01-090.avi")
    for colour, storage, reason in (True, "video", "not_colour"), (False, "frames", "unknown_file"):
        catalog = survey(tmp_path, colour=colour)
        assert ([walk.storage for walk in catalog.walks], list(left_out(catalog).values())) == ([storage], [reason])


def test_a_walk_of_silhouettes_among_photographs_is_skipped(tmp_path):
    save_photos(tmp_path / "ann/w", footage_of(crossing(0, 0, 10)))
    save_silhouettes(tmp_path / "bob/w")
    built = GaitWalks(survey(tmp_path, colour=True), size=SIZE).prepare()
    assert [walk.subject for walk in built.walks] == ["ann"]
    assert [skip.detail for skip in built.skipped] == ["silhouettes, where the other walks are in colour"]


def test_inspect_counts_videos_and_photographs(tmp_path):
    film = footage_of(crossing(0, 0, 12))
    save_video(tmp_path / "videos/001-nm-01-090.avi", film)
    save_video(tmp_path / "videos/002-nm-01-018.mkv", film[:7])
    make(tmp_path, "videos/003-nm-01-090.avi")
    found = inspect(tmp_path / "videos")
    assert [found[key] for key in ("dataset", "colour", "subjects", "frames", "skipped")] == ["casia_b", True, 2, 19, 1]
    found = inspect(save_photos(tmp_path / "photos", film))
    assert (found["colour"], found["frames"]) == (True, 12)


@pytest.mark.parametrize(
    ("layout", "dataset", "sequence", "storage"),
    [("tum_gaid", "tum_gaid", "b02", "photos"), ("casia_b_videos", "casia_b", "bg-02", "video")],
)
def test_simulated_footage_is_prepared_and_read_back(tmp_path, monkeypatch, layout, dataset, sequence, storage):
    monkeypatch.setattr(builder, "_COLOUR_BYTES_A_SHARD", 2 * 16 * SIZE * SIZE * 3)
    catalog = survey(simulator.write(tmp_path, layout, people=3, views=[90], sequences=[sequence]), colour=True)
    assert (catalog.name, catalog.simulated, catalog.skipped, catalog.walks[0].storage) == (dataset, True, [], storage)
    built = GaitWalks(catalog, size=SIZE).prepare()
    assert (built.info.splits[SPLIT].shard_lengths, built.skipped) == ([2, 1], [])
    for number, record in enumerate(built.records([0, 1, 2])):
        film = simulator.film(0, number, condition="bg", take=2).reshape(-1, SIZE, 4, SIZE, 3, 3).mean((2, 4))
        errors = np.abs(record.pixels[:, None] - film).mean((2, 3, 4))
        assert record.frames == 16 and errors.min(axis=1).max() < 3
        np.testing.assert_array_equal(built.as_data_source(SPLIT)[number]["pixels"], record.pixels)


def test_simulated_walkers_come_in_either_form_and_both_are_kept():
    settings = {"people": 1, "views": ["000", "090"], "sequences": ["nm-01"], "frames": 24}
    plain, colour = (simulated.simulate(**settings, colour=colour)[0] for colour in (False, True))
    assert all(walk.storage in COLOUR for walk in colour.walks)
    builds = [GaitWalks(catalog, size=64).prepare() for catalog in (plain, colour)]
    assert [next(built.records([0])).pixels.shape for built in builds] == [(1, 64, 64), (16, 64, 64, 3)]
    assert all(Path(built.data_dir).exists() for built in builds)


def test_colours_follow_the_person_and_not_the_condition():
    def worn(number, condition):
        masks, film = (draw(0, number, condition=condition, frames=4) for draw in (simulator.walk, simulator.film))
        np.testing.assert_array_equal((film != simulator.colour.scene(128, 96)).any(axis=-1), masks)
        return set(map(tuple, film[masks].tolist()))

    assert worn(1, "nm") == worn(1, "bg") == worn(1, "cl")
    assert not worn(1, "nm") & worn(2, "nm")
