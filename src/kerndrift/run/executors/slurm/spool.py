"""The folder in the cache through which orders reach Slurm's jobs and their replies come back.

Jobs never write to a run's folder. Only the driver does, so whatever a stray or repeated job
replies is counted once or not at all.
"""

import os
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.formats.records import Boot, Request

# An NFS client may believe for 60 s (acdirmax) that a file is not there.
LAG_SECONDS = 70.0
ATTEMPTS = 4
SHARING = (
    "Every node needs the cache and kerndrift itself at the same paths; see docs/lab/slurm.md."
)
_REPLY = ".reply"


class BootItem(Struct, frozen=True, kw_only=True, tag=True):
    key: str
    request: Request
    fresh: bool
    binary_sha256: str


class BuildItem(Struct, frozen=True, kw_only=True, tag=True):
    key: str
    label: str
    repository: tuple[str, str, str]
    """The fields of a Repo."""
    tree: str
    recipe: bytes
    compiler: str


Item = BootItem | BuildItem


class Order(Struct, frozen=True, kw_only=True):
    """What one job array does."""

    tasks: tuple[tuple[Item, ...], ...]
    """For each index of the array, the items to do one after the other."""
    timed: bool = False
    node: str = ""
    """The only node that may do them."""


class Reply(Struct, frozen=True, kw_only=True):
    """One file with all that came of an item, so that it is seen whole or not at all."""

    node: str
    boot: Boot | None = None
    artifacts: dict[str, bytes] = {}
    image: str = ""
    """The hash of the kernel that was built."""
    failed: bool = False
    """The kernel did not build, boot or finish a benchmark."""
    error: str = ""
    """Why this node cannot do such work at all."""
    notes: tuple[str, ...] = ()


def appears(path: Path, seconds: float = LAG_SECONDS) -> bool:
    """Wait for a file that another machine has written."""
    deadline = time.monotonic() + seconds
    while not path.exists():
        # Opening a folder makes NFS ask the server whether it has changed.
        for folder in reversed(path.parents):
            with suppress(OSError):
                os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True


@dataclass(frozen=True)
class Spool:
    folder: Path

    def place(self, order: Order) -> Path:
        # A name that was never used cannot be stale in any node's cache.
        path = self.folder / f"{uuid.uuid4().hex}.order"
        write_atomically(path, msgspec.msgpack.encode(order))
        return path

    def answered(self) -> set[str]:
        """Return the keys with a reply. On NFS a listing is fresher than a look-up."""
        return {path.stem for path in self.folder.iterdir() if path.suffix == _REPLY}

    def answer(self, key: str, reply: Reply) -> None:
        write_atomically(self.folder / f"{key}{_REPLY}", msgspec.msgpack.encode(reply))

    def reply(self, key: str) -> Reply | None:
        try:
            return msgspec.msgpack.decode((self.folder / f"{key}{_REPLY}").read_bytes(), type=Reply)
        except (OSError, msgspec.DecodeError):
            return None

    def discard(self, key: str) -> None:
        (self.folder / f"{key}{_REPLY}").unlink(missing_ok=True)
