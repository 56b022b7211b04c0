"""Runs as a Slurm job array, through submitit."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit

from gaitjax import console, files, runtime
from gaitjax.errors import InputError
from gaitjax.sweep.attempts import attempt
from gaitjax.sweep.plan import Run

logger = logging.getLogger(__name__)

_DEFAULTS = {"job_name": "gaitjax", "time": 120, "stderr_to_stdout": True}  # submitit's own time is 5 minutes
_WHOLE_NUMBERS = ("time", "array_parallelism", "signal_delay_s")
_ALIVE = ("PENDING", "CONFIGURING", "RUNNING", "REQUEUED", "SUSPENDED", "PREEMPTED", "COMPLETING")


class _Job(submitit.helpers.Checkpointable):
    """Requeued when it is preempted or out of time, and a run goes on from what it has saved."""

    def __call__(self, run: Run) -> None:
        def command() -> int:
            attempt(run)
            return 0

        runtime.configure()
        console.guarded(command)


def executor(folder: Path, settings: str) -> submitit.SlurmExecutor:
    """`settings` are submitit's names for sbatch's options, as "partition=gpu,time=120,gpus_per_node=1"."""
    parameters = _DEFAULTS | _parsed(settings)
    try:
        found = submitit.SlurmExecutor(folder / "slurm")
        found.update_parameters(**parameters)
    except RuntimeError:
        raise InputError("This machine has no srun. Start the sweep on the cluster, or leave out --slurm.") from None
    except ValueError as error:
        raise InputError(f"--slurm: {error}") from None
    return found


def complete(slurm: submitit.SlurmExecutor, pending: Sequence[Run]) -> None:
    """Submit the runs, except those still queued by an earlier command, and wait for them all."""
    jobs = {run.folder: job for run in pending if (job := _still_queued(slurm, run))}
    if fresh := [run for run in pending if run.folder not in jobs]:
        try:
            submitted = slurm.map_array(_Job(), fresh)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"sbatch refused the jobs. Check --slurm. {error}") from None
        for run, job in zip(fresh, submitted, strict=True):
            run.folder.parent.mkdir(exist_ok=True)
            files.write_text(_job_file(run), job.job_id)
            jobs[run.folder] = job
    logger.info("Waiting for %d Slurm jobs, which go on if this command is stopped. Logs: %s", len(jobs), slurm.folder)
    for run in pending:
        job = jobs[run.folder]
        job.wait()
        if not run.finished and not run.failure:
            run.fail(f"Slurm job {job.job_id} ended as {job.state} with no result. See {job.paths.stdout}")
        logger.info("%s, seed %d: %s", run.label, run.seed, run.failure or "finished")


def _parsed(settings: str) -> dict[str, Any]:
    """A comma parts two settings only before a name and "=", since a value may be a list of partitions."""
    parameters: dict[str, Any] = {}
    for item in filter(None, re.split(r"[,\s]+(?=[\w-]+=)", settings.strip(", "))):
        name, equals, value = item.partition("=")
        name = name.lstrip("-").replace("-", "_")
        if not equals or not value:
            raise InputError(f"--slurm has {item!r}. Write NAME=VALUE, as in partition=gpu,time=120.")
        if name in _WHOLE_NUMBERS and not value.isdecimal():
            raise InputError(f"--slurm has {item!r}. Give a whole number" + ", of minutes" * (name == "time") + ".")
        if name in ("nodes", "ntasks_per_node") and value != "1":
            raise InputError(f"--slurm has {item!r}, but each run is one process on one node. Leave it out.")
        if name in ("setup", "teardown", "srun_args"):
            parameters[name] = [value]
        else:
            parameters[name] = int(value) if value.isdecimal() else {"true": True, "false": False}.get(value, value)
    return parameters


def _still_queued(slurm: submitit.SlurmExecutor, run: Run) -> submitit.Job | None:
    if not (job_id := _job_file(run).exists() and _job_file(run).read_text(encoding="utf-8")):
        return None
    job: submitit.Job = submitit.SlurmJob(slurm.folder, job_id)
    return job if job.state in _ALIVE else None


def _job_file(run: Run) -> Path:
    return run.folder.with_suffix(".job.txt")
