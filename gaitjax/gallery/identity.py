"""`enroll` and `identify`."""

import hashlib
import logging
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from gaitjax import quality
from gaitjax.data.records import Record
from gaitjax.errors import InputError
from gaitjax.gallery import matching, store
from gaitjax.gallery.encoders import open_encoder
from gaitjax.observations import Camera, Observation, Paths, observe

logger = logging.getLogger(__name__)

_LONGEST_OVERLAP = 0.5  # seconds; one person's walks may share a moment at a turn
_JOINERS = "\u200c\u200d"  # not printable, but part of the spelling in Persian and in Indic scripts


def enroll(
    gallery: str | Path,
    name: str,
    paths: Paths,
    *,
    run: str | Path | None = None,
    config_file: str | None = None,
    empty: str | Path | None = None,
    segmenter: str | Path | None = None,
    fps: float | None = None,
) -> list[dict[str, Any]]:
    """Add every usable walk in some videos or folders to a gallery, as one person's. Raises if there is none.

    Each walk's `status` is "enrolled", "known" if it was there already, or "unusable", with a `reason`.
    `run` is an identity run; without one, energy images are matched as they are.
    """
    visible = "".join(letter for letter in name if letter not in _JOINERS)
    if not visible or visible != visible.strip() or not visible.isprintable():
        raise InputError(f"{name!r} cannot be a name. Give printable text with no space at either end.")
    encoder = open_encoder(run, config_file)
    store.check_room(gallery, encoder.identity)
    walks = observe(paths, encoder.recipe, encoder.size, quality.ONE_CYCLE, Camera(empty, segmenter, fps))
    if not (usable := [walk for walk in walks if walk.records]):
        facts = [walk.facts for walk in walks[:3]]
        reasons = (" ".join([f"{each['path']}: {each['reason']}", *each["skipped"]]) for each in facts)
        raise InputError("\n".join(["No walk is usable, so nobody was enrolled.", *reasons]))
    _refuse_company(usable)
    embeddings = encoder.embed([walk.records for walk in usable])
    digests = [min(map(_digest, walk.records)) for walk in usable]
    added = iter(store.add(gallery, store.Gallery(encoder.identity, [name] * len(usable), digests, embeddings)))
    statuses = ["unusable" if not walk.records else "enrolled" if next(added) else "known" for walk in walks]
    shared = {"name": name, "trained_on_simulated": encoder.simulated}
    return [walk.facts | shared | {"status": status} for walk, status in zip(walks, statuses, strict=True)]


def identify(
    gallery: str | Path,
    paths: Paths,
    *,
    run: str | Path | None = None,
    config_file: str | None = None,
    false_accept_rate: float = matching.FALSE_ACCEPT_RATE,
    top: int = 5,
    empty: str | Path | None = None,
    segmenter: str | Path | None = None,
    fps: float | None = None,
) -> list[dict[str, Any]]:
    """For each walk in some videos or folders, the `top` nearest people as `candidates`, and a `name` or None.

    `status` is "match", "unknown", "ranked" if too few people are enrolled to tell those two apart, or "unusable".
    At most about `false_accept_rate` of strangers' walks are given a name.
    """
    matching.people_needed(false_accept_rate)
    if top < 1:
        raise InputError(f"--top is {top}. Ask for at least one candidate.")
    encoder = open_encoder(run, config_file)
    known = store.read(gallery, encoder.identity)
    if not known.names:
        raise InputError(f"Nobody is enrolled in {gallery}. Add people with `gaitjax enroll`.")
    walks = observe(paths, encoder.recipe, encoder.size, quality.ONE_CYCLE, Camera(empty, segmenter, fps))
    search = matching.Search(known.embeddings, known.names, encoder.metric)
    threshold = search.threshold(false_accept_rate)
    if threshold is None:
        logger.warning(_only_ranking(len(search.people), false_accept_rate))
    blank: dict[str, Any] = {
        "name": None,
        "status": "unusable",
        "false_accept_rate": false_accept_rate if threshold else None,
        "hit_rate": threshold.hit_rate if threshold else None,
        "trained_on_simulated": encoder.simulated,
    }
    answers: list[dict[str, Any]] = [walk.facts | blank | {"candidates": []} for walk in walks]
    if usable := [at for at, walk in enumerate(walks) if walk.records]:
        distances = search.distances(encoder.embed([walks[at].records for at in usable]))
        for at, row in zip(usable, distances, strict=True):
            nearest = np.argsort(row, kind="stable")[:top]
            candidates = [{"name": search.people[person], "distance": float(row[person])} for person in nearest]
            status = "ranked" if threshold is None else "match" if threshold.accepts(row[None])[0] else "unknown"
            name = candidates[0]["name"] if status == "match" else None
            answers[at] |= {"name": name, "status": status, "candidates": candidates}
    return answers


def _only_ranking(people: int, rate: float) -> str:
    lowest = matching.lowest_rate(people)
    return (
        f"Only ranking: too few people to calibrate a threshold, so the nearest may be a stranger. A false-accept "
        f"rate of {100 * rate:g}% needs {matching.people_needed(rate)} people, and the gallery has {people}. "
        f"Enrol more{f', or give --false-accept-rate {lowest:g}' if lowest else ''}."
    )


def _refuse_company(walks: list[Observation]) -> None:
    for one, other in combinations([walk for walk in walks if walk.footage], 2):
        if one.footage != other.footage or one.facts["walk"] == other.facts["walk"]:
            continue
        start, end = max(one.facts["start"], other.facts["start"]), min(one.facts["end"], other.facts["end"])
        if end - start > _LONGEST_OVERLAP:
            remedy = (
                "Run `gaitjax silhouettes` on it, and enrol"
                if one.facts["path"] == other.facts["path"]
                else f"They are {one.facts['path']} and {other.facts['path']}. See the contact sheet, and enrol"
            )
            raise InputError(
                f"{one.footage} shows two walkers at once, from {start:.1f} s. {remedy} only the folders of the one "
                "that you mean."
            )


def _digest(record: Record) -> str:
    """Tells a walk that is enrolled twice, which would count as evidence that it is not."""
    return hashlib.blake2b(record.pixels.tobytes() + record.valid.tobytes(), digest_size=16).hexdigest()
