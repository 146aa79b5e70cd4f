"""A folder of boot records, each with its artifacts, under a key."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.formats.records import Boot
from kerndrift_analysis.formats.runs import read_stored

from ..targets import Outcome


@dataclass(frozen=True)
class BootFiles:
    folder: Path

    def get(self, key: str) -> Boot | None:
        path = self.folder / f"{key}.boot.json"
        return read_stored(path, Boot) if path.exists() else None

    def keys(self) -> set[str]:
        return {path.name.partition(".")[0] for path in self.folder.glob("*.boot.json")}

    def boots(self) -> Iterator[Boot]:
        return (read_stored(path, Boot) for path in self.folder.glob("*.boot.json"))

    def discard(self, key: str) -> None:
        """Remove the record first, so that one that exists is whole."""
        for path in (self.folder / f"{key}.boot.json", *self.folder.glob(f"{key}.*")):
            path.unlink(missing_ok=True)

    def put(self, key: str, outcome: Outcome) -> Boot:
        """Store the record last, so that one that exists is whole."""
        names = {}
        for ending, data in outcome.artifacts.items():
            if data or outcome.boot.status != "ok":
                names[ending.partition(".")[0]] = f"{key}.{ending}"
                write_atomically(self.folder / f"{key}.{ending}", data)
        boot = msgspec.structs.replace(outcome.boot, artifacts=names)
        write_atomically(self.folder / f"{key}.boot.json", msgspec.json.encode(boot) + b"\n")
        return boot
