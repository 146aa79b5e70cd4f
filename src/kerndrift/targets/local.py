"""Target `local`: the kernel that this machine is running. A boot is a new process."""

import functools
import re

from kerndrift_analysis.base.errors import WorkError
from kerndrift_analysis.formats.records import Environment, Request

from ..host.paths import binary
from ..workloads import payload
from . import Outcome, Target, Watch, get, trial
from .boot import process
from .boot.process import MemoryFile

_TURNSTILE = MemoryFile()


class Local(Target):
    boots_kernels = False
    company = 8

    def command(self, request: Request, job: str = "JOB") -> list[str]:
        return [str(binary("kerndrift-bench")), "--job", job]

    def perform(self, request: Request, watch: Watch) -> Outcome:
        # The binary keeps its own time-outs. This one also covers its waits for the others.
        patience = process.patience(request, 30, counted=False)
        patience = [max(patience) * self.company]
        job = payload.job(request, turnstile=_TURNSTILE.fd)
        with MemoryFile(job) as file, MemoryFile() as out, MemoryFile() as errors:
            command, shared = self.command(request, file.path), [file, _TURNSTILE]
            ending = process.follow(command, out, errors, shared, patience, watch, to_stdout=True)
        # Every boot after this one would be measured with the knob still set.
        if stuck := re.search(rb"cannot put back .*", ending.console):
            raise WorkError(stuck[0].decode(errors="replace"))
        return process.outcome(request, ending)


TARGET = Local


@functools.cache
def this_machine() -> Environment | None:
    return get("local").perform(trial("local", None), Watch()).boot.environment
