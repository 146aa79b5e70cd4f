"""JSON Schemas of the public formats, made from the types that read and write them."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, get_args, get_type_hints

import msgspec

from .compare.attachments import Attachment
from .compare.overheads import Overhead
from .compare.series import Patch
from .compare.sizes import Fit
from .compare.summary import Summary
from .compare.verdicts import Comparison
from .formats.nights import Night
from .formats.profiles import ProfileFile
from .formats.records import FORMAT, Boot, Lock


class CompareOutput(Comparison, frozen=True, kw_only=True):
    """What `kerndrift compare --json` and `kerndrift run --json` print."""

    runs: tuple[str, ...] = ()
    """The folders that were read."""
    overheads: tuple[Overhead, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    summaries: tuple[Summary, ...] = ()
    sizes: tuple[Fit, ...] = ()
    patches: tuple[Patch, ...] = ()


KINDS: dict[str, tuple[type[msgspec.Struct], str]] = {
    "run": (Lock, "a run's run.json"),
    "boot": (Boot, "a boot's KEY.boot.json, or the output of kerndrift-bench --json"),
    "profile": (ProfileFile, "a boot's KEY.profile.json.gz, unpacked"),
    "night": (Night, "a night's night.json"),
    "compare": (CompareOutput, "the output of compare --json"),
}


def _structs(kind: object) -> Iterator[type[msgspec.Struct]]:
    """Yield the record types that a type is made of."""
    parts = get_args(kind)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind
        parts = tuple(get_type_hints(kind).values())
    for part in parts:
        yield from _structs(part)


def _descriptions(struct: type) -> Iterator[tuple[str, str]]:
    """Yield each field that has a string below it, which only the source keeps."""
    for owner in struct.__mro__[: struct.__mro__.index(msgspec.Struct)]:
        (definition,) = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(about))):
                    yield name, " ".join(about.split())


def schema(kind: str) -> dict[str, Any]:
    root, title = KINDS[kind]
    # The hook is asked only about the values of a plan, which may be anything.
    made = msgspec.json.schema(root, schema_hook=lambda _: {"description": "Any value."})
    for struct in set(_structs(root)):
        definition = made["$defs"][struct.__name__]
        fields = definition.get("properties")
        if fields is None:
            fields = dict(zip(struct.__struct_fields__, definition["prefixItems"], strict=True))
            for name, field in fields.items():
                field["title"] = name
        for name, about in _descriptions(struct):
            fields[name]["description"] = about
    top = made["$defs"][root.__name__]
    top["properties"]["format"] = {"const": FORMAT}
    top["required"] = sorted({"format", *top["required"]})
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": f"kerndrift: {title}", **made}


def text(kind: str) -> str:
    return json.dumps(schema(kind), indent=2, sort_keys=True) + "\n"
