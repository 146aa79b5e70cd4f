"""Which kernel a lab machine is running now: waiting for one, proving it, and getting back."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from kerndrift.host.progress import say
from kerndrift_analysis.base.errors import WorkError
from kerndrift_analysis.base.text import printable

from .. import Stopped
from . import oneshot
from .claim import Claim
from .connection import TOKEN, Failed

_POLL_SECONDS = 2
_POWER_CYCLE_SECONDS = 300
_LOOK = """
cat /proc/sys/kernel/random/boot_id
echo "$(cat $home/leaving)"
uname -r
od -An -v -tx1 /sys/kernel/notes | tr -d ' \\n'
echo
cat /proc/cmdline
"""


class Lost(WorkError):
    """The machine is not back on its own kernel, and nothing more can be done from here."""


@dataclass(frozen=True)
class Running:
    boot_id: str
    release: str
    notes: str
    """The kernel's ELF notes in hexadecimal, among which is its build ID."""
    cmdline: str

    def is_ours(self) -> bool:
        return any(word.startswith(f"{TOKEN}=") for word in oneshot.words(self.cmdline))

    def differs(self, release: str, build_id: str, cmdline: str) -> str:
        """Return why this is not the boot that was asked for, or ""."""
        if not self.is_ours():
            return "the machine came back on its own kernel, as it does after a panic"
        if self.release != release:
            return f"the machine runs {self.release}, not {release}"
        if build_id not in self.notes:
            return f"the machine runs another build of {release}"
        given = oneshot.words(self.cmdline)
        lost = next((word for word in oneshot.words(cmdline) if word not in given), "")
        return lost and f"the boot parameter {lost} did not reach the kernel"


@dataclass
class Watchdog:
    claim: Claim
    power_cycle: str
    seconds: float
    """How long a restart may take."""
    silence: str = ""
    """What was wrong at the last look."""

    def look(self) -> Running | None:
        """Return what runs, unless it does not answer or is about to restart."""
        try:
            said = self.claim.connection.run("look", _LOOK, seconds=60).splitlines()
        except Failed as error:
            self.silence = error.cause
            return None
        boot_id, leaving, release, notes, cmdline = (said + [""] * 5)[:5]
        self.silence = "it has not restarted"
        return None if leaving == boot_id else Running(boot_id, release, notes, cmdline)

    def wait(self, stop: threading.Event) -> Running | None:
        deadline = time.monotonic() + self.seconds
        while not (running := self.look()) and time.monotonic() < deadline:
            if stop.wait(_POLL_SECONDS):
                raise Stopped
        return running

    def come_back(self, stop: threading.Event, waited: bool = False) -> None:
        """End on the machine's own kernel, with no boot pending. `waited` is for a silent one."""
        # With nothing to reset it, the timer in our init is still worth waiting for.
        running = None if waited and self.power_cycle else self._leave_ours(stop)
        if (not running or running.is_ours()) and self.power_cycle:
            self._cycle_power()
            running = self._leave_ours(stop)
        if not running or running.is_ours():
            cause = "it still runs the kernel under test" if running else self.silence
            remedy = "Check --power-cycle" if self.power_cycle else "Give --power-cycle COMMAND"
            raise Lost(
                f"{self.claim.connection.host} is not back on its own kernel after "
                f"{self.seconds:.0f} s ({cause}). Reset it and repeat the command, which also "
                f"cleans it up. {remedy} to have it reset for you."
            )
        oneshot.undo(self.claim)

    def _leave_ours(self, stop: threading.Event) -> Running | None:
        running = self.wait(stop)
        if not (running and running.is_ours()):
            return running
        with suppress(Failed):  # What counts is where it ends up.
            oneshot.reboot(self.claim, self.seconds)
        return self.wait(stop)

    def _cycle_power(self) -> None:
        host = self.claim.connection.host
        say(f"{host} has not come back. Running the power-cycle command.")
        try:
            done = subprocess.run(
                ["sh", "-c", self.power_cycle],
                env=os.environ | {"KERNDRIFT_HOST": host},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=_POWER_CYCLE_SECONDS,
                # Ctrl-C between its off and its on would leave the machine off.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            say(f"Warning: the power-cycle command took over {_POWER_CYCLE_SECONDS} s.")
            return
        if done.returncode:
            last = printable(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            say(f"Warning: the power-cycle command exited with {done.returncode}. {last}")
