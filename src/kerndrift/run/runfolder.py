"""Starting a run in a folder, or finding it there to be resumed."""

import atexit
import gzip
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.base.text import shell_path
from kerndrift_analysis.formats.records import Lock, Program
from kerndrift_analysis.formats.runs import (
    BOOTS_FOLDER,
    KCONFIGS_FOLDER,
    LOCK_NAME,
    SOURCES_FOLDER,
    Run,
    kconfig_path,
    read_stored,
)

from ..host import cache, digests, locks, program_cache, progress
from ..kernels import Options, store
from ..spec import c_files
from ..spec.plan import Plan
from ..workloads import payload
from . import resolve, rounds
from .measure import Measurer

RESULTS = Path("results")
_reserved: list[Path] = []


def new_name() -> Path:
    """Make a folder under ./results that no other command has. If left empty, it goes again."""
    stamp = datetime.now().strftime("%Y-%m-%d-%H%M%S")
    with suppress(OSError):
        _reserve(RESULTS)
    for number in itertools.count(1):
        path = RESULTS / (f"{stamp}-{number}" if number > 1 else stamp)
        try:
            _reserve(path)
        except OSError:
            # Any other fault is for a command to report once it has something to write.
            if os.path.lexists(path):
                continue
        break
    return path


def _reserve(folder: Path) -> None:
    folder.mkdir(parents=True)
    _reserved.append(folder.absolute())


@atexit.register
def _release() -> None:
    for folder in reversed(_reserved):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Make `folder`, keep other commands out of it, and clear what a killed one left."""
    inner = [BOOTS_FOLDER, KCONFIGS_FOLDER]
    with locks.claimed(folder, inner, "Choose another with --out.") as ours:
        if not ours:
            raise InputError(
                f"another kerndrift is writing to {folder}. Wait for it, or choose another --out."
            )
        # Results in a kernel's work tree are no change to that kernel.
        if folder.parent == RESULTS and (
            RESULTS.absolute() in _reserved or list(RESULTS.iterdir()) == [folder]
        ):
            write_atomically(RESULTS / ".gitignore", b"*\n")
        yield


@contextmanager
def cached(home: Path) -> Iterator[Path]:
    """Lend a folder for results inside `home`, which is in the cache. Damage empties it."""
    with locks.cache_in_use():
        with cache.writing():
            home.mkdir(parents=True, exist_ok=True)
        with locks.locked(home), digests.guarded(home, ["results"], "measured"):
            yield home / "results"


def stored_lock(folder: Path, plan: Plan) -> Lock | None:
    """Return the lock of the run in `folder`, which must be of this plan and this binary."""
    if not (folder / LOCK_NAME).exists():
        return None
    lock, table = read_stored(folder / LOCK_NAME, Lock), plan.table()
    if differing := sorted(k for k in table | lock.plan if table.get(k) != lock.plan.get(k)):
        raise InputError(
            f"{folder} holds a run of a different plan: {', '.join(differing)} "
            f"differ{'s' * (len(differing) == 1)}. Repeat its command, or choose another --out."
        )
    if lock.binary_sha256 != payload.binary_sha256():
        raise InputError(
            f"the run in {folder} was made by another build of kerndrift-bench. "
            "Read it with kerndrift compare, or choose another --out."
        )
    return lock


def keep_kconfigs(lock: Lock, folder: Path) -> None:
    """Keep them in the run, which may be read where the cache does not have its kernels."""
    for kernel in {variant.kernel for variant in lock.variants}:
        if kernel and not kernel.failure and (text := store.kconfig(kernel)):
            # The run's own copy is older than whatever may have happened to one without a digest.
            if store.is_adopted(kernel) and kconfig_path(folder, kernel).exists():
                continue
            data = text.encode() if kernel.build else gzip.compress(text.encode(), 6, mtime=0)
            write_atomically(kconfig_path(folder, kernel), data)


def keep_sources(lock: Lock, folder: Path) -> None:
    """Keep the C files that were compiled for the run, each with its own headers."""
    for task in lock.benchmarks:
        if task.program and task.program.source:
            kept = program_cache.folder(Program(sha256=task.program.source)) / c_files.SOURCES
            name = task.declared.set if task.declared else task.name
            for path in kept.glob("*"):
                write_atomically(folder / SOURCES_FOLDER / name / path.name, path.read_bytes())


def run_plan(plan: Plan, folder: Path, options: Options, resolved: Lock | None = None) -> Run:
    """Start or resume a run. A caller that has `resolved` the plan's names passes that lock."""
    with locks.cache_in_use():
        return _run_plan(plan, folder, options, resolved)


def _run_plan(plan: Plan, folder: Path, options: Options, resolved: Lock | None) -> Run:
    lock = stored_lock(folder, plan)
    if lock:
        progress.say(f"Resuming the run in {folder}, with the kernels it began with.")
        resolve.restore(lock, plan, options)
    lock = lock or resolved or resolve.lock_plan(plan, options)
    with held(folder):
        if not (stored := stored_lock(folder, plan)):
            write_atomically(folder / LOCK_NAME, msgspec.json.format(msgspec.json.encode(lock)))
        # Boots are filed under their request's JSON, so a first run must see the very values that
        # a resumed one will read: 0 comes back as 0.0.
        lock = stored or read_stored(folder / LOCK_NAME, Lock)
        keep_kconfigs(lock, folder)
        keep_sources(lock, folder)
        measurer = Measurer(folder / BOOTS_FOLDER, plan.lab)
        try:
            with measurer:
                return rounds.complete(lock, plan, measurer, folder)
        except (KeyboardInterrupt, WorkError):
            progress.say(f"To finish this run, repeat the command with --out {shell_path(folder)}")
            raise
        except InputError:
            # The remedy is often another plan, which the lock of a run without boots would bar.
            if not stored and not measurer.folder.exists():
                (folder / LOCK_NAME).unlink()
            raise


def store_imported(run: Run, folder: Path) -> None:
    with held(folder):
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Choose a new folder with --out.")
        for number, boot in enumerate(run.boots):
            path = folder / BOOTS_FOLDER / f"{number:04}.boot.json"
            write_atomically(path, msgspec.json.encode(boot))
        # Last, so that an interrupted import is never read as a run.
        write_atomically(folder / LOCK_NAME, msgspec.json.format(msgspec.json.encode(run.lock)))
