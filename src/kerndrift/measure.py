"""The one way to boot: batches of requests in, records out."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.errors import InputError, WorkError
from kerndrift_analysis.records import FAILURES, Boot, Request

from . import catalog, machine, progress, targets
from .paths import cache_dir
from .plan import Lab
from .shelf import Shelf, key_of
from .targets import Outcome, Watch

# Rough shares of a boot's duration, for the estimate of the time left.
_WORK_OF_BOOTING = 30.0
_WORK_PER_MEGABYTE = 0.1


@dataclass(frozen=True)
class Measurer:
    folder: Path
    """Where the records go. A request whose record is there already is not booted again."""
    lab: Lab
    _held: ExitStack = field(default_factory=ExitStack)
    _targets: set[str] = field(default_factory=set)

    def __enter__(self) -> "Measurer":
        return self

    def __exit__(self, *error: object) -> None:
        """Give back the machines that its targets have held since their first boot."""
        self._held.close()

    def _hold(self, requests: Sequence[Request]) -> None:
        for name in sorted({request.variant.target for request in requests} - self._targets):
            self._held.enter_context(targets.held(name, self.lab, progress.say))
            self._targets.add(name)

    def measure(self, requests: Sequence[Request], title: str) -> list[Boot]:
        """Return a record for each request. Timed ones run alone, in the order given."""
        shelf = Shelf(self.folder)
        boots = {key_of(request): shelf.get(key_of(request)) for request in requests}
        wanted = [request for request in requests if not boots[key_of(request)]]
        self._hold(wanted)
        self._prepare(wanted)
        if not self.lab.fresh:
            for request in wanted:
                if outcome := _recall(request):
                    boots[key_of(request)] = shelf.put(key_of(request), outcome)
        missing = {key_of(r): r for r in wanted if not boots[key_of(r)]}.values()
        if known := len(boots) - len(missing):
            progress.say(f"{title}: {known} of {len(boots)} boots are known already")
        for exclusive in (True, False):
            batch = [r for r in missing if targets.get(r.variant.target).exclusive == exclusive]
            boots |= self._perform(batch, title, exclusive) if batch else {}
        return [boot for request in requests if (boot := boots[key_of(request)])]

    @contextmanager
    def _pool(self, exclusive: bool) -> Iterator[tuple[ThreadPoolExecutor, threading.Event]]:
        """Lend workers, whose boots end as soon as the block is left."""
        stop = threading.Event()
        workers = 1 if exclusive else self.lab.jobs or len(os.sched_getaffinity(0))
        held = (machine.alone if exclusive else machine.shared)(progress.say)
        with held, ThreadPoolExecutor(workers) as pool:
            try:
                yield pool, stop
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)

    def _prepare(self, requests: list[Request]) -> None:
        each = {(r.variant.target, r.variant.kernel): r for r in requests}.values()
        with self._pool(exclusive=False) as (pool, stop):
            for future in [
                pool.submit(
                    targets.get(r.variant.target).prepare, r, Watch(stop), progress.say_once
                )
                for r in each
            ]:
                future.result()

    def _perform(self, batch: list[Request], title: str, exclusive: bool) -> dict[str, Boot]:
        work = sum(sum(_work(request)) for request in batch)
        with (
            progress.follow(title, len(batch), work) as shown,
            self._pool(exclusive) as (pool, stop),
        ):
            futures = {pool.submit(self._boot, r, stop, shown): key_of(r) for r in batch}
            return {futures[future]: future.result() for future in as_completed(futures)}

    def _boot(self, request: Request, stop: threading.Event, shown: progress.Progress) -> Boot:
        steps = iter(_work(request))
        watch = Watch(stop, lambda: shown.advance(next(steps, 0)))
        outcome = targets.get(request.variant.target).perform(request, watch)
        _remember(request, outcome)
        boot = Shelf(self.folder).put(key_of(request), outcome)
        status = "" if boot.status == "ok" else f" {boot.status}"
        shown.advance(sum(steps), request.variant.name + status)
        return boot


def _work(request: Request) -> list[float]:
    """Return the work before each frame of a boot."""
    each = [
        _WORK_OF_BOOTING
        if b.external
        else 1 + b.size * b.memory_per_size / 1e6 * _WORK_PER_MEGABYTE
        for b in map(catalog.declared, request.benchmarks)
    ]
    return [_WORK_OF_BOOTING if request.variant.kernel else 0, *each]


def _counts() -> Shelf:
    return Shelf(cache_dir() / "counts")


def _recall(request: Request) -> Outcome | None:
    identity = targets.get(request.variant.target).identity(request)
    # A damaged entry is only a miss.
    with suppress(InputError, OSError):
        if identity and (boot := _counts().get(key_of(identity))):
            return _counts().with_artifacts(structs.replace(boot, request=request))
    return None


def _remember(request: Request, outcome: Outcome) -> None:
    boot = outcome.boot
    identity = targets.get(request.variant.target).identity(request)
    # A failure may be this machine's, such as a time-out under load, so it is never reused.
    if identity and boot.status == "ok" and all(r.status not in FAILURES for r in boot.benchmarks):
        with suppress(WorkError):
            _counts().put(key_of(identity), outcome)
