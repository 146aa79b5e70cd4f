"""The cache of programs: one folder for each set of files, named by its SHA-256."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from kerndrift_analysis.records import Program

from .. import store
from ..paths import cache_dir


def folder(program: Program) -> Path:
    return cache_dir() / "programs" / program.sha256


def has(program: Program) -> bool:
    return folder(program).is_dir()


def _mode(path: Path) -> int:
    """Return the kind of file, with permissions that do not depend on who made it."""
    mode = path.lstat().st_mode
    return stat.S_IFMT(mode) | (0o755 if mode & 0o100 else 0o644)


def describe(files: Mapping[str, Path]) -> Program:
    """Return the identity of these files, folders and links, each under its name."""
    whole, size = hashlib.sha256(), 0
    for name, path in sorted(files.items()):
        mode = _mode(path)
        content = str(path.readlink()) if stat.S_ISLNK(mode) else ""
        if stat.S_ISREG(mode):
            content, size = store.digest(path), size + path.stat().st_size
        whole.update(repr((name, mode, content)).encode())
    return Program(sha256=whole.hexdigest(), size=size)


def add(files: Mapping[str, Path]) -> Program:
    """Copy the files into the cache. Every folder on a name's way must be among them."""
    program = describe(files)
    if has(program):
        return program
    with store.scratch() as work:
        root = work / "root"
        root.mkdir()
        for name, path in sorted(files.items()):
            if stat.S_ISDIR(_mode(path)):
                (root / name).mkdir()
                continue
            shutil.copyfile(path, root / name, follow_symlinks=False)
            if not path.is_symlink():
                (root / name).chmod(stat.S_IMODE(_mode(path)))
        # Only the copy is trusted from here on: a build may be rewriting the original.
        program = describe({name: root / name for name in files})
        folder(program).parent.mkdir(exist_ok=True)
        try:
            root.rename(folder(program))
        except OSError:
            if not has(program):
                raise
    return program


def contents(program: Program) -> Iterator[tuple[str, tuple[bytes, int]]]:
    """Yield each name with its bytes and mode, a folder before what it holds."""
    root = folder(program)
    paths = (Path(at, name) for at, folders, names in os.walk(root) for name in folders + names)
    for path in sorted(paths):
        mode = _mode(path)
        data = os.fsencode(path.readlink()) if stat.S_ISLNK(mode) else b""
        yield str(path.relative_to(root)), (path.read_bytes() if stat.S_ISREG(mode) else data, mode)
