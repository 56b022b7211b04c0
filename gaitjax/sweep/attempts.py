"""Making one run of a sweep, wherever that happens."""

import logging
import shutil
import traceback
from typing import Any

from gaitjax import files, full_disk, runs
from gaitjax.errors import InputError
from gaitjax.sweep.plan import Run

logger = logging.getLogger(__name__)


def attempt(run: Run) -> None:
    """Finish the run, or record why it failed. A full disk is raised, since the next run would train in vain too."""
    from gaitjax import experiment  # a process that only hands runs out need not wait for it

    logger.info("\n%s, seed %d", run.label, run.seed)
    try:
        config = run.config()
        if config.cache and not run.folder.exists():
            _borrow_encoder(run)
        experiment.run(config, run.folder)
    except full_disk.NoRoomError:
        raise
    except Exception as error:
        run.fail(
            str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}", traceback.format_exc()
        )
        logger.error("Failed: %s", run.failure)


def _borrow_encoder(run: Run) -> None:
    """Begin as an interrupted run whose encoders are those of a finished one that differs only in its head."""
    for results in sorted(run.folder.parent.parent.glob(f"*/{run.folder.name}/{runs.RESULTS}")):
        manifest = runs.read_manifest(results.parent)
        if _headless(manifest["config"]) == _headless(run.settings):
            with files.replacing(run.folder) as draft:
                draft.mkdir(mode=0o700, parents=True)
                for encoder in results.parent.glob("models/*/encoder"):
                    shutil.copytree(encoder, draft / encoder.relative_to(results.parent))
                files.write_json(draft / runs.MANIFEST, manifest | {"config": run.settings})
            logger.info("Reusing the encoder of %s", results.parent)
            return


def _headless(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {"heads": None}
