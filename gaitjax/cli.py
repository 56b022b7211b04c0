"""The `gaitjax` command. Each subcommand imports what it needs, so that the quick ones do not wait for JAX."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import gaitjax
from gaitjax import console, runtime
from gaitjax.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Read the flags and run one subcommand."""
    parser = argparse.ArgumentParser("gaitjax", epilog="To train: python -m gaitjax.main --config=ou_isir")
    parser.add_argument("--version", action="version", version=gaitjax.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    inspect = commands.add_parser("inspect", help="say what is in a data folder, a label file or a partition")
    inspect.add_argument("path", metavar="PATH")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    inspect.set_defaults(command=_inspect)

    images = commands.add_parser("images", help="write energy images as PNG, and their Hu moments")
    images.add_argument("path", metavar="PATH", help="a dataset, a person or one walk")
    images.add_argument("out", metavar="OUT", help="a new folder")
    images.add_argument(
        "--kind", action="append", default=[], help="gei, afdei, cei, gei_max, edge or gei_edge; repeatable"
    )
    images.add_argument("--size", type=int, default=100, help="height and width, 16 to 512 pixels (default: 100)")
    images.add_argument("--fuse", action="store_true", help="fuse each image with its Hu moments")
    images.set_defaults(command=_images)

    predict = commands.add_parser("predict", help="give a trained run's answer for each walk")
    predict.add_argument("paths", metavar="PATH", nargs="+", help="a dataset, a person or one walk")
    predict.add_argument("--run", required=True, metavar="DIR", help="the workdir of a finished run")
    predict.add_argument("--view", help="the camera's view, if the run has one model a view")
    predict.add_argument("--config", help="the config file, if it defines parts of its own")
    predict.add_argument("--json", action="store_true", help="print JSON")
    predict.set_defaults(command=_predict)

    flags = parser.parse_args(arguments)
    return console.guarded(lambda: flags.command(flags))


def _inspect(flags: argparse.Namespace) -> int:
    from gaitjax.data.inspection import inspect

    found = inspect(flags.path)
    if flags.json:
        print(json.dumps(found, indent=2))
        return 0
    notes, _ = found.pop("notes", []), found.pop("skipped_paths", None)
    for key, value in found.items():
        if isinstance(value, list):
            value = ", ".join(value[:14]) + (f" and {len(value) - 14} more" if len(value) > 14 else "") or "none"
        print(f"{key.replace('_', ' '):14}{round(value, 2) if isinstance(value, float) else value}")
    print(*notes, sep="\n", end="\n" if notes else "")
    return 0


def _images(flags: argparse.Namespace) -> int:
    runtime.configure(device_per_core=False)
    from gaitjax.data.catalog import SIMULATED_MARKER, describe_skipped
    from gaitjax.data.export import SKIPPED_FILE, write_images

    walks, skipped = write_images(flags.path, flags.out, kinds=flags.kind, size=flags.size, fuse=flags.fuse)
    for line in describe_skipped(skipped):
        print(line, file=sys.stderr)
    if not walks:
        raise InputError(f"No walk in {flags.path} is usable. {Path(flags.out, SKIPPED_FILE)} lists each reason.")
    simulated = "SIMULATED " * Path(flags.out, SIMULATED_MARKER).expanduser().exists()
    print(f"Wrote the images of {walks:,} {simulated}{'walk' if walks == 1 else 'walks'} to {flags.out}")
    return 0


def _predict(flags: argparse.Namespace) -> int:
    runtime.configure(device_per_core=False)
    from gaitjax.prediction import predict

    answers = predict(flags.run, flags.paths, view=flags.view, config_file=flags.config)
    warning = "This run was trained on SIMULATED walkers. Its answers say nothing reliable about people."
    for line in [warning] * answers[0]["trained_on_simulated"] + [line for each in answers for line in each["skipped"]]:
        print(line, file=sys.stderr)
    if flags.json:
        print(json.dumps(answers, indent=2))
    else:
        for answer in answers:
            verdict = (
                f"{answer['task']} {answer['label']} (score {answer['score']:.2f})" if answer["label"] else "no answer"
            )
            print(f"{answer['path']}: {verdict}")
    return 0 if all(answer["label"] for answer in answers) else 1


if __name__ == "__main__":
    sys.exit(main())
