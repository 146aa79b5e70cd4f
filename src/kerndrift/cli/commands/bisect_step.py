"""Judge the checked-out commit for git bisect run: 0 good, 1 bad, 125 skip, 128 stop."""

import argparse

from kerndrift.search import git_step

from ..common import print_json, source_options
from . import bisect

_STATUS = {"good": 0, "bad": 1, "skip": 125, "undecided": 125}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    bisect.add_shared_arguments(parser, ends_required=False)


def main(arguments: argparse.Namespace) -> int:
    ends = git_step.end("good", arguments.good), git_step.end("bad", arguments.bad)
    asked = *bisect.wanted(arguments, *ends), source_options(arguments), arguments.out
    commit, answer, value = git_step.judge(*asked, repr(arguments), bisect.metric_of(arguments))
    if arguments.json:
        print_json({"commit": commit, "answer": answer, "value": value})
    return _STATUS[answer]
