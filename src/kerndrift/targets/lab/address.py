"""A lab machine's name: `ssh://[USER@]HOST[:PORT]`."""

import re
from dataclasses import dataclass

from kerndrift_analysis.base.errors import InputError

# No part starts with a dash, or holds anything that a ProxyCommand's shell would act on.
_FORM = (
    r"ssh://(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?P<host>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f:][0-9A-Fa-f:.]+(?:%[\w.-]+)?)\])"
    r"(?::(?P<port>\d{1,5}))?"
)


@dataclass(frozen=True)
class Address:
    host: str
    """A name, an address or an alias of the SSH config."""
    user: str = ""
    port: int = 0

    def arguments(self) -> list[str]:
        """Return the end of ssh's arguments. What the name leaves out is for the config to say."""
        user = ["-l", self.user] if self.user else []
        port = ["-p", str(self.port)] if self.port else []
        return [*user, *port, "--", self.host]


def parse(name: str) -> Address:
    found = re.fullmatch(_FORM, name, re.ASCII)
    if not found or not 0 < int(found["port"] or 22) < 65536:
        raise InputError(
            f"{name!r} names no machine. Write ssh://HOST, ssh://USER@HOST or ssh://HOST:PORT."
        )
    return Address(found["host"] or found["ipv6"], found["user"] or "", int(found["port"] or 0))
