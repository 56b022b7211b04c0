"""Simulated walks on disk, and the command line, for the tests of what a user types."""

import io
import logging
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import av
import numpy as np
from PIL import Image

from gaitjax import cli, runtime


def command(*arguments):
    """Runs `gaitjax` in this process, whose settings it may not change. Gives the status and both outputs."""
    with (
        mock.patch.object(runtime, "configure"),
        mock.patch.object(logging.getLogger("gaitjax"), "level", logging.NOTSET),
        redirect_stdout(io.StringIO()) as printed,
        redirect_stderr(io.StringIO()) as notes,
    ):
        return cli.main(list(map(str, arguments))), printed.getvalue(), notes.getvalue()


def saved(folder, masks):
    folder.mkdir(parents=True)
    for number, mask in enumerate(masks):
        Image.fromarray(mask).save(folder / f"{number}.png")
    return folder


def filmed(file, *walkers):
    """They cross from right to left, one well behind another, between two stretches of empty scene."""
    count, height, width = walkers[0].shape
    scene = np.random.default_rng(0).integers(150, 190, (height, 3 * count + len(walkers) * width, 3), np.uint8)
    with av.open(file, "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=scene.shape[1], height=height, pix_fmt="bgr0")
        for time in range(-10, count + 10):
            picture = scene.copy()
            for place, masks in enumerate(walkers if 0 <= time < count else ()):
                left = 3 * (count - time) + place * width
                picture[:, left : left + width][masks[time]] = 60, 10, 20
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return file
