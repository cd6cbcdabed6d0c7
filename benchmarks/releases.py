"""An earlier release of skhv, imported beside this one to measure both in one run."""

import re
import subprocess
import sys
import tarfile
import tempfile
from argparse import ArgumentParser
from functools import cache
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType

CURRENT = "current"
COMMITS = {"0.1.0": "2457398", "0.2.0": "d46691a"}
_FOLDER = tempfile.TemporaryDirectory()


def add_option(options: ArgumentParser) -> None:
    """Let the command line choose the versions. Earlier ones need the git history."""
    versions = [CURRENT, *COMMITS]
    options.add_argument("--versions", nargs="+", choices=versions, default=versions)


@cache
def load(version: str) -> ModuleType:
    """Return the package as it was at a release, from the history of this clone."""
    if version == CURRENT:
        return import_module("skhv")
    name = "skhv_" + version.replace(".", "_")
    command = ["git", "archive", f"--prefix={name}/", f"{COMMITS[version]}:skhv"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(_FOLDER.name, filter="data")
    for path in Path(_FOLDER.name, name).rglob("*.py"):
        path.write_text(re.sub(r"\bskhv\b", name, path.read_text("utf-8")), "utf-8")
    sys.path.append(_FOLDER.name)
    return import_module(name)
