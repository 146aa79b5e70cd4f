"""Accept a regression, so that it stays quiet; or list a history's regressions."""

import argparse
from pathlib import Path

import msgspec

from kerndrift.host.progress import say
from kerndrift.nightly import acceptance, ledger, messages
from kerndrift_analysis.base.text import printable
from kerndrift_analysis.history import regressions

from ..common import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("history", type=Path, metavar="HISTORY")
    add("names", nargs="*", metavar="ID", help="a regression's id, a commit or a patch-id")
    add("--note", default="", metavar="TEXT", help="why it is accepted")


def main(arguments: argparse.Namespace) -> int:
    history = arguments.history
    acceptance.accept(history, arguments.names, arguments.note)
    accepted = ledger.acceptances(history)
    states = [
        (one, any(a.covers(one) for a in accepted)) for one in regressions.load(history).regressions
    ]
    if arguments.json:
        rows = [msgspec.structs.asdict(one) | {"accepted": state} for one, state in states]
        print_json({"regressions": rows, "acceptances": accepted})
    elif not arguments.names:
        for row, state in states:
            word = "accepted" if state else "open"
            print(printable(f"{row.id}  {row.night}  {word:8}  {messages.headline(row)}"))
        if not states:
            say(f"{history} has no regressions.")
    return 0
