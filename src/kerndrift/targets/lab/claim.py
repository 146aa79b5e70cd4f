"""One run at a time on a lab machine.

The claim is a file there, so it holds across reboots and against drivers on other hosts. It
lapses, by the machine's clock, unless it is renewed.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kerndrift.host.progress import say

from .connection import Connection, Failed, NoAnswer, scripts

LEASE_SECONDS = 600
_RENEW_SECONDS = 120
_RETRY_SECONDS = 30


def process_name(pid: int) -> str:
    """Return what tells a process from all others, on any host. It is empty for one that ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if state == "Z" else f"{_surroundings()}/{pid}/{fields[18]}"


def _surroundings() -> str:
    # With the user, because /proc may hide the processes of others.
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot_id}.{Path('/proc/self/ns/pid').stat().st_ino}.{os.getuid()}"


def known_dead(process: str) -> bool:
    where, _, rest = process.partition("/")
    return where == _surroundings() and process_name(int(rest.partition("/")[0])) != process


class Claim:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.undisturbed = threading.Lock()
        """While this is held, no renewal reaches the machine."""
        self._token = secrets.token_hex(8)

    def take(self) -> bool:
        """Wait for the machine. Return whether an earlier run has left anything on it."""
        mine = f"{self._token} {process_name(os.getpid())} {socket.gethostname().split()[0]}"
        dead, lapses = "", 0.0
        while True:
            try:
                said = self.connection.run(
                    "lay a claim", scripts("claim"), mine, str(LEASE_SECONDS), dead
                )
            except NoAnswer:
                if time.monotonic() > lapses:  # Until then, its holder may be rebooting it.
                    raise
            else:
                if not said.startswith("held "):
                    return bool(said)
                _, token, process, driver, seconds = said.split()
                if known_dead(process):
                    dead = token
                    continue
                if not lapses:
                    say(f"Waiting for a run on {driver} to leave {self.connection.host}.")
                lapses = time.monotonic() + int(seconds) + LEASE_SECONDS
            time.sleep(_RETRY_SECONDS)

    def guarded(self, script: str, *arguments: str, away: float = 0) -> list[str]:
        """Return a script and its arguments, which keep the claim for `away` seconds more."""
        return [scripts("guard") + script, self._token, str(LEASE_SECONDS + int(away)), *arguments]

    def run(
        self,
        what: str,
        script: str,
        *arguments: str,
        data: bytes | Path = b"",
        seconds: float = 120,
        away: float = 0,
    ) -> str:
        words = self.guarded(script, *arguments, away=away)
        return self.connection.run(what, *words, data=data, seconds=seconds)

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """Keep the claim while the driver is busy with other things, such as a build."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(_RENEW_SECONDS):
                with self.undisturbed, suppress(Failed):
                    if not done.is_set():
                        self.run("renew the claim", "")

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()
