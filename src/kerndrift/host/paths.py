"""Where the cache, the binaries and the data files are."""

import os
from pathlib import Path

from kerndrift_analysis.base.errors import InputError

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
