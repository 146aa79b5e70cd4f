"""Print the script that completes commands, options and names in a shell."""

import argparse

from ..common import answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell to complete in")


def main(arguments: argparse.Namespace) -> int:
    from .. import completion

    script = completion.script(arguments.shell)
    return answer(arguments, {"shell": arguments.shell, "script": script}, lambda: print(script))
