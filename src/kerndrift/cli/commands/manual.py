"""Print the man page. To read it: kerndrift manual | man -l -"""

import argparse

from .. import parsers
from ..common import answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none of its own."""


def page() -> str:
    from importlib.metadata import version

    from argparse_manpage.manpage import Manpage

    whole = parsers.whole()
    for parser in parsers.walk(whole):
        # man breaks the lines. Broken for this terminal, one could start with a roff request.
        parser.formatter_class = lambda prog: argparse.HelpFormatter(prog, width=10_000)
    manual = Manpage(whole)
    manual.source, manual.manual = f"kerndrift {version('kerndrift')}", "User Commands"
    manual.description = parsers.ABOUT[0].lower() + parsers.ABOUT[1:-1]
    title, _, body = str(manual).partition("\n")
    # An option that is hyphenated or stretched can be neither searched for nor copied.
    return f"{title}\n.nh\n.ad l\n{body}"


def main(arguments: argparse.Namespace) -> int:
    return answer(arguments, {"manual": page()}, lambda: print(page(), end=""))
