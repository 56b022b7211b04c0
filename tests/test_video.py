"""From footage to silhouettes. The films are drawn here from simulated walkers, so every true outline is known."""

import json
import re
import struct
import subprocess
import sys
import tracemalloc
from functools import cache

import av
import cv2
import numpy as np
import pytest
from conftest import real_data
from PIL import Image
from test_colour import save_photos, save_video

from gaitjax.data import simulator
from gaitjax.data.inspection import inspect
from gaitjax.data.layouts import survey
from gaitjax.errors import InputError
from gaitjax.video import background, find_walks, finding, is_footage, source, write_silhouettes

HEIGHT, WIDTH, MARGIN = 96, 192, 64
RED, BLUE = (150, 40, 40), (30, 50, 130)
RANDOM = np.random.default_rng(0)
WORLD = cv2.resize(RANDOM.integers(0, 60, (30, 80, 3), np.uint8), (4 * WIDTH, 3 * HEIGHT)) + np.uint8([140, 130, 110])
SCENE = WORLD[MARGIN : MARGIN + HEIGHT, MARGIN : MARGIN + WIDTH]


@cache
def strides(number=1, view=90):
    masks = simulator.walk(0, number, view=view, frames=100, height=80, width=60)
    return masks[masks.any(axis=(1, 2))]


def walker(places, number=1, top=8):
    """True outlines of someone whose centre is at each of `places`, or who is away where that is None."""
    truth, pose, facing = np.zeros((len(places), HEIGHT, WIDTH + 2 * MARGIN), bool), 0, 1
    for time, place in enumerate(places):
        if place is not None:
            step = place - places[time - 1] if time and places[time - 1] is not None else 0
            pose, facing = pose + bool(step), -np.sign(step) or facing
            mask = strides(number)[pose % len(strides(number)), :, ::facing]
            truth[time, top : top + 80, MARGIN + place - 30 : MARGIN + place + 30] = mask
    return truth[..., MARGIN:-MARGIN]


def painted(*people, scene=SCENE):
    film = np.broadcast_to(scene, (*people[0].shape, 3)).copy()
    for truth, colour in zip(people, (RED, BLUE), strict=False):
        film[truth] = colour
    return film


def saved(folder, film, name="a.mp4", **settings):
    grain = np.random.default_rng(1).normal(0, 2, (8, *film.shape[1:3], 1))
    noisy = (film + grain[np.arange(len(film)) % 8]).clip(0, 255).astype(np.uint8)
    return save_video(folder / name, noisy, **settings)


def overlaps(walk, truth):
    """Intersection over union with the truth, in each frame that was kept."""
    pairs = zip(walk.masks(), truth[round(walk.start * walk.fps) :], strict=False)
    return np.array([(mask & true).sum() / (mask | true).sum() for mask, true in pairs if mask is not None])


def assert_found(path, truth, least=0.87, frames=44, **options):
    [walk] = find_walks(path, **options)
    scores = overlaps(walk, truth)
    assert len(scores) >= frames and scores.mean() > least and scores.min() > least - 0.2
    return walk


LEFTWARDS = list(range(WIDTH + 10, -12, -3))
CROSSING = walker(LEFTWARDS)


def test_each_entry_is_a_walk_even_for_someone_in_view_from_the_first_frame(tmp_path):
    truth = walker(LEFTWARDS[20:] + [None] * 25 + LEFTWARDS[::-1])
    first, second = find_walks(saved(tmp_path, painted(truth)))
    assert [(walk.number, walk.direction, walk.fps) for walk in (first, second)] == [(1, "left", 25), (2, "right", 25)]
    assert first.start == 0 and (second.start, second.end) == pytest.approx((3.4, 5.65), abs=0.2)
    for walk in first, second:
        masks = list(walk.masks())
        assert len(masks) == walk.frames == round((walk.end - walk.start) * 25) and overlaps(walk, truth).mean() > 0.85
        assert all(mask.dtype == bool and not mask[:, [0, -1]].any() for mask in masks if mask is not None)


@pytest.mark.parametrize("pause", [0, 40])
def test_a_turn_ends_a_walk_and_standing_is_left_out(tmp_path, pause):
    there = LEFTWARDS[:55]
    out, back = find_walks(saved(tmp_path, painted(walker(there + there[-1:] * pause + there[::-1]))))
    assert (out.direction, back.direction) == ("left", "right")
    assert 1.8 < out.end <= 2.3 and 2.1 <= back.start - pause / 25 < 2.6


def test_exposure_and_white_balance_may_drift_and_jump(tmp_path):
    time = np.arange(len(CROSSING))[:, None, None, None]
    gain = np.where(time < 35, 1.2, 0.65) + 0.1 * np.sin(time / 9 + np.array([0, 0.5, 1]))
    assert_found(saved(tmp_path, painted(CROSSING) * gain + time / 6), CROSSING)


@pytest.mark.parametrize(
    ("kind", "grey"),
    [("on the floor", False), ("on the floor", True), ("towards the camera", False), ("on the wall", True)],
)
def test_shadows_are_left_out(tmp_path, kind, grey):
    truth = walker(LEFTWARDS, top=0)
    casts = {"on the floor": [[1, -0.9, 65], [0, 0.1, 64]], "towards the camera": [[1, -0.3, 21], [0, -0.25, 89]]}
    matrix = np.array(casts.get(kind, [[1, 0, 14], [0, 1, 0]]), float)
    shades = [cv2.warpAffine(each.astype(np.float32), matrix, (WIDTH, HEIGHT)) for each in truth]
    shades = np.array([cv2.GaussianBlur(each, (0, 0), 4 if kind == "on the wall" else 0.5) for each in shades])
    film = painted(truth, scene=SCENE * (1 - 0.4 * shades[..., None]))
    film = film @ np.full((3, 3), 1 / 3) if grey else film
    assert_found(saved(tmp_path, film), truth, least=0.75)


def test_a_body_in_pieces_is_one_body(tmp_path):
    truth = CROSSING.copy()
    truth[:, 44:52] = False  # a belt of the scene's own colour
    walk = assert_found(saved(tmp_path, painted(truth)), CROSSING, least=0.7)
    assert all(mask[:30].any() and mask[65:].any() for mask in walk.masks() if mask is not None)


def test_a_shaking_camera_is_steadied(tmp_path):
    shakes = np.random.default_rng(2).integers(-2, 3, (len(CROSSING), 2)) + MARGIN
    scenes = np.array([WORLD[y : y + HEIGHT, x : x + WIDTH] for y, x in shakes])
    assert_found(saved(tmp_path, painted(CROSSING, scene=scenes)), CROSSING)


def test_a_strip_that_a_drifting_camera_brings_in_is_no_part_of_the_walker(tmp_path):
    world, truth = WORLD.copy(), walker(LEFTWARDS + [None] * 100, top=0)
    world[:MARGIN] = 250  # sky, which is above the picture for most of the film
    tops = MARGIN - 3 * (np.arange(len(truth)) < len(LEFTWARDS))
    scenes = np.array([world[top : top + HEIGHT, MARGIN : MARGIN + WIDTH] for top in tops])
    assert_found(saved(tmp_path, painted(truth, scene=scenes)), truth)


def test_a_pass_that_is_left_out_is_reported(tmp_path, caplog):
    pair = painted(CROSSING, np.roll(walker(LEFTWARDS, 2), 9, axis=2))
    [walk] = find_walks(saved(tmp_path, np.concatenate([painted(walker(LEFTWARDS + [None] * 28)), pair])))
    [times] = re.findall(r"left out what moves from (\S+) to (\S+) s", caplog.text)
    assert walk.end < 3 and list(map(float, times)) == pytest.approx([4.4, 6.5], abs=0.4)


def test_most_of_a_leg_is_found_where_trousers_barely_rise_above_the_grain(tmp_path):
    truth, rows = CROSSING[15:60], np.arange(HEIGHT)[:, None]
    trousers = truth & (rows > 48) & (rows < 72)
    film = np.where(trousers, 162, np.where(truth, 60, 150)) + np.random.default_rng(3).normal(0, 7, truth.shape)
    [walk] = find_walks(save_video(tmp_path / "a.mkv", film.astype(np.uint8)[..., None].repeat(3, 3), "ffv1"))
    pairs = zip(walk.masks(), trousers[round(walk.start * 25) :], strict=False)
    assert np.mean([mask is not None and mask[true].mean() for mask, true in pairs]) > 0.6
    assert overlaps(walk, truth).mean() > 0.75


def test_a_camera_that_is_set_down_first_costs_only_those_seconds(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(background, "_WINDOW_SECONDS", 3)
    carried = [WORLD[MARGIN : MARGIN + HEIGHT, MARGIN + 3 * left :][:, :WIDTH] for left in range(60, 0, -1)]
    truth = walker([None] * 70 + LEFTWARDS)
    assert_found(saved(tmp_path, np.concatenate([carried, painted(truth)[60:]])), truth)
    assert "s in which the camera moves" in caplog.text


def test_a_plain_wall_is_no_moving_camera(tmp_path):
    assert_found(saved(tmp_path, painted(CROSSING, scene=np.uint8([170, 170, 170]))), CROSSING)


def test_a_lit_walker_in_the_dark_keeps_one_track(tmp_path):
    assert_found(saved(tmp_path, np.where(CROSSING[..., None], [230] * 3, [0] * 3)), CROSSING)


def test_grey_clothes_before_a_plain_grey_wall_are_no_shadow(tmp_path):
    assert_found(saved(tmp_path, np.where(CROSSING[..., None], [110] * 3, [170] * 3)), CROSSING, least=0.75)


def test_two_people_who_cross_stay_two_and_their_overlap_is_left_out(tmp_path):
    people = {"left": CROSSING, "right": walker(LEFTWARDS[::-1], number=2)}
    walks = list(find_walks(saved(tmp_path, painted(*people.values()))))
    assert sorted(walk.direction for walk in walks) == ["left", "right"]
    for walk in walks:
        scores = overlaps(walk, people[walk.direction])
        assert 35 < len(scores) < walk.frames and scores.mean() > 0.8 and scores.min() > 0.55


def test_two_people_in_file_are_kept_apart(tmp_path):
    people = walker(LEFTWARDS + [None] * 20), walker([None] * 20 + LEFTWARDS, number=2)
    walks = find_walks(saved(tmp_path, painted(*people)))
    for walk, truth in zip(walks, people, strict=True):
        assert overlaps(walk, truth).mean() > 0.8 and walk.frames > 44


def test_two_people_in_step_one_above_the_other_are_two(tmp_path):
    above, below = (walker(LEFTWARDS, number) for number in (1, 2))
    people = np.pad(above, ((0, 0), (0, 70), (0, 0))), np.pad(below, ((0, 0), (70, 0), (0, 0)))
    walks = find_walks(saved(tmp_path, painted(*people, scene=WORLD[: HEIGHT + 70, :WIDTH])))
    for walk, truth in zip(sorted(walks, key=lambda walk: walk.figures[0].top), people, strict=True):
        assert overlaps(walk, truth).mean() > 0.8 and len(overlaps(walk, truth)) > 44


def test_a_lasting_change_joins_the_scene(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "_WINDOW_SECONDS", 3)
    truth = walker([None] * 110 + LEFTWARDS)
    film = painted(truth)
    film[90:, 30:80, 80:110][~truth[90:, 30:80, 80:110]] = 40, 120, 40  # a parcel
    assert_found(saved(tmp_path, film), truth)


def test_someone_who_walks_at_the_camera_needs_the_empty_scene(tmp_path):
    zooms = [cv2.getRotationMatrix2D((30, 40), 0, 0.7 + time / 125) for time in range(50)]
    zooms = np.add(zooms, [[0, 0, 66], [0, 0, 8]])
    pairs = zip(strides(view=0).astype(np.float32), zooms, strict=False)
    truth = np.array([cv2.warpAffine(mask, zoom, (WIDTH, HEIGHT)) > 0.5 for mask, zoom in pairs])
    path = saved(tmp_path, painted(truth))
    Image.fromarray(SCENE).save(tmp_path / "empty.png")
    for empty in saved(tmp_path, np.array([0.8 * SCENE] * 5), "empty.mp4"), tmp_path / "empty.png":
        assert assert_found(path, truth, frames=40, empty=empty).direction == "towards"
    for wrong, cause in (
        (SCENE[:50], "differ in size"),
        (RANDOM.permutation(WORLD * 7)[:HEIGHT, :WIDTH], "another scene"),
    ):
        Image.fromarray(wrong).save(tmp_path / "empty.png")
        with pytest.raises(InputError, match=cause):
            list(find_walks(path, empty=tmp_path / "empty.png"))


def test_a_folder_of_frames_with_a_damaged_one(tmp_path, caplog):
    folder = save_photos(tmp_path, painted(CROSSING))
    (folder / "30.jpg").write_text("damaged")
    walk = assert_found(folder, CROSSING, fps=30)
    assert walk.fps == 30 and list(walk.masks())[30 - round(walk.start * 30)] is None
    assert "skipped the frame at 1.00 s" in caplog.text


def test_an_animated_gif(tmp_path):
    first, *others = map(Image.fromarray, painted(CROSSING[15:45]))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, duration=40)
    assert assert_found(tmp_path / "a.gif", CROSSING[15:45], frames=28).fps == 25


def test_a_large_picture_from_a_phone_held_upright(tmp_path):
    truth = CROSSING[20:45]
    film = np.rot90(painted(truth), -1, axes=(1, 2)).repeat(8, 1).repeat(8, 2)
    [walk] = find_walks(save_video(tmp_path / "a.mp4", film, rotation=90))
    for mask, true in zip(walk.masks(), truth, strict=True):
        small = cv2.resize(mask.astype(np.float32), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) > 0.5
        assert len(mask) <= 720 and (small & true).sum() / (small | true).sum() > 0.75


@pytest.mark.parametrize(("stored", "thinned"), [(15, 15), (30, 30), (36, 30), (50, 25), (60, 30), (240, 30)])
def test_fast_footage_is_thinned(tmp_path, stored, thinned):
    film = np.arange(stored, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    opened = source.open_source(save_video(tmp_path / "a.mkv", film, "ffv1", stored))
    ticks, shown = zip(*((tick, picture.mean()) for tick, picture in source.pictures(opened)), strict=True)
    assert opened.rate == thinned and ticks == tuple(range(thinned))
    np.testing.assert_allclose(shown, np.arange(thinned) * stored / thinned, atol=2)


def test_frames_that_the_camera_dropped_keep_the_others_in_time(tmp_path):
    times = [time for time in range(len(CROSSING)) if time not in (30, 31, 32, 45)]
    [walk] = find_walks(saved(tmp_path, painted(CROSSING)[times], times=times))
    lost = [walk.start + number / walk.fps for number, mask in enumerate(walk.masks()) if mask is None]
    assert lost == pytest.approx([1.2, 1.24, 1.28, 1.8], abs=0.03)


def test_an_interlaced_frame_loses_its_comb(tmp_path):
    woven = np.zeros((48, 64, 3), np.uint8)
    woven[::2, 8:24] = woven[1::2, 40:56] = 255
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"x264-params": "tff=1:qp=5"}, width=64, height=48)
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(woven)))
        container.mux(stream.encode())
    _, picture = next(source.pictures(source.open_source(tmp_path / "a.mp4")))
    assert picture[:, 10:22].min() > 200 and picture[:, 42:54].max() < 50


def test_memory_does_not_grow_while_someone_paces_about(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "_LONGEST_SECONDS", 3)
    monkeypatch.setattr(background, "_WINDOW_SECONDS", 4)
    lap = [*range(160, 30, -4), *range(32, 162, 4)]
    path = save_video(tmp_path / "a.avi", painted(walker(lap * 4)))
    tracemalloc.start()
    try:
        found = [(walk.direction, tracemalloc.get_traced_memory()[0]) for walk in find_walks(path)]
    finally:
        tracemalloc.stop()
    directions, held = zip(*found, strict=True)
    assert directions == ("left", "right") * 4 and max(held[4:]) < 1.15 * max(held[:4])


def car():
    truth = np.zeros_like(CROSSING)
    for frame, place in zip(truth, LEFTWARDS, strict=True):
        frame[50:80, max(0, place - 35) : place + 35] = frame[36:50, max(0, place - 15) : place + 20] = True
    return painted(truth)


def panned(speed, world=WORLD):
    return painted(CROSSING, scene=np.array([world[:HEIGHT, int(speed * time) :][:, :WIDTH] for time in range(72)]))


@pytest.mark.parametrize(
    ("film", "cause"),
    [
        (lambda: np.array([SCENE] * 40), "the scene is empty"),
        (lambda: np.zeros((40, 32, 32, 3)), "the scene is empty"),
        (lambda: np.zeros((40, 2, 2, 3)), "too small"),
        (lambda: painted(CROSSING)[30:31], "too short"),
        (lambda: panned(0.7), "the camera moves"),
        (lambda: panned(6), "the camera moves"),
        (lambda: panned(3, WORLD // 4 + 100), "the camera moves"),
        (lambda: panned(3, WORLD // 16 + 150), "the camera moves"),
        (lambda: panned(2, cv2.GaussianBlur(WORLD, (0, 0), 6) // 4 + 130), "the camera moves"),
        (lambda: painted(CROSSING, np.roll(walker(LEFTWARDS, 2), 9, axis=2)), "shape of one person"),
        (car, "shape of one person"),
        (lambda: painted(CROSSING)[:, 30:70], "cut by the picture's edge"),
    ],
)
def test_footage_without_a_walk_says_why_and_leaves_nothing(tmp_path, film, cause):
    with pytest.raises(InputError, match=f"a.mp4: .*{cause}"):
        write_silhouettes(saved(tmp_path, film()), tmp_path / "out" / "walks")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_a_truncated_file_says_so(tmp_path, name):
    path = saved(tmp_path, painted(CROSSING), name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name}: truncated"):
        list(find_walks(path))


def test_what_is_footage_and_what_is_no_video(tmp_path):
    for name in "notes.txt", "a.mp4", "a.pkl", "a.tar.gz", "a.png":
        (tmp_path / name).write_text("not a video\n" * 99)
    save_photos(tmp_path / "photos", painted(CROSSING[30:33]))
    save_photos(tmp_path / "masks", CROSSING[30:33] * np.uint8(255))
    assert {path.name for path in tmp_path.iterdir() if is_footage(path)} == {"notes.txt", "a.mp4", "photos"}
    causes = {"notes.txt": "not a video", "a.mp4": "not a video", "b.mp4": "does not exist"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            list(find_walks(tmp_path / name))
    (tmp_path / "a.mp4").write_bytes(b"")
    with pytest.raises(InputError, match="an empty file"):
        list(find_walks(tmp_path / "a.mp4"))
    with pytest.raises(InputError, match="frame rate"):
        list(find_walks(tmp_path / "photos", fps=0))


def test_written_walks_are_a_data_folder_and_are_never_overwritten(tmp_path):
    truth = walker(LEFTWARDS + [None] * 20 + LEFTWARDS[::-1])
    path, out = saved(tmp_path, painted(truth)), tmp_path / "out"
    walks = write_silhouettes(path, out)
    index, catalog = json.loads((out / "walks.json").read_text()), survey(out)
    assert (index["format"], index["fps"], index["walks"]) == (1, 25, walks)
    assert [(walk.path, walk.files) for walk in catalog.walks] == [(str(out / w["folder"]), w["frames"]) for w in walks]
    assert (catalog.skipped, inspect(out)["notes"], len(walks)) == ([], [], 2)
    first, true = np.asarray(Image.open(out / "walk-002/0001.png")), truth[round(walks[1]["start"] * 25)]
    assert set(np.unique(first)) == {0, 255} and (first[true] > 0).mean() > 0.85
    [sheet] = index["contact_sheets"]
    assert sheet == "contact_sheet.png" and not is_footage(out)
    assert 0.1 < (np.asarray(Image.open(out / sheet)) > 200).mean() < 0.3
    with pytest.raises(InputError, match="exists already"):
        write_silhouettes(path, out)


def onnx_of_colour(weights, biases):
    """An ONNX file with one 1x1 convolution, written field by field as onnx.proto numbers them."""

    def message(*fields):
        encoded = b""
        for number, value in fields:
            length = value if isinstance(value, int) else len(value)
            varint = bytes([length]) if length < 128 else bytes([length & 127 | 128, length >> 7])
            encoded += (
                bytes([number << 3]) + varint if isinstance(value, int) else bytes([number << 3 | 2]) + varint + value
            )
        return encoded

    def tensor(name, values):
        raw = struct.pack(f"<{values.size}f", *values.flat)
        return message(*((1, side) for side in values.shape), (2, 1), (8, name), (9, raw))

    def port(name, channels):
        shape = message(*((1, message((1, side))) for side in (1, channels, 256, 256)))
        return message((1, name), (2, message((1, message((1, 1), (2, shape))))))

    node = message(
        (1, b"x"), (1, b"w"), (1, b"b"), (2, b"y"), (4, b"Conv"), (5, message((1, b"kernel_shape"), (8, 1), (8, 1)))
    )
    constants = tensor(b"w", np.reshape(weights, (-1, 3, 1, 1))), tensor(b"b", np.array(biases))
    graph = message((1, node), *((5, each) for each in constants), (11, port(b"x", 3)), (12, port(b"y", len(biases))))
    return message((1, 7), (7, graph), (8, message((2, 13))))


@pytest.mark.parametrize(("weights", "biases"), [([0, -20, 0], [8]), ([[0, 20, 0], [0, 0, 0]], [0, 8])])
def test_a_segmenter_has_the_last_word(tmp_path, weights, biases):
    (tmp_path / "dark.onnx").write_bytes(onnx_of_colour(weights, biases))
    truth = CROSSING[20:50]
    film = painted(truth)
    film[np.roll(truth, 5, axis=2) & ~truth] = 255  # a glare that background subtraction takes for body
    path = saved(tmp_path, film)
    assert overlaps(next(find_walks(path)), truth).mean() < 0.7
    assert_found(path, truth, frames=25, segmenter=tmp_path / "dark.onnx")


@pytest.mark.parametrize("name", ["a.onnx", "a.tflite", "a.pt", "missing.onnx"])
def test_a_file_that_is_no_segmenter_is_refused(tmp_path, name):
    (tmp_path / name.replace("missing", "a")).write_text("no network\n" * 9)
    with pytest.raises(InputError, match=f"segmenter .*{name}"):
        list(find_walks(saved(tmp_path, painted(CROSSING[:2])), segmenter=tmp_path / name))


def test_jax_is_not_imported():
    subprocess.run([sys.executable, "-c", "import sys, gaitjax.video; sys.exit('jax' in sys.modules)"], check=True)


@pytest.mark.parametrize(("person", "scenario", "first"), [(12, "d1", "left"), (18, "d4", "right")])
def test_the_four_passes_of_a_kth_clip(person, scenario, first, caplog):
    walks = list(find_walks(real_data("GAITJAX_KTH") / f"person{person}_walking_{scenario}_uncomp.avi"))
    assert [walk.direction == first for walk in walks] == [True, False] * 2 and "left out" not in caplog.text
    assert all(sum(mask is not None for mask in walk.masks()) >= 35 for walk in walks)
