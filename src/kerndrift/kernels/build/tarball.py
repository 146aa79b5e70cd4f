"""Turning a source tarball into a git repository, so that it builds and patches like any other."""

import lzma
import os
import subprocess
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from kerndrift_analysis.base.errors import InputError

from .repo import environment

BRANCH = "main"


def import_into(repository: Path, tarball: Path, title: str) -> None:
    """Make a bare repository with one commit, the same for the same tarball.

    Nothing is unpacked, so no member can write anywhere; git refuses odd paths at check-out.
    """
    try:
        _import(repository, tarball, title)
    except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(
            f"cannot import {title}: its tarball is damaged ({error}). Download it again."
        ) from error


def _files(archive: tarfile.TarFile) -> Iterator[tuple[str, int, bytes]]:
    """Yield each file's name below the top folder, its mode for git, and its content."""
    for member in archive:
        path = PurePosixPath(member.name)
        if path.is_absolute() or ".." in path.parts:
            raise tarfile.TarError(f"{member.name} lies outside it")
        name = "/".join(path.parts[1:])
        if member.issym():
            yield name, 0o120000, os.fsencode(member.linkname)
            continue
        try:
            content = archive.extractfile(member)
        except (KeyError, RecursionError) as error:
            raise tarfile.TarError(f"{member.name} is a link to no file in it") from error
        if content:
            yield name, 0o100755 if member.mode & 0o100 else 0o100644, content.read()


def _import(repository: Path, tarball: Path, title: str) -> None:
    env = environment() | {"GIT_CONFIG_GLOBAL": os.devnull}
    init = ["git", "init", "--quiet", "--bare", "--template=", "-b", BRANCH, str(repository)]
    subprocess.run(init, check=True, env=env)
    importing = ["git", "-C", str(repository), "-c", "pack.compression=1", "fast-import"]
    with (
        subprocess.Popen(
            [*importing, "--quiet", "--done", "--depth=0"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env,
            restore_signals=False,  # Past ulimit -f, git then names the file instead of dying.
        ) as git,
        tarfile.open(tarball, "r:*") as archive,
    ):
        assert git.stdin and git.stderr
        try:
            git.stdin.write(
                f"commit refs/heads/{BRANCH}\ncommitter kerndrift <> 1577836800 +0000\n"
                f"data {len(title.encode())}\n{title}\n".encode()
            )
            for name, mode, data in _files(archive):
                quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(name))
                git.stdin.write(f'M {mode:o} inline "{quoted}"\ndata {len(data)}\n'.encode())
                git.stdin.write(data)
            git.stdin.write(b"done\n")
            git.stdin.close()
        except BrokenPipeError:
            pass  # git says why.
        problem = git.stderr.read().decode(errors="replace").partition("\n")[0]
        if git.wait():
            raise InputError(f"cannot import {title}: {problem}. Make room in the cache.")
