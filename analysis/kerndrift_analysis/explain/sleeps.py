"""Where an operation's tasks slept while the guest had nothing to run."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ..base.groups import grouped
from ..formats.profiles import Profile, canonical

# What every sleep and every system call goes through.
_ON_EVERY_PATH = re.compile(
    r"__switch_to_asm|_*schedule|entry_SYSCALL_64|do_syscall_64|x64_sys_call|.*thunk.*"
)


class Sleep(Struct, frozen=True, kw_only=True):
    stack: tuple[str, ...]
    """The kernel's functions, from the one that slept out to the system call."""
    base: int
    new: int
    """In the guest's nanoseconds. A breakdown of one variant has the same figure in both."""


def _stacks(profile: Profile) -> Iterator[tuple[tuple[str, ...], int]]:
    for sleeper in (node for node in profile.nodes if node.waited):
        names, node = [], sleeper
        while node.in_kernel:
            names.append(canonical(node.function))
            if node.parent < 0:
                break
            node = profile.nodes[node.parent]
        telling = (name for name in names if not _ON_EVERY_PATH.fullmatch(name))
        yield tuple(dict.fromkeys(telling)) or ("[unknown]",), sleeper.waited


def sleeps(base: Profile, new: Profile) -> tuple[Sleep, ...]:
    """Return the largest change first. Kernels inline differently, so a stack's ends name it."""
    found = grouped(
        ((stack[0], stack[-1]), (waited, side, stack))
        for side, profile in enumerate((base, new))
        for stack, waited in _stacks(profile)
    )
    rows = (
        Sleep(
            stack=max(own)[2],
            base=sum(waited for waited, side, _ in own if not side),
            new=sum(waited for waited, side, _ in own if side),
        )
        for own in found.values()
    )
    return tuple(sorted(rows, key=lambda row: (-abs(row.new - row.base), -row.new)))
