"""Draw the README's picture from one simulated walk: python docs/images/walk_to_images.py"""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gaitjax import images
from gaitjax.data import simulator

SHOWN = slice(0, 12, 4)
BODY = slice(16, 84)  # the middle columns of an aligned picture

if __name__ == "__main__":
    raw = simulator.walk(seed=0, number=4, view=90, frames=64)
    frames, valid = images.align(raw, size=100)
    valid = images.whole_cycles(valid, images.gait_period(frames, valid))
    panels = {
        "a simulated walker": np.hstack(raw[SHOWN, :, 8:88]),
        "aligned": np.hstack(frames[SHOWN, :, BODY]),
        "GEI": images.gei(frames, valid)[:, BODY],
        "AFDEI x 3": 3 * images.afdei(frames, valid)[:, BODY],
        "CEI": images.cei(frames, valid)[:, BODY],
    }
    figure = Figure(figsize=(8, 1.6), dpi=100, layout="constrained")
    row = figure.subplots(1, len(panels), width_ratios=[one.shape[1] / one.shape[0] for one in panels.values()])
    for axes, (title, picture) in zip(row, panels.items(), strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("L").save(
        Path(__file__).with_suffix(".png"), optimize=True
    )
