"""A plan's own benchmarks: programs, C files and stressors. Each is a command with a name."""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from msgspec import Struct, structs

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats import labels

from . import c_files, catalog, robot_names
from .catalog import Benchmark
from .figures import Figure
from .robot_names import STRESSOR

SIZE, SIZE_UNIT = "{size}", "units"
_NAME = r"[A-Za-z0-9][\w.+-]{0,39}"


class Command(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`run` starts with a program, a C file or stress-ng:NAME."""

    run: str | tuple[str, ...]
    files: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cflags: str = ""
    figures: tuple[Figure, ...] = ()

    def flags(self, name: str) -> list[str]:
        """Return the flags that say the same."""
        line = self.run if isinstance(self.run, str) else shlex.join(self.run)
        flags = [f"--command={name}={line}"] * (line != name or not name.startswith(STRESSOR))
        flags += [f"--file={path}" for path in self.files]
        flags += [f"--env={key}={value}" for key, value in self.env.items()]
        flags += [f"--cflags={self.cflags}"] * bool(self.cflags)
        return flags + [figure.flag(name) for figure in self.figures]


def words(name: str, command: Command) -> list[str]:
    run = command.run
    try:
        found = shlex.split(run) if isinstance(run, str) else list(run)
        lexer = shlex.shlex(run if isinstance(run, str) else "", punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        operator = next((word for word in lexer if re.fullmatch("[|&;<>]+", word)), None)
    except ValueError as error:
        raise InputError(f"cannot read the command {name}: {error}. Mend its quotes.") from error
    if operator:
        raise InputError(
            f"the command {name} has a '{operator}', but no shell runs it. Write sh -c '...', "
            "and name the programs that it calls with --file."
        )
    if not found or any("\0" in word for word in found):
        raise InputError(f"the command {name} is empty or too long. Name a program or a script.")
    return found


def compiled(name: str, commands: Mapping[str, Command]) -> c_files.Compiled | None:
    """Compile the command's C file, if it has one."""
    first = words(name, commands[name])[0]
    if not first.endswith(".c"):
        return None
    files = [n for n, one in commands.items() if words(n, one)[0].endswith(".c")]
    return c_files.compiled(first, commands[name].cflags, files.index(name))


def _taken() -> set[str]:
    every = catalog.benchmarks().values()
    return {"all", catalog.COMMANDS, *(name for one in every for name in (one.name, one.set))}


def declared(commands: Mapping[str, Command]) -> dict[str, list[Benchmark]]:
    """Return the benchmarks of each command."""
    found, taken = {}, _taken() if commands else set()
    for name, command in commands.items():
        if name in taken or not re.fullmatch(
            f"{_NAME}|{STRESSOR}[a-z0-9-]{{1,30}}", name, re.ASCII
        ):
            raise InputError(
                f"'{name}' cannot name a command. Choose up to 40 letters, digits and dashes "
                "that name no benchmark or set."
            )
        line, file = words(name, command), compiled(name, commands)
        own = structs.replace(catalog.of_command(line[0].startswith(STRESSOR)), name=name)
        if not own.size_unit and any(SIZE in word for word in line):
            own = structs.replace(own, size_unit=SIZE_UNIT)
        found[name] = [
            structs.replace(one, set=catalog.COMMANDS)
            for one in (file and file.benchmarks) or [own]
        ]
        if file and file.benchmarks and (line[1:] or command.figures):
            raise InputError(
                f"{line[0]} declares benchmarks, which take no arguments and print no figures. "
                "Leave those out."
            )
        for one in file.benchmarks if file else ():
            others = commands.keys() - {name}
            if one.name in taken | others or not re.fullmatch(_NAME, one.name, re.ASCII):
                raise InputError(
                    f"{line[0]} cannot declare a benchmark named '{one.name}'. Choose up to 40 "
                    "letters, digits and dashes that name no other benchmark or set."
                )
            taken.add(one.name)
    return found


def name_for(first: str) -> str:
    """Return the name of the command that a C file or a stressor stands for, or else ""."""
    if first.endswith(".c"):
        stem = re.sub(r"[^\w.+-]", "-", PurePath(first).stem, flags=re.ASCII).strip("_.+-")[:38]
        return f"{stem}.c" if stem in _taken() else stem or "program"
    return (
        name
        if (name := robot_names.as_ours(first)).startswith(STRESSOR) and name != STRESSOR
        else ""
    )


def _entries(patterns: Iterable[str]) -> Iterable[str]:
    """Split at commas, but not within the arguments of a file or a stressor."""
    for pattern in patterns:
        found = re.search(r"(?:\.c[\x27\x22]?|stress-?ng[:.][\w.-]+)(?:[=@]\d+)* +\S", pattern)
        cut = found.start() if found else len(pattern)
        *before, last = pattern[:cut].split(",")
        yield from (entry.strip() for entry in (*before, last + pattern[cut:]))


def named_in(
    patterns: Iterable[str], known: Mapping[str, Command]
) -> tuple[list[str], dict[str, str]]:
    """Return the patterns with names in place of C files and stressors, and the lines of those."""
    rewritten, lines = [], dict[str, str]()
    for entry in _entries(patterns):
        entry = re.sub(r"""^(['"])(.*?\.c)\1""", r"\2", entry)
        found = re.fullmatch(r"(?s)((?!stress-?ng[:.]).*?\.c(?:[=@]\d+)*|\S*)(?: +(.*))?", entry)
        label = labels.split(found[1] if found else entry)
        if not (found and (name := name_for(label.name))) or (label.name in known and not found[2]):
            rewritten.append(entry)
            continue
        first = name if name.startswith(STRESSOR) else shlex.quote(label.name)
        line = " ".join(filter(None, [first, found[2]]))
        if lines.setdefault(name, line) != line or (
            name in known and known[name].run != line and found[2]
        ):
            raise InputError(
                f"two benchmarks would be named {name}. Name one yourself, with --command "
                f"{shlex.quote(f'NAME={line}')}."
            )
        rewritten.append(labels.label_of(name, label.workers, label.size))
    return rewritten, {name: line for name, line in lines.items() if name not in known}
