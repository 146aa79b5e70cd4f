"""Where the cache, the binaries and the data files are."""

import os
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import remedy_for

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = (_PACKAGE / "bin").is_dir()
_CHECKOUT = _PACKAGE.parent.parent


def cache_dir() -> Path:
    """Return the folder for downloads, builds and reusable counts. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kerndrift"


def data_dir(name: str) -> Path:
    """Return the shipped `configs` or `kernels` folder."""
    return (_PACKAGE / "data" if _INSTALLED else _CHECKOUT) / name


def binary(name: str) -> Path:
    """Return one of the programs that `make` builds. KERNDRIFT_PROGRAMS is searched first."""
    if (folder := os.environ.get("KERNDRIFT_PROGRAMS")) and Path(folder, name).is_file():
        return Path(folder, name).absolute()
    path = (_PACKAGE / "bin" if _INSTALLED else _CHECKOUT / "build") / name
    if not path.is_file():
        raise InputError(f"cannot find {path}. Run make in the checkout, or use ./run.sh.")
    return path


def include_dir() -> Path:
    """Return the folder of the headers that users' programs include."""
    return (_PACKAGE / "bin" if _INSTALLED else _CHECKOUT / "build") / "include"


def cannot_write(reason: str, path: Path | None = None) -> InputError:
    file = f", at {path}" if path else ""
    remedy = remedy_for(reason, "Make room there, or set XDG_CACHE_HOME to another folder")
    return InputError(f"cannot write to the cache {cache_dir()}{file}: {reason}. {remedy}.")


def slurm_node() -> str:
    """Return the name of the node whose job this is, or "" outside Slurm."""
    return os.environ.get("SLURMD_NODENAME", "")


def tethered(*command: str) -> list[str]:
    """Return a command that is killed when this process ends, in whatever way."""
    return [str(binary("kerndrift-tether")), str(os.getpid()), *command]
