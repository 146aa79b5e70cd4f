"""Write a page, a mail, a figure or tables about runs, a search or a history."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from kerndrift.host.progress import say
from kerndrift.run import reporting
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_output

from ..common import add_model_option, print_json

_FORMATS = ("html", "md", "mail", "svg", "png")
_STANDARD_OUTPUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="a run, a search, a history or a result file",
    )
    add("--out", type=Path, metavar="FILE", help="where to write; - is standard output")
    add("--format", choices=_FORMATS, help="by default from the ending of FILE, or html")
    add("--short", action="store_true", help="for mail: only what a commit message needs")
    add("--figure", choices=list(reporting.FIGURES), help="which one svg and png show")
    add("--baseline", metavar="B", help="first, previous, a variant's name or a night's")
    add("--metric", metavar="M", help="for all but html: modelled, instructions, p99")
    add_model_option(parser)


def _format(arguments: argparse.Namespace) -> str:
    ending = arguments.out.suffix.lower()[1:].replace("htm", "html", 1)[:4] if arguments.out else ""
    if arguments.short and (arguments.format or "mail") != "mail":
        raise InputError("--short is a form of the mail. Use it with --format mail.")
    arguments.format = "mail" if arguments.short else arguments.format
    if ending in _FORMATS and arguments.format not in (None, ending):
        raise InputError(f"{arguments.out} is no name for {arguments.format}. Change one of them.")
    if ending and ending not in _FORMATS and (not arguments.format or ending == "json"):
        endings = ", ".join(f".{name}" for name in _FORMATS)
        raise InputError(f"cannot tell what to write to {arguments.out}. End it in {endings}.")
    chosen: str = arguments.format or ending or "html"
    if chosen in ("svg", "png") and not find_spec("matplotlib"):
        raise InputError(
            f"{chosen} needs the package matplotlib. Install it with pip, or in a checkout with "
            "./run.sh setup figures."
        )
    if arguments.figure and chosen not in ("svg", "png"):
        raise InputError(f"{chosen} holds every figure. Use --figure with --format svg or png.")
    if arguments.metric and chosen == "html":
        raise InputError("the page offers every metric. Use --metric with md, mail, svg or png.")
    return chosen


def _destination(arguments: argparse.Namespace, file_format: str) -> Path:
    first, *others = arguments.runs
    out: Path | None = arguments.out
    if not out and file_format in ("md", "mail") and not arguments.json:
        return _STANDARD_OUTPUT
    if out == _STANDARD_OUTPUT and arguments.json:
        raise InputError("--json and --out - both want standard output. Name a file.")
    folder = out if out and out.is_dir() else first if first.is_dir() and not others else Path()
    named = folder / f"{arguments.figure or 'report'}.{file_format}"
    return out if out and not out.is_dir() else named


def main(arguments: argparse.Namespace) -> int:
    file_format = _format(arguments)
    out = _destination(arguments, file_format)
    report, metric = reporting.gather(
        arguments.runs, arguments.model, arguments.baseline, arguments.metric
    )
    data = reporting.laid_out(report, file_format, arguments.figure, metric, arguments.short)
    if out == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(data)
    elif write_output(out, [data]):
        say(f"Wrote {out}")
    if arguments.json:
        print_json({"report": str(out), "headline": report.headline()})
    return 0
