"""Target `local`: the kernel that this machine is running. A boot is a new process."""

import functools
import re
from collections.abc import Callable, Sequence

from kerndrift_analysis.base.errors import WorkError
from kerndrift_analysis.formats.records import Environment, Request, Settings, Variant

from ..host.paths import binary
from ..workloads import payload
from . import Outcome, Watch
from .boot import process
from .boot.process import MemoryFile

MOST_AT_THE_TURNSTILE = 8
_TURNSTILE = MemoryFile()


def may_join(request: Request, others: Sequence[Request]) -> bool:
    """Return whether this boot can alternate with those, which a knob or a probe would reach."""
    return len(others) < MOST_AT_THE_TURNSTILE and all(
        one.variant.target == "local"
        and one.seed == request.seed
        and not one.variant.machine_wide()
        for one in (request, *others)
    )


class Local:
    metrics: tuple[str, ...] = ("time",)
    exclusive = True
    first_boots = 5
    most_boots = 20

    def prepare(self, request: Request, watch: Watch, say: Callable[[str], None]) -> None:
        binary("kerndrift-bench")

    def command(self, request: Request, job: str = "JOB") -> list[str]:
        return [str(binary("kerndrift-bench")), "--job", job]

    def identity(self, request: Request) -> object:
        return None

    def perform(self, request: Request, watch: Watch) -> Outcome:
        # The binary keeps its own time-outs. This one also covers its waits for the others.
        patience = process.patience(request, 30, counted=False)
        patience = [max(patience) * MOST_AT_THE_TURNSTILE]
        job = payload.job(request, turnstile=_TURNSTILE.fd)
        with MemoryFile(job) as file, MemoryFile() as out, MemoryFile() as errors:
            command, shared = self.command(request, file.path), [file, _TURNSTILE]
            ending = process.follow(command, out, errors, shared, patience, watch, to_stdout=True)
        # Every boot after this one would be measured with the knob still set.
        if stuck := re.search(rb"cannot put back .*", ending.console):
            raise WorkError(stuck[0].decode(errors="replace"))
        return Outcome(process.record(request, ending), {"console.log": ending.console})


TARGET = Local()


@functools.cache
def this_machine() -> Environment | None:
    variant = Variant(name="", target="local")
    nothing = Request(variant=variant, benchmarks=(), settings=Settings(), seed=0)
    return TARGET.perform(nothing, Watch()).boot.environment
