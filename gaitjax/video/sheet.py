"""A contact sheet: one row of silhouettes a walk, to check by eye."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gaitjax.data.frames import spread_evenly
from gaitjax.video.sightings import Sighting

_COLUMNS, _WIDTH, _HEIGHT, _CAPTION = 16, 80, 112, 20
_PAPER, _LOST = 60, 110


def row(name: str, walk: Sighting) -> Image.Image:
    """Frames from across the walk, at one scale so that a missing head shows. A grey tile is a frame that was lost."""
    image = Image.new("L", (_COLUMNS * (_WIDTH + 1), _CAPTION + _HEIGHT), _PAPER)
    seen = [figure for figure in walk.figures if figure]
    caption = f"{name}    {walk.start:.1f} to {walk.end:.1f} s    {walk.direction}    {len(seen)} frames"
    ImageDraw.Draw(image).text((4, 3), caption, 255, ImageFont.load_default(13))
    scale = 0.94 * _HEIGHT / max(figure.height for figure in seen)
    for column, index in enumerate(spread_evenly(_COLUMNS, walk.frames)):
        figure = walk.figures[index]
        tile = Image.new("L", (_WIDTH, _HEIGHT), 0 if figure else _LOST)
        if figure:
            size = max(1, round(figure.width * scale)), max(1, round(figure.height * scale))
            body = Image.fromarray(figure.mask() * np.uint8(255)).resize(size, Image.Resampling.BILINEAR)
            tile.paste(body, (round(_WIDTH / 2 - (figure.centre - figure.left) * scale), _HEIGHT - 3 - body.height))
        image.paste(tile, (column * (_WIDTH + 1), _CAPTION))
    return image


def sheet(rows: list[Image.Image]) -> Image.Image:
    """The rows, one under another."""
    return Image.fromarray(np.vstack([np.asarray(each) for each in rows]))
