"""Programs from Debian's packages, with every library. Nothing is installed."""

import hashlib
import platform
import re
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Program

from .. import x86
from ..host import cache, digests, program_cache
from ..host.paths import cache_dir
from ..kernels import Options, archives
from ..kernels.mirror import Package, PackageGone, apt, package_index
from ..kernels.mirror.package_index import Index
from ..kernels.sources.debian import version_key

_LIBRARY_PACKAGE = r"(?:lib|zlib)\S+"
_LIBRARY = rf"(usr/)?{x86.LIBRARIES}/[^/]+\.so[.\w]*"


class _Fetched(digests.Sealed, frozen=True, kw_only=True):
    program: Program


def fetch(wanted: str, options: Options) -> Program:
    """Return the files `PACKAGE:PATH...` in one folder. They stay as they are until --refresh.

    They are the stable release's, unless `wanted` starts with the name of another suite. A path
    that ends in `?` is one that only some versions of its package have.
    """
    memo = cache_dir() / "programs" / f"{hashlib.sha256(wanted.encode()).hexdigest()[:16]}.json"
    known = digests.load(memo, _Fetched, or_unsealed=True)
    started = time.time()
    if (
        known
        and program_cache.has(known.program)
        and not (options.refresh and wanted not in _refreshed)
    ):
        return known.program
    index = package_index.current(options, insist=lambda: True)
    try:
        program = _unpacked(wanted, index, options)
    except PackageGone:
        program = _unpacked(wanted, package_index.newer_than(started, options), options)
    digests.save(memo, _Fetched(program=program))
    _refreshed.add(wanted)
    return program


_refreshed: set[str] = set()


def _packages(index: Index, names: set[str], suite: str) -> dict[str, Package]:
    """Return the libraries and the named packages of a suite as updated. "" is the stable one."""
    releases = [one.suite for one in index.lists if one.suite != "sid" and "-" not in one.suite]
    suite = suite or (releases[-1] if releases else "sid")
    if suite not in (offered := [one.suite for one in index.lists]):
        hint = suggest(suite, offered, f"It has {', '.join(offered)}.")
        raise InputError(f"the Debian mirror has no suite '{suite}'. {hint}")
    release = suite.partition("-")[0]
    lists = [one for one in index.lists if one.suite in (suite, release, f"{release}-security")]
    packages = apt.scan(lists, f"(?:{'|'.join([_LIBRARY_PACKAGE, *map(re.escape, names)])})")
    newest: dict[str, Package] = {}
    for package in packages:
        other = newest.setdefault(package.name, package)
        if other is not package and version_key(package.version) > version_key(other.version):
            newest[package.name] = package
    if lacking := names - newest.keys():
        raise InputError(
            f"the Debian mirror has no package {min(lacking)} in {suite}. Name another mirror."
        )
    return newest


def _dependencies(roots: list[str], packages: dict[str, Package]) -> Iterator[Package]:
    """Yield the packages that hold libraries, the nearest first."""
    queue = list(roots)
    for name in queue:
        yield packages[name]
        named = (part.split()[0] for part in packages[name].depends.split(",") if part.strip())
        queue += [
            other for other in dict.fromkeys(named) if other in packages and other not in queue
        ]


def _dynamic(path: Path) -> tuple[str, list[str]]:
    """Return the name by which a library is asked for, and the libraries that it asks for."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        try:
            sections = list(ELFFile(stream).iter_sections("SHT_DYNAMIC"))
        except ELFError:
            return "", []
        tags = [tag for section in sections for tag in section.iter_tags()]  # type: ignore[attr-defined]
    own = next((tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME"), "")
    return own, [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]


def _unpacked(wanted: str, index: Index, options: Options) -> Program:
    if platform.machine() != x86.MACHINE:
        options.say("These are x86-64 programs, so here they run only in guests.")
    suite = next((word for word in wanted.split() if ":" not in word), "")
    paths = [word.partition(":")[::2] for word in wanted.split() if ":" in word]
    roots = list(dict.fromkeys(name for name, _ in paths))
    packages = _packages(index, set(roots), suite)
    origin = ", ".join(f"{name} {packages[name].version}" for name in roots)
    options.say(f"Fetching {origin} with their libraries, once.")
    pattern = "|".join([_LIBRARY, *(re.escape(path.rstrip("?")) for _, path in paths)])
    missing = {Path(path).name for _, path in paths if not path.endswith("?")} | {x86.LOADER}
    optional = {Path(path).name[:-1] for _, path in paths if path.endswith("?")}
    offered: dict[str, Path] = {}
    files: dict[str, Path] = {}
    with cache.scratch() as work:
        for package in _dependencies(roots, packages):
            deb = apt.download(package, work, lambda line: None)
            for name, copy in archives.extract(deb, package.name, pattern, work).items():
                copy.chmod(0o755)
                offered |= {Path(name).name: copy, _dynamic(copy)[0]: copy}
            while found := (missing | optional - files.keys()) & offered.keys():
                files |= {name: offered[name] for name in found}
                needed = {library for name in found for library in _dynamic(offered[name])[1]}
                missing = (missing | needed) - files.keys()
            if not missing:
                return structs.replace(program_cache.add(files), origin=origin)
    raise InputError(f"Debian's {origin} lack {min(missing)}. Upgrade kerndrift.")
