"""Running kerndrift as a user does, on real kernels, with a cache of the test's own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Options, sources
from kerndrift.kernels.sources import debian

ROOT = Path(__file__).resolve().parent.parent
PYTHONPATH = f"{ROOT / 'src'}:{ROOT / 'analysis'}"

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Tool:
    folder: Path
    env: dict

    def command(self, *arguments):
        return [sys.executable, "-m", "kerndrift", *map(str, arguments)]

    def __call__(self, *arguments, status=0, prefix=(), **env):
        done = subprocess.run(
            [*prefix, *self.command(*arguments)],
            cwd=self.folder,
            env=self.env | env,
            capture_output=True,
            text=True,
            timeout=3000,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, **options):
        """Return the one line with which bad input is refused."""
        done = self(*arguments, status=2, **options)
        (line,) = (line for line in done.stderr.splitlines() if line.startswith("kerndrift: "))
        assert not done.stdout and done.stderr.endswith(line + "\n")
        return line

    def boots(self, run):
        files = sorted((self.folder / run / "boots").glob("*.boot.json"))
        return [json.loads(path.read_text()) for path in files]


@pytest.fixture(scope="session")
def kernels():
    """The pinned names of the oldest and the newest Debian kernel, whichever those are today."""
    options = Options()
    lines = debian.lines(options)
    return [sources.resolve(f"debian:{line}", options)[0].pinned for line in (lines[0], lines[-1])]


@contextmanager
def own_cache():
    """Lend an environment with the user's downloads, but none of their counts or builds."""
    shared = cache_dir()
    shared.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=shared, prefix="test-") as home:
        Path(home, "kerndrift").mkdir()
        for name in ("kernels", "debian", "programs"):
            (shared / name).mkdir(exist_ok=True)
            Path(home, "kerndrift", name).symlink_to(shared / name)
        own = {"XDG_CACHE_HOME": home, "PYTHONPATH": PYTHONPATH, "COLUMNS": "80"}
        yield dict(os.environ) | own


@pytest.fixture
def kerndrift(tmp_path):
    with own_cache() as env:
        yield Tool(tmp_path, env)


@pytest.fixture
def faulty(kerndrift):
    """kerndrift with the benchmarks of tests/c/faulty_ops.c."""
    kerndrift.env["KERNDRIFT_PROGRAMS"] = str(ROOT / "build/tests")
    return kerndrift
