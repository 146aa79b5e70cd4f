"""The cache of kernels: one folder per image, named by its SHA-256.

Looking a kernel up is on the path of every command, so what only adding needs is imported late.
"""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from kerndrift_analysis.errors import InputError
from kerndrift_analysis.records import Kernel

from .paths import cache_dir

_T = TypeVar("_T")
# No part starts with a dot, so no name leads out of the folder that it is unpacked in.
MODULE_FILE = (
    r"(?:[\w+-][\w.,+-]*/)*[\w+-][\w.,+-]*\.ko(?:\.(?:gz|xz|zst))?"
    r"|modules\.(?:order|builtin|builtin\.modinfo)"
)


class _Facts(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    release: str
    fast_image: str | None


class _Memo(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    sha256: str


def folder(kernel: Kernel) -> Path:
    """Return the kernel's folder. Whatever follows from the image alone may be kept there."""
    return cache_dir() / "kernels" / kernel.sha256


def has(kernel: Kernel) -> bool:
    return _facts(kernel) is not None


def image(kernel: Kernel) -> Path:
    """Return the file as it was given: a bzImage or an ELF vmlinux."""
    return folder(kernel) / "image"


def fast_image(kernel: Kernel) -> Path | None:
    """Return an ELF that QEMU boots through PVH, or None if only the bzImage boots."""
    facts = _facts(kernel)
    return _existing(folder(kernel) / facts.fast_image) if facts and facts.fast_image else None


def kconfig(kernel: Kernel) -> str | None:
    path = _existing(folder(kernel) / "config")
    return path.read_text(encoding="utf-8") if path else None


def system_map(kernel: Kernel) -> Path | None:
    return _existing(folder(kernel) / "System.map")


def modules(kernel: Kernel) -> Path | None:
    """Return a gzipped tar of what belongs in the kernel's folder under /lib/modules."""
    return _existing(folder(kernel) / "modules.tar.gz")


def has_modules_of(kernel: Kernel, source_sha256: str) -> bool:
    """Tell whether its modules, or its having none, were last taken from these packages."""
    return load(folder(kernel) / "modules.json", _Memo) == _Memo(sha256=source_sha256)


def add_modules(kernel: Kernel, files: Mapping[str, Path], source_sha256: str = "") -> None:
    """Store those of the files that a kernel needs, in place of any that it had."""
    import re
    import tarfile

    names = sorted(name for name in files if re.fullmatch(MODULE_FILE, name, re.ASCII))
    with scratch() as work:
        with tarfile.open(work / "modules.tar.gz", "w:gz", compresslevel=1) as tar:
            for name in names:
                member = tarfile.TarInfo(name)
                member.size = files[name].stat().st_size
                with files[name].open("rb") as stream:
                    tar.addfile(member, stream)
        (work / "modules.json").write_bytes(msgspec.json.encode(_Memo(sha256=source_sha256)))
        made = ["modules.tar.gz"] * bool(names) + ["modules.json"]
        publish([work / name for name in made], folder(kernel))


def files_under(root: Path) -> dict[str, Path]:
    """Return the files by name, without following links to folders, such as `build`."""
    paths = (Path(at, name) for at, _, names in os.walk(root) for name in names)
    return {str(path.relative_to(root)): path for path in paths if path.is_file()}


def find(sha256: str) -> Kernel | None:
    """Return the stored kernel with this hash. Its name is for the caller to fill in."""
    facts = _facts(Kernel(name="", sha256=sha256))
    return Kernel(name="", sha256=sha256, release=facts.release) if facts else None


def add(
    path: Path, *, label: str = "", kconfig: str | None = None, system_map: str | None = None
) -> Kernel:
    """Store the image at `path`, which errors call `label`. Return it as `find` does.

    A Kconfig or System.map that a stored image lacks is added to it; none is ever replaced.
    """
    import shutil

    from . import image as images

    label = label or str(path)
    offered = {"config": kconfig, "System.map": system_map}
    # Failing to read it must not pass for failing to write to the cache.
    path.open("rb").close()
    with scratch() as work:
        path = images.unwrapped(path, label, work)
        known = find(digest(path))
        if known and all((folder(known) / name).exists() for name in offered if offered[name]):
            return known
        # Only the copy is trusted from here on: a build may be rewriting the original.
        shutil.copyfile(path, work / "image")
        contents = images.read(work / "image", label, work / "vmlinux", system_map)
        if contents.is_elf and not contents.pvh:
            raise InputError(
                f"cannot boot {label}: this vmlinux has no PVH entry point. Build it with "
                "CONFIG_PVH=y, or run make bzImage and name arch/x86/boot/bzImage."
            )
        kernel = Kernel(name="", sha256=digest(work / "image"), release=contents.release)
        fast = None if not contents.pvh else "image" if contents.is_elf else "vmlinux"
        facts = _Facts(release=contents.release, fast_image=fast)
        (work / "kernel.json").write_bytes(msgspec.json.encode(facts))
        names = ["image", "vmlinux"] if fast == "vmlinux" else ["image"]
        texts = {"config": contents.kconfig or kconfig, "System.map": contents.system_map}
        for name, text in texts.items():
            if text and not (folder(kernel) / name).exists():
                (work / name).write_text(text, encoding="utf-8")
                names.append(name)
        # kernel.json comes last: until it is there, the kernel is not in the store.
        publish([work / name for name in [*names, "kernel.json"]], folder(kernel))
    return kernel


def recall(source_sha256: str) -> Kernel | None:
    """Return the kernel that came out of the download or packages with this hash."""
    memo = load(cache_dir() / "unpacked" / f"{source_sha256}.json", _Memo)
    return find(memo.sha256) if memo else None


def remember(source_sha256: str, kernel: Kernel) -> None:
    save(cache_dir() / "unpacked" / f"{source_sha256}.json", _Memo(sha256=kernel.sha256))


def digest(path: Path) -> str:
    import hashlib

    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def load(path: Path, kind: type[_T]) -> _T | None:
    """Read a JSON file of the cache. One that is damaged or of another format is absent."""
    try:
        value = msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None
    return value if getattr(value, "format", None) == 1 else None


def save(path: Path, value: msgspec.Struct) -> None:
    with scratch() as work:
        (work / path.name).write_bytes(msgspec.json.encode(value))
        publish([work / path.name], path.parent)


def publish(files: list[Path], destination: Path) -> None:
    """Move finished files from a scratch folder into `destination`, in order."""
    for path in files:
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    destination.mkdir(parents=True, exist_ok=True)
    for path in files:
        path.replace(destination / path.name)


@contextmanager
def scratch() -> Iterator[Path]:
    """Lend an empty folder on the cache's file system, and report failures to write there."""
    import shutil
    import tempfile

    root, here = cache_dir() / "scratch", f"{os.uname().nodename}@"
    with writing():
        root.mkdir(parents=True, exist_ok=True)
        lock = os.open(root, os.O_RDONLY)
        try:
            # Every borrower holds the lock shared. Whoever can have it alone therefore knows
            # that anything still here was left by a killed process.
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                pass
            else:
                for leftover in root.iterdir():
                    # On NFS, a folder's lock is seen only by the host that took it.
                    if leftover.name.startswith(here) or "@" not in leftover.name:
                        shutil.rmtree(leftover, ignore_errors=True)
            fcntl.flock(lock, fcntl.LOCK_SH)
            with tempfile.TemporaryDirectory(dir=root, prefix=here) as work:
                yield Path(work)
        finally:
            os.close(lock)


@contextmanager
def writing() -> Iterator[None]:
    """Turn a failure to write to the cache into one line."""
    try:
        yield
    except OSError as error:
        raise cannot_write(error.strerror or str(error)) from error


def cannot_write(reason: str) -> InputError:
    return InputError(
        f"cannot write to the cache {cache_dir()}: {reason}. "
        "Make room there, or set XDG_CACHE_HOME to another folder."
    )


def _facts(kernel: Kernel) -> _Facts | None:
    return load(folder(kernel) / "kernel.json", _Facts) if image(kernel).is_file() else None


def _existing(path: Path) -> Path | None:
    return path if path.is_file() else None
