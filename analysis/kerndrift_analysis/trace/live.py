"""Serving the timeline of a trace that still grows, to this machine's browsers alone."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from ..base.errors import InputError, WorkError
from . import timeline
from .reader import MOST_CPUS, UNKNOWN_TASK, Events, Trace
from .samples import kernel_kinds, summarise

WINDOW = 200_000


class Tail(Trace):
    """A trace of which only the latest events are kept. Each is read from the file once."""

    def __init__(self, path: Path, most: int = WINDOW) -> None:
        super().__init__(path)
        self.window, self._most = timeline.joined([]), most
        self._ran_before = np.full(MOST_CPUS, UNKNOWN_TASK, np.int64)
        self._horizons = np.full(MOST_CPUS, -1)
        self.growing = False

    def refresh(self) -> None:
        start = self.start if self.count else None
        super().refresh()
        self.start = self.start if start is None else min(start, self.start)
        for batch in super().batches():
            self._add(batch)
        self._pieces.clear()

    def _add(self, batch: Events) -> None:
        # Buffers are flushed apart, so an event may arrive after later ones, or before its switch.
        of_kernel = batch.where(np.isin(batch.kind, kernel_kinds(self)))
        np.maximum.at(self._horizons, of_kernel.cpu, of_kernel.time)
        events = timeline.joined([self.window, batch])
        events = events.where(np.argsort(events.time, kind="stable"))
        dropped = max(0, len(events.time) - self._most)
        is_switch = np.isin(events.kind, self.kinds("sched.SWITCH", "sched.PREEMPT"))
        is_gap = np.isin(events.kind, self.kinds("trace.LOST", "trace.RESUMED"))
        successor, before = np.where(is_gap, UNKNOWN_TASK, events.argument), self._ran_before.copy()
        if is_gap[:dropped].any():
            self._ran_before[:] = UNKNOWN_TASK
        for cpu in np.unique(events.cpu):
            is_own = events.cpu == cpu
            own, turns = np.flatnonzero(is_own), np.flatnonzero(is_own & is_switch | is_gap)
            tasks = np.concatenate(([before[cpu]], successor[turns]))
            events.task[own] = tasks[np.searchsorted(turns, own)]
            self._ran_before[cpu] = tasks[np.searchsorted(turns, dropped)]
        self.window = events.where(slice(dropped, None))

    def settled(self) -> Events:
        """Hold back what a CPU marked after its latest kernel event, while more may arrive.

        It would seem uninterrupted, and be given to whichever task ran last.
        """
        events = self.window
        if not self.growing or self._horizons.max() < 0:
            return events
        is_gap = np.isin(events.kind, self.kinds("trace.LOST", "trace.RESUMED"))
        return events.where(is_gap | (events.time <= self._horizons[events.cpu]))

    def batches(self) -> Iterator[Events]:
        if len((events := self.settled()).time):
            yield events


class Server(ThreadingHTTPServer):
    def __init__(self, path: Path, top: int, most: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.root = f"127.0.0.1:{self.server_port}", f"/{secrets.token_urlsafe(24)}/"
        self.address = f"http://{self.host}{self.root}"
        self.page = timeline.render("Live trace", {}, f"{self.address}events")
        self.ended = False
        """Whether the trace will grow no more."""
        self._tail, self._top, self._reading = Tail(path, most), top, threading.Lock()

    def news(self, seen: str) -> bytes:
        """Return a snapshot, or nothing if the page has this version already."""
        with self._reading:
            tail, ended = self._tail, self.ended
            try:
                if tail.path.exists():
                    tail.refresh()
            except InputError as error:
                tail.damage = str(error)
            ended = ended or tail.whole or bool(tail.damage)
            if (version := f"{tail.count}-{ended}") == seen:
                return b""
            tail.growing = not ended
            kept, events = len(tail.window.time), tail.settled()
            held = (
                f"This page holds the latest {kept:,} of {tail.count:,} events, and their samples."
            )
            # While it grows, a trace has no end and yet is not cut short.
            whole, tail.whole = tail.whole, tail.whole or not ended
            summary, tail.whole = summarise(tail, self._top), whole
            held *= kept < tail.count
            return timeline.snapshot(
                tail,
                summary,
                events,
                held=held,
                waiting=kept - len(events.time),
                version=version,
                ended=ended,
            )


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path, _, seen = self.path.partition("?")
        root, name = path[: len(self.server.root)], path[len(self.server.root) :]
        # Another site can point its own name at this address, but then sends that name.
        if self.headers.get("Host") != self.server.host:
            self._answer(HTTPStatus.FORBIDDEN, b"Use the address that kerndrift printed.\n")
        elif not secrets.compare_digest(root.encode(), self.server.root.encode()):
            self._answer(HTTPStatus.NOT_FOUND, b"Use the address that kerndrift printed.\n")
        elif name == "events":
            self._answer(HTTPStatus.OK, self.server.news(seen), "application/octet-stream")
        elif name:
            self._answer(HTTPStatus.NOT_FOUND, b"There is no such page.\n")
        else:
            self._answer(HTTPStatus.OK, self.server.page, "text/html; charset=utf-8")

    def _answer(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": "frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would bury the command's own."""


@contextmanager
def served(path: Path, top: int = 10, most: int = WINDOW) -> Iterator[Server]:
    """Serve the trace at `path`, which need not exist yet. It is read only when a page asks."""
    try:
        server = Server(path, top, most)
    except OSError as error:
        raise WorkError(
            f"cannot listen on 127.0.0.1: {error.strerror}. Leave out --live."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
