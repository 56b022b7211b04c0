"""Run an experiment: python -m gaitjax.main --config=configs/ou_isir.py [--workdir=DIR] [--config.KEY=VALUE]"""

import argparse
import json
import logging
import sys
from collections.abc import Sequence

from gaitjax import console, runtime


def main(arguments: Sequence[str] | None = None) -> int:
    """Read the flags, run, and print the summary."""
    parser = argparse.ArgumentParser(
        "python -m gaitjax.main",
        description="Train and score one experiment. Without --config.data.path it runs on simulated walkers.",
        epilog="Any setting can be overridden, as in --config.data.path=PATH or --config.seed=1.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, help="a file or a shipped name, with an optional :cpu or :quick")
    parser.add_argument("--workdir", help="where models and reports go (default: a folder under runs/)")
    parser.add_argument("--print-config", action="store_true", help="show every setting, and stop")
    hosts = parser.add_argument_group("several hosts", "Start the same command once for each process.")
    hosts.add_argument("--distributed", action="store_true", help="find the others through Slurm, MPI or a TPU pod")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name process 0's address, with a free port,")
    hosts.add_argument("--processes", type=int, metavar="N", help="how many processes there are,")
    hosts.add_argument("--process-id", type=int, metavar="I", help="and which this is, from 0")
    flags, rest = parser.parse_known_args(arguments)
    if arguments is None:  # the process is ours
        runtime.collect_garbage_seldom()
    return console.guarded(lambda: _run(flags, console.overrides_in(rest)))


def _run(flags: argparse.Namespace, overrides: dict[str, str]) -> int:
    # Imported late, so that --help does not wait for JAX.
    runtime.configure()
    from gaitjax import config, hosts, parts

    address = flags.coordinator, flags.processes, flags.process_id
    if (flags.distributed or address != (None, None, None)) and not flags.print_config:
        hosts.join(*address)
        if not hosts.is_first():
            logging.getLogger("gaitjax").setLevel(logging.ERROR)
    settings = config.load(flags.config, overrides)
    if flags.print_config:
        print(json.dumps(parts.to_plain(settings), indent=2))
        return 0
    from gaitjax import experiment
    from gaitjax.evaluation import summary

    results = experiment.run(settings, flags.workdir)
    if hosts.is_first():
        print(f"\n{summary.text(results)}\n\nReport: {results['workdir']}/report.html ({results['seconds']:.0f} s)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
