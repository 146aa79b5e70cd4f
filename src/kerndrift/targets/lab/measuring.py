"""Running the payload on a lab machine, in a root of its own that is laid out as a guest's."""

import io
import os
import stat
import tarfile

from kerndrift.workloads import payload
from kerndrift_analysis.formats.records import Request

from .. import Outcome, Watch
from ..boot import process
from ..boot.process import MemoryFile
from .claim import Claim
from .connection import scripts

_SETTLE_SECONDS = 120
_KINDS = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFCHR: tarfile.CHRTYPE,
}


def archive(request: Request) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, entry in payload.carried(request).items():
            member = tarfile.TarInfo(name)
            member.type, member.mode = _KINDS[stat.S_IFMT(entry.mode)], stat.S_IMODE(entry.mode)
            member.devmajor, member.devminor = entry.device
            member.linkname = os.fsdecode(entry.data) if member.issym() else ""
            member.size = len(entry.data) if member.isreg() else 0
            tar.addfile(member, io.BytesIO(entry.data))
    return packed.getvalue()


def send(claim: Claim, request: Request) -> None:
    claim.run("store the benchmarks", "cat >$home/payload.tar", data=archive(request), seconds=1800)


def measure(claim: Claim, request: Request, boot_id: str, watch: Watch, seconds: float) -> Outcome:
    """Run what was sent. The claim is kept for `seconds` beyond that, for the way back."""
    first = _SETTLE_SECONDS + 60 + process.ATTACH_SECONDS * bool(request.variant.attach())
    patience = [first, *process.patience(request, 0, counted=False)[1:]]
    script = claim.guarded(scripts("measure"), boot_id, away=sum(patience) + seconds)
    command = claim.connection.command(*script, quiet=True)
    with MemoryFile() as out, MemoryFile() as errors:
        ending = process.follow(command, out, errors, [], patience, watch, to_stdout=True)
    return process.outcome(request, ending)
