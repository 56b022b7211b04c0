"""report.html: one file that needs no other, and no network."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial

import matplotlib
import numpy as np
from PIL import Image

from gaitjax.evaluation import pages, plots, summary


def html(results: summary.Results, pictures: Mapping[str, np.ndarray]) -> str:
    """The page. Every name in it is escaped, and no figure reads a `$` as the start of a formula."""
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show such a name
        figures = {caption: _embedded(partial(figure.savefig, dpi=130)) for caption, figure in plots.figures(results)}
    notes = [
        (model, stage, ", ".join(f"{key}: {_brief(value)}" for key, value in entry.items() if key != "curves"))
        for model, entries in results["stages"].items()
        for stage, entry in entries.items()
    ]
    return pages.rendered(
        "evaluation/report.html",
        simulated=results["data"]["simulated"],
        invalid=not results["valid"],
        results=results,
        facts=summary.facts(results),
        tables=list(summary.tables(results)),
        pictures={caption: _embedded(Image.fromarray(picture).save) for caption, picture in pictures.items()},
        figures=figures,
        notes=notes,
        config=results["config"],
    )


def _embedded(save: Callable[..., object]) -> str:
    buffer = io.BytesIO()
    save(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _brief(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)[:120]
