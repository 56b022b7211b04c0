"""Seconds for one `gaitjax identify` of one walk, from the start of the process to its end.

    python benchmarks/identify.py CASIA-B [--run DIR]

The gallery has 25 people with 4 walks each. The first call, which fills the compilation cache, is not timed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import take_turns

import gaitjax

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, metavar="CASIA-B")
    parser.add_argument("--run", metavar="DIR", help="an identity run")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as gallery:
        for person in (f"{number:03d}" for number in range(75, 100)):
            walks = [flags.path / person / f"nm-0{take}" / "090" for take in range(1, 5)]
            gaitjax.enroll(gallery, person, walks, run=flags.run)
        command = [sys.executable, "-m", "gaitjax.cli", "identify", gallery, flags.path / "075/nm-05/090"]
        command += [f"--run={flags.run}"] * bool(flags.run)
        seconds = take_turns({"identify": lambda: subprocess.run(command, capture_output=True, check=True)})
    print(f"{seconds['identify']:.2f} s")
