"""Reading a Debian mirror, with its signatures checked."""

from msgspec import Struct

from kerndrift_analysis.base.errors import InputError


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
