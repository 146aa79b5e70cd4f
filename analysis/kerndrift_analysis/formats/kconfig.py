"""Kernel configs: reading them, and what differs between two."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from ..base import inputs
from ..base.errors import InputError

LARGEST = 4 * inputs.MIB
_LINE = re.compile(
    r"^[^\S\n]*+(?:(CONFIG_\w+)=(.*)|# (CONFIG_\w+) is not set[^\S\n]*+)$", re.MULTILINE
)
_NO_REMARK = re.compile(r"(?im)^[^\S\n]*+([^#\s]|#[^\S\n]*+CONFIG_).*")
_MISTYPED_VALUE = re.compile(r"(?i)[ymn][\s#;,].*|yes|no|true|false|on|off|\d+,\d+")
# Nobody writes the options that have no prompt, so only a resolved config has CONFIG_HAVE_.
_GENERATED = r"^(# Linux(/\S+| kernel version:) \d|# Automatically gen|CONFIG_HAVE_)"
# A generated config has no end mark, but its menus come in a fixed order. The last is "Library
# routines" before Linux 4.19 and "Kernel hacking" since. If a config has a line like the first
# of a pair, it is whole only with one like the second. The options stand in where comments were
# filtered out.
_LANDMARKS = (
    ("", "# Library routines|CONFIG_HAS_IOMEM=y"),
    ("# Kernel hacking", "# General setup"),
    ("# General setup", "# Library routines"),
    ("# General setup", "# Kernel hacking"),
    ("# end of General setup", "# end of Kernel hacking"),
    ("CONFIG_X86=y", "CONFIG_HAS_IOMEM=y"),
    ("CONFIG_X86=y", r"CONFIG_IO_DELAY_\w+=y"),
)
_WHOLE_LINE = re.compile(r'CONFIG_\w+=([^"].*|".*")|# CONFIG_\w+ is not set|#(?! CONFIG_).*|')
INCOMPLETE = "incomplete: it ends early, or lacks whole menus"
# Linux 6.9 put MITIGATION_ before these, and changed some of their names as well.
_RENAMED = {
    f"CONFIG_{old}": f"CONFIG_MITIGATION_{old.removeprefix('CPU_')}"
    for old in (
        *("RETPOLINE", "RETHUNK", "PAGE_TABLE_ISOLATION", "SLS", "CALL_DEPTH_TRACKING"),
        *("CPU_UNRET_ENTRY", "CPU_IBPB_ENTRY", "CPU_IBRS_ENTRY", "CPU_SRSO"),
    )
} | {
    "CONFIG_GDS_FORCE_MITIGATION": "CONFIG_MITIGATION_GDS_FORCE",
    "CONFIG_SPECULATION_MITIGATIONS": "CONFIG_CPU_MITIGATIONS",
    "CONFIG_CONTEXT_TRACKING_FORCE": "CONFIG_CONTEXT_TRACKING_USER_FORCE",
    "CONFIG_CGROUP_MEM_RES_CTLR": "CONFIG_MEMCG",
    "CONFIG_CGROUP_MEM_RES_CTLR_DISABLED": "CONFIG_MEMCG_DISABLED",
}
# Options that tend to reach the paths that the benchmarks take. They are listed first.
_LIKELY = re.compile(
    r"CC_VERSION|MITIGATION|HARDEN|RANDOMIZE|FREELIST|INIT_(ON|STACK)|ZERO_CALL|STACKPROTECTOR|"
    r"FORTIFY|_(DEBUG_(VM|LIST|SG|PREEMPT|MUTEXES|SPINLOCK|OBJECTS)|PREEMPT|NO_HZ|HZ=|SL[AU]B|"
    r"MEMCG|KASAN|LOCKDEP|PROVE|TRANSPARENT_HUGE|CONTEXT_TRACKING|PER_VMA|X86_KERNEL_IBT|AUDIT)"
)


class Change(Struct, frozen=True):
    option: str
    base: str | None
    new: str | None
    """None where that kernel does not have, or hides, the option."""


def read(path: Path) -> str:
    """Return the text of a config file, which may be compressed as /proc/config.gz is."""
    with inputs.reading(f"the Kconfig file {path}", "Name another"):
        data = inputs.content(path, LARGEST)
    text = inputs.text(data, errors="replace").replace("\xa0", " ")
    if not re.search(r"(?im)^[# \t]*+CONFIG_\w", text):
        raise InputError(
            f"{path} is not a Kconfig file. Name text with lines such as CONFIG_SMP=y."
        )
    # Taken as it stands, a Y would be neither on nor off.
    text = re.sub(r"(?m)=[ \t]*+([YMNymn])[ \t]*+$", lambda found: f"={found[1].lower()}", text)
    for found in _NO_REMARK.finditer(_without_torn_line(text)):
        if _is_mistyped(line := found[0].strip()):
            number = text.count("\n", 0, found.start()) + 1
            raise InputError(
                f"line {number} of {path} is no Kconfig setting: {line[:60]!r}. Write "
                "CONFIG_NAME=value, or '# CONFIG_NAME is not set'."
            )
    if not _LINE.search(text):
        raise InputError(f"{path} is not a Kconfig file: it sets nothing. Name another.")
    return text


def _is_mistyped(line: str) -> bool:
    if setting := _LINE.fullmatch(line):
        return bool(setting[1] and _MISTYPED_VALUE.fullmatch(setting[2].strip()))
    # Passed over as a comment, a mistyped "is not set" would leave the option on.
    return line[:1] not in ("", "#") or bool(re.match(r"(?i)#\s*CONFIG_.*not\s+set", line))


def is_generated(text: str) -> bool:
    """Tell the config that a build writes from a fragment or a defconfig."""
    return bool(re.search(_GENERATED, text, re.MULTILINE))


@functools.lru_cache(maxsize=2)
def is_incomplete(text: str) -> bool:
    """Tell whether a generated config was cut short, so that what it leaves out may be on."""

    def has(line: str) -> bool:
        return bool(re.search(rf"(?m)^[^\S\n]*+({line})[^\S\n]*+$", text))

    if not is_generated(text):
        return not _LINE.search(text)
    # From 4.19 to 5.1 the last menu has no end mark, but on x86 it ends with the unwinder.
    unwinder = has("CONFIG_X86=y") and has("CONFIG_GCC_VERSION=.*")
    return (
        not _WHOLE_LINE.fullmatch(text.rpartition("\n")[2].strip())
        or any((not sign or has(sign)) and not has(needed) for sign, needed in _LANDMARKS)
        or (unwinder and not has(r"CONFIG_UNWINDER_\w+=y"))
    )


def _without_torn_line(text: str) -> str:
    """Drop the line in which a config was cut: CONFIG_HZ=100 may have been 1000."""
    is_torn = not text.endswith("\n") and is_generated(text) and is_incomplete(text)
    return text.rpartition("\n")[0] + "\n" if is_torn else text


def by_current_name(text: str) -> dict[str, str]:
    return {_RENAMED.get(option, option): value for option, value in parse(text).items()}


def former_names(text: str) -> dict[str, str]:
    """Return the old names that this config uses, by today's."""
    return {_RENAMED[option]: option for option in parse(text) if option in _RENAMED}


def parse(text: str) -> dict[str, str]:
    """Return each option's value, which is `n` for one that is not set."""
    lines = _LINE.findall(_without_torn_line(text))
    return {on or off: value.rstrip() if on else "n" for on, value, off in lines}


def spellings(option: str) -> list[str]:
    """Return every name that an option has had, today's first."""
    today = _RENAMED.get(option, option)
    return [today, *(old for old, new in _RENAMED.items() if new == today)]


def differing(tables: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the options in which these images differ, the likeliest to cost something first."""

    def built_in(value: str | None) -> str | None:
        return None if value in ("n", "m") else value

    options = dict.fromkeys(option for table in tables for option in table)
    return sorted(
        (option for option in options if len({built_in(t.get(option)) for t in tables}) > 1),
        key=lambda option: (
            not _LIKELY.search(f"{option}=") or bool(re.search("_HA(VE|S)_", option)),
            any(option not in table for table in tables),
        ),
    )


def changes(base: str, new: str) -> list[Change]:
    """Return what differs in the two images, in the order of `differing`."""
    old, fresh = by_current_name(base), by_current_name(new)
    return [Change(name, old.get(name), fresh.get(name)) for name in differing([old, fresh])]
