"""Where and when boots happen. An executor is a module here that defines `EXECUTOR`."""

from collections.abc import Sequence

from kerndrift.host.progress import Progress
from kerndrift.kernels import Options
from kerndrift.spec.plan import Lab, Plan
from kerndrift_analysis.base import discovery
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Request

from ..boot_files import BootFiles


class Executor:
    """Serves one run, and stores the record of each boot."""

    here = True
    """Whether it boots on this very machine."""

    def __init__(self, records: BootFiles, lab: Lab) -> None:
        self._records, self._lab = records, lab

    @staticmethod
    def build_ahead(builds: list[tuple[str, Options]], plan: Plan, options: Options) -> None:
        """Compile these all at once if it can, so that resolving finds them in the cache."""

    @staticmethod
    def check(lab: Lab, target: str) -> None:
        """Raise InputError if it is plain already that this cannot work."""

    def prepare(self, requests: Sequence[Request]) -> None:
        """Get ready for these, and store the records that can be had without a boot."""

    def perform(self, batch: Sequence[Request], shown: Progress, exclusive: bool) -> None:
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
