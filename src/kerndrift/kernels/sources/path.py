"""A path: a bzImage, a vmlinux, a build tree, a .deb, an .rpm or a folder of packages."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from kerndrift import x86
from kerndrift.host import cache, digests
from kerndrift.host.progress import say_once
from kerndrift_analysis.base import inputs
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Kernel

from .. import Options, archives, store
from . import _packages, source_names, split_checksum

_COMPRESSED = (".gz", ".xz", ".zst", ".bz2", ".lzma", ".lz4")
_LARGEST_TEXT = 128 * inputs.MIB
# Folders with nothing of the kernel proper, or with what the last steps of a build write.
_NOT_COMPILED = ("Documentation", "boot", "generated", "samples", "scripts", "tools", "usr")
# These hold no image or config, and some take minutes to decompress.
_IRRELEVANT = r"-(dbg|dbgsym|debuginfo|devel|headers|modules-extra|source)[-_]|\.src\.rpm$"


def resolve(name: str, options: Options) -> list[Kernel]:
    typed, checksum = split_checksum(name.removeprefix("path:"))
    if not typed:
        raise InputError("the kernel's name is empty. See kerndrift list kernels.")
    path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (Path's can raise)
    kernel = store.find(checksum) if checksum else None
    if kernel and store.is_adopted(kernel):
        # The file may have been rebuilt or removed since, which a pinned name outlives.
        with suppress(InputError, OSError, RuntimeError):
            _add(path.resolve(strict=True), typed, options)
    if kernel is None or (options.machine and not store.modules(kernel) and path.exists()):
        try:
            kernel = _add(path.resolve(strict=True), typed, options)
        except (FileNotFoundError, NotADirectoryError, RuntimeError) as error:
            raise InputError(f"cannot find the kernel {typed}. {_hint(typed, path)}") from error
        except OSError as error:
            denied = isinstance(error, PermissionError)
            remedy = "Run with sudo, or name the package file" if denied else "Name another kernel"
            raise InputError(
                f"cannot read {error.filename or typed}: {str(error.strerror).lower()}. "
                f"{remedy} instead."
            ) from error
    # What sha256sum prints for a wrapped image is not the kernel's identity, but will do too.
    if checksum not in (None, kernel.sha256) and not (
        path.is_file() and digests.of_file(path) == checksum
    ):
        raise InputError(
            f"the image in {typed} has changed: its checksum is {kernel.sha256}, not {checksum}. "
            "Restore it, or leave out #sha256= to use it as it is now."
        )
    origin = os.fsencode(path).decode(errors="replace")  # JSON cannot hold every file name.
    pinned = f"{origin}#sha256={kernel.sha256}"
    return [structs.replace(kernel, name=name, pinned=pinned, origin=origin)]


def _add(path: Path, label: str, options: Options) -> Kernel:
    if path.is_file():
        if path.suffix in (".deb", ".rpm") or archives.is_package(path):
            return _add_packages([path], label, options)
        return _add_image(path, label)
    if not path.is_dir():
        raise InputError(f"{label} is not a file or a folder. Copy the kernel to a file first.")
    if (path / x86.IMAGE).is_file() or (path / "vmlinux").is_file():
        image = _built_image(path, options)
        if newer := _newer_source(path, image):
            options.say(
                f"Warning: {newer} has changed since {image} was built. Run make there, or name "
                f"git:{label}@worktree."
            )
        return _add_image(image, str(Path(label, image.relative_to(path))))
    packages = sorted(p for p in path.iterdir() if p.suffix in (".deb", ".rpm") and p.is_file())
    if not packages:
        raise InputError(
            f"the folder {label} holds no {x86.IMAGE}, vmlinux, .deb or .rpm. "
            "Run make there if it is a kernel tree, or name the image itself."
        )
    # A real machine's drivers are among Ubuntu's extra modules.
    extra = [p for p in packages if options.machine and "-modules-extra" in p.name]
    relevant = [p for p in packages if not re.search(_IRRELEVANT, p.name)]
    return _add_packages(relevant + extra, label, options)


def _add_packages(packages: list[Path], label: str, options: Options) -> Kernel:
    for package in packages:
        archives.require_within_limit(package, label)
    # Hashing the packages takes a fraction of the time that unpacking them again would.
    key = hashlib.sha256("".join(map(digests.of_file, packages)).encode()).hexdigest()
    kernel = store.recall(key)
    if kernel is None:
        kernel = _packages.add(packages, label)
        store.remember(key, kernel)
    if options.machine:
        _packages.add_modules(kernel, packages, label, key)
    return kernel


def _add_image(image: Path, label: str) -> Kernel:
    plain = image.with_suffix("") if image.suffix in _COMPRESSED else image
    if plain.match(x86.IMAGE):
        folder, suffix = image.parents[3], ""
    elif plain.name.startswith(("vmlinux", "vmlinuz")):
        folder, suffix = image.parent, plain.name[len("vmlinux") :]
    else:
        return store.add(image, label=label)
    in_tree = plain.name in ("bzImage", "vmlinux")
    configs = (".config", "config") if in_tree else (f"config{suffix}",)
    return store.add(
        image,
        label=label,
        kconfig=_companion(folder, *configs),
        system_map=_companion(folder, f"System.map{suffix}"),
    )


def _built_image(tree: Path, options: Options) -> Path:
    """Return the tree's bzImage, unless a later `make vmlinux` has left it behind."""
    bzimage, vmlinux = tree / x86.IMAGE, tree / "vmlinux"
    if not bzimage.is_file():
        return vmlinux
    if not vmlinux.is_file() or vmlinux.stat().st_mtime <= bzimage.stat().st_mtime:
        return bzimage

    from .. import image

    # Copying a tree also reorders its times, so let the contents decide.
    with cache.scratch() as work:
        old, new = (image.read(p, str(p), work / "vmlinux").build_id for p in (bzimage, vmlinux))
    if old is None or old == new:
        return bzimage
    options.say(f"{bzimage} is from an earlier build than {vmlinux}, so the vmlinux is used.")
    return vmlinux


def _newer_source(tree: Path, image: Path) -> str | None:
    """Return a file that the image should have been rebuilt for, if there is one."""
    built = image.stat().st_mtime
    if (tree / ".config").is_file() and (tree / ".config").stat().st_mtime > built:
        return str(tree / ".config")
    # An O= folder links to its source.
    source = tree / "source" if (tree / "source").is_dir() else tree
    for folder, inner, names in os.walk(source):
        inner[:] = [name for name in inner if name[0] != "." and name not in _NOT_COMPILED]
        for name in names:
            if name.endswith((".c", ".h", ".S")) and name[0] != "." and ".mod." not in name:
                path = Path(folder, name)
                if path.lstat().st_mtime > built:
                    return str(path)
    return None


def _companion(folder: Path, *names: str) -> str | None:
    """Return the text of the first of these files that is there, compressed or not."""
    endings = ("", ".gz", ".xz", ".zst", ".bz2")
    for path in (folder / f"{name}{ending}" for name in names for ending in endings):
        # It may be absent, or for root's eyes only. The kernel boots without it.
        with suppress(OSError):
            try:
                data = inputs.content(path, _LARGEST_TEXT)
                return inputs.text(data, errors="replace")
            except inputs.Unreadable as error:
                say_once(f"Warning: {path} is left out: {error}.")
    return None


def _hint(typed: str, path: Path) -> str:
    general = "Name a file or a folder, or see kerndrift list kernels."
    prefix, colon, rest = typed.partition(":")
    if colon and prefix.isalpha():
        return suggest(prefix, source_names(), general).replace("'?", f":{rest}'?")
    if re.fullmatch(r"\d+(\.\d+)+|all", typed):
        return f"Did you mean 'debian:{typed}'?"
    try:
        return suggest(path.name, [sibling.name for sibling in path.parent.iterdir()], general)
    except OSError:
        return general
