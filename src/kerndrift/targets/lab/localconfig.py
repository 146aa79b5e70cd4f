"""What makes a kernel suit a lab machine: Debian's flavour for it, and a config to build from."""

import functools
import hashlib

from kerndrift import x86
from kerndrift.host import digests
from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Machine
from kerndrift.kernels.build.recipe import Recipe
from kerndrift.spec.plan import Lab
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.formats import kconfig

from . import address, survey
from .connection import Connection

_OVERRIDES = {
    # Debug information takes gigabytes and much of a build's time, and BTF needs pahole.
    "CONFIG_DEBUG_INFO_NONE": "y",
    # The distribution's key is not ours to sign with.
    "CONFIG_MODULE_SIG_KEY": '""',
    "CONFIG_MODULE_SIG_ALL": "n",
    "CONFIG_MODULE_SIG_FORCE": "n",
}


class _Seen(digests.Sealed, frozen=True, kw_only=True):
    modules: list[str]


def build_config(own: str) -> str:
    options = kconfig.by_current_name(own)
    kept = {name: options[name] for name in options if not name.startswith("CONFIG_DEBUG_INFO")}
    return Recipe(kept | _OVERRIDES, from_nothing=False).text()


@functools.cache
def machine(name: str, lab: Lab) -> Machine:
    """Look at the machine, and refuse one that cannot be used before anything is built for it."""
    connection = Connection(address.parse(name), lab.ssh_config)
    found = survey.take(connection)
    survey.boot_method(found, lab.boot_method, connection.host)
    key = hashlib.sha256(f"{name} {found.kconfig}".encode()).hexdigest()[:16]
    folder = cache_dir() / "machines" / key
    # Modules come and go. A list that only grows soon settles, so that builds are reused.
    seen = digests.load(folder / "modules.json", _Seen)
    modules = sorted({*found.modules.split(), *(seen.modules if seen else ())})
    digests.save(folder / "modules.json", _Seen(modules=modules))
    if found.kconfig:
        write_atomically(folder / "config", build_config(found.kconfig).encode())
    return Machine(
        host=connection.host,
        flavour=x86.GUEST_FLAVOUR if found.release.endswith(x86.GUEST_FLAVOUR) else x86.DEBIAN,
        kconfig=str(folder / "config"),
        modules=tuple(modules),
    )
