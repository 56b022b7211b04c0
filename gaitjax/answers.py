"""Printing what `predict`, `enroll` and `identify` return."""

import json
import sys
from collections.abc import Callable
from typing import Any

Answer = dict[str, Any]

_SIMULATED = "This run was trained on SIMULATED walkers. Its answers say nothing reliable about people."
_ASSUMED_RATE = "Cadence assumes 25 frames a second where the rate is not known. Give another with --fps."


def report(answers: list[Answer], verdict: Callable[[Answer], str], as_json: bool) -> int:
    """Print the answers, and any warnings on standard error. The exit status is 1 if a walk was unusable."""
    unusable = [answer for answer in answers if answer["quality"] == "unusable"]
    notes = [_SIMULATED] * answers[0]["trained_on_simulated"] + [line for each in answers for line in each["skipped"]]
    notes += [_ASSUMED_RATE] * any(answer["cadence"] and answer["fps"] is None for answer in answers)
    for line in notes + [f"Could not use {_place(answer)}: {answer['reason']}" for answer in unusable]:
        print(line, file=sys.stderr)
    if as_json:
        print(json.dumps(answers, indent=2))
    else:
        for answer in answers:
            said = "no answer" if answer["quality"] == "unusable" else verdict(answer)
            print(f"{_place(answer)}: {said}\n  {_measures(answer)}")
    return int(bool(unusable))


def predicted(answer: Answer) -> str:
    """The verdict of `predict`."""
    if answer["task"] == "years":
        low, high = answer["age_interval"]
        sex = f", sex {answer['sex']} (score {answer['sex_score']:.2f})" if answer["sex"] else ""
        interval = f"{100 * answer['age_coverage']:g}% interval {low:.0f} to {high:.0f}"
        return f"age {answer['age_years']:.0f} ({interval}), group {answer['label']}{sex}"
    return f"{answer['task']} {answer['label']} (score {answer['score']:.2f})"


def enrolled(answer: Answer) -> str:
    """The verdict of `enroll`."""
    return f"{'already ' * (answer['status'] == 'known')}enrolled as {answer['name']}"


def identified(answer: Answer) -> str:
    """The verdict of `identify`."""
    nearest = ", ".join(f"{each['name']} {each['distance']:.4g}" for each in answer["candidates"])
    said = {"match": answer["name"], "unknown": "unknown", "ranked": "ranked only"}[answer["status"]]
    return f"{said} (nearest: {nearest})"


def error_rates(answer: Answer) -> str:
    """What a calibrated threshold promises."""
    promise = f"The threshold is set for a false-accept rate of {100 * answer['false_accept_rate']:g}% a search."
    if answer["hit_rate"] is None:
        return f"{promise} Enrol two walks a person to see its hit rate."
    return f"{promise} Its hit rate on the gallery's own walks is {answer['hit_rate']:.0%}."


def _place(answer: Answer) -> str:
    if answer["walk"] is None:
        return answer["path"]
    return f"{answer['path']}, walk {answer['walk']} ({answer['start']:.1f} to {answer['end']:.1f} s)"


def _measures(answer: Answer) -> str:
    rhythm = "{cadence:.0f} steps a minute, {cycles} cycles of {cycle_seconds:.2f} s, " if answer["cadence"] else ""
    return f"{rhythm.format(**answer)}quality {answer['quality']}{': ' + answer['reason'] if answer['reason'] else ''}"
