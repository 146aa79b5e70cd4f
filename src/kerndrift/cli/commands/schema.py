"""Print the JSON Schema of a stored file, or of what compare prints."""

import argparse
from pathlib import Path

from kerndrift.host.progress import say
from kerndrift_analysis import schemas
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_atomically

from ..common import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", nargs="?", choices=tuple(schemas.KINDS), help="without it, --out writes them all")
    add("--out", type=Path, metavar="DIR", help="write KIND.schema.json into this folder")


def main(arguments: argparse.Namespace) -> int:
    if not arguments.out:
        if not arguments.kind:
            raise InputError(f"no kind is named. Name one of {', '.join(schemas.KINDS)}.")
        print(schemas.text(arguments.kind), end="")
        return 0
    files = []
    for kind in [arguments.kind] if arguments.kind else schemas.KINDS:
        path = arguments.out / f"{kind}.schema.json"
        write_atomically(path, schemas.text(kind).encode())
        say(f"Wrote {path}")
        files.append(str(path))
    if arguments.json:
        print_json({"files": files})
    return 0
