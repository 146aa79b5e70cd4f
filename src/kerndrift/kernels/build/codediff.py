"""Which functions' machine code differs between two builds.

A patch's hunks would not do: a changed macro or inline function runs under its callers' names.
"""

import bisect
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

from kerndrift import x86
from kerndrift.host import cache
from kerndrift_analysis.formats.profiles import canonical
from kerndrift_analysis.formats.records import Kernel

from .. import image, store

_WORD = 2**64
_Key = tuple[str, int]
"""A name, and which of the symbols of that name it is."""


@dataclass(frozen=True)
class Code:
    addresses: list[int]
    keys: list[_Key]
    address_of: dict[_Key, int]
    functions: dict[_Key, bytes]

    def is_constant(self, address: int) -> bool:
        start, end = (self.address_of.get((f"__{e}_rodata", 0), 0) for e in ("start", "end"))
        return start <= address < end


def read(elf_path: Path, system_map: str) -> Code:
    rows = [line.split() for line in system_map.splitlines()]
    symbols = sorted((int(row[0], 16), row[2], row[1]) for row in rows if len(row) == 3)
    seen: Counter[str] = Counter()
    keys = []
    for _, name, _ in symbols:
        keys.append((name, seen[name]))
        seen[name] += 1
    addresses = [address for address, _, _ in symbols]
    with elf_path.open("rb") as stream:
        text = ELFFile(stream).get_section_by_name(".text")
        assert text
        start, code = text["sh_addr"], text.data()
    functions = {}
    for key, (address, name, kind) in zip(keys, symbols, strict=True):
        # Section boundaries and the padding before functions are symbols too.
        real = kind in "tTwW" and not re.match(r"__pfx_|_[se]?text$|__\w+_text_(start|end)$", name)
        if real and start <= address < start + len(code):
            after = bisect.bisect_right(addresses, address)
            end = addresses[after] if after < len(addresses) else start + len(code)
            functions[key] = code[address - start : end - start]
    return Code(addresses, keys, dict(zip(keys, addresses, strict=True)), functions)


def _same_thing(old: Code, new: Code, before: int, after: int) -> bool:
    """Return whether an address in each build points at the same function or variable."""
    if old.is_constant(before) and new.is_constant(after):
        return True  # Strings and tables have no names to go by.
    index = bisect.bisect_right(old.addresses, before)
    # The next symbol too: an address may be just before what it is used to reach.
    return 0 < index < len(old.keys) and any(
        after - before == new.address_of.get(key, -_WORD) - old.address_of[key]
        for key in old.keys[index - 1 : index + 1]
    )


def _only_moved(old: Code, new: Code, key: _Key) -> bool:
    """Return whether every differing byte is part of an address of something that has moved."""
    first, second = old.functions[key], new.functions[key]
    length = min(len(first), len(second))
    if first[length:].strip(x86.PADDING) or second[length:].strip(x86.PADDING):
        return False

    def is_address(at: int) -> bool:
        a, b = (int.from_bytes(f[at : at + 4], "little", signed=True) for f in (first, second))
        origins = [(old.address_of[key] + at + 4, new.address_of[key] + at + 4)]
        origins += [(0, 0), (x86.KERNEL_BASE, x86.KERNEL_BASE)]
        return any(_same_thing(old, new, (x + a) % _WORD, (y + b) % _WORD) for x, y in origins)

    explained = 0
    for at in (at for at in range(length) if first[at] != second[at]):
        if at >= explained:
            starts = range(min(at, length - 4), max(explained, at - 3) - 1, -1)
            start = next(filter(is_address, starts), None)
            if start is None:
                return False
            explained = start + 4
    return True


def changed(old: Code, new: Code) -> tuple[str, ...]:
    keys = old.functions.keys() ^ new.functions.keys()
    keys |= {
        key
        for key in old.functions.keys() & new.functions.keys()
        if old.functions[key] != new.functions[key] and not _only_moved(old, new, key)
    }
    return tuple(sorted({canonical(name) for name, _ in keys}))


def changed_functions(base: Kernel, new: Kernel) -> tuple[str, ...] | None:
    """Return None if a kernel has no symbols to go by."""
    codes = []
    for kernel in (base, new):
        if not (symbols := store.system_map(kernel)):
            return None
        with cache.scratch() as work:
            if not (elf := store.fast_image(kernel)):
                image.read(store.image(kernel), kernel.name, elf := work / "vmlinux")
            if not elf.exists():
                return None
            codes.append(read(elf, symbols.read_text()))
    return changed(*codes)
