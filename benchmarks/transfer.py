"""How well an encoder that was trained on other data, such as simulated walkers, identifies CASIA-B's test people.

python benchmarks/transfer.py RUN CASIA-B WORKDIR
"""

import argparse

from gaitjax import config, experiment, runtime
from gaitjax.evaluation import summary
from gaitjax.parts import in_turn, part
from gaitjax.stage import Stage, fixed
from gaitjax.trained import open_run


def frozen(*, run: str) -> Stage:
    """A finished run's encoder, which learns nothing more."""
    trained = open_run(run)
    return fixed(trained.function(*trained.models_for("")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("run", "path", "workdir"):
        parser.add_argument(name)
    flags = parser.parse_args()
    runtime.configure()
    source, settings = open_run(flags.run), config.load("casia_b_identity", {"data.path": flags.path})
    with settings.unlocked():
        settings.encoder, settings.heads = in_turn(frozen=part(frozen, run=flags.run)), source.settings.heads
        settings.images.update(source.recipe._asdict())
        settings.data.size = source.settings.data.size
    print(f"The encoder was trained on {'simulated walkers' if source.manifest['simulated'] else 'real people'}.")
    print(summary.text(experiment.run(settings, flags.workdir)))
