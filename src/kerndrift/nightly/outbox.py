"""The outbox: an announcement is stored first, and then delivered until every channel has it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.base.files import naming, write_json
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import read_stored
from kerndrift_analysis.history.regressions import Regression

from ..host import cache
from ..host.progress import say
from ..spec.plan import Nightly

FOLDER = "announcements"


class Announcement(Struct, kw_only=True):
    format: int = FORMAT
    id: str
    kind: str
    """`regression`, `nothing-measured`, `failure` or `test`."""
    night: str
    subject: str
    text: str
    regression: Regression | None = None
    failures: tuple[str, ...] = ()
    delivered: list[str] = []
    """The channels that have it."""
    done: bool = False


Channel = Callable[[Announcement, Path], None]


def channels(settings: Nightly) -> dict[str, Channel]:
    """Return the ways out that the settings name. No message shows their secrets."""
    found: dict[str, Channel] = {}
    seconds = settings.announce_timeout
    if words := _words(settings.command):
        found["command"] = lambda announcement, path: _run(words, announcement, path, seconds)
    if url := _url(settings):
        found["webhook"] = lambda announcement, path: _post(url, announcement, seconds)
    return found


def _words(command: str | tuple[str, ...]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise InputError(f"bad command in [nightly]: {error}. Write it as a list.") from error
    if words and not shutil.which(words[0]):
        raise InputError(
            f"cannot find {words[0]!r}, the command in [nightly]. Give the path of a program."
        )
    return words


def _url(settings: Nightly) -> str:
    url, name = settings.webhook, settings.webhook_env
    if url and name:
        raise InputError("[nightly] has both webhook and webhook_env. Remove one.")
    if name and not (url := os.environ.get(name, "").strip()):
        shown = name if name.isidentifier() else "the variable that webhook_env names"
        raise InputError(f"{shown} is not set. Put the webhook's URL into it.")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if url and not (usable and url.isascii() and url.isprintable() and " " not in url):
        raise InputError("the webhook is no http:// or https:// URL. Correct it.")
    if url and parts.username:
        raise InputError("the webhook's URL has a user name. Use a command, such as curl --netrc.")
    return url


def _run(words: list[str], announcement: Announcement, path: Path, seconds: float) -> None:
    # A commit's subject is a stranger's text, so none of it ever becomes part of a command line.
    own = {
        "KERNDRIFT_ANNOUNCEMENT": str(path.absolute()),
        "KERNDRIFT_SUBJECT": announcement.subject,
    }
    try:
        process = subprocess.Popen(
            words,
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env=os.environ | own,
            start_new_session=True,
        )
    except OSError as error:
        raise WorkError(f"{words[0]} cannot be run: {error.strerror}") from error
    with process:
        try:
            process.communicate(announcement.text.encode(), timeout=seconds)
        except subprocess.TimeoutExpired as error:
            raise WorkError(f"{words[0]} took over {seconds:g} s") from error
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise WorkError(f"{words[0]} exited with {process.returncode}")


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, whose 200 says nothing about the announcement."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


def _post(url: str, announcement: Announcement, seconds: float) -> None:
    headers = {"Content-Type": "application/json", "User-Agent": "kerndrift"}
    request = urllib.request.Request(url, msgspec.json.encode(announcement), headers)
    problems = [f"no answer within {seconds:g} s"]

    def send() -> None:
        try:
            urllib.request.build_opener(_NoRedirect).open(request, timeout=seconds + 1).close()
            problems.clear()
        except urllib.error.HTTPError as error:
            problems[0] = f"it answered with status {error.code}"
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            problems[0] = getattr(cause, "strerror", None) or type(cause).__name__

    # A socket's time-out starts anew with each byte, and does not cover looking up the host.
    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(seconds)
    for problem in problems:
        raise WorkError(problem)


def shout(announcement: Announcement, ways: dict[str, Channel]) -> None:
    """Try each channel once, touching no disk: it may be the disk that has failed."""
    with os.fdopen(os.memfd_create("announcement"), "wb", buffering=0) as file:
        with naming("the announcement, a memory file"):
            file.write(msgspec.json.encode(announcement))
        for send in ways.values():
            with suppress(WorkError):
                send(announcement, Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"))


def _path(history: Path, id_: str) -> Path:
    return history / FOLDER / f"{id_}.json"


def queue(history: Path, announcement: Announcement) -> None:
    """Store an announcement, unless it was before."""
    if not (path := _path(history, announcement.id)).exists():
        write_json(path, announcement)


def waiting(history: Path) -> list[Announcement]:
    stored = (read_stored(path, Announcement) for path in history.glob(f"{FOLDER}/*.json"))
    return sorted((one for one in stored if not one.done), key=lambda one: (one.night, one.id))


def deliver(history: Path, announcement: Announcement, ways: dict[str, Channel]) -> Iterator[str]:
    """Send it through the channels that lack it, and yield a line for each that fails."""
    path = _path(history, announcement.id)
    for name, send in ways.items():
        if name not in announcement.delivered:
            try:
                send(announcement, path)
            except WorkError as error:
                yield f"the {name} did not take {announcement.id}: {error}"
            else:
                announcement.delivered.append(name)
                write_json(path, announcement)
    announcement.done = ways.keys() <= {*announcement.delivered}
    write_json(path, announcement)


def send_test(settings: Nightly, today: str) -> Announcement:
    if not (ways := channels(settings)):
        raise InputError("the plan has nowhere to announce. Set command or webhook in [nightly].")
    subject = "kerndrift: this is a test"
    test = Announcement(id="test", kind="test", night=today, subject=subject, text=f"{subject}\n")
    with cache.scratch() as work:
        queue(work, test)
        if problems := list(deliver(work, test, ways)):
            raise WorkError(f"{'; '.join(problems)}. Correct that in [nightly].")
    say(f"Delivered through the {' and the '.join(ways)}.")
    return test
