"""Executor `slurm`: counts as a job array, and timed boots as one job that has a node alone."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import structs

from kerndrift import targets
from kerndrift.host import progress
from kerndrift.host.digests import key_of
from kerndrift.run.boot_files import BootFiles
from kerndrift.spec.plan import Lab
from kerndrift.targets import Outcome
from kerndrift.workloads import payload
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Boot, Request

from .. import Executor, _boot, _ticket
from . import builds, sbatch
from .arrays import Arrays, Batch
from .spool import BootItem, Item, Reply


class Slurm(Executor):
    here = False
    build_ahead = staticmethod(builds.compile_all)

    def __init__(self, records: BootFiles, lab: Lab) -> None:
        super().__init__(records, lab)
        self._qemus: set[str] = set()
        self._ticket = _ticket.read(records) or _ticket.Ticket(token=uuid.uuid4().hex)
        # With the path in their name, a copy of the folder leaves the original's jobs alone.
        self._arrays = Arrays(key_of([self._ticket.token, str(records.folder.resolve())]), lab)

    @staticmethod
    def check(lab: Lab, target: str) -> None:
        if targets.get(target).remote:
            raise InputError(
                f"Slurm cannot run target {target}, which is one machine outside its control. "
                "Leave out --executor slurm, or choose --target count, kvm or local."
            )
        sbatch.check(lab.sbatch)

    def close(self) -> None:
        self._arrays.close()
        # A run without boots may still change its plan, and is known by having no such folder.
        with suppress(OSError):
            if [path.name for path in self._records.folder.iterdir()] == [_ticket.NAME]:
                (self._records.folder / _ticket.NAME).unlink()
                self._records.folder.rmdir()

    def prepare(self, requests: Sequence[Request]) -> None:
        """Leave earlier counts to the nodes: which of them hold depends on each node's QEMU."""
        for target in {request.variant.target for request in requests}:
            self.check(self._lab, target)
        if not self._ticket.node and any(map(_boot.is_timed, requests)):
            earlier = (boot.request for boot in self._records.boots() if boot.request)
            if any(map(_boot.is_timed, earlier)):
                raise InputError(
                    "this run's timed boots were made without Slurm, and the rest must be on the "
                    "same machine. Use --executor local there, or choose another --out."
                )
        _ticket.write(self._records, self._ticket)

    def perform(self, batch: Sequence[Request], shown: progress.Progress, exclusive: bool) -> None:
        def show(request: Request, boot: Boot) -> None:
            shown.advance(sum(_boot.work(request)), _boot.label(request, boot))

        self._arrays.complete(self._batch(batch, exclusive, show))

    def _batch(
        self, batch: Sequence[Request], timed: bool, show: Callable[[Request, Boot], None]
    ) -> Batch:
        requests = {key_of(request): request for request in batch}

        def take(key: str, reply: Reply) -> bool:
            if not reply.boot or (timed and not self._is_timing_node(reply.node)):
                return False
            boot = structs.replace(reply.boot, request=requests[key])
            self._note_qemu(boot.qemu)
            show(requests[key], self._records.put(key, Outcome(boot, reply.artifacts)))
            return True

        binary = payload.binary_sha256()
        items: dict[str, Item] = {
            key: BootItem(key=key, request=request, fresh=self._lab.fresh, binary_sha256=binary)
            for key, request in requests.items()
        }
        if not timed:
            return Batch(items, take)
        return Batch(items, take, whole_nodes=True, timed=True, node=lambda: self._ticket.node)

    def _note_qemu(self, version: str) -> None:
        self._qemus |= {version} - {""}
        if len(self._qemus) > 1:
            progress.say_once(
                f"Warning: the nodes run QEMU {' and '.join(sorted(self._qemus))}, which may count "
                "differently. Install one version, or choose nodes with --sbatch."
            )

    def _is_timing_node(self, node: str) -> bool:
        """The first timed boot settles the node, which is on disk before that boot is."""
        if not self._ticket.node:
            self._ticket = structs.replace(self._ticket, node=node)
            _ticket.write(self._records, self._ticket)
        return node == self._ticket.node


EXECUTOR = Slurm
