"""A config, run over several seeds."""

from pathlib import Path

from gaitjax import config, experiment
from gaitjax.evaluation import summary


def run(
    config_name: str,
    workdir: str | Path,
    *,
    overrides: dict[str, str] | None = None,
    seeds: int | None = None,
    slurm: str | None = None,
) -> int:
    """Run a sweep, print its table, and return the exit status."""
    if slurm is not None:
        raise NotImplementedError("Slurm")
    for seed in range(seeds or 1):
        settings = config.load(config_name, {**(overrides or {}), "seed": seed})
        print(summary.text(experiment.run(settings, Path(workdir, "base", f"seed{seed}"))))
    return 0
