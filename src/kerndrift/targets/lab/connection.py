"""Running shell scripts on a lab machine, through the system's ssh."""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kerndrift.host.paths import tethered
from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.base.text import printable

from .address import Address

HOME = "/kerndrift.lab"
"""Holds all that a run puts on the machine. It is in the root, which is mounted before init."""
TOKEN = "kerndrift.boot"
"""The boot parameter that marks a boot as ours. With its dot, it is not handed to init."""
ENTRY = "kerndrift-once"

_OPTIONS = (
    *("-T", "-a", "-x", "-oBatchMode=yes", "-oConnectTimeout=40", "-oRemoteCommand=none"),
    # A shared connection would outlive a reboot, and then hang.
    *("-oControlPath=none", "-oClearAllForwardings=yes"),
)
_PRELUDE = "set -eu; export PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH LC_ALL=C\n"
_PRELUDE += f"home={HOME} entry={ENTRY} token={TOKEN}\n"
_AS_ROOT = '[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@"'
_SSH_FAILED = 255


def scripts(*names: str) -> str:
    """Return these files of scripts/ as one. They may use the variables of the prelude."""
    return "".join((Path(__file__).parent / f"scripts/{name}.sh").read_text() for name in names)


class Failed(WorkError):
    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


class NoAnswer(Failed):
    """The machine could not be reached, or fell silent."""


@dataclass(frozen=True)
class Connection:
    address: Address
    config: str = ""

    @property
    def host(self) -> str:
        return self.address.host

    def ssh(self, *options: str) -> list[str]:
        config = ["-F", os.path.expanduser(self.config)] if self.config else []  # noqa: PTH111
        return ["ssh", *config, *_OPTIONS, *options, *self.address.arguments()]

    def command(
        self, script: str, *arguments: str, root: bool = True, quiet: bool = False
    ) -> list[str]:
        """Return what runs `script`. `quiet` sends no keep-alive, which would land in a sample."""
        words = ["sh", "-c", _PRELUDE + "umask 022\n" + script, "kerndrift", *arguments]
        line = shlex.join(["sh", "-c", _AS_ROOT, "sh", *words] if root else words)
        return [*self.ssh(f"-oServerAliveInterval={0 if quiet else 20}"), line]

    def run(
        self,
        what: str,
        script: str,
        *arguments: str,
        data: bytes | Path = b"",
        seconds: float = 120,
        root: bool = True,
    ) -> str:
        """Return the output of `script`, whose errors say that it could not do `what`."""
        if not shutil.which("ssh"):
            raise InputError("cannot find ssh. Install OpenSSH's client (Debian: openssh-client).")
        with ExitStack() as stack:
            try:
                done = subprocess.run(
                    tethered(*self.command(script, *arguments, root=root)),
                    input=None if isinstance(data, Path) else data,
                    stdin=stack.enter_context(data.open("rb")) if isinstance(data, Path) else None,
                    capture_output=True,
                    timeout=seconds,
                    # Ctrl-C must not cut a change to the machine in half.
                    start_new_session=True,
                )
            except subprocess.TimeoutExpired:
                silent = f"no answer for {seconds:.0f} s"
                done = subprocess.CompletedProcess((), _SSH_FAILED, b"", silent.encode())
        if not done.returncode:
            return done.stdout.decode(errors="replace")
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        cause = printable(lines[-1].rstrip(".")[:300]) if lines else f"status {done.returncode}"
        if done.returncode == _SSH_FAILED:
            raise NoAnswer(
                f"cannot reach {self.host}: {cause}. Make sure that ssh logs in there without "
                "asking for a password or about its host key.",
                cause,
            )
        raise Failed(f"cannot {what} on {self.host}: {cause}. Mend that and repeat.", cause)
