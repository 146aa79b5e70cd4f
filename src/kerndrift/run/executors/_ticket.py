"""What a run remembers of Slurm, beside its boots."""

import msgspec

from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import read_stored

from ..boot_files import BootFiles

NAME = "slurm.json"


class Ticket(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    token: str
    """Tells this run's jobs from those of an earlier run in the same place."""
    node: str = ""
    """Where its timed boots ran, and so where all further ones must."""


def read(records: BootFiles) -> Ticket | None:
    path = records.folder / NAME
    return read_stored(path, Ticket) if path.exists() else None


def write(records: BootFiles, ticket: Ticket) -> None:
    write_atomically(records.folder / NAME, msgspec.json.encode(ticket) + b"\n")
