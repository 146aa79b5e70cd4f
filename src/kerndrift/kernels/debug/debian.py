"""The packages that Debian builds beside a kernel: its debug information and its source."""

import re
import tarfile
import zipfile
from pathlib import Path
from urllib.parse import quote

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import Options, archives
from ..mirror import Package, PackageGone, apt, package_index
from ..sources import debian

# Few drivers run in a guest, and the rest are most of the tree.
_KEPT = (
    r"[^/]+/((?!arch/(?!x86/)|Documentation/|tools/|sound/|samples/"
    r"|drivers/(?!base/|char/|tty/|clocksource/|cpuidle/|net/loopback)).*\.[chS])"
)


def _download(kernel: Kernel, name: str, architecture: str, work: Path, options: Options) -> Path:
    version = kernel.pinned.removeprefix("debian:")
    if options.offline:
        raise InputError(f"{name} {version} is not cached. Go online to download it.")
    lists = package_index.current(options, insist=lambda: True).lists
    if listed := [p for p in apt.scan(lists, re.escape(name)) if p.version == version]:
        return apt.download(listed[0], work, options.say)
    # Signed images stay listed for longer than the packages that were built with them.
    image: Package | None = debian.package_of(kernel, options)
    if not image:
        raise PackageGone(f"the Debian mirror no longer has {name} {version}.")
    folder = re.sub(r"-signed(-[\d.]+)?-\w+$", r"\1", image.url.rpartition("/")[0])
    url = f"{folder}/{quote(f'{name}_{version}_{architecture}.deb')}"
    return apt.download_unlisted(url, f"{name} {version}", work, options.say)


def vmlinux(kernel: Kernel, work: Path, options: Options) -> Path:
    name = f"linux-image-{kernel.release}-dbg"
    deb = _download(kernel, name, kernel.release.rpartition("-")[2], work, options)
    options.say("Unpacking its vmlinux, once.")
    wanted = r"usr/lib/debug/(boot/vmlinux-[^/]+|lib/modules/[^/]+/vmlinux)"
    found = archives.extract(deb, name, wanted, work, only_first=True)
    if not found:
        raise InputError(f"{name} holds no vmlinux. Upgrade kerndrift.")
    return next(iter(found.values()))


def source(kernel: Kernel, work: Path, options: Options) -> Path:
    """Return a zip archive of the files that a guest's code can come from."""
    line = re.findall(r"\d+\.\d+", kernel.release)[0]
    deb = _download(kernel, f"linux-source-{line}", "all", work, options)
    options.say("Unpacking its files, once.")
    with zipfile.ZipFile(work / "kept.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as kept:
        for tarball in archives.extract(
            deb, deb.name, r"usr/src/linux-source-[^/]+\.tar\.xz", work
        ).values():
            with tarfile.open(tarball, "r|xz") as tar:
                for member in tar:
                    if (
                        member.isreg()
                        and (name := re.fullmatch(_KEPT, member.name))
                        and (data := tar.extractfile(member))
                    ):
                        kept.writestr(name[1], data.read())
    return work / "kept.zip"
