"""What a kernel image holds: its release, its ELF form, its Kconfig and its symbols."""

import io
import mmap
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kerndrift_analysis.base.errors import InputError

from .. import x86
from ..host.progress import say_once
from . import compression

LARGEST = 4 << 30
"""Of a vmlinux. With a distribution's debug information one has about a quarter of that."""
_LARGEST_BZIMAGE = 256 << 20
# A build appends its relocations, a megabyte or so, to the ELF that it compresses.
_AFTER_THE_ELF = 32 << 20
_HEAD = 0x300
_ELF = b"\x7fELF"
_BANNER = rb"Linux version (\d[!-~]*) \("
_XEN_ELFNOTE_PHYS32_ENTRY = 18
_OTHER_MACHINES = (
    (0x38, b"ARM\x64", "arm64"),
    (0x38, b"RSC\x05", "RISC-V"),
    (0x24, b"\x18\x28\x6f\x01", "32-bit Arm"),
    (0x04, b"zimg", "another architecture"),
)
_OTHER_FORMATS = (
    (0, b"07070", "an initramfs", "Name the vmlinuz that goes with it"),
    (0x101, b"ustar", "a tar archive", "Unpack it, and name its vmlinuz or its build tree"),
    (0, b"PK\3\4", "a zip archive", "Unpack it, and name its vmlinuz or its build tree"),
    (0, b"\x89LZO", "compressed with LZO", "Unpack it with lzop -d, or name the bzImage"),
    (0, b"#\n# Automatically gen", "a Kconfig file", "Name the image that was built from it"),
    (0, b"QFI\xfb", "a disk image", "Copy the vmlinuz out of its /boot, and name that"),
    (0, b"MZ", "an EFI program with no kernel in it", "Name the vmlinuz that it starts"),
)
_NOT_A_KERNEL = "{} is not an x86-64 Linux kernel. Name a bzImage, vmlinux, .deb or .rpm."
_UNBOOTABLE = (
    "{} is {}, which cannot be booted. Name arch/x86/boot/bzImage, or the vmlinux at the top of "
    "the build tree."
)
_TOO_LARGE = "{} is too large, over the limit of {} MiB. Name a build with less in it."
# The decompressor's error() prints this, in every version.
_DECOMPRESSOR = b" -- System halted"
_DAMAGED = "{} is truncated or damaged. Download or build it again."
_FOREIGN = "{} is built for {}, and only x86-64 kernels can be booted. Name an x86-64 build."


@dataclass(frozen=True, kw_only=True)
class Contents:
    release: str
    is_elf: bool = False
    """The file is a vmlinux, not a bzImage."""
    pvh: bool = False
    build_id: str | None = None
    kconfig: str | None = None
    system_map: str | None = None


def unwrapped(path: Path, label: str, work: Path) -> Path:
    """Return `path`, or the image that it wraps, written to `work`. Errors call it `label`."""
    if path.stat().st_size > LARGEST:
        raise InputError(_TOO_LARGE.format(label, LARGEST >> 20))
    if compression.is_compressed(_head(path)):
        with path.open("rb") as stream:
            path = _unpack(stream, work / "uncompressed", label)
    head = _head(path)
    if head.startswith(b"MZ") and not x86.is_bzimage(head):
        path = _from_unified_image(path, label, work / "linux")
    if x86.is_bzimage(_head(path)) and path.stat().st_size > _LARGEST_BZIMAGE:
        raise InputError(_TOO_LARGE.format(label, _LARGEST_BZIMAGE >> 20))
    return path


def read(path: Path, label: str, unpacked: Path, system_map: str | None = None) -> Contents:
    """Examine the image at `path`, which errors call `label`.

    The ELF inside a bzImage is written to `unpacked`. `system_map` is a candidate, returned
    only if it describes this very image.
    """
    head = _head(path)
    if head.startswith(_ELF):
        return _read_elf(path, label, system_map, is_elf=True)
    if not x86.is_bzimage(head):
        with path.open("rb") as stream:
            raise _refusal(stream.read(64 << 20), label)
    try:
        parts = x86.split_bzimage(path.read_bytes())
    except (EOFError, struct.error) as error:
        raise InputError(_DAMAGED.format(label)) from error
    if not parts:
        raise InputError(_FOREIGN.format(label, "32-bit x86"))
    release, payload = parts
    if compression.is_compressed(payload):
        _unpack(io.BytesIO(payload), unpacked, label)
    elif payload.startswith(_ELF):
        unpacked.write_bytes(payload)
    else:
        return Contents(release=release)
    return _read_elf(unpacked, label, system_map, is_elf=False)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD)


def _refusal(start: bytes, label: str) -> InputError:
    """Say what a file is that starts as neither an ELF nor a bzImage."""
    for offset, magic, machine in _OTHER_MACHINES:
        if start.startswith(magic, offset):
            return InputError(_FOREIGN.format(label, machine))
    for offset, magic, what, remedy in _OTHER_FORMATS:
        if start.startswith(magic, offset):
            return InputError(f"{label} is {what}, and not a kernel image. {remedy}.")
    if b"\0" in start and (_DECOMPRESSOR in start or re.search(_BANNER, start)):
        return InputError(_UNBOOTABLE.format(label, "a bare vmlinux.bin with no boot header"))
    return InputError(_NOT_A_KERNEL.format(label))


def _unpack(stream: IO[bytes], path: Path, label: str) -> Path:
    """Write the compressed image to `path`. Its header tells early on if it is none, or too big."""
    pieces = compression.unpack(stream)
    try:
        head = b""
        for piece in pieces:
            if len(head := head + piece) >= _HEAD:
                break
        room = _room_for(head, label)
        with path.open("wb") as target:
            target.write(head)
            for piece in pieces:
                if target.tell() + len(piece) > room:
                    raise InputError(_TOO_LARGE.format(f"{label}, once unpacked,", room >> 20))
                target.write(piece)
    except (EOFError, struct.error) as error:
        raise InputError(_DAMAGED.format(label)) from error
    return path


def _room_for(head: bytes, label: str) -> int:
    """Return how large an image that starts so can be."""
    if not head.startswith(_ELF):
        if x86.is_bzimage(head) or head.startswith(b"MZ"):
            return _LARGEST_BZIMAGE
        raise _refusal(head, label)
    # A linker puts the table of sections last.
    table, entry, entries = struct.unpack_from("<Q10xHH", head, 0x28)
    if head[4:6] != b"\2\1" or not table:
        return _LARGEST_BZIMAGE
    if table > LARGEST:
        raise InputError(_TOO_LARGE.format(f"{label}, once unpacked,", LARGEST >> 20))
    return int(table + entry * entries + _AFTER_THE_ELF)


def _from_unified_image(path: Path, label: str, target: Path) -> Path:
    """Take the section .linux out of a unified kernel image. Return `path` if it has none."""
    import pefile

    try:
        with pefile.PE(str(path), fast_load=True) as program:
            named = [(section.Name.rstrip(b"\0"), section) for section in program.sections]
            kernels = [section for name, section in named if name == b".linux"]
            if not kernels:
                if any(name in (b".osrel", b".uname") for name, _ in named):
                    raise InputError(_DAMAGED.format(label))
                return path
            if len(kernels) > 1:
                raise InputError(
                    f"{label} is a unified kernel image with {len(kernels)} kernels, for several "
                    "profiles. Name the vmlinuz of one."
                )
            size = kernels[0].Misc_VirtualSize
            if min(size, kernels[0].SizeOfRawData) > _LARGEST_BZIMAGE:
                raise InputError(_TOO_LARGE.format(label, _LARGEST_BZIMAGE >> 20))
            target.write_bytes(kernels[0].get_data()[:size])
            own = [s.get_data(length=4096) for name, s in named if name == b".cmdline"]
    except pefile.PEFormatError:
        return path
    # Without a word, its mitigations=off would seem to have been measured.
    if parameters := b"".join(own[:1]).partition(b"\0")[0].decode(errors="replace").strip():
        say_once(
            f"Only the kernel of {label} is used. Give --cmdline any of its own boot parameters "
            f"that matter: {parameters}"
        )
    return target


def _read_elf(path: Path, label: str, system_map: str | None, *, is_elf: bool) -> Contents:
    # Mapped, not read: with debug information a vmlinux can pass a gigabyte.
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        try:
            elf: Any = ELFFile(stream)
            if elf["e_machine"] != "EM_X86_64":
                raise InputError(_FOREIGN.format(label, elf.get_machine_arch()))
            loads = list(elf.iter_segments("PT_LOAD"))
            if any(load["p_offset"] + load["p_filesz"] > len(data) for load in loads):
                raise EOFError
            banner = re.search(_BANNER, data)
            if banner is None and data.find(_DECOMPRESSOR) >= 0:
                raise InputError(_UNBOOTABLE.format(label, "only the kernel's decompressor"))
            if banner is None:
                raise InputError(_NOT_A_KERNEL.format(label))
            notes = {
                (note["n_name"], note["n_type"]): note["n_desc"]
                for segment in elf.iter_segments("PT_NOTE")
                for note in segment.iter_notes()
            }
            if system_map is None or not _describes(system_map, elf, data):
                system_map = _symbol_table(elf)
        except (ELFError, EOFError, ValueError, struct.error) as error:
            raise InputError(_DAMAGED.format(label)) from error
        return Contents(
            release=banner[1].decode(),
            is_elf=is_elf,
            pvh=("Xen", _XEN_ELFNOTE_PHYS32_ENTRY) in notes,
            build_id=notes.get(("GNU", "NT_GNU_BUILD_ID")),
            kconfig=_embedded_kconfig(data),
            system_map=system_map,
        )


def _embedded_kconfig(data: mmap.mmap) -> str | None:
    start = data.find(b"IKCFG_ST\x1f\x8b")
    if start < 0:
        return None
    unpacker = zlib.decompressobj(wbits=31)
    try:
        text = unpacker.decompress(data[start + 8 : start + (1 << 20)], 4 << 20)
    except zlib.error:
        return None
    return text.decode(errors="replace") if unpacker.eof else None


def _describes(system_map: str, elf: Any, data: mmap.mmap) -> bool:
    """Tell whether the image holds what `system_map` says, where it says."""
    rows = re.findall(r"^([0-9a-f]{16}) \S (\S+)", system_map, re.MULTILINE)
    addresses = {name: int(address, 16) for address, name in rows}

    def at(symbol: str, size: int) -> bytes:
        offset = next(elf.address_offsets(addresses.get(symbol, -1), size), None)
        return b"" if offset is None else data[offset : offset + size]

    if at("linux_banner", 14) != b"Linux version ":
        return False
    # A small rebuild leaves the banner in place but moves code. The system call table points
    # all over the code, so its entries then miss the map's symbols.
    entries = struct.iter_unpack("<Q", at("sys_call_table", 256 * 8))
    return {entry for (entry,) in entries} <= {int(address, 16) for address, _ in rows}


def _symbol_table(elf: Any) -> str | None:
    """Return the ELF's own symbols in System.map's format, if it is not stripped."""
    table = elf.get_section_by_name(".symtab")
    if table is None:
        return None
    names = elf.get_section(table["sh_link"]).data()
    allocated, executable = 2, 4
    letters = {
        index: "t" if section["sh_flags"] & executable else "d"
        for index, section in enumerate(elf.iter_sections())
        if section["sh_flags"] & allocated
    }
    rows = []
    # pyelftools takes many seconds over a kernel's 100,000 and more symbols.
    for start, info, _, section, address, _ in struct.iter_unpack("<IBBHQQ", table.data()):
        name = names[start : names.index(0, start)].decode(errors="replace")
        if name and section in letters:
            letter = letters[section].upper() if info >> 4 else letters[section]
            rows.append(f"{address:016x} {letter} {name}\n")
    return "".join(sorted(rows)) or None
