"""Telling one state of gaitjax's code from another."""

import hashlib
from pathlib import Path


def source_digest(*parts: str) -> str:
    """Of the code in some modules or subpackages, to key what it has made: a checkout changes between releases."""
    root = Path(__file__).parent
    sources = sorted(file for part in parts for file in (*root.glob(f"{part}.py"), *root.glob(f"{part}/**/*.py")))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
