"""Print the script that completes commands, options and names in a shell."""

import argparse

from ..common import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell to complete in")


def main(arguments: argparse.Namespace) -> int:
    from .. import completion

    script = completion.script(arguments.shell)
    if arguments.json:
        print_json({"shell": arguments.shell, "script": script})
    else:
        print(script)
    return 0
