"""Which of the functions that a patch changed each benchmark ran."""

from collections.abc import Iterator

from ..base.text import first
from ..formats import profiles
from ..formats.profiles import canonical
from .sides import Side

_NAMED = 5


def _changed(base: Side, new: Side) -> tuple[str, ...] | None:
    changes = new.run.lock.changes if base.run is new.run else ()
    return next((c.functions for c in changes if {c.base, c.new} == {base.name, new.name}), None)


def exercised(base: Side, new: Side) -> dict[str, tuple[str, ...]]:
    """Return them by benchmark, for those benchmarks that have a profile."""
    changed = _changed(base, new)
    ran: dict[str, set[str]] = {}
    for side in (base, new) if changed is not None else ():
        for path in filter(None, (side.run.artifact(boot, "profile") for boot in side.boots)):
            for name, profile in profiles.read(path).items():
                own = {node.function for node in profile.nodes if node.in_kernel}
                ran.setdefault(name, set()).update(map(canonical, own))
    return {name: tuple(sorted(own.intersection(changed or ()))) for name, own in ran.items()}


def listed(functions: tuple[str, ...]) -> str:
    return first(functions, _NAMED)


def notes(base: Side, new: Side) -> Iterator[str]:
    changed = _changed(base, new)
    if changed is None:
        return
    if changed:
        hint = "" if new.counted else "; target count shows which benchmarks run them"
        yield f"the machine code differs in {listed(changed)}{hint}"
    else:
        yield (
            "no function's machine code differs. The change is to data, to start-up code, or to "
            "code that this Kconfig leaves out (see --kconfig)"
        )
