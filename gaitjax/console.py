"""What the two command lines share: progress on standard error, and faults without a traceback."""

import logging
import sys
from collections.abc import Callable

from gaitjax.errors import InputError


def guarded(command: Callable[[], int]) -> int:
    """Run a command and return its exit status."""
    logger = logging.getLogger("gaitjax")
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid text
    try:
        return command()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Nothing that was saved is lost: run the same command again to finish.", file=sys.stderr)
        return 130
    finally:
        logger.handlers, logger.propagate = before
