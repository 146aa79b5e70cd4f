"""The one way to boot: batches of requests in, records out."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from kerndrift_analysis.formats.records import Boot, Request

from ..host import progress
from ..host.digests import key_of
from ..spec.plan import Lab
from . import executors
from .boot_files import BootFiles
from .executors import _boot


class Measurer:
    def __init__(self, folder: Path, lab: Lab) -> None:
        """Records go to `folder`. A request whose record is there already is not booted again."""
        self.folder, self.lab = folder, lab
        self._records = BootFiles(folder)
        self._executor = executors.get(lab.executor)(self._records, lab)
        self._seen: set[str] = set()
        self._progress = progress.Progress()

    def __enter__(self) -> "Measurer":
        return self

    def __exit__(self, *error: object) -> None:
        """Give back the machines and jobs that it has held since its first boot."""
        self._executor.close()

    def known(self, request: Request) -> Boot | None:
        """Return the request's record. An earlier command's failure may be dropped instead."""
        key = key_of(request)
        boot, is_earlier = self._records.get(key), key not in self._seen
        self._seen.add(key)
        if boot and is_earlier and _boot.is_worth_repeating(boot, self.lab.fresh):
            progress.say_once(f"Trying {request.variant.name} again where it failed before.")
            self._records.discard(key)
            return None
        return boot

    def drop_replaced(self, boots: Sequence[Boot]) -> None:
        """Remove other records of these variants and seeds, which would count twice.

        Once a failed boot is repeated, later rounds may ask a seed for other benchmarks.
        """
        turns = {(b.request.variant.name, b.request.seed) for b in boots if b.request}
        for key in self._records.keys() - self._seen:
            boot = self._records.get(key)
            other = boot.request if boot else None
            if other and key == key_of(other) and (other.variant.name, other.seed) in turns:
                self._records.discard(key)

    def measure(self, requests: Sequence[Request], title: str, is_open: bool = False) -> list[Boot]:
        """Return a record for each request. Timed ones run alone, in the order given.

        `is_open` says that more may be asked for afterwards.
        """
        keys = [key_of(request) for request in requests]
        asked = dict(zip(keys, requests, strict=True))
        boots: dict[str, Boot] = {}

        def lacking() -> list[Request]:
            for key in asked.keys() - boots.keys():
                if boot := self.known(asked[key]):
                    boots[key] = boot
            return [request for key, request in asked.items() if key not in boots]

        if wanted := lacking():
            self._executor.prepare(wanted)
        missing = lacking()
        if boots:
            progress.say(f"{title}: {len(boots)} of {len(asked)} boots are known already")
        work = sum(sum(_boot.work(request)) for request in missing)
        with (
            self._progress.adding(title, len(missing), work, is_open) if missing else nullcontext()
        ):
            for exclusive in (True, False):
                if batch := [r for r in missing if _boot.is_timed(r) == exclusive]:
                    self._executor.perform(batch, self._progress, exclusive)
        left = lacking()
        assert not left
        return [boots[key] for key in keys]
