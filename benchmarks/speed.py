"""Time every feature beside its peer, and print one Markdown table. docs/speed.md says how to read it.

python benchmarks/speed.py CASIA-A CASIA-B [--only GROUP ...] [--match REGEX]
"""

import argparse
import os
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from racing import Timing, race

if TYPE_CHECKING:
    from races import Race

COLUMNS = (
    "work",
    "input",
    "through",
    "cold, s",
    "warm, s",
    "peer",
    "its warm, s",
    "cold gain",
    "warm gain",
    "MB",
    "limit",
)


def rows_of(entry: "Race") -> list[list[str]]:
    """One for each interface and peer."""
    timings = race(list(entry.ours.values()), list(entry.peers.values()))
    peers = dict(zip(entry.peers, timings[len(entry.ours) :], strict=True))
    least = entry.limit.seconds() if entry.limit else None
    rows = []
    for interface, ours in zip(entry.ours, timings, strict=False):
        own = [entry.work, entry.size, interface, f"{ours.cold:.3g}", f"{ours.warm:.3g}"]
        share = f"{least / ours.warm:.0%} of {entry.limit.name}" if least else ""
        for name, peer in peers.items():
            if not entry.agree(ours.result, peer.result):
                raise SystemExit(f"{entry.work}: gaitjax gave {ours.result}, and {name} gave {peer.result}.")
            gains = f"{peer.cold / ours.cold:.2f}x", f"**{peer.warm / ours.warm:.2f}x**"
            rows.append([*own, name, f"{peer.warm:.3g}", *gains, f"{_memory(ours)} / {_memory(peer)}", share])
        if not peers:
            rows.append([*own, "", "", "", "", _memory(ours), share])
    return rows


def _memory(timing: Timing) -> str:
    return f"{timing.peak_bytes / 1e6:,.0f}"


def main() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several processes share an accelerator
    os.environ["TQDM_DISABLE"] = "1"  # mealpy's progress bar
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its byte code
    # Here, because each contestant's process imports this file, and must not load the other side's libraries.
    import jax
    import joblib
    import limits
    import races

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("casia_a", type=Path, metavar="CASIA-A", help="its PNG frames")
    parser.add_argument("casia_b", type=Path, metavar="CASIA-B", help="its silhouettes, as folders")
    parser.add_argument("--only", nargs="+", choices=races.GROUPS, default=races.GROUPS)
    parser.add_argument("--match", default="", metavar="REGEX", help="only rows with this in their work and input")
    flags = parser.parse_args()
    machine = f"{limits.matmul_peak() / 1e9:.0f} GFLOP/s in float32, {limits.bandwidth() / 1e9:.0f} GB/s"
    print(f"{joblib.cpu_count()} cores: {machine}. JAX {jax.__version__} on {jax.devices()[0].device_kind}.\n")
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    for group in flags.only:
        with tempfile.TemporaryDirectory() as tempfile.tempdir:
            for entry in races.GROUPS[group](races.Data(flags.casia_a.absolute(), flags.casia_b.absolute())):
                if re.search(flags.match, f"{entry.work} {entry.size}"):
                    print(*(f"| {' | '.join(row)} |" for row in rows_of(entry)), sep="\n", flush=True)
        tempfile.tempdir = None


if __name__ == "__main__":
    main()
