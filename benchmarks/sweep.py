"""A sweep of three selectors by four classifiers, beside the same 12 runs as separate commands in fresh workdirs.

    python benchmarks/sweep.py [--config gei_classifiers] [--data CASIA-B]

It is timed twice. With a shared cache, both sides find the data prepared and the programs compiled, which is the
harder test for the sweep. With empty caches, the sweep and each command start from nothing. Then a sweep is killed
halfway and run again. The script fails if the three tables, or the separate commands' scores, differ.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gaitjax.sweep.variants import in_words, load_variants

SWEEP = [sys.executable, "-m", "gaitjax.cli", "sweep", "--config.ablations=grid"]
SINGLE = [sys.executable, "-m", "gaitjax.main", "--config.stepwise=false", "--config.heads.order=kelm"]


def start(command: list[str], workdir: Path, cache: Path) -> subprocess.Popen:
    environment = os.environ | {"GAITJAX_CACHE": str(cache)}
    with workdir.with_suffix(".log").open("a") as log:
        return subprocess.Popen([*command, f"--workdir={workdir}"], env=environment, stdout=log, stderr=log)


def seconds(command: list[str], workdir: Path, cache: Path) -> float:
    began = time.perf_counter()
    if start(command, workdir, cache).wait():
        sys.exit(workdir.with_suffix(".log").read_text())
    return time.perf_counter() - began


def compare(root: Path, config: str, data: str | None, cold: bool) -> None:
    overrides = {"data.path": data} if data else {}
    flags = [f"--config={config}", *(f"--config.{key}={value}" for key, value in overrides.items())]
    variants = load_variants(config, overrides | {"ablations": "grid"})[1:]
    commands = {
        variant.name: [*SINGLE, *flags, *(f"--config.{word}" for word in in_words(variant.changes).split())]
        for variant in variants
    }
    sweep, shared = [*SWEEP, *flags], root / "cache"

    def race(title: str, together: float, apart: float) -> None:
        print(
            f"{title:14}{len(commands)} commands {apart:6.1f} s   sweep {together:6.1f} s   {apart / together:.1f}x",
            flush=True,
        )

    first = seconds(sweep, root / "cold", shared)
    if cold:
        race(
            "empty caches", first, sum(seconds(c, root / f"cold_{n}", root / f"cache_{n}") for n, c in commands.items())
        )
    race(
        "shared cache",
        seconds(sweep, root / "warm", shared),
        sum(seconds(c, root / n, shared) for n, c in commands.items()),
    )
    with (root / "warm" / "sweep.csv").open(newline="") as file:
        for row in list(csv.DictReader(file))[1:]:
            alone = json.loads((root / row["variant"] / "results.json").read_text())["metrics"]["accuracy"]
            assert float(row["accuracy"]) == round(alone, 6), f"{row['variant']} scores {alone} as a command"

    def finished() -> int:
        return len(list(root.glob("killed/variants/*/seed0/results.json")))

    with start(sweep, root / "killed", shared) as victim:
        while victim.poll() is None and finished() < len(commands) // 2:
            time.sleep(0.05)
        victim.kill()
    before = finished()
    rest = seconds(sweep, root / "killed", shared)
    assert len({(root / name / "sweep.csv").read_bytes() for name in ("cold", "warm", "killed")}) == 1, "tables differ"
    print(f"Killed after {before} runs, it finished in {rest:.1f} s with the same table, which the commands also give.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", default="gei_classifiers", help="also gei_classifiers:quick")
    parser.add_argument("--data", help="a dataset (default: simulated walkers)")
    parser.add_argument("--shared-only", action="store_true", help="leave out the commands with empty caches")
    arguments = parser.parse_args()
    print(f"{arguments.config} on {arguments.data or 'simulated walkers'}")
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), arguments.config, arguments.data, not arguments.shared_only)
