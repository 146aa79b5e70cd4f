"""Decoding JSON files, within limits on their size and on the memory that they would take."""

import re
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from ..base import inputs
from ..base.errors import InputError
from ..base.inputs import MIB, Unreadable
from .records import FORMAT

LARGEST = 128 * MIB
MOST_MEMORY = 384 * MIB
SMALL_OBJECT = 64
"""The bytes that `{}` takes as a table of names, or as a record with few fields."""
_RECORD = 640
"""The same as a config, all of whose fields are optional."""
# msgspec has no limit of its own on memory, and `[],` grows twentyfold once decoded.
_BYTES_PER_MARK = {b",": 44, b'"': 20, b":": 48, b"[": 96}

_T = TypeVar("_T")


class _Versioned(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


def read(path: Path, kind: type[_T], per_object: int = _RECORD) -> _T:
    """Raises OSError or Unreadable, which the caller words, or InputError for a newer format."""
    data = inputs.content(path, LARGEST)
    data = prepared(data, per_object)
    if (version := decode(data, _Versioned).format) > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this kerndrift reads up to {FORMAT}. "
            "Upgrade kerndrift."
        )
    return decode(data, kind)


def prepared(data: bytes, per_object: int) -> bytes:
    """Return the content of a file as UTF-8, unless decoding it would take too much memory."""
    memory = len(data)
    for mark, size in (_BYTES_PER_MARK | {b"{": per_object}).items():
        if (memory := memory + size * data.count(mark)) > MOST_MEMORY:
            raise Unreadable(
                f"it holds too many values, over the limit of {MOST_MEMORY // MIB} MiB in memory"
            )
    # What kerndrift wrote needs no copy.
    data = data if data.startswith(b'{"') else inputs.text(data).encode()
    if not data or data.isspace():
        raise Unreadable("it is empty")
    return data


def decode(data: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data, type=kind)
    except RecursionError as error:
        raise Unreadable("it nests too deep, over the limit of the JSON parser") from error
    except MemoryError as error:
        raise Unreadable("it holds more than there is memory for") from error
    except UnicodeDecodeError as error:
        raise Unreadable("it is not UTF-8 text") from error
    except msgspec.DecodeError as error:
        problem = str(error).replace("`", "").replace(" - at $.", " at ")[:200]
        if found := re.search(r"\(byte (\d+)\)$", problem):
            near = data[max(0, int(found[1]) - 24) : int(found[1]) + 12].decode(errors="replace")
            problem += f", near {' '.join(near.split())!r}"
        raise Unreadable("it is cut short" if "was truncated" in problem else problem) from error
