"""Target `local`: the kernel that this machine is running. A boot is a new process."""

import functools
import re
from collections.abc import Callable

from kerndrift_analysis.errors import WorkError
from kerndrift_analysis.records import Environment, Request, Settings, Variant

from .. import payload
from ..paths import binary
from . import Outcome, Watch, _process
from ._process import MemoryFile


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
        patience = _process.patience(request, 30, counted=False)
        with MemoryFile(payload.job(request)) as job, MemoryFile() as out, MemoryFile() as errors:
            command = self.command(request, job.path)
            ending = _process.follow(command, out, errors, [job], patience, watch, to_stdout=True)
        # Every boot after this one would be measured with the knob still set.
        if stuck := re.search(rb"cannot put back .*", ending.console):
            raise WorkError(stuck[0].decode(errors="replace"))
        return Outcome(_process.record(request, ending), {"console.log": ending.console})


TARGET = Local()


@functools.cache
def this_machine() -> Environment | None:
    variant = Variant(name="", target="local")
    nothing = Request(variant=variant, benchmarks=(), settings=Settings(), seed=0)
    return TARGET.perform(nothing, Watch()).boot.environment
