"""Imports point one way, from the command lines down to the arithmetic."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "gaitjax"
LAYERS = [
    {"main", "cli"},
    {"sweep"},
    {"experiment"},
    {"stages", "data", "evaluation"},
    {"models", "search", "images", "numerics"},
]


def imported(file):
    """The modules that a file may name, in a function too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_layer_reaches_a_higher_one_even_through_other_modules():
    uses = {}
    for file in PACKAGE.rglob("*.py"):
        names = {name.split(".")[1] for name in imported(file) if name.startswith("gaitjax.")}
        uses.setdefault(file.relative_to(PACKAGE).with_suffix("").parts[0], set()).update(names)
    assert set().union(*LAYERS) <= uses.keys()

    upward = []
    for depth, layer in enumerate(LAYERS):
        above, chains, seen = set().union(*LAYERS[:depth]), [[name] for name in layer], set(layer)
        for chain in chains:
            for name in sorted(uses.get(chain[-1], set()) - seen):
                seen.add(name)
                (upward if name in above else chains).append([*chain, name])
    assert [" -> ".join(chain) for chain in upward] == []
