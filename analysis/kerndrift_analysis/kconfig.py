"""Kernel configs: reading them, and what differs between two."""

import gzip
import re
import zlib
from pathlib import Path

from msgspec import Struct

from .errors import InputError

_LARGEST = 4 << 20
_LINE = re.compile(r"^\s*(?:(CONFIG_\w+)=(.*?)|# (CONFIG_\w+) is not set)\s*$", re.MULTILINE)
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
    """Return the text of a config file, which may be gzipped as /proc/config.gz is."""
    try:
        with path.open("rb") as stream:
            zipped = stream.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=stream) if zipped else stream).read(_LARGEST + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged"
        raise InputError(f"cannot read the Kconfig file {path}: {reason}. Name another.") from error
    text = re.sub("\r\n?", "\n", data.decode("utf-8-sig", errors="replace")).replace("\xa0", " ")
    if len(data) > _LARGEST or not _LINE.search(text):
        raise InputError(
            f"{path} is not a Kconfig file. Name UTF-8 text of up to 4 MiB, with lines such as "
            "CONFIG_SMP=y."
        )
    for number, line in enumerate(text.splitlines(), 1):
        # Passed over as a comment, a mistyped "is not set" would leave the option on.
        is_comment = line.strip()[:1] in ("", "#") and not re.match(
            r"\s*#\s*CONFIG_.*not set", line
        )
        if not is_comment and not _LINE.fullmatch(line):
            raise InputError(
                f"line {number} of {path} is no Kconfig setting: {line[:60]!r}. Write "
                "CONFIG_NAME=value, or '# CONFIG_NAME is not set'."
            )
    return text


def by_current_name(text: str) -> dict[str, str]:
    return {_RENAMED.get(option, option): value for option, value in parse(text).items()}


def former_names(text: str) -> dict[str, str]:
    """Return the old names that this config uses, by today's."""
    return {_RENAMED[option]: option for option in parse(text) if option in _RENAMED}


def parse(text: str) -> dict[str, str]:
    """Return each option's value, which is `n` for one that is not set."""
    return {on or off: value if on else "n" for on, value, off in _LINE.findall(text)}


def spellings(option: str) -> list[str]:
    """Return every name that an option has had, today's first."""
    today = _RENAMED.get(option, option)
    return [today, *(old for old, new in _RENAMED.items() if new == today)]


def changes(base: str, new: str) -> list[Change]:
    """Return what differs in the two images, the options likeliest to cost something first."""
    old, fresh = by_current_name(base), by_current_name(new)

    def built_in(value: str | None) -> str | None:
        return None if value in ("n", "m") else value

    found = [
        Change(option, old.get(option), fresh.get(option))
        for option in old | fresh
        if built_in(old.get(option)) != built_in(fresh.get(option))
    ]
    return sorted(
        found,
        key=lambda change: (
            not _LIKELY.search(f"{change.option}=") or bool(re.search("_HA(VE|S)_", change.option)),
            None in (change.base, change.new),
        ),
    )
