"""Pinning each vCPU of a guest to one CPU of this machine, before the guest starts."""

import json
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kerndrift_analysis.base.errors import HostFault


def options(channel: str) -> tuple[str, ...]:
    """Return what makes QEMU wait, and take QMP commands on this descriptor."""
    return "-S", "-chardev", f"socket,id=qmp,fd={channel}", "-qmp", "chardev:qmp"


@contextmanager
def pinned(cpus: Sequence[int]) -> Iterator[int]:
    """Lend the descriptor for one QEMU, whose nth vCPU then runs on the nth of `cpus`."""
    ours, theirs = socket.socketpair()
    refusals: list[OSError] = []

    def ask(replies: Iterator[str], command: str) -> Any:
        ours.sendall(json.dumps({"execute": command}).encode())
        # The greeting and events come on the same channel.
        return next(reply["return"] for reply in map(json.loads, replies) if "return" in reply)

    def pin() -> None:
        # A QEMU that ends early is reported by whoever started it.
        with suppress(ConnectionError, StopIteration), ours.makefile(encoding="utf-8") as replies:
            ask(replies, "qmp_capabilities")
            vcpus = ask(replies, "query-cpus-fast")
            try:
                for vcpu in vcpus:
                    os.sched_setaffinity(vcpu["thread-id"], {cpus[vcpu["cpu-index"]]})
            except OSError as error:
                refusals.append(error)
            ask(replies, "quit" if refusals else "cont")

    thread = threading.Thread(target=pin)
    with ours, theirs:
        thread.start()
        try:
            yield theirs.fileno()
        finally:
            ours.shutdown(socket.SHUT_RDWR)
            thread.join()
    if refusals:
        raise HostFault(
            f"cannot pin the guest to CPUs {', '.join(map(str, cpus))}: {refusals[0].strerror}. "
            "Let QEMU run on them, or choose others with taskset."
        )
