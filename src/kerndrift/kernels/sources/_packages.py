"""Find the one kernel in a set of packages, however a distribution splits it."""

import re
from dataclasses import dataclass
from pathlib import Path

from kerndrift.host import cache, digests
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import archives, store

_KIND = r"(vmlinuz|config|System\.map)"
_WANTED = rf"boot/{_KIND}-([^/]+)|(?:usr/)?lib/modules/([^/]+)/{_KIND}"


@dataclass(frozen=True)
class _File:
    kind: str
    release: str
    package: Path
    copy: Path


def add(packages: list[Path], label: str, kconfig: str | None = None) -> Kernel:
    """Store the kernel that `packages` hold between them. Errors call them `label`."""
    with cache.scratch() as work:
        files = []
        for package in packages:
            called = label if len(packages) == 1 else f"{package.name} in {label}"
            for name, copy in archives.extract(package, called, _WANTED, work).items():
                match = re.fullmatch(_WANTED, name)
                assert match
                files.append(_File(match[1] or match[4], match[2] or match[3], package, copy))
        images = list({digests.of_file(f.copy): f for f in files if f.kind == "vmlinuz"}.values())
        if not images:
            raise InputError(
                f"{label} holds no kernel image. Name the package with vmlinuz in it "
                "(linux-image, linux-binary or kernel-core), or a folder with all the packages."
            )
        if len(images) > 1:
            holders = ", ".join(f"{image.release} in {image.package.name}" for image in images)
            raise InputError(
                f"{label} holds {len(images)} kernels ({holders}). "
                "Name one package, or give each kernel's packages a folder of their own."
            )
        return store.add(
            images[0].copy,
            label=f"the image in {label}",
            kconfig=_companion("config", images[0], files) or kconfig,
            system_map=_companion("System.map", images[0], files),
        )


def add_modules(kernel: Kernel, packages: list[Path], label: str, source_sha256: str) -> None:
    if store.has_modules_of(kernel, source_sha256):
        return
    home = rf"(?:usr/)?lib/modules/{re.escape(kernel.release)}/"
    with cache.scratch() as work:
        files: dict[str, Path] = {}
        for package in packages:
            found = archives.extract(package, label, rf"{home}(?:{store.MODULE_FILE})", work)
            files |= {re.sub(home, "", name, count=1): copy for name, copy in found.items()}
        store.add_modules(kernel, files, source_sha256)


def _companion(kind: str, image: _File, files: list[_File]) -> str | None:
    """Return the image's file of this kind, unless packages disagree on it."""
    fitting = [f for f in files if (f.kind, f.release) == (kind, image.release)]
    nearest = [f for f in fitting if f.package == image.package] or fitting
    texts = {f.copy.read_text(encoding="utf-8", errors="replace") for f in nearest}
    return texts.pop() if len(texts) == 1 else None
