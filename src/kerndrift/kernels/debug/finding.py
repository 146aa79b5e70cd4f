"""Where a kernel's debug information and its source are, by where the kernel came from."""

import functools
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kerndrift.host import cache
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import Options, store
from ..build import kbuild
from ..build.repo import GitError, open_repo
from . import debian, dwarf

_VMLINUX, _SOURCE = "vmlinux-debug", "source.zip"
# From arch/x86/boot/bzImage to the top of its build.
_DEEPEST = 4


def _has_lines(path: Path) -> bool:
    with suppress(OSError, ELFError), path.open("rb") as stream:
        return any(s.name.endswith("debug_line") for s in ELFFile(stream).iter_sections())
    return False


def _code(listing: str) -> set[tuple[str, str]]:
    """Those of __init come after the data, whose size a config that is built in changes."""
    every = re.findall(r"(?m)^(\w+) [tT] (\S+)$", listing)
    end = next((address for address, name in every if name == "_etext"), "g")
    return {(address, name) for address, name in every if address < end}


def _has_its_functions(vmlinux: Path, kernel: Kernel) -> bool:
    own = store.system_map(kernel) or store.kallsyms(kernel)
    return bool(own and _code(own.read_text(errors="replace")) <= _code(dwarf.functions(vmlinux)))


def _is_of(vmlinux: Path, kernel: Kernel) -> bool:
    """The ELF notes hold a hash of the whole build."""
    if image := store.fast_image(kernel):
        return kbuild.notes(image) == kbuild.notes(vmlinux)
    return _has_its_functions(vmlinux, kernel)


def _at_hand(kernel: Kernel) -> Iterator[Path]:
    yield store.image(kernel)
    if (origin := Path(kernel.origin)).is_absolute():
        yield from (folder / "vmlinux" for folder in (origin, *origin.parents[:_DEEPEST]))
    if kernel.build:
        with suppress(InputError):
            yield open_repo(kernel.build.repository).home / "output/vmlinux"
    yield Path(f"/usr/lib/debug/boot/vmlinux-{kernel.release}")
    yield Path(f"/usr/lib/debug/lib/modules/{kernel.release}/vmlinux")
    yield Path(f"/lib/modules/{kernel.release}/build/vmlinux")


def _made(kernel: Kernel, work: Path, options: Options) -> Path:
    if kernel.build:
        kbuild.with_debug_information(kernel, work / "vmlinux", options.say)
        if not _has_its_functions(work / "vmlinux", kernel):
            raise InputError(
                f"debug information changes the code of {kernel.name}. Measure a build that has "
                "it, with --fragment debug."
            )
        return work / "vmlinux"
    if not kernel.pinned.startswith("debian:"):
        raise InputError(
            f"cannot find debug information for {kernel.name}. Build it with CONFIG_DEBUG_INFO=y "
            "and name its build tree, or install its debug package."
        )
    if not _is_of(found := debian.vmlinux(kernel, work, options), kernel):
        raise InputError(
            f"Debian's debug package is of another build than {kernel.name}. Name another mirror."
        )
    return found


def _kept(
    kernel: Kernel, name: str, make: Callable[[Kernel, Path, Options], Path], options: Options
) -> Path:
    if not (path := store.folder(kernel) / name).is_file():
        with cache.scratch() as work:
            cache.publish([make(kernel, work, options).rename(work / name)], path.parent)
    return path


def vmlinux(kernel: Kernel, options: Options) -> Path:
    """Return an ELF with the kernel's code at the same addresses, and with its lines."""
    found = (path for path in _at_hand(kernel) if _has_lines(path) and _is_of(path, kernel))
    return next(found, None) or _kept(kernel, _VMLINUX, _made, options)


def _bytes_reader(kernel: Kernel, root: str, options: Options) -> Callable[[str], bytes]:
    if build := kernel.build:
        repo = open_repo(build.repository)
        return lambda file: repo.run("cat-file", "blob", f"{build.tree}:{file}")
    if kernel.pinned.startswith("debian:"):
        return zipfile.ZipFile(_kept(kernel, _SOURCE, debian.source, options)).read
    return lambda file: Path(root, file).read_bytes()


def reader(kernel: Kernel, root: str, options: Options) -> Callable[[str], list[str] | None]:
    """Return what gives the lines of a file in the tree. The compiler found that in `root`."""
    try:
        read = _bytes_reader(kernel, root, options)
    except (InputError, zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError) as error:
        options.say(f"Warning: the lines of {kernel.name} come without their text: {error}")
        return lambda file: None

    @functools.cache
    def lines(file: str) -> list[str] | None:
        with suppress(OSError, KeyError, GitError):
            return read(file).decode(errors="replace").split("\n")
        return None

    return lines
