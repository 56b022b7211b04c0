"""The report's figures."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaitjax.evaluation.summary import Results

_MOST_LABELLED_CELLS = 20


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Each figure that the results allow, with its caption."""
    if "confusion" in results:
        counts = np.array(results["confusion"])
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes = _grid(shares, counts, results["classes"], results["classes"], "true", "predicted")
        yield "Confusion matrix: test walks, shaded by their share of each row", _figure_of(axes)
    if "roc" in results:
        few = len(results["classes"]) <= _MOST_LABELLED_CELLS
        if few:
            yield "People in each class", _class_counts(results)
            yield "ROC curves, each class against the rest, with their areas", _roc(results["roc"])
        if (len(results["classifiers"]) > 1 or not few) and results["roc"]:
            means = {name: found["roc"] for name, found in results["classifiers"].items()}
            yield "ROC curves of the classifiers, each the mean over classes", _roc(means)
    for name, pairs in results.get("view_pairs", {}).items():
        rates = np.array(pairs["rank1"])
        axes = _grid(rates, np.round(100 * rates), pairs["probe_views"], pairs["gallery_views"], "probe", "gallery")
        yield f"Rank-1 in percent for {name} probes, by pair of views", _figure_of(axes)
    curves = defaultdict(list)
    for entries in results["stages"].values():
        for stage, entry in entries.items():
            for title, curve in entry.get("curves", {}).items():
                curves[stage, title].append(curve)
    for (stage, title), by_model in curves.items():
        yield f"{stage}: {title}" + ", one line a model" * (len(by_model) > 1), _curves(title, by_model)


def _axes(height: float = 3.6) -> Axes:
    axes = Figure(figsize=(5.2, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _grid(shades: np.ndarray, numbers: np.ndarray, rows: list[str], columns: list[str], down: str, across: str) -> Axes:
    axes = _axes(4.6)
    axes.imshow(shades, cmap="Blues", vmin=0, vmax=max(shades.max(), 1e-9))
    step = -(-len(columns) // _MOST_LABELLED_CELLS)
    axes.set_xticks(range(0, len(columns), step), columns[::step], rotation=90 if len(columns) > 6 else 0, fontsize=8)
    axes.set_yticks(range(0, len(rows), step), rows[::step], fontsize=8)
    axes.set(xlabel=across, ylabel=down)
    if len(columns) <= _MOST_LABELLED_CELLS:
        for row, column in zip(*np.nonzero(numbers), strict=True):
            colour = "white" if shades[row, column] > 0.6 * shades.max() else "black"
            size = 6 if len(columns) > 8 else 10
            axes.text(column, row, f"{numbers[row, column]:.0f}", ha="center", va="center", fontsize=size, color=colour)
    return axes


def _class_counts(results: Results) -> Figure:
    axes, classes = _axes(4.6), results["classes"]
    axes.bar_label(axes.barh(range(len(classes)), results["class_counts"]["people"]), fontsize=8, padding=2)
    axes.set_yticks(range(len(classes)), classes, fontsize=8)
    axes.set(xlabel="people")
    axes.invert_yaxis()
    return _figure_of(axes)


def _roc(by_class: dict[str, Any]) -> Figure:
    axes = _axes()
    colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(by_class)))
    for colour, (name, curve) in zip(colours, by_class.items(), strict=True):
        false = np.linspace(0, 1, len(curve["true"]))
        axes.plot(false, curve["true"], color=colour, linewidth=1.2, label=f" {name}: {curve['auc']:.3f}")
    axes.plot([0, 1], [0, 1], ":", color="grey", label=" trivial: 0.500")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(fontsize=7, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return _figure_of(axes)


def _curves(title: str, by_model: list[dict[str, Any]]) -> Figure:
    axes = _axes()
    for at, curve in enumerate(by_model):
        for colour, (label, values) in enumerate(curve["lines"].items()):
            style = {"color": f"C{colour}", "alpha": max(0.25, 1 / len(by_model) ** 0.3), "linewidth": 1.2}
            marker = "o" if len(values) == 1 else ""
            axes.plot(np.arange(1, len(values) + 1), values, marker=marker, label="" if at else label, **style)
    axes.set(xlabel=by_model[0]["x"], ylabel=title)
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return _figure_of(axes)
