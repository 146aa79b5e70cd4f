"""Where a variant runs. A target is a module here that defines `TARGET`."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Protocol

from kerndrift_analysis.base.errors import InputError, WorkError, suggest
from kerndrift_analysis.formats.records import Boot, Kernel, Request

from ..spec.plan import Lab

SSH = "ssh://"


class Stopped(Exception):
    """The run is being abandoned, so this boot says nothing about its kernel."""


class HostFault(WorkError):
    """This machine spoiled a boot, which so says nothing about its kernel and leaves no record."""


class QemuFailed(HostFault):
    """QEMU gave up by itself, as when it lacks memory or an accelerator."""


@dataclass(frozen=True)
class Watch:
    """A boot's link to whoever started it."""

    stop: threading.Event = field(default_factory=threading.Event)
    on_frame: Callable[[], None] = lambda: None
    on_trace: Callable[[bytes], object] | None = None
    """It gets the bytes of a trace file as they come."""

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped


@dataclass(frozen=True)
class Outcome:
    boot: Boot
    artifacts: dict[str, bytes]
    """By file name ending, such as `console.log`. The part before the dot is the kind."""


class Target(Protocol):
    metrics: tuple[str, ...]
    exclusive: bool
    """Whether a boot needs the machine alone, as any timed one does."""
    first_boots: int
    most_boots: int

    def prepare(self, request: Request, watch: Watch, say: Callable[[str], None]) -> None:
        """Do what the request's kernel needs once, or raise InputError."""

    def command(self, request: Request) -> list[str]:
        """Return what `perform` would run, for people to read."""

    def identity(self, request: Request) -> object:
        """Return plain data that determines the outcome, or None if chance has a part in it."""

    def perform(self, request: Request, watch: Watch) -> Outcome: ...


def names() -> list[str]:
    stems = sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))
    return [f"{SSH}HOST" if stem == "ssh" else stem for stem in stems]


def check_name(name: str) -> None:
    if name.startswith(SSH):
        from .lab import address

        address.parse(name)
    elif name not in (valid := ["auto", *names()]):
        hint = suggest(name, valid, f"The targets are {', '.join(valid)}.")
        raise InputError(f"no target is named '{name}'. {hint}")


def get(name: str) -> Target:
    check_name(name)
    if name.startswith(SSH):
        from . import ssh

        return ssh.target(name)
    target: Target = import_module(f"{__name__}.{name}").TARGET
    return target


def held(name: str, lab: Lab, say: Callable[[str], None]) -> AbstractContextManager[object]:
    """Keep a target for one run. Only one that has a machine to claim and clean up defines it."""
    hold = getattr(get(name), "hold", None)
    return hold(lab, say) if hold else nullcontext()


def choose(name: str, kernel: Kernel, say: Callable[[str], None], probe: bool = True) -> str:
    """Settle `auto`: kvm where a guest really boots with it, else count."""
    if name != "auto":
        return name
    from . import kvm

    problem = kvm.problem(kernel, say) if probe else kvm.known_problem()
    if problem:
        say(f"Target count, which measures instructions and not time: {problem}.")
    else:
        say("Target kvm." if problem == "" else "Target kvm, if a trial guest boots with it.")
    return "count" if problem else "kvm"
