"""Reading the TOML files that users write."""

import re
import reprlib
from pathlib import Path
from typing import TypeVar

import msgspec
import rtoml

from kerndrift_analysis.base import inputs
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.base.inputs import MIB
from kerndrift_analysis.formats.records import FORMAT

_SLIPS = (
    (r"^\s*```", "Remove the Markdown fence."),
    (r"=\s*[-+]?\d+,\d", "Write a number with a decimal point, and no comma."),
    (r"[\u2018\u2019\u201c-\u201e]", 'Use straight quotes: "text".'),
    (r"[\xa0\u200b\u202f\ufeff]", "Type the line again: it holds an invisible character."),
    (r"(?i)=\s*(true|false|yes|no)\s*(#|$)", "Write true or false, in lower case."),
    (r'"[^"]*\\', "Put text with a backslash in single quotes."),
    (r"=[\s\[]*[A-Za-z/.~]", 'Put text in quotes: "text".'),
)

_T = TypeVar("_T", bound=msgspec.Struct)


def read(path: Path, kind: type[_T], what: str) -> _T:
    """Read `path` as a `kind`, which errors call `what`. An unknown key is an error."""
    source = f"{what} {path}"
    with inputs.reading(source, "Name a TOML file in UTF-8", "Check the path"):
        text = inputs.text(inputs.read(path, MIB))
    try:
        table = rtoml.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not valid TOML: {_slip(text, str(error))}") from error

    if not text.strip():
        # An empty plan would start the default one.
        raise InputError(f"{source} is empty. Write its keys, or name another file.")

    if (version := table.pop("format", FORMAT)) != FORMAT:
        raise InputError(
            f"{source} has format {reprlib.repr(version)}, and this kerndrift reads {FORMAT}. "
            "Upgrade kerndrift, or remove that line."
        )
    keys = kind.__struct_fields__
    if unknown := [key for key in table if key not in keys]:
        hint = suggest(unknown[0], keys, f"The keys are {', '.join(keys)}.")
        raise InputError(f"{source} has an unknown key '{unknown[0][:60]}'. {hint}")
    return convert(table, kind, source)


def _slip(text: str, problem: str) -> str:
    """Return the parser's complaint with the line that it is about, and the likeliest remedy."""
    if "recursion" in problem:
        return "its keys, arrays or tables nest too deep, over the limit of 80 levels. Flatten it."
    if not (found := re.search(r" at line (\d+) column \d+$", problem)):
        return f"{problem[:200]}. Correct it."
    line = text.split("\n")[: int(found[1])][-1][:200]
    hint = next((hint for slip, hint in _SLIPS if re.search(slip, line)), "Correct it there.")
    return f"{problem[: found.start()][:200]}{found[0]}, in {line[:60]!r}. {hint}"


def convert(table: dict[str, object], kind: type[_T], source: str) -> _T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        problem = problem.replace(" | null", "").replace("`", "")
        key = re.sub(r"\[\.\.\.\]|`", "", place)
        hint = f'Write {key} = ["..."].' if "Expected array" in problem else "Correct the value."
        if re.match(r"Expected (int|float), got str", problem):
            hint = "Write a bare number: no quotes, unit or comma."
        raise InputError(f"bad {key or 'value'} in {source}: {problem}. {hint}") from error
