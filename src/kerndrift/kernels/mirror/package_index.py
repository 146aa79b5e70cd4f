"""The compact list of a Debian mirror's kernel packages, and when it is read again."""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from kerndrift import x86
from kerndrift.host import cache, digests, locks
from kerndrift.host.paths import cache_dir

from .. import Options
from . import MirrorUnusable, NoMirror, Package, PackageList, apt

KEPT = rf"linux-(?:(?:image|binary|base)-\d\S*-{x86.GUEST_FLAVOUR}|(?:config|source)-\d\S*)"
_MAX_AGE_SECONDS = 24 * 3600
_RETRY_SECONDS = 600


class Index(digests.Sealed, frozen=True, kw_only=True):
    time: float
    lists: list[PackageList]
    packages: list[Package]


class _Failure(digests.Sealed, frozen=True, kw_only=True):
    time: float
    message: str


def stored(options: Options) -> Index | None:
    """Return the index as last read, however old."""
    return digests.load(_folder(options) / "index.json", Index)


def current(options: Options, insist: Callable[[], bool]) -> Index:
    """Return an index that is under a day old, or raise MirrorUnusable.

    A mirror that has just failed is left alone unless `insist()` says that the cache will not
    do, so that a machine without a network does not wait for a time-out in every command.
    """
    if options.offline:
        raise MirrorUnusable("no cached Debian package will do. Go online to download it.")
    now = time.time()
    if not options.refresh:
        index = stored(options)
        if index and 0 <= now - index.time < _MAX_AGE_SECONDS:
            return index
        failure = digests.load(_folder(options) / "failure.json", _Failure)
        if failure and 0 <= now - failure.time < _RETRY_SECONDS and not insist():
            raise MirrorUnusable(failure.message)
    return newer_than(now, options)


def newer_than(moment: float, options: Options) -> Index:
    """Return an index read after `moment`, by this process or one that held the lock first."""
    folder = _folder(options)
    try:
        # apt's own lock fails and does not wait.
        with cache.writing(folder), locks.locked(folder / "lock"):
            index = stored(options)
            if index and moment <= index.time <= time.time():
                return index
            lists = apt.update(folder, _mirror(options), options.say, hurry=index is not None)
            packages = apt.scan(lists, KEPT)
            index = Index(time=time.time(), lists=lists, packages=packages)
            digests.save(folder / "index.json", index)
            (folder / "failure.json").unlink(missing_ok=True)
    except NoMirror:
        raise
    except MirrorUnusable as error:
        digests.save(folder / "failure.json", _Failure(time=time.time(), message=str(error)))
        raise
    return index


def _mirror(options: Options) -> str | None:
    return options.mirror or os.environ.get("KERNDRIFT_MIRROR") or None


def _folder(options: Options) -> Path:
    name = "system"
    if mirror := _mirror(options):
        name = hashlib.sha256(os.fsencode(mirror.rstrip("/"))).hexdigest()[:16]
    return cache_dir() / "debian" / "mirrors" / name
