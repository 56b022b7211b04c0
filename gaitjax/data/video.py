"""Decoding a local video, one frame at a time. PyAV is imported only when a video is opened."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gaitjax.data.catalog import MOST_PIXELS
from gaitjax.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

# FFmpeg goes by a file's content, and a playlist called walk.mp4 would have it open whatever the playlist names.
_SELF_CONTAINED = {"format_whitelist": "avi,mov,matroska,mpeg,mpegts,asf", "protocol_whitelist": "file"}
_LEAST_SHARE, _SLACK_SECONDS = 0.95, 0.1  # of the stated length, which headers give only roughly


class Header(NamedTuple):
    """Frames a second, and the length that the file states. Either is 0 if it does not say."""

    rate: float
    frames: int


class Frame(NamedTuple):
    """`pixels` is (height, width, 3) uint8 RGB, upright. `seconds` count from the first frame, and may be uneven."""

    number: int
    seconds: float
    pixels: "np.ndarray"


def read_header(path: str | Path) -> Header:
    """What the file says of itself, without decoding it."""
    with _opened(path) as (container, stream):
        rate = _rate(stream)
        return Header(rate, stream.frames or round(_stated_seconds(container, stream) * rate))


def read_frames(path: str | Path, *, size: int | None = None, only: Container[int] | None = None) -> Iterator[Frame]:
    """Each frame as a player shows it, or squeezed to `size` by `size`. `only` names the frames that are wanted.

    A damaged or truncated file raises InputError when the fault is reached, after the frames before it.
    """
    import numpy as np
    from av.video.reformatter import VideoReformatter

    with _opened(path) as (container, stream):
        scaler, rate, start = VideoReformatter(), _rate(stream), None
        for number, frame in enumerate(_decoded(container, stream)):
            time = number / (rate or 1) if frame.time is None else frame.time
            start = time if start is None else start
            if only is None or number in only:
                width = size or round(frame.width * float(stream.sample_aspect_ratio or 1))
                scaled = scaler.reformat(frame, width, size or frame.height, "rgb24", interpolation="AREA", threads=1)
                upright = np.rot90(scaled.to_ndarray(), round(frame.rotation / 90))
                yield Frame(number, time - start, upright.copy())


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    import av

    file = Path(path).absolute()  # so that FFmpeg cannot take the start of a name for a protocol
    if not file.is_file():
        raise InputError("not a file on this computer")
    try:
        with av.open(file, container_options=_SELF_CONTAINED) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError("holds no video that can be decoded")
            if stream.codec_context.width * stream.codec_context.height > MOST_PIXELS:
                raise InputError(f"over the limit of {MOST_PIXELS:,} pixels a frame")
            stream.codec_context.options["max_pixels"] = str(2 * MOST_PIXELS)  # should it grow midway; padding counts
            stream.codec_context.thread_count = 1  # walks are already spread over the cores
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(error.strerror if isinstance(error, OSError) else "damaged, or not a video") from None


def _decoded(container: "InputContainer", stream: "VideoStream") -> Iterator["VideoFrame"]:
    """FFmpeg ends a truncated file as it ends a whole one, so the time reached is checked against the header."""
    stated, reached = _stated_seconds(container, stream), 0.0
    for packet in container.demux():  # every stream, since the sound may outlast the picture
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, (time + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream_index == stream.index:
            yield from stream.decode(packet)  # type: ignore[arg-type]
    if reached < _LEAST_SHARE * stated - _SLACK_SECONDS:
        raise InputError(f"truncated, at {reached:.1f} of {stated:.1f} seconds")


def _stated_seconds(container: "InputContainer", stream: "VideoStream") -> float:
    if container.format.name == "avi":  # FFmpeg shortens a truncated AVI's duration to fit, but not its count of ticks
        return stream.frames * float(stream.time_base or 0)
    return (container.duration or 0) / 1e6


def _rate(stream: "VideoStream") -> float:
    return float(stream.average_rate or stream.guessed_rate or 0)
