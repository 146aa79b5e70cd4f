"""The kernels installed on this machine: `installed:VERSION`, with `uname -r` as the version."""

from pathlib import Path

from msgspec import structs

from kerndrift.host import digests
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Kernel

from .. import Options, store
from . import Listing, path

ROOT = Path("/")


def resolve(name: str, options: Options) -> list[Kernel]:
    images = _images()
    if name not in images:
        otherwise = f"It has {', '.join(images)}." if images else "Name a kernel's file instead."
        raise InputError(
            f"this machine has no kernel {name} in /boot or /lib/modules. "
            + suggest(name, images, otherwise)
        )
    (kernel,) = path.resolve(str(images[name]), options)
    if options.machine:
        store.add_modules(kernel, store.files_under(ROOT / "lib/modules" / kernel.release))
    return [structs.replace(kernel, name=name)]


def available(options: Options) -> list[Listing]:
    return [
        Listing(name=name, origin=str(image), cached=_is_cached(image))
        for name, image in _images().items()
    ]


def _images() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for modules in ("lib/modules", "usr/lib/modules"):
        found |= {image.parent.name: image for image in ROOT.glob(f"{modules}/*/vmlinuz")}
    # A distribution that has both keeps the config beside the one under modules.
    found = {i.name.removeprefix("vmlinuz-"): i for i in ROOT.glob("boot/vmlinuz-*")} | found
    return {f"installed:{version}": found[version] for version in sorted(found)}


def _is_cached(image: Path) -> bool:
    try:
        return store.may_have(digests.of_file(image))
    except OSError:
        return False
