"""Which of the label files and partitions that lie with some data are meant for it."""

import os
from pathlib import Path

from gaitjax.data.catalog import Reason, Skip, Walk
from gaitjax.data.conventions import OFFICIAL_PARTITIONS, PARTITION_FILE
from gaitjax.data.labels import LABEL_FILE, OFFICIAL_LABELS


def applicable(root: Path, dataset: str, walks: list[Walk], texts: list[Path], skipped: list[Skip]) -> list[str]:
    """The dataset's own lists, wherever they are, and the user's if they lie above every walk.

    IDs are small numbers in most datasets, so a list that was meant for other people would fit without a sign.
    """
    official = [
        (owner, name) for table in (OFFICIAL_LABELS, OFFICIAL_PARTITIONS) for owner in table for name in table[owner]
    ]
    own = [name for owner, name in official if owner == dataset]
    general = (LABEL_FILE, PARTITION_FILE)
    above_all = Path(os.path.commonpath([walk.path for walk in walks]))
    # Given the GEI folder, or one view's, the dataset's own lists lie beside it.
    found = [root.parent / name for name in own if (root.parent / name).is_file()]
    for path in texts:
        name = path.name.lower()
        if name in map(str.lower, own) or (name in general and above_all.is_relative_to(path.parent)):
            found.append(path)
        elif name in general or any(name == other.lower() for _, other in official):
            skipped.append(Skip(str(path), Reason.unused_list.name))
    return list(map(str, found))
