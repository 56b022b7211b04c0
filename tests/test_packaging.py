"""A wheel that is built from the source archive holds the whole library, and finds its configs with no checkout."""

import email
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import gaitjax

ROOT = Path(__file__).parents[1]
FOLDERS = "gaitjax", "configs", "benchmarks", "datasets", "docs", "notebooks", "tests"
FILES = "pyproject.toml", "requirements.txt", "MANIFEST.in", "README.md", "CHANGELOG.md", "LICENSE"
FIND_CONFIG = "from gaitjax import config; print(config.definitions('ou_isir')['__file__'])"


def python(code, folder, **variables):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found if not path.name.startswith(".")}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the unpacked `sdist` and `wheel`."""
    folder = tmp_path_factory.mktemp("built")
    source = folder / "source"  # a copy, because a build leaves files in its source, and packs those of an earlier one
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name)
    for name in FILES:
        shutil.copy(ROOT / name, source)
    python("from setuptools import build_meta; build_meta.build_sdist('..')", source)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder)
    sdist = (folder / f"gaitjax-{gaitjax.__version__}").rename(folder / "sdist")
    python("from setuptools import build_meta; build_meta.build_wheel('..')", sdist)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "wheel")
    return folder


def test_the_wheel_holds_every_module_config_and_template_and_nothing_else(built):
    configs = {f"configs/{name}" for name in files(built / "source" / "configs")}
    assert files(built / "wheel" / "gaitjax") == files(built / "source" / "gaitjax") | configs
    assert {path.name for path in (built / "wheel").iterdir()} == {
        "gaitjax",
        f"gaitjax-{gaitjax.__version__}.dist-info",
    }


def test_the_source_archive_holds_what_its_tests_read(built):
    for name in FOLDERS:
        assert files(built / "sdist" / name) == files(built / "source" / name)


def test_the_wheel_names_its_licence_command_and_requirements(built):
    (about,) = built.glob("wheel/*.dist-info")
    fields = email.message_from_string((about / "METADATA").read_text(encoding="utf-8"))
    assert fields["License-Expression"] == "Apache-2.0"
    assert (about / "licenses" / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert fields["Description-Content-Type"] == "text/markdown" and fields.get_payload().startswith("# gaitjax")
    assert "gaitjax = gaitjax.cli:main" in (about / "entry_points.txt").read_text()
    listed = set(map(Requirement, re.findall(r"^\w\S*", (ROOT / "requirements.txt").read_text(), re.M)))
    assert {need for need in map(Requirement, fields.get_all("Requires-Dist")) if not need.marker} == listed


def test_a_shipped_config_is_found_in_the_wheel(built, tmp_path):
    found = python(FIND_CONFIG, tmp_path, PYTHONPATH=str(built / "wheel"))
    assert Path(found) == built / "wheel" / "gaitjax" / "configs" / "ou_isir.py"
