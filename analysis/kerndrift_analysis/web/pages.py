"""Self-contained pages: a template of this folder, with its styles, scripts and data inside."""

import base64
import gzip
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from ..base.text import printable, short

_WEB = Path(__file__).parent
# The scripts are modules so that they can be checked. Joined, they share one scope.
_MODULE_SYNTAX = re.compile(r"^(import [^;]*;\n|export )", re.MULTILINE)


def packed(data: object) -> str:
    """Base64 holds no markup, whatever the names in it are."""
    zipped = gzip.compress(msgspec.json.encode(data), compresslevel=5, mtime=0)
    return base64.b64encode(zipped).decode()


def _joined(names: Sequence[str], suffix: str) -> str:
    return "\n".join((_WEB / f"{name}{suffix}").read_text(encoding="utf-8") for name in names)


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


def render(
    template: str,
    *,
    scripts: Sequence[str],
    styles: Sequence[str],
    blobs: Mapping[str, str],
    **values: object,
) -> str:
    """Return the page. Each of `blobs` is what `packed` gave."""
    script = _MODULE_SYNTAX.sub("", _joined(scripts, ".js"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_WEB),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["short"] = short
    return environment.get_template(template).render(
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        style=Markup(_joined(styles, ".css")),
        blobs={name: Markup(data) for name, data in blobs.items()},
        **values,
    )
