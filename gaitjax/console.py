"""What the two command lines share: overrides, progress on standard error, and faults without a traceback."""

import logging
import sys
from collections.abc import Callable

from gaitjax.errors import InputError

_OVERRIDE = "--config."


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
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):  # XLA's word for it
            raise
        detail = str(error).partition("\n")[0].rstrip(".") or "no detail"
        print(f"error: Out of memory ({detail}). Use smaller batches, images or models, or less data.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Nothing that was saved is lost: run the same command again to finish.", file=sys.stderr)
        return 130
    finally:
        logger.handlers, logger.propagate = before


def overrides_in(arguments: list[str]) -> dict[str, str]:
    """The settings in flags such as --config.KEY=VALUE. Any other flag is refused."""
    overrides = {}
    while arguments:
        flag, equals, value = arguments.pop(0).partition("=")
        if not flag.startswith(_OVERRIDE):
            raise InputError(f"{flag} is not an option. A setting is written {_OVERRIDE}KEY=VALUE; see --help.")
        if not equals:
            if not arguments or arguments[0].startswith("--"):
                raise InputError(f"{flag} needs a value. Write {flag}=VALUE.")
            value = arguments.pop(0)
        overrides[flag.removeprefix(_OVERRIDE)] = value
    return overrides
