"""Kernels built from Debian's source packages: `debian-source:6.1`, `debian-source:6.1.170`."""

import re
import subprocess
from pathlib import Path

from kerndrift.host import cache, digests, locks
from kerndrift.host.paths import cache_dir
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import Options, archives
from ..build import tarball
from ..build.repo import Repo, environment, open_repo
from ..build.variant import built
from . import debian

BUILDS = True


def _is_sound(path: Path) -> bool:
    if not path.is_dir():
        return False
    if digests.listed(path) is None:
        # git's own hashes vouch for one that has no digests, but take far longer to check.
        fsck = ["git", f"--git-dir={path}", "fsck", "--no-dangling", f"refs/heads/{tarball.BRANCH}"]
        if subprocess.run(fsck, env=environment(), capture_output=True).returncode:
            digests.report(path, "unpacked")
            return False
        digests.seal(path)
    return digests.is_sound(path, "unpacked")


def repository(wanted: str, options: Options) -> tuple[Repo, str]:
    """Return the source as a repository of one commit, and the package's version."""
    line = re.match(r"\d+\.\d+(?=$|[.-])", wanted)
    if not line:
        raise InputError(f"'{wanted}' is no kernel version. Name one, as debian-source:6.1.")
    package = f"linux-source-{line[0]}"
    home = cache_dir() / "debian" / "sources"
    version = wanted
    if not (home / f"{wanted}.git").is_dir():
        version = debian.package_version(package, wanted, options)
    path = home / f"{version}.git"
    if not _is_sound(path):
        deb = debian.fetch_package(package, options, version)
        options.say(f"Unpacking {package} {version}, once.")
        with cache.scratch() as work:
            found = archives.extract(deb, str(deb), rf"usr/src/{package}\.tar\.\w+", work)
            if not found:
                raise InputError(f"{deb} holds no source tarball. Name a git tree instead.")
            tarball.import_into(work / "git", next(iter(found.values())), f"{package} {version}")
            digests.seal(work / "git")
            home.mkdir(parents=True, exist_ok=True)
            with locks.locked(home):
                if not _is_sound(path):
                    cache.replace_folder(work / "git", path)
    return open_repo(str(path)), version


def resolve(name: str, options: Options) -> list[Kernel]:
    repo, version = repository(name.partition(":")[2], options)
    origin = f"Debian's source of Linux {version}"
    described = Kernel(name=name, sha256="", pinned=f"debian-source:{version}", origin=origin)
    return [built(repo, tarball.BRANCH, described, options)]
