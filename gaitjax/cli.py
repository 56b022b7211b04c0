"""The `gaitjax` command. Each subcommand imports what it needs, so that the quick ones do not wait for JAX."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gaitjax
from gaitjax import answers, console, runtime
from gaitjax.errors import InputError

_WALKS = "a video, a folder of its frames or of silhouettes, a tree of such, or one GEI image"
_OWN_PARTS = "the run's config file, if it defines parts of its own"


def main(arguments: Sequence[str] | None = None) -> int:
    """Read the flags and run one subcommand."""
    if arguments is None:  # the process is ours
        runtime.collect_garbage_seldom()
    parser = _parser()
    flags, rest = parser.parse_known_args(arguments)
    flags.rest = rest
    if flags.rest and flags.command is not _sweep:
        parser.error(f"unrecognized arguments: {' '.join(flags.rest)}")
    return console.guarded(lambda: flags.command(flags))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gaitjax", epilog="To train: python -m gaitjax.main --config=ou_isir")
    parser.add_argument("--version", action="version", version=gaitjax.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    inspect = commands.add_parser(
        "inspect", help="say what is in a data folder or archive, a label file or a partition"
    )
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

    silhouettes = commands.add_parser("silhouettes", help="write one folder of silhouettes for each walk in a video")
    silhouettes.add_argument("video", metavar="VIDEO", help="a fixed camera's video, or a folder of its frames")
    silhouettes.add_argument("out", metavar="OUT", help="a new folder")
    _add_camera(silhouettes)
    silhouettes.set_defaults(command=_silhouettes)

    predict = commands.add_parser("predict", help="give a trained run's answer for each walk")
    predict.add_argument("--run", required=True, metavar="DIR", help="the workdir of a finished run")
    predict.add_argument("--view", help="the camera's view, if the run has one model a view")
    predict.add_argument("--no-mirror", action="store_true", help="do not average a walk with its mirror image")
    predict.set_defaults(command=_predict)

    enroll = commands.add_parser("enroll", help="add one person's walks to a gallery")
    identify = commands.add_parser("identify", help="say which enrolled person each walk belongs to, if any")
    listing = commands.add_parser("list", help="say who is in a gallery")
    remove = commands.add_parser("remove", help="erase one person from a gallery")
    for each, command in (enroll, _enroll), (identify, _identify), (listing, _list), (remove, _remove):
        each.add_argument("gallery", metavar="GALLERY", help="a folder, which the first enroll makes")
        each.set_defaults(command=command)
    for each in enroll, remove:
        each.add_argument("name", metavar="NAME")
    for each in enroll, identify:
        each.add_argument("--run", metavar="DIR", help="an identity run (default: the training-free matcher)")
    rate = "the share of strangers' walks that may be given a name (default: 0.05)"
    identify.add_argument("--false-accept-rate", type=float, default=argparse.SUPPRESS, metavar="RATE", help=rate)
    identify.add_argument("--top", type=int, default=argparse.SUPPRESS, metavar="N", help="candidates (default: 5)")
    for each in predict, enroll, identify:
        each.add_argument("paths", metavar="PATH", nargs="+", help=_WALKS)
        each.add_argument("--config", help=_OWN_PARTS)
        _add_camera(each)
    for each in predict, enroll, identify, listing:
        each.add_argument("--json", action="store_true", help="print JSON")

    export = commands.add_parser("export", help="write a run as a jax.export function, which runs without gaitjax")
    export.add_argument("out", metavar="OUT", help="a new file. OUT.json describes its input and output")
    export.add_argument("--run", required=True, metavar="DIR", help="the workdir of a finished run")
    export.add_argument("--view", help="which view's models, if the run has one model a view")
    export.add_argument("--config", help=_OWN_PARTS)
    export.set_defaults(command=_export)

    overriding = "Any setting can be overridden, as in --config.data.path=PATH."
    sweep = commands.add_parser("sweep", help="run a config's ablation", epilog=overriding, allow_abbrev=False)
    sweep.add_argument("--config", required=True, help="a file or a shipped name, with an optional :cpu or :quick")
    sweep.add_argument("--workdir", required=True, metavar="DIR", help="where the runs, sweep.csv and the report go")
    sweep.add_argument("--seeds", type=int, metavar="N", help="how many seeds to run each variant with")
    sweep.add_argument("--slurm", metavar="SETTINGS", help="run on a Slurm cluster, with these settings")
    sweep.set_defaults(command=_sweep)
    return parser


def _add_camera(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--empty", metavar="CLIP", help="a video or picture of the same scene with nobody in it")
    parser.add_argument("--segmenter", metavar="FILE", help="an ONNX or TFLite model that segments a person")
    parser.add_argument("--fps", type=float, metavar="N", help="frames a second (default: the video's own, or 25)")


def _camera(flags: argparse.Namespace) -> dict[str, Any]:
    return {"empty": flags.empty, "segmenter": flags.segmenter, "fps": flags.fps}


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


def _silhouettes(flags: argparse.Namespace) -> int:
    runtime.keep_freed_memory()
    import cv2

    from gaitjax.video import write_silhouettes

    cv2.setNumThreads(1)  # decoding and segmenting already take a core each
    walks = write_silhouettes(flags.video, flags.out, **_camera(flags))
    for walk in walks:
        print("{folder}: {start:.1f} to {end:.1f} s, {frames} frames, {direction}".format(**walk))
    print(f"Wrote {_walks(len(walks))} to {flags.out}")
    return 0


def _predict(flags: argparse.Namespace) -> int:
    runtime.configure(device_per_core=False)
    options = {"view": flags.view, "config_file": flags.config, "mirror": not flags.no_mirror, **_camera(flags)}
    return answers.report(gaitjax.predict(flags.run, flags.paths, **options), answers.predicted, flags.json)


def _enroll(flags: argparse.Namespace) -> int:
    runtime.configure(device_per_core=False)
    options = {"run": flags.run, "config_file": flags.config, **_camera(flags)}
    found = gaitjax.enroll(flags.gallery, flags.name, flags.paths, **options)
    return answers.report(found, answers.enrolled, flags.json)


def _identify(flags: argparse.Namespace) -> int:
    runtime.configure(device_per_core=False)
    options = {name: value for name, value in vars(flags).items() if name in ("run", "false_accept_rate", "top")}
    found = gaitjax.identify(flags.gallery, flags.paths, config_file=flags.config, **options, **_camera(flags))
    if found[0]["false_accept_rate"]:
        print(answers.error_rates(found[0]), file=sys.stderr)
    return answers.report(found, answers.identified, flags.json)


def _list(flags: argparse.Namespace) -> int:
    people = gaitjax.enrolled(flags.gallery)
    lines = [f"{person['name']}: {_walks(person['walks'])}" for person in people] or ["Nobody is enrolled."]
    print(json.dumps(people, indent=2) if flags.json else "\n".join(lines))
    return 0


def _remove(flags: argparse.Namespace) -> int:
    print(f"Removed {flags.name} and their {_walks(gaitjax.remove(flags.gallery, flags.name))} from {flags.gallery}")
    return 0


def _export(flags: argparse.Namespace) -> int:
    runtime.configure(device_per_core=False)
    found = gaitjax.export(flags.run, flags.out, view=flags.view, config_file=flags.config)
    for line in found["notices"]:
        print(line, file=sys.stderr)
    shapes = (f"{found[end]['dtype']}[{', '.join(map(str, found[end]['shape']))}]" for end in ("input", "output"))
    print(f"Wrote {flags.out}, from {' to '.join(shapes)}. {flags.out}.json describes both.")
    return 0


def _sweep(flags: argparse.Namespace) -> int:
    overrides = console.overrides_in(flags.rest)
    runtime.configure()
    from gaitjax import sweep

    return sweep.run(flags.config, flags.workdir, overrides=overrides, seeds=flags.seeds, slurm=flags.slurm)


def _walks(count: int) -> str:
    return f"{count:,} {'walk' if count == 1 else 'walks'}"


if __name__ == "__main__":
    sys.exit(main())
