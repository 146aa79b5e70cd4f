"""Target `ssh://HOST`: a lab machine, rebooted into each kernel once, timed."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel, Request

from ..host import cache
from ..kernels import Options, store
from ..spec.plan import Lab
from . import Outcome, Target, Watch
from .lab import address, localconfig
from .lab.connection import Connection
from .lab.visit import Visit, visit


@functools.cache
def _build_id(kernel: Kernel) -> str:
    """Return what tells this image from other builds of its release, or refuse the image."""
    from ..kernels import image

    with cache.scratch() as work:
        contents = image.read(store.image(kernel), kernel.name, work / "vmlinux")
    if contents.is_elf:
        raise InputError(
            f"{kernel.name} is a vmlinux, which a machine cannot boot. Name its bzImage."
        )
    # It becomes a folder's name there.
    if not re.fullmatch(r"\d[\w.+~-]*", kernel.release, re.ASCII):
        raise InputError(
            f"{kernel.name} calls itself {kernel.release!r}. Build it with a plainer LOCALVERSION."
        )
    return contents.build_id or ""


class Ssh(Target):
    remote = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._address = address.parse(name)
        self._visit: Visit | None = None

    def suited(self, options: Options, lab: Lab) -> Options:
        machine = localconfig.machine(self.name, lab)
        return replace(options, machine=machine, kconfig=machine.kconfig)

    @contextmanager
    def hold(self, lab: Lab) -> Iterator[None]:
        if self._visit:  # A search within a run would else wait for that run.
            yield
            return
        try:
            with visit(Connection(self._address, lab.ssh_config), lab) as self._visit:
                yield
        finally:
            self._visit = None

    def prepare(self, request: Request, watch: Watch, say: Callable[[str], None]) -> None:
        kernel = request.variant.kernel
        assert kernel
        if not _build_id(kernel):
            say(f"Warning: {kernel.name} has no build ID to prove which build of it runs.")
        if not store.modules(kernel) and "=m\n" in (store.kconfig(kernel) or "=m\n"):
            say(
                f"Warning: {kernel.name} comes without modules, so it boots only if the drivers of "
                f"{self._address.host} are built in. Name its package or its source to get them."
            )

    def command(self, request: Request) -> list[str]:
        once = f"boot once with: {request.variant.parameters() or 'its own parameters'}"
        return [*Connection(self._address).ssh(), f"kerndrift-bench --job JOB # after a {once}"]

    def perform(self, request: Request, watch: Watch) -> Outcome:
        assert self._visit and request.variant.kernel
        return self._visit.boot(request, _build_id(request.variant.kernel), watch)


TARGET = Ssh
