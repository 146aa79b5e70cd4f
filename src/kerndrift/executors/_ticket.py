"""What a run remembers of Slurm, beside its boots."""

import msgspec

from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import read_stored

from ..shelf import Shelf

NAME = "slurm.json"


class Ticket(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    token: str
    """Tells this run's jobs from those of an earlier run in the same place."""
    node: str = ""
    """Where its timed boots ran, and so where all further ones must."""


def read(shelf: Shelf) -> Ticket | None:
    path = shelf.folder / NAME
    return read_stored(path, Ticket) if path.exists() else None


def write(shelf: Shelf, ticket: Ticket) -> None:
    write_atomically(shelf.folder / NAME, msgspec.json.encode(ticket) + b"\n")
