"""The compact list of a Debian mirror's kernel packages, and when it is read again."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from kerndrift.host import digests
from kerndrift.host.paths import cache_dir
from kerndrift_analysis.base.errors import InputError

from ..sources import Options

KEPT = r"linux-(?:(?:image|binary|base)-\d\S*-cloud-amd64|(?:config|source)-\d\S*)"
_MAX_AGE_SECONDS = 24 * 3600
_RETRY_SECONDS = 600


class MirrorUnusable(InputError):
    """No package can be had for now. Cached kernels still can."""


class NoMirror(MirrorUnusable):
    """This system has no Debian apt set-up, and no mirror was named."""


class PackageGone(InputError):
    """The mirror has dropped a package that its lists named."""


class ListDamaged(PackageGone):
    """A cached list is not as apt left it. Reading the mirror again mends that too."""


class Package(Struct, frozen=True, kw_only=True):
    name: str
    version: str
    suite: str
    url: str
    size: int
    sha256: str
    depends: str = ""


class PackageList(Struct, frozen=True, kw_only=True):
    """One suite's verified Packages file, as apt keeps it."""

    suite: str
    mirror: str
    path: str


class Index(Struct, frozen=True, kw_only=True):
    format: int = 1
    time: float
    lists: list[PackageList]
    packages: list[Package]


class _Failure(Struct, frozen=True, kw_only=True):
    format: int = 1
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
    from . import apt

    folder = _folder(options)
    try:
        with apt.locked(folder):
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
        import hashlib

        name = hashlib.sha256(os.fsencode(mirror.rstrip("/"))).hexdigest()[:16]
    return cache_dir() / "debian" / "mirrors" / name
