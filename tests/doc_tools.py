"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *(page for name in ("docs", "datasets", "notebooks") for page in sorted(ROOT.glob(f"{name}/*.md"))),
]
CONFIGS = sorted(ROOT.glob("configs/*.py"))

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
_PROGRAM = re.compile(
    r"(?:srun |\w+=\S+ )?(?:\.venv/bin/)?((?:gaitjax|python -m gaitjax\.main|python benchmarks/)\b.*)"
)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def python_blocks(page):
    return [code for language, code in _FENCED.findall(page.read_text(encoding="utf-8")) if language == "python"]


def commands(page):
    """The words of each command on a line of its own, in a page or in a config's docstring."""
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    lines = [line for language, code in _FENCED.findall(text) if language == "sh" for line in code.splitlines()]
    lines += re.findall(r"^ {4,}(\S.*)", _FENCED.sub("", text), re.M)
    if page.suffix == ".py":
        lines = [line.partition("  ")[0] for line in lines]  # a remark may follow
    found = (_PROGRAM.fullmatch(piece.strip()) for line in lines for piece in line.split("&&"))
    return [shlex.split(match[1], comments=True) for match in found if match]
