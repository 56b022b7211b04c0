"""Speed and memory of finding walks, on H.264 clips of a simulated walker that are drawn here.

python benchmarks/video.py [LINES [SECONDS...]]

Someone half as tall as the picture is in view for four fifths of the time. Each clip is read by a new
`gaitjax silhouettes`, so the time includes start-up and writing every PNG. Decoding it once is timed beside it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np

from gaitjax.data import simulator, video

RATE, PASS, PAUSE = 30, 120, 30
# The process reports its own peak, since a child's ru_maxrss starts from its parent's.
READER = """
import re, sys
from gaitjax import cli
cli.main(["silhouettes", *sys.argv[1:]])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def draw(path: Path, lines: int) -> None:
    """One pass and one pause, with sensor noise and drifting exposure."""
    random, width = np.random.default_rng(0), lines * 16 // 9
    coarse, fine = (random.integers(0, top, (rows, rows * 2, 3), np.uint8) for top, rows in ((70, 12), (40, 120)))
    scene = 110 + cv2.resize(coarse, (width, lines)) + cv2.resize(fine, (width, lines))
    noise = random.integers(0, 6, (lines + 50, width, 3), np.uint8)
    size = lines * 15 // 32, lines * 5 // 8
    masks = simulator.walk(0, 1, frames=PASS)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=width, height=lines)
        stream.codec_context.bit_rate = 5_000_000 * lines**2 // 720**2
        for number in range(PASS + PAUSE):
            picture = scene.copy()
            if number < PASS:
                left = (width - size[0]) * (PASS - number) // PASS
                body = cv2.resize(masks[number] * np.uint8(255), size) > 127
                picture[lines // 4 :, left:][: size[1], : size[0]][body] = 70, 40, 30
            picture = cv2.convertScaleAbs(picture, alpha=1 + 0.1 * np.sin(2 * np.pi * number / (PASS + PAUSE)))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture + noise[random.integers(50) :][:lines])))
        container.mux(stream.encode())


def repeat(source: Path, path: Path, times: int) -> None:
    """The clip over and over, without encoding it again."""
    with av.open(path, "w") as container:
        with av.open(source) as clip:
            stream = container.add_stream_from_template(clip.streams.video[0])
        for turn in range(times):
            with av.open(source) as clip:
                for packet in filter(lambda packet: packet.size, clip.demux()):
                    later = round(turn * (PASS + PAUSE) / RATE / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + later, packet.dts + later, stream
                    container.mux(packet)


def main(lines: int = 720, *lengths: int) -> None:
    print("| seconds of video | walks found | times real time | CPU seconds a second | one decoding | peak MB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        draw(once := Path(folder, "once.mp4"), lines)
        used = time.process_time()
        decoding = RATE / sum(1 for _ in video.decode(once)) * (time.process_time() - used)
        for seconds in lengths or (30, 120, 600):
            passes = seconds * RATE // (PASS + PAUSE)
            repeat(once, clip := Path(folder, "clip.mp4"), passes)
            start, used = time.perf_counter(), sum(os.times()[2:4])
            printed = subprocess.check_output([sys.executable, "-c", READER, clip, Path(folder, str(seconds))])
            wall, used = time.perf_counter() - start, sum(os.times()[2:4]) - used
            walks, peak = printed.count(b"walk-"), int(printed.split()[-1]) // 1024
            speed = f"{seconds / wall:.1f} | {used / seconds:.2f} | {decoding:.2f}"
            print(f"| {seconds} | {walks} of {passes} | {speed} | {peak} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
