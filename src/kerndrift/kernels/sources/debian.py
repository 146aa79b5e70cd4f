"""Debian's kernels: `debian:6.12`, `debian:6.12.107`, `debian:6.12.107-1`, `debian:all`.

Guests get the cloud flavour. A lab machine gets the one that suits it, with its modules.
"""

import functools
import lzma
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from kerndrift import x86
from kerndrift.host import cache, digests
from kerndrift.host.paths import cache_dir
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Kernel

from .. import Options, archives, store
from ..mirror import (
    ListDamaged,
    MirrorUnusable,
    Package,
    PackageGone,
    PackageList,
    apt,
    package_index,
)
from ..mirror.package_index import Index
from . import Listing, _packages

# Signed images only: the unsigned twin is the same code under another hash, and is dropped from
# the mirror sooner. The character after the line rules out linux-image-6.12-cloud-amd64, which
# only depends on another package.
_IMAGE = rf"linux-(image|binary)-\d+\.\d+[.+]\S*-{x86.DEBIAN}"
_VERSION = r"(\d+\.\d+)(\.\d+)?-"


class _Cached(digests.Sealed, frozen=True, kw_only=True):
    """Says which stored kernel a package held, so that it resolves without a mirror."""

    package: Package
    sha256: str


class _Download(digests.Sealed, frozen=True, kw_only=True):
    sha256: str


def resolve(name: str, options: Options) -> list[Kernel]:
    wanted = name.removeprefix("debian:")
    # An exact package version never changes its meaning.
    if (kernel := _recall(wanted, options)) and _is_complete(kernel, wanted, options):
        return [structs.replace(kernel, name=name)]
    try:
        # A release that the mirror has dropped may still be cached.
        kernels = _from_mirror(wanted, options) or _from_cache(wanted, options)
    except MirrorUnusable as error:
        kernels = _from_cache(wanted, options)
        if not kernels:
            if options.offline:
                cached = _names(_cached_packages(options))
                hint = suggest(name, cached, "")
                raise InputError(
                    f"{name} is not cached. Go online to download it. {hint}".strip()
                ) from error
            raise
        used = ", ".join(kernel.pinned for kernel in kernels.values())
        options.say(f"Using cached {used} for {name}{_because(error, options)}")
    if not kernels:
        raise _unknown(name, options)
    return [structs.replace(kernel, name=f"debian:{member}") for member, kernel in kernels.items()]


def lines(options: Options) -> list[str]:
    """Return the lines that can be had now, oldest first: `["5.10", "6.1", ...]`."""
    return list(_select("all", _obtainable(options)))


def some_lines(options: Options) -> list[str]:
    if not (found := lines(options)):
        raise InputError("the Debian mirror has no kernels. Name another with --mirror URL.")
    return found


def releases(options: Options) -> list[str]:
    """Return the name of every point release that can be had now, oldest first."""
    return list(dict.fromkeys(f"debian:{_release(p)}" for p in _obtainable(options)))


def available(options: Options) -> list[Listing]:
    try:
        offered = _images(package_index.current(options, insist=lambda: False).packages)
    except MirrorUnusable as error:
        options.say(f"Listing only the cached Debian kernels{_because(error, options)}")
        offered = []
    # As in resolve, the mirror's build of a release wins over one that is only cached.
    cached = _cached_packages(options)
    versions = {package.version for package in cached}
    best = {_release(package): package for package in cached + offered}
    return [
        Listing(
            name=f"debian:{_release(p)}",
            origin=_origin(p),
            cached=p.version in versions,
        )
        for p in _images(best.values())
    ]


def package_version(name: str, wanted: str, options: Options) -> str:
    """Return the newest version of a kernel package that fits a line, a release or a version."""
    folder = cache_dir() / "debian" / "packages" / name
    versions = {path.stem for path in folder.glob("*.deb")}

    def fitting() -> list[str]:
        return [v for v in versions if re.match(rf"{re.escape(wanted)}($|[.-])", v)]

    try:
        index = package_index.current(options, insist=lambda: not fitting())
        versions |= {package.version for package in index.packages if package.name == name}
    except MirrorUnusable as error:
        if not fitting():
            raise
        options.say(f"Using a cached {name}{_because(error, options)}")
    if not fitting():
        have = ", ".join(sorted(versions, key=version_key))
        hint = f"It has {have}." if have else "Name another line, or a git tree."
        raise InputError(f"the Debian mirror has no {name} of version {wanted}. {hint}")
    return max(fitting(), key=version_key)


def fetch_package(name: str, options: Options, version: str | None = None) -> Path:
    """Return a verified .deb from Debian's suites, in the cache. By default it is the newest."""
    folder = cache_dir() / "debian" / "packages" / name

    def cached() -> Path | None:
        paths = [path for path in folder.glob("*.deb") if version in (None, path.stem)]
        paths.sort(key=lambda path: version_key(path.stem), reverse=True)
        return next(filter(_may_be_sound, paths), None)

    def download(index: Index) -> Path:
        kept = re.fullmatch(package_index.KEPT, name)
        packages = index.packages if kept else apt.scan(index.lists, re.escape(name))
        fitting = [p for p in packages if p.name == name and version in (None, p.version)]
        if not fitting:
            versions = ", ".join(p.version for p in packages if p.name == name)
            hint = f"It has {versions}." if versions else "Check the name."
            what = f"{name} {version}" if version else name
            raise PackageGone(f"the Debian mirror has no package {what}. {hint}")
        package = max(fitting, key=lambda p: version_key(p.version))
        path = folder / f"{package.version}.deb"
        if not (path.is_file() and digests.check(path, package.sha256, "fetched")):
            with cache.scratch() as work:
                done = apt.download(package, work, options.say).rename(work / path.name)
                cache.publish([done], folder)
        digests.save(path.with_suffix(".json"), _Download(sha256=package.sha256))
        return path

    if version and (path := cached()) and digests.load(path.with_suffix(".json"), _Download):
        return path
    started = time.time()
    try:
        try:
            return download(package_index.current(options, insist=lambda: not cached()))
        except PackageGone:
            return download(package_index.newer_than(started, options))
    except (MirrorUnusable, PackageGone) as error:
        if not (path := cached()):
            raise
        options.say(f"Using cached {name} {path.stem}{_because(error, options)}")
        return path


def package_of(kernel: Kernel, options: Options) -> Package | None:
    entry = _entry(_cached_path(kernel.pinned.removeprefix("debian:"), options))
    return entry.package if entry else None


def _may_be_sound(deb: Path) -> bool:
    """One without a digest still has its compression's checksums, which unpacking checks."""
    known = digests.load(deb.with_suffix(".json"), _Download)
    return not known or digests.check(deb, known.sha256, "fetched")


def _flavour(options: Options) -> str:
    return options.machine.flavour if options.machine else x86.GUEST_FLAVOUR


def _offered(index: Index, options: Options) -> list[Package]:
    """Return the packages of the wanted flavour. The index holds only what guests need."""
    if not options.machine:
        return index.packages
    try:
        return _scanned(tuple(index.lists), options.machine.flavour, index.time)
    except ListDamaged:
        index = package_index.newer_than(time.time(), options)
        return _scanned(tuple(index.lists), options.machine.flavour, index.time)


@functools.cache
def _scanned(lists: tuple[PackageList, ...], flavour: str, read_at: float) -> list[Package]:
    kernels = rf"(?:image|binary|base|modules)-\d\S*(?<!-cloud)(?<!-rt)-{flavour}"
    return apt.scan(list(lists), rf"linux-(?:{kernels}|config-\d\S*)")


def _from_mirror(wanted: str, options: Options) -> dict[str, Kernel]:
    def obtain(index: Index) -> dict[str, Kernel]:
        chosen = _select(wanted, _images(_offered(index, options)))
        return {member: _obtain(package, index, options) for member, package in chosen.items()}

    started = time.time()
    index = package_index.current(options, insist=lambda: not _from_cache(wanted, options))
    with suppress(PackageGone):
        kernels = obtain(index)
        could_be_new = re.match(r"\d+\.\d|all$", wanted)
        if kernels or not could_be_new or _from_cache(wanted, options):
            return kernels
    return obtain(package_index.newer_than(started, options))


def _from_cache(wanted: str, options: Options) -> dict[str, Kernel]:
    chosen = _select(wanted, _cached_packages(options))
    return {
        member: k for member, package in chosen.items() if (k := _recall(package.version, options))
    }


def _obtainable(options: Options) -> list[Package]:
    try:
        index = package_index.current(options, insist=lambda: not _cached_packages(options))
        return _images(_offered(index, options))
    except MirrorUnusable as error:
        if not (cached := _cached_packages(options)):
            raise
        options.say(f"Using only the cached Debian kernels{_because(error, options)}")
        return cached


def _obtain(package: Package, index: Index, options: Options) -> Kernel:
    kernel = _recall(package.version, options, package.sha256)
    if kernel and _is_complete(kernel, package.version, options):
        return kernel

    def sibling(name: str) -> Package | None:
        same = (
            p for p in _offered(index, options) if (p.name, p.version) == (name, package.version)
        )
        return next(same, None)

    with cache.scratch() as work:
        debs, kconfig = [apt.download(package, work, options.say)], None
        if package.name.startswith("linux-binary-"):  # These hold the image and nothing else.
            if base := sibling(package.name.replace("binary", "base", 1)):
                debs.append(apt.download(base, work, options.say))
            elif configs := sibling(f"linux-config-{_line(package)}"):
                deb = apt.download(configs, work, options.say)
                kconfig = _kconfig(deb, configs, _flavour(options), work)
        kernel = _packages.add(debs, _origin(package), kconfig)
        if options.machine and not store.has_modules_of(kernel, package.sha256):
            if apart := sibling(re.sub("image|binary", "modules", package.name, count=1)):
                debs.append(apt.download(apart, work, options.say))
            _packages.add_modules(kernel, debs, _origin(package), package.sha256)
    digests.save(
        _cached_path(package.version, options), _Cached(package=package, sha256=kernel.sha256)
    )
    return _described(kernel, package)


def _kconfig(deb: Path, package: Package, flavour: str, work: Path) -> str | None:
    wanted = rf"usr/src/linux-config-[^/]+/config\.{x86.DEBIAN}_none_{flavour}\.xz"
    copies = archives.extract(deb, _origin(package), wanted, work).values()
    return next((lzma.decompress(copy.read_bytes()).decode() for copy in copies), None)


def _select(wanted: str, images: list[Package]) -> dict[str, Package]:
    """Return the packages that a name stands for, by member name. `images` has the best last."""
    if wanted == "all":
        return {_line(package): package for package in images}
    fitting = [p for p in images if wanted in (_line(p), _release(p), p.version)]
    return {wanted: fitting[-1]} if fitting else {}


def _images(packages: Iterable[Package]) -> list[Package]:
    """Return the packages with a kernel, oldest release first, and its preferred build last."""

    def order(package: Package) -> tuple[object, ...]:
        # Each Debian release has its own compiler, so a line should stay with one. This order
        # does not depend on the release: a stable suite's own build, then the newest suite's
        # backport, then sid, which only ever holds a line's last release.
        backport = re.search(r"~(?:bpo|deb)(\d+)", package.version)
        return (
            [int(number) for number in _release(package).split(".")],
            package.suite != "sid",
            int(backport[1]) if backport else float("inf"),
            version_key(package.version),
            package.name.startswith("linux-binary-"),  # Then linux-image is an empty package.
            package.suite,
        )

    fitting = (
        p for p in packages if re.fullmatch(_IMAGE, p.name) and re.match(_VERSION, p.version)
    )
    return sorted(fitting, key=order)


def version_key(version: str) -> list[list[tuple[list[int], int]]]:
    """Return a key that orders versions as dpkg does."""
    epoch, _, rest = version.rpartition(":")
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")

    def weight(letter: str) -> int:
        return -1 if letter == "~" else ord(letter) + (0 if letter.isalpha() else 256)

    return [
        [
            ([*map(weight, letters), 0], int(digits or 0))
            for letters, digits in re.findall(r"(\D*)(\d*)", part or "0")
        ]
        for part in (epoch, upstream, revision)
    ]


def _release(package: Package) -> str:
    """Return the upstream version. The package's name may hold only an ABI number: 6.1.0-59."""
    upstream = package.version.partition("-")[0]
    return upstream if upstream.count(".") == 2 else f"{upstream}.0"


def _line(package: Package) -> str:
    return _release(package).rpartition(".")[0]


def _origin(package: Package) -> str:
    return f"{package.name} {package.version} ({package.suite})"


def _described(kernel: Kernel, package: Package) -> Kernel:
    return structs.replace(kernel, pinned=f"debian:{package.version}", origin=_origin(package))


def _cached_path(version: str, options: Options) -> Path:
    kind = f"versions/{options.machine.flavour}" if options.machine else "versions"
    return cache_dir() / "debian" / kind / f"{version.replace('/', '_')}.json"


def _entry(path: Path) -> _Cached | None:
    entry = digests.load(path, _Cached, or_unsealed=True)
    return entry if entry and entry.package.version == path.stem else None


def _recall(version: str, options: Options, package_sha256: str | None = None) -> Kernel | None:
    path = _cached_path(version, options)
    cached = _entry(path)
    if not cached or package_sha256 not in (None, cached.package.sha256):
        return None
    kernel = store.find(cached.sha256)
    # An entry without a digest must at least lead to the release that its package is named for.
    if kernel and (cached.package.name.endswith(kernel.release) or digests.load(path, _Cached)):
        return _described(kernel, cached.package)
    return None


def _is_complete(kernel: Kernel, version: str, options: Options) -> bool:
    """If not, its package is fetched again where that can be done."""
    cached = digests.load(_cached_path(version, options), _Cached)
    if not cached or store.is_adopted(kernel):
        return False
    return not options.machine or store.has_modules_of(kernel, cached.package.sha256)


def _cached_packages(options: Options) -> list[Package]:
    entries = map(_entry, _cached_path("any", options).parent.glob("*.json"))
    return _images(entry.package for entry in entries if entry and store.may_have(entry.sha256))


def _names(images: list[Package]) -> list[str]:
    return [f"debian:{name}" for p in images for name in (_line(p), _release(p), p.version)]


def _because(error: InputError, options: Options) -> str:
    return " (offline)." if options.offline else f": {error}"


def _unknown(name: str, options: Options) -> InputError:
    index = package_index.stored(options)
    images = _images(_offered(index, options) if index else [])
    if not images:
        return InputError(
            f"cannot find {name}: the Debian mirror has no {_flavour(options)} kernels. "
            "Name another mirror with --mirror URL."
        )
    hint = suggest(name, ["debian:all", *_names(images)], "See kerndrift list kernels.")
    have = ", ".join(_select("all", images))
    return InputError(f"the Debian mirror has no kernel {name}; its lines are {have}. {hint}")
