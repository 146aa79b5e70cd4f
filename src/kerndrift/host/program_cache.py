"""The cache of programs: one folder for each set of files, named by its SHA-256."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from kerndrift_analysis.base.errors import WorkError
from kerndrift_analysis.formats.records import Program

from . import cache, digests, locks
from .paths import cache_dir


def folder(program: Program) -> Path:
    return cache_dir() / "programs" / program.sha256


def has(program: Program) -> bool:
    """Tell whether its files are all there, with the content and the modes that they had."""
    if not (re.fullmatch("[0-9a-f]{64}", program.sha256) and folder(program).is_dir()):
        return False
    with locks.locked(folder(program).parent):
        return _is_sound(program)


def _is_sound(program: Program) -> bool:
    found = describe(_files(program), digests.of_cached)
    if found.sha256 != program.sha256:
        digests.report(folder(program), "fetched or copied")
    return found.sha256 == program.sha256 and program.size in (0, found.size)


def _files(program: Program) -> dict[str, Path]:
    root = folder(program)
    paths = (Path(at, name) for at, folders, names in os.walk(root) for name in folders + names)
    return {str(path.relative_to(root)): path for path in sorted(paths)}


def _mode(path: Path) -> int:
    """Return the kind of file, with permissions that do not depend on who made it."""
    mode = path.lstat().st_mode
    return stat.S_IFMT(mode) | (0o755 if mode & 0o100 else 0o644)


def describe(files: Mapping[str, Path], digest: Callable[[Path], str] = digests.of_file) -> Program:
    """Return the identity of these files, folders and links, each under its name."""
    whole, size = hashlib.sha256(), 0
    for name, path in sorted(files.items()):
        mode = _mode(path)
        content = str(path.readlink()) if stat.S_ISLNK(mode) else ""
        if stat.S_ISREG(mode):
            content, size = digest(path), size + path.stat().st_size
        whole.update(repr((name, mode, content)).encode())
    return Program(sha256=whole.hexdigest(), size=size)


def add(files: Mapping[str, Path]) -> Program:
    """Copy the files into the cache. Every folder on a name's way must be among them."""
    program = describe(files)
    if has(program):
        return program
    with cache.scratch() as work:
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
        with locks.locked(folder(program).parent):
            # Another command may have been first, and be running its copy by now.
            if not (folder(program).is_dir() and _is_sound(program)):
                cache.replace_folder(root, folder(program))
    return program


def contents(program: Program) -> Iterator[tuple[str, tuple[bytes, int]]]:
    """Yield each name with its bytes and mode, a folder before what it holds."""
    if not has(program):
        raise WorkError(f"the cached {folder(program)} is gone or damaged. Repeat the command.")
    for name, path in _files(program).items():
        mode = _mode(path)
        data = os.fsencode(path.readlink()) if stat.S_ISLNK(mode) else b""
        yield name, (path.read_bytes() if stat.S_ISREG(mode) else data, mode)
