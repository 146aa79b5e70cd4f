"""Put the C programs, the headers and the data where kerndrift.paths looks in a wheel."""

import os
import platform
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

_DATA = ("configs", "kernels")
_FOR_USERS_PROGRAMS = ("libkerndrift-trace.a", "include")


class WheelHook(BuildHookInterface[WheelBuilderConfig]):
    _work: TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It uses the checkout's own build/ and data.
            return
        root = Path(self.root)
        self._work = TemporaryDirectory(prefix="kerndrift-wheel-")
        included = build_data["force_include"]
        for program in _make(root, Path(self._work.name)):
            program.chmod(0o755)
            included[str(program)] = f"kerndrift/bin/{program.name}"
        for name in _FOR_USERS_PROGRAMS:
            included[str(Path(self._work.name, "build", name))] = f"kerndrift/bin/{name}"
        for name in _DATA:
            if (root / name).is_dir():
                included[str(root / name)] = f"kerndrift/data/{name}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._work:
            self._work.cleanup()


def _make(root: Path, work: Path) -> list[Path]:
    # make cannot take a BUILD with a space in it, so the sources come to the build folder.
    for entry in root.iterdir():
        if entry.name != "build":
            (work / entry.name).symlink_to(entry)
    # A newer compiler's warnings are no reason to refuse an installation.
    command = ["make", "--silent", f"-j{os.cpu_count() or 1}", "BUILD=build", "WERROR=", "all"]
    try:
        subprocess.run(command, cwd=work, stdin=subprocess.DEVNULL, check=True)
    except FileNotFoundError:
        raise SystemExit(_advice(root, "make is not installed")) from None
    except subprocess.CalledProcessError:
        raise SystemExit(_advice(root, "make failed, as shown above")) from None
    return sorted((work / "build").glob("kerndrift-*"))


def _advice(root: Path, problem: str) -> str:
    table = (root / "run.sh").read_text(encoding="utf-8")
    packages = " ".join(re.findall(r"^build +\S+ +(\S+)", table, re.MULTILINE)).replace(",", " ")
    return (
        f"cannot build kerndrift's C programs: {problem}. On Debian or Ubuntu, run: "
        f"sudo apt-get install {packages}. Elsewhere, ./run.sh --no-install in a checkout "
        "names the packages."
    )
