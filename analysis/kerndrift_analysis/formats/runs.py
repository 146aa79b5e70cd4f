"""Reading a run's folder."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from ..base.errors import InputError
from ..base.inputs import Unreadable
from . import stored
from .records import Boot, Kernel, Lock, Task, Variant

LOCK_NAME = "run.json"
BOOTS_FOLDER = "boots"
KCONFIGS_FOLDER = "kconfigs"
SOURCES_FOLDER = "sources"
TRACE_NAME = "trace.kdt"
_MOST_BOOTS = 100_000

_T = TypeVar("_T")


@dataclass(frozen=True)
class Run:
    lock: Lock
    boots: tuple[Boot, ...]
    folder: Path | None = None

    @cached_property
    def _by_variant(self) -> dict[str, list[Boot]]:
        """A boot without a request is of every variant, as a run of such has only one."""
        found: dict[str, list[Boot]] = {variant.name: [] for variant in self.lock.variants}
        for boot in self.boots:
            for name in [boot.request.variant.name] if boot.request else found:
                found.setdefault(name, []).append(boot)
        return found

    def boots_of(self, variant: Variant) -> tuple[Boot, ...]:
        return tuple(self._by_variant.get(variant.name, ()))

    def artifact(self, boot: Boot, kind: str) -> Path | None:
        if not self.folder or kind not in boot.artifacts:
            return None
        return self.folder / BOOTS_FOLDER / Path(boot.artifacts[kind]).name


def kconfig_path(folder: Path, kernel: Kernel) -> Path:
    name = f"{kernel.build.kconfig_sha256}.config" if kernel.build else f"{kernel.sha256}.config.gz"
    return folder / KCONFIGS_FOLDER / Path(name).name


def read_stored(path: Path, kind: type[_T]) -> _T:
    """Read one stored JSON file, or say in one line why it cannot be."""
    try:
        return stored.read(path, kind)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except Unreadable as error:
        raise InputError(
            f"{path} is not a kerndrift result: {error}. Name a run's folder or the output of "
            "kerndrift-bench --json; move a damaged file out of its run."
        ) from error


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} is damaged: {problem}. Restore it, or measure again.")


def _require_distinct(path: Path, what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise _damaged(path, f"it has {count} {what} named '{name}'")


def _read_lock(path: Path) -> Lock:
    lock = read_stored(path, Lock)
    if not lock.variants:
        raise _damaged(path, "it has no variants")
    _require_distinct(path, "variants", (variant.name for variant in lock.variants))
    _require_distinct(path, "benchmarks", (task.label for task in lock.benchmarks))
    checks = (check for v in lock.variants for config in v.configs for check in config.checks)
    for pattern in {pattern for check in checks for pattern in (check.matches, check.lacks)}:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise _damaged(path, f"the check '{pattern[:60]}' is no pattern: {error}") from error
    return lock


def _read_boots(files: list[Path], variants: int = 1) -> list[Boot]:
    """Read boots, and refuse those that are well-formed but would bend a verdict."""
    boots = []
    alike: dict[object, list[Boot]] = {}
    scales: dict[tuple[str, str, str], tuple[str, str, Path]] = {}
    for file in files:
        boot = read_stored(file, Boot)
        request = boot.request
        if not request and variants > 1:
            raise _damaged(file, "it has no request, to say which variant it measured")
        _require_distinct(file, "benchmarks", (result.label for result in boot.benchmarks))
        target = request.variant.target if request else ""
        for result in boot.benchmarks:
            counted = result.status == "ok" and result.events is not None
            if counted and "instructions" not in result.metrics:
                raise _damaged(file, f"{result.name} has events, but no instructions")
            for name, metric in result.metrics.items():
                own = metric.unit, metric.better, file
                unit, better, other = scales.setdefault((target, result.name, name), own)
                if unit != metric.unit or better != metric.better:
                    raise InputError(
                        f"{file} gives the {name} of {result.name} in {metric.unit}, "
                        f"{metric.better} being better, and {other} in {unit}, {better} being "
                        "better. Restore the one that was changed, or move it out."
                    )
        # A copy of a file is no further boot. Counted as one, it would narrow the intervals.
        others = alike.setdefault(request and (request.variant.name, request.seed), [])
        if boot not in others:
            others.append(boot)
            boots.append(boot)
    return boots


def _listed(folder: Path, pattern: str) -> list[Path]:
    if len(files := list(islice(folder.glob(pattern), _MOST_BOOTS + 1))) > _MOST_BOOTS:
        raise InputError(f"{folder} holds over the limit of {_MOST_BOOTS:,} boots. Move some out.")
    return sorted(files)


def load(path: Path) -> Run:
    """Read a run, or one or a folder of the files that `kerndrift-bench --json` prints."""
    if path.name == LOCK_NAME:
        path = path.parent
    if (path / LOCK_NAME).exists():
        lock = _read_lock(path / LOCK_NAME)
        files = _listed(path / BOOTS_FOLDER, "*.boot.json")
        return Run(lock, tuple(_read_boots(files, len(lock.variants))), path)
    files = _listed(path, "*.json") if path.is_dir() else [path]
    if not files:
        inner = sorted(path.glob(f"*/{LOCK_NAME}"))
        hint = f"Did you mean {inner[-1].parent}?" if inner else "Name the folder of a run."
        raise InputError(f"{path} holds no results. {hint}")
    return _loose(path, _read_boots(files))


def _loose(path: Path, boots: list[Boot]) -> Run:
    if len({(b.environment.build, b.environment.cmdline) for b in boots if b.environment}) > 1:
        raise InputError(f"{path} mixes results of several kernels. Give each a folder.")
    tasks = (Task.labelled(r.label) for boot in boots for r in boot.benchmarks)
    lock = Lock(
        variants=(Variant(name=str(path), target="local"),),
        benchmarks=tuple(dict.fromkeys(tasks)),
    )
    return Run(lock, tuple(msgspec.structs.replace(boot, request=None) for boot in boots))
