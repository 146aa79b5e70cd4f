"""A clean checkout, and kerndrift installed from it by pip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.tool import ROOT

NOT_SOURCE = (".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "build", "dist", "results")


def attempt(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        command,
        cwd=cwd,
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1200,
    )


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    def ignore(folder, names):
        unwanted = NOT_SOURCE if Path(folder) == ROOT else ["__pycache__"]
        return shutil.ignore_patterns(*unwanted)(folder, names)

    return shutil.copytree(ROOT, tmp_path / "dépôt, one", ignore=ignore)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def pip_install(what, home, **variables):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=home)
    pip = (sys.executable, "-m", "pip", "--python", home / "venv/bin/python")
    return attempt(*pip, "install", "--no-compile", what, cwd=home, **variables)


def installed(what, checkout, home):
    """Return the command, with the checkout gone so that nothing can lean on it."""
    done = pip_install(what, home)
    assert done.returncode == 0, done.stdout + done.stderr
    shutil.rmtree(checkout)
    return home / "venv/bin/kerndrift"
