"""How many bogo operations a counted stressor does.

Their cost may depend on how many came before, so every kernel of a comparison must do as many. One
boot chooses the number, and the cache keeps it for later runs.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.text import few
from kerndrift_analysis.formats.records import Lock, Request, Task, Variant

from .. import targets
from ..host import digests
from ..host.paths import cache_dir
from ..host.progress import say
from .executors import _boot

# For a stressor that no kernel could run. Its boots then say why.
_ANY = 1000
# In seconds. Each boot of the run then needs about as long, and has over twice that.
_PATIENCE = 120


class _Length(digests.Sealed, frozen=True, kw_only=True):
    operations: int


def _memo(task: Task) -> Path:
    assert task.program
    key = digests.key_of([task.program.origin, *task.program.options])
    return cache_dir() / "programs" / f"{key[:16]}.json"


def _known(task: Task) -> int:
    return found.operations if (found := digests.load(_memo(task), _Length)) else 0


def _choose(lock: Lock, variant: Variant, tasks: Sequence[Task]) -> dict[Path, str]:
    """Return why some of them cannot be counted, by their memos."""
    alone = {_memo(task): structs.replace(task, workers=0) for task in tasks}
    say(f"Choosing the length of {few([task.name for task in alone.values()], 'stressor')}, once.")
    settings = structs.replace(lock.settings, timeout=lock.settings.timeout or _PATIENCE)
    request = Request(variant=variant, benchmarks=(*alone.values(),), settings=settings, seed=0)
    targets.get(variant.target).prepare(request, targets.Watch(), say)
    boot, too_long = _boot.twice(lambda: _boot.perform(request, targets.Watch()), request).boot, {}
    for path, task in alone.items():
        result = boot.result(task.label)
        if result and (chosen := result.tallies.get("operations")):
            digests.save(path, _Length(operations=int(chosen)))
        elif result and result.status == "timed-out":
            too_long[path] = (
                f"a few bogo operations took over {settings.timeout:g} s under emulation. Give it "
                "less work with its options, raise --timeout, or use a timed target"
            )
    return too_long


def settled(lock: Lock, variants: Sequence[Variant]) -> Lock:
    """Give each stressor its size, if the variants are counted."""
    counted = [v for v in variants if targets.get(v.target).counts and not v.unavailable]
    stressors = [
        task
        for task in lock.benchmarks
        if counted and task.program and task.program.kind == "stressor" and not task.size
    ]
    too_long: dict[Path, str] = {}
    for variant in dict.fromkeys(counted[-1:] + counted[:1]):
        if unknown := [t for t in stressors if not (_known(t) or _memo(t) in too_long)]:
            too_long |= _choose(lock, variant, unknown)
    sized = {
        task: structs.replace(
            task,
            size=(_known(task) or _ANY) * (task.workers or 1),
            skipped=too_long.get(_memo(task), ""),
        )
        for task in stressors
    }
    return structs.replace(lock, benchmarks=tuple(sized.get(t, t) for t in lock.benchmarks))
