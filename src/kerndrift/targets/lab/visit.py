"""One run's stay on a lab machine, from its claim to the last file removed."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from kerndrift.host.progress import say
from kerndrift.spec.plan import Lab
from kerndrift_analysis.base.errors import HostFault
from kerndrift_analysis.formats.records import Boot, Request, Status

from .. import Outcome, Watch
from . import install, measuring, oneshot, survey
from .claim import Claim
from .connection import Connection
from .survey import Survey
from .watchdog import Lost, Watchdog

# A server's firmware alone can take five minutes.
_BOOT_SECONDS = 600


@dataclass
class Visit:
    claim: Claim
    watchdog: Watchdog
    own: Survey
    method: str
    lost: Lost | None = None

    def boot(self, request: Request, build_id: str, watch: Watch) -> Outcome:
        """Go from the machine's own kernel to the request's, measure, and return."""
        self.require_found()
        kernel, watchdog = request.variant.kernel, self.watchdog
        assert kernel
        started = datetime.now(UTC).isoformat(timespec="seconds")

        def failure(status: Status, cause: str) -> Outcome:
            reason = f"did not start: {cause}"
            boot = Boot(
                request=request, status=status, reason=reason, started=started, benchmarks=()
            )
            return Outcome(boot, {"console.log": f"{reason}\n{cmdline}\n".encode()})

        watchdog.seconds = request.settings.boot_timeout or _BOOT_SECONDS
        cmdline = oneshot.command_line(self.own, request.variant.parameters(), secrets.token_hex(8))
        # A failure up to here is the machine's. It stops the run, and is no verdict on a kernel.
        if not install.is_there(self.claim, kernel):
            say(f"Installing {kernel.name} on {self.claim.connection.host}.")
            install.copy(self.claim, kernel)
            install.make_initramfs(self.claim, kernel, self.own.initramfs_tool)
        measuring.send(self.claim, request)
        watch.check()
        with self.claim.undisturbed:
            oneshot.start(self.claim, self.own, self.method, kernel, cmdline, watchdog.seconds)
            running = watchdog.wait(watch.stop)
            if not running:
                outcome = failure("timed-out", f"no answer for {watchdog.seconds:.0f} s")
            elif difference := running.differs(kernel.release, build_id, cmdline):
                outcome = failure("failed", difference)
            else:
                way_back = 3 * watchdog.seconds
                try:
                    outcome = measuring.measure(
                        self.claim, request, running.boot_id, watch, way_back
                    )
                except HostFault:
                    watchdog.come_back(watch.stop)  # The next boot starts from its own kernel.
                    raise
            try:
                watchdog.come_back(watch.stop, waited=not running)
            except Lost as lost:
                self.lost = lost  # This boot's record is kept. The next one says so.
        return outcome

    def require_found(self) -> None:
        """Spend no more than one look on a machine that has been waited for already."""
        if self.lost:
            if not self.watchdog.look():
                raise self.lost
            self.watchdog.come_back(threading.Event())
            self.lost = None


@contextmanager
def visit(connection: Connection, lab: Lab) -> Iterator[Visit]:
    host, never = connection.host, threading.Event()
    own = survey.take(connection)
    method = survey.boot_method(own, lab.boot_method, host)
    claim = Claim(connection)
    stay = Visit(claim, Watchdog(claim, lab.power_cycle, _BOOT_SECONDS), own, method)
    inherited = claim.take()
    with claim.renewed():
        try:
            if inherited:
                say(f"Removing what an earlier run left on {host}.")
                stay.watchdog.come_back(never)
                install.remove_all(claim, and_claim=False)
            # It may have been waited for, and have changed meanwhile.
            stay.own = survey.take(connection)
            stay.method = survey.boot_method(stay.own, lab.boot_method, host)
            claim.run("store a file", "cat >$home/survey", data=stay.own.text.encode())
            say(f"{host} runs {stay.own.release}, and boots each kernel by {stay.method}.")
            yield stay
        except Lost as lost:
            stay.lost = lost
            raise
        finally:
            stay.require_found()
            say(f"Leaving {host} on its own kernel, as it was.")
            stay.watchdog.come_back(never)
            install.remove_all(claim, and_claim=True)
