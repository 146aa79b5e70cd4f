"""The one definition of the options, from which help, completion and the manual all come."""

import argparse
import re
from collections.abc import Iterator
from types import ModuleType
from typing import NoReturn

from kerndrift_analysis.base import discovery
from kerndrift_analysis.base.errors import InputError, suggest

from ..spec import limits

_COMMANDS = "kerndrift.cli.commands"
ABOUT = "Find which core Linux operations got slower, since which kernel, and why."
_EPILOG = (
    "With no command, kerndrift runs the default plan. Exit status: 0 done; 1 a limit that you "
    "set was passed; 2 bad usage or input; 3 some work failed, and the rest was kept."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = f"See {self.prog} --help."
        if unknown := re.match(r"unrecognized arguments: (-[^ =]+)", message):
            options = (flag for parser in walk(self) for flag in parser._option_string_actions)
            hint = suggest(unknown[1], (flag for flag in options if flag != unknown[1]), hint)
        elif choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            hint = suggest(choice[1], re.findall(r"[\w-]+", choice[2]), hint)
        raise InputError(f"{message}. {hint}")


def command_names() -> list[str]:
    return discovery.names(_COMMANDS)


def module(name: str) -> ModuleType:
    return discovery.load(_COMMANDS, name)


def walk(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yield this parser, then those of its subcommands at any depth."""
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in dict.fromkeys(action.choices.values()):
                yield from walk(inner)


def _define(parser: argparse.ArgumentParser, command: ModuleType) -> None:
    command.add_arguments(parser)
    for each in walk(parser):
        # Abbreviations would break scripts as soon as a new option shared their prefix.
        each.allow_abbrev = False
        # A subcommand's default would overwrite a --json that came before it.
        default = False if each is parser else argparse.SUPPRESS
        each.add_argument(
            "--json", action="store_true", default=default, help="print one JSON document"
        )


def parse(name: str, command: ModuleType, arguments: list[str]) -> argparse.Namespace:
    # argparse takes quadratic time over options.
    options, remedy = sum(word.startswith("-") for word in arguments), "Split it"
    limits.require(options, limits.OPTIONS, "the command", "options", remedy)
    limits.require(len(arguments), limits.ARGUMENTS, "the command", "arguments", remedy)
    parser = _Parser(prog=f"kerndrift {name}", description=command.__doc__)
    _define(parser, command)
    # Intermixed parsing knows no subcommands, and drops the -- before a name such as -rf.
    if len(list(walk(parser))) > 1 or "--" in arguments:
        return parser.parse_args(arguments)
    return parser.parse_intermixed_args(arguments)


def whole() -> argparse.ArgumentParser:
    """Return the parser of all commands. It imports every one, so none is run through it."""
    from importlib.metadata import version

    parser = _Parser(prog="kerndrift", description=ABOUT, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=version("kerndrift"))
    listed = parser.add_subparsers(metavar="COMMAND")
    for name in command_names():
        command = module(name)
        _define(listed.add_parser(name, help=command.__doc__, description=command.__doc__), command)
    return parser
