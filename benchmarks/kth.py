"""From KTH's walking videos to names, with the matcher that needs no training.

python benchmarks/kth.py FOLDER [PERSON...]

Within a scenario, the first two passes of each clip are enrolled and the rest identified. Across scenarios, the
same two are enrolled and every pass of the other clip is identified. A walk that is refused counts as wrong.
"""

import logging
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

import gaitjax
from gaitjax.errors import InputError
from gaitjax.video import write_silhouettes

SCENARIOS = "d1", "d4"


def main(folder: str, *people: str) -> None:
    logging.getLogger("gaitjax.gallery").setLevel(logging.ERROR)  # so few people can only be ranked
    with tempfile.TemporaryDirectory() as scratch:
        passes: dict[str, dict[str, list[Path]]] = defaultdict(dict)
        for scenario in SCENARIOS:
            for clip in sorted(Path(folder).glob(f"person*_walking_{scenario}_uncomp.avi")):
                if (person := clip.name[6:8]) in people or not people:
                    out = Path(scratch, clip.stem)
                    passes[scenario][person] = [out / walk["folder"] for walk in write_silhouettes(clip, out)]
                    try:
                        gaitjax.enroll(Path(scratch, scenario), person, passes[scenario][person][:2])
                    except InputError as error:
                        print(error)
            print(f"{scenario}: passes a clip", {person: len(walks) for person, walks in passes[scenario].items()})
        print("| enrolled | identified | rank-1 | refused | wrong |\n|---|---|---|---|---|")
        for enrolled, probed in product(SCENARIOS, repeat=2):
            probes = [
                (who, walk) for who, walks in passes[probed].items() for walk in walks[2 * (enrolled == probed) :]
            ]
            answers = gaitjax.identify(Path(scratch, enrolled), [walk for _, walk in probes])
            names = [answer["candidates"][0]["name"] if answer["candidates"] else None for answer in answers]
            wrong = [f"{who} as {name}" for (who, _), name in zip(probes, names, strict=True) if name != who]
            right = len(probes) - len(wrong)
            score = f"{right} of {len(probes)} ({right / len(probes):.0%})"
            print(f"| {enrolled} | {probed} | {score} | {names.count(None)} | {', '.join(wrong)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
