"""docs/api.md lists what exists, and everything that a package exports or an example uses."""

import ast
import importlib
import inspect
import json
import pkgutil
import re

from doc_tools import CONFIGS, PAGES, ROOT, python_blocks

import gaitjax


def listed():
    """Each (module, name) in the page's tables, with the arguments that it is shown with."""
    tables = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("\n## Names")[2].partition("\n## ")[0]
    found, module = {}, None
    for first, names in re.findall(r"^\| (?:`([\w.]+)` )?\| (`.*?) \|", tables, re.M):
        module = first or module
        for name, arguments in re.findall(r"`(\w+)(.*?)`", names):
            found[module, name] = re.findall(r"\w+", arguments)
    return found


def used_in(code):
    """Each (module, name) of gaitjax's that some code imports, or reads from a module that it imports."""
    nodes, modules = list(ast.walk(ast.parse(code))), {"gaitjax": gaitjax}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "gaitjax":
            for alias in node.names:
                if inspect.ismodule(value := getattr(__import__(node.module, fromlist=[alias.name]), alias.name)):
                    modules[alias.asname or alias.name] = value
                else:
                    yield node.module, alias.name
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
            yield modules[node.value.id].__name__, node.attr


def test_every_listed_name_exists_and_takes_the_arguments_shown():
    assert ("gaitjax.images", "gei") in listed()
    for (module, name), arguments in listed().items():
        value = getattr(importlib.import_module(module), name)
        assert not arguments or list(inspect.signature(value).parameters)[: len(arguments)] == arguments, name


def test_every_name_that_a_package_exports_is_listed():
    packages = ["gaitjax", *(one.name for one in pkgutil.walk_packages(gaitjax.__path__, "gaitjax.") if one.ispkg)]
    exported = {(one, name) for one in packages for name in getattr(importlib.import_module(one), "__all__", ())}
    assert exported - listed().keys() == set()


def test_examples_notebooks_and_configs_use_only_listed_names():
    sources = [code for page in PAGES for code in python_blocks(page)] + [file.read_text() for file in CONFIGS]
    for file in ROOT.glob("notebooks/*.ipynb"):
        cells = json.loads(file.read_text(encoding="utf-8"))["cells"]
        sources.append("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    used = {name for code in sources for name in used_in(code)}
    assert ("gaitjax.stages", "cca") in used and used - listed().keys() == set()
