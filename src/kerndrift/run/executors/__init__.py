"""Where and when boots happen. An executor is a module here that defines `EXECUTOR`."""

from collections.abc import Sequence
from typing import Protocol

from kerndrift.spec.plan import Lab
from kerndrift_analysis.base import discovery
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Request

from ..boot_files import BootFiles


class Executor(Protocol):
    """Serves one run, and puts the record of each boot on its records."""

    def __init__(self, records: BootFiles, lab: Lab) -> None: ...

    @staticmethod
    def check(lab: Lab, target: str) -> None:
        """Raise InputError if it is plain already that this cannot work."""

    def prepare(self, requests: Sequence[Request]) -> None:
        """Get ready for these, and shelve the records that can be had without a boot."""

    def perform(self, batch: Sequence[Request], title: str, exclusive: bool) -> None:
        """Boot each. An exclusive batch runs in order, alone, on the run's one timing machine."""

    def close(self) -> None:
        """Leave nothing running and nothing held."""


def names() -> list[str]:
    return discovery.names(__name__)


def get(name: str) -> type[Executor]:
    if name not in names():
        hint = suggest(name, names(), f"The executors are {', '.join(names())}.")
        raise InputError(f"no executor is named '{name}'. {hint}")
    executor: type[Executor] = discovery.load(__name__, name).EXECUTOR
    return executor
