"""Image files and pickles to masks in time."""

import io
import pickle
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gaitjax.data import frames, pickles, plain_png, simulator, tree
from gaitjax.data.layouts import survey
from gaitjax.errors import InputError


@pytest.fixture(scope="module")
def masks():
    return simulator.walk(0, 0, frames=4)


def grey(mask, body=255, background=0, dtype=np.uint8):
    return Image.fromarray(np.where(mask, body, background).astype(dtype))


def coloured(mask, body, background):
    return grey(mask[..., None], body, background)


def palette(mask, **info):
    image = grey(mask, 0, 1).convert("P")
    image.putpalette([128, 0, 0, 0, 0, 0])
    image.info.update(info)
    return image


ENCODINGS = {
    "grey.png": grey,
    "upper_case.PNG": grey,
    "zero_one.png": lambda mask: grey(mask, 1),
    "one_bit.png": Image.fromarray,
    "dim.png": lambda mask: grey(mask, 90, 40),
    "dark_on_light.png": lambda mask: grey(mask, 0, 255),
    "sixteen_bit.png": lambda mask: grey(mask, 65535, dtype=np.uint16),
    "sixteen_bit_zero_one.png": lambda mask: grey(mask, 1, dtype=np.uint16),
    "palette.png": palette,
    "transparent_palette.png": lambda mask: palette(mask, transparency=1),
    "rgb.png": lambda mask: grey(mask).convert("RGB"),
    "opaque.png": lambda mask: grey(mask).convert("RGBA"),
    "blue_on_black.png": lambda mask: coloured(mask, (0, 0, 255), (0, 0, 0)),
    "red_on_white.png": lambda mask: coloured(mask, (255, 0, 0), (255, 255, 255)),
    "alpha_only.png": lambda mask: coloured(mask, (0, 0, 0, 255), (0, 0, 0, 0)),
    "grey.jpg": grey,
    "dim.jpeg": lambda mask: grey(mask, 200),
    "cmyk.jpg": lambda mask: grey(mask).convert("CMYK"),
    "grey.bmp": grey,
    "grey.pgm": grey,
    "chances.tif": lambda mask: grey(mask, 0.9, 0.1, np.float32),
}


def read(folder):
    skipped = []
    (walk,) = survey(folder).walks
    return list(frames.read_masks(walk, skipped)), skipped


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_gives_the_same_mask(tmp_path, masks, name):
    for time, mask in enumerate(masks):
        ENCODINGS[name](mask).save(tmp_path / f"{time}{name}")
    found, skipped = read(tmp_path)
    assert not skipped
    np.testing.assert_array_equal(found, masks)


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.integers(1, 40))
def test_the_short_cut_for_plain_pngs_reads_what_opencv_does_or_nothing(seed, height, width):
    generator, written = np.random.default_rng(seed), io.BytesIO()
    levels = generator.choice(np.uint8([0, 0, 255, 7]), (height, width))
    Image.fromarray(levels).save(written, "png")
    for content in written.getvalue(), cv2.imencode(".png", levels)[1].tobytes():
        np.testing.assert_array_equal(plain_png.read(tree.Held("1.png", content)), levels)
        assert plain_png.read(tree.Held("1.png", content[: generator.integers(len(content) - 20)])) is None
        damaged = bytearray(content)
        damaged[generator.integers(33)] ^= 1 << generator.integers(8)
        assert plain_png.read(tree.Held("1.png", bytes(damaged))) is None


def test_a_noisy_and_heavily_compressed_jpeg_is_nearly_the_same_mask(tmp_path, masks):
    noise = np.random.default_rng(0).normal(0, 10, masks[0].shape)
    grey(masks[0], 200 + noise, 50 + noise).save(tmp_path / "0.jpg", quality=30)
    assert (read(tmp_path)[0][0] != masks[0]).sum() < 0.02 * masks[0].sum()


@pytest.mark.parametrize("body", [0, 255])
def test_a_tight_crop_is_not_turned_inside_out(body):
    mask = np.zeros((40, 20), bool)
    mask[1:-4, 2:-2] = mask[0, 8:12] = mask[-4:, :4] = mask[-4:, -4:] = True
    np.testing.assert_array_equal(frames.to_mask(np.asarray(grey(mask, body, 255 - body))), mask)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_frame_of_one_level_is_blank(level):
    assert not frames.to_mask(np.full((8, 8), level, np.uint8)).any()


@pytest.mark.parametrize(
    ("names", "times"),
    [
        (["1", "2", "3", "10", "11"], [0, 1, 2, 9, 10]),
        (["001-nm-01-090-041", "001-nm-01-090-042", "001-nm-01-090-044"], [0, 1, 3]),
        (["f8_cam2", "f9_cam2", "f11_cam2"], [0, 1, 3]),
        (["10", "20", "30", "50"], [0, 1, 2, 4]),
        (["1700000000000", "1700000000033", "1700000000067", "1700000000100"], [0, 1, 2, 3]),
        (["100", "101 (1)", "102", "103"], [0, 1, 2, 3]),
        (["a", "b", "c"], [0, 1, 2]),
        (["1", "2", "9" * 40], [0, 1, 66]),
    ],
)
def test_frames_stand_where_their_numbers_put_them(tmp_path, names, times):
    for order, name in enumerate(names):
        grey(np.arange(100).reshape(10, 10) == 40 + order).save(tmp_path / f"{name}.png")
    found = {time: mask.argmax() - 40 for time, mask in enumerate(read(tmp_path)[0]) if mask is not None}
    assert found == {time: order for order, time in enumerate(times)}


@pytest.mark.parametrize(
    "second",
    ["{} (1).png", "{}(2).png", "{} - Copy.png", "{} copy 2.png", "Copy of {}.png", "{} - 副本.png", "{}.jpg"],
)
@pytest.mark.parametrize("stem", ["{}", "frame {}"])
def test_a_second_file_for_a_frame_is_named_and_takes_no_time(tmp_path, masks, stem, second):
    names = [second.format(stem.format(time)) for time in range(4)]
    for time, mask in enumerate(masks):
        grey(mask).save(tmp_path / f"{stem.format(time)}.png")
        grey(mask[::-1]).save(tmp_path / names[time])
    found, skipped = read(tmp_path)
    np.testing.assert_array_equal(found, masks)
    assert [(Path(skip.path).name, skip.reason) for skip in skipped] == [(name, "second_file") for name in names]


@pytest.mark.parametrize("first", ["walk (0)", "walk"])
def test_frames_numbered_in_brackets_are_no_copies(tmp_path, masks, first):
    for name in (first, *(f"walk ({time})" for time in range(1, 8))):
        grey(masks[0]).save(tmp_path / f"{name}.png")
    found, skipped = read(tmp_path)
    assert (len(found), skipped) == (8, [])


@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=12, unique=True),
    st.text("ab_- (é歩.7", max_size=4).map("f{}_".format),
    st.sampled_from(["{}", "{:03d}", "({})", "{}_cam2"]),
)
def test_frames_are_in_the_order_of_their_numbers_whatever_surrounds_them(numbers, prefix, form):
    held = [tree.Held(f"walk/{prefix}{form.format(number)}.png", bytes([number])) for number in numbers]
    files = frames._one_a_frame(tree.files_in("walk", tree.IMAGE_SUFFIXES, held), [])
    assert [file.read()[0] for file in files] == sorted(numbers)
    gaps = frames._missing_before([file.name for file in files])
    assert all(gap < step for gap, step in zip(gaps, np.diff([-1, *sorted(numbers)]), strict=True))


def test_frames_that_cannot_be_used_are_named_and_keep_their_place(tmp_path, masks):
    for time in (0, 1, 6):
        grey(masks[0]).save(tmp_path / f"{time}.png")
    (tmp_path / "1.png").write_bytes((tmp_path / "0.png").read_bytes()[:150])
    (tmp_path / "2.png").touch()
    Image.linear_gradient("L").save(tmp_path / "3.jpg")
    Image.new("1", (4097, 4096)).save(tmp_path / "4.png")
    grey(masks[0]).save(tmp_path / "5.tif", save_all=True, append_images=[grey(masks[1])])
    found, skipped = read(tmp_path)
    assert [mask is not None for mask in found] == [True, False, False, False, False, False, True]
    causes = {"1.png": "truncated", "2.png": "damaged", "3.jpg": "photograph", "4.png": "limit", "5.tif": "several"}
    for skip, (name, cause) in zip(skipped, causes.items(), strict=True):
        assert (Path(skip.path).name, skip.reason) == (name, "unreadable_frame")
        assert cause in skip.detail


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "pgm"])
def test_damaged_images_never_crash(tmp_path, masks, suffix):
    grey(masks[0][::4, ::4]).save(tmp_path / f"0.{suffix}")
    whole, generator = np.fromfile(tmp_path / f"0.{suffix}", np.uint8), np.random.default_rng(0)
    for time in range(1, 60):
        damaged = whole.copy()
        damaged[generator.integers(min(len(whole), 200), size=2)] = generator.integers(256, size=2)
        damaged.tofile(tmp_path / f"{time}.{suffix}")
    found, skipped = read(tmp_path)
    assert 0 < len(skipped) == sum(mask is None for mask in found) < len(found) == 60


def test_gaps_count_towards_the_longest_walk(tmp_path):
    for number in range(200):
        (tmp_path / f"{number // 2 * 1000 + number % 2}.png").touch()
    with pytest.raises(InputError, match="over the limit of 5,000 a walk"):
        read(tmp_path)


@pytest.mark.parametrize(("white", "dtype"), [(255, np.uint8), (65535, np.uint16), (1, np.float32)])
def test_a_ready_made_gei_is_centred_on_a_square(tmp_path, white, dtype):
    levels = np.random.default_rng(0).integers(256, size=(128, 88))
    Image.fromarray((levels * white / 255).astype(dtype)).save(tmp_path / "gei.tif")
    np.testing.assert_array_equal(frames.read_gei(tmp_path / "gei.tif", 128), np.pad(levels, ((0, 0), (20, 20))))


ARRAYS = {
    "bytes": lambda masks: masks * np.uint8(255),
    "grey_edges": lambda masks: np.where(masks, 128 + 127 * np.roll(masks, 1, 2), 127).astype(np.uint8),
    "bool": lambda masks: masks,
    "dark_on_light": lambda masks: ~masks * np.uint8(255),
    "zero_one": lambda masks: masks.astype(np.int64),
    "float": lambda masks: masks * np.float32(0.8) + np.float32(0.1),
    "big_endian": lambda masks: (masks * 300).astype(">u2"),
    "fortran": np.asfortranarray,
    "transposed": lambda masks: masks.transpose(1, 2, 0).copy().transpose(2, 0, 1),
}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("kind", ARRAYS)
def test_pickles_of_any_numeric_array(tmp_path, masks, kind, protocol):
    (tmp_path / "090.pkl").write_bytes(pickle.dumps(ARRAYS[kind](masks), protocol))
    np.testing.assert_array_equal(read(tmp_path)[0], masks)
    assert pickles.count_frames(str(tmp_path)) == len(masks)


def test_a_pickle_from_numpy_1(tmp_path, masks):
    written = pickle.dumps(masks, 3)
    assert b"numpy._core." in written
    (tmp_path / "090.pkl").write_bytes(written.replace(b"numpy._core.", b"numpy.core."))
    np.testing.assert_array_equal(read(tmp_path)[0], masks)


class Calling:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize(
    "content",
    [
        lambda trace: Calling(open, trace, "w"),
        lambda trace: Calling(np.save, trace, [1]),
        lambda trace: np.full((1, 1, 1), Calling(open, trace, "w"), object),
        lambda trace: {"frames": np.zeros((2, 4, 4))},
        lambda trace: [np.zeros((4, 4))],
        lambda trace: np.zeros((4, 4)),
        lambda trace: np.zeros((2, 0, 4)),
        lambda trace: np.full((2, 4, 4), "a"),
        lambda trace: Calling(np.ndarray, (10**6,) * 3),
        lambda trace: None,
    ],
)
def test_any_other_pickle_is_refused_without_being_run(tmp_path, content):
    (tmp_path / "090.pkl").write_bytes(pickle.dumps(content(str(tmp_path / "trace.npy"))))
    for reader in pickles.read_walk, pickles.count_frames:
        with pytest.raises(InputError, match=r"090\.pkl is not a pickle of one \(time, height, width\) array"):
            reader(str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["090.pkl"]


def test_a_cut_pickle_and_a_second_pickle_are_refused(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(np.zeros((40, 64, 64), np.uint8))[:-500])
    for reader in pickles.read_walk, pickles.count_frames:
        with pytest.raises(InputError, match=r"a\.pkl is not a pickle"):
            reader(str(tmp_path))
    (tmp_path / "b.pkl").touch()
    with pytest.raises(InputError, match="holds 2 pickles"):
        read(tmp_path)


CAPPED_READS = """
import resource, sys
from gaitjax.data import frames, labels, layouts
from gaitjax.errors import InputError

with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for walk in layouts.survey(sys.argv[1]).walks:
    skipped = []
    try:
        list(frames.read_masks(walk, skipped))
        print(skipped[0].detail)
    except InputError as error:
        print(error)
try:
    labels.read_labels(sys.argv[1] + "/labels.csv")
except InputError as error:
    print(error)
"""


def png_header(side):
    chunks = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0), b"IDAT"
    whole = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(whole)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_sizes_past_the_limits_are_refused_in_little_memory(tmp_path):
    files = {
        "a/1.png": (png_header(9000), "over the limit of 16,777,216 pixels"),
        "b/1.png": (png_header(100_000), "limit"),
        "c/1.pkl": (2**30 + 1, "over the limit of 1 GB"),
        "d/1.pkl": (pickle.dumps(np.zeros((5001, 1, 1))), "over the limit of 5,000 a walk"),
        "e/1.pkl": (pickle.NONE + pickle.LONG_BINPUT + struct.pack("<I", 2**30) + pickle.STOP, "more objects"),
        "f/1.pkl": (pickle.BINBYTES8 + struct.pack("<Q", 2**40), "cut short"),
        "g/1.pkl": (pickle.dumps(list(range(10**5))), "more objects"),
        "labels.csv": (2**30, "over 64 MB"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    told = subprocess.check_output([sys.executable, "-c", CAPPED_READS, tmp_path], text=True).splitlines()
    for line, (_, message) in zip(told, files.values(), strict=True):
        assert message in line


def test_real_frames_agree_with_opencv(casia_a):
    expected = [cv2.imread(file, cv2.IMREAD_GRAYSCALE) > 127 for file in sorted((casia_a / "fyc/00_1").iterdir())]
    np.testing.assert_array_equal(read(casia_a / "fyc/00_1")[0], expected)
