"""Judge the checked-out commit for git bisect run: 0 good, 1 bad, 125 skip, 128 stop."""

import argparse
import re
from contextlib import nullcontext

from kerndrift.host.paths import cache_dir
from kerndrift.host.progress import say
from kerndrift.kernels.build.repo import Repo, open_repo
from kerndrift.run import runfolder
from kerndrift.run.boot_files import key_of
from kerndrift.search.bisect.bisector import oracle_for
from kerndrift.search.bisect.spaces import Point
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import figure
from kerndrift_analysis.formats.records import FORMAT

from ..common import print_json
from . import bisect

_STATUS = {"good": 0, "bad": 1, "skip": 125, "undecided": 125}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    bisect.add_shared_arguments(parser, ends_required=False)


def _first_marked(repo: Repo, role: str) -> str:
    """Return the end that the user gave git. Its refs/bisect move, and could mislead."""
    log, terms = repo.git_dir / "BISECT_LOG", repo.git_dir / "BISECT_TERMS"
    words = terms.read_text().split() if terms.exists() else ["bad", "good"]
    pattern = rf"^# {re.escape(words[role == 'good'])}: \[([0-9a-f]+)\]"
    found = re.search(pattern, log.read_text(errors="replace") if log.exists() else "", re.M)
    if not found:
        raise InputError(f"git bisect has no {role} commit in {repo.path}. Give one, or --{role}.")
    return found[1]


def main(arguments: argparse.Namespace) -> int:
    repo = open_repo(".")

    def end(role: str) -> str:
        given = getattr(arguments, role) or _first_marked(repo, role)
        return given if given.startswith("git:") else f"git:{repo.path}@{given}"

    ends = end("good"), end("bad")
    # The steps of one git bisect share a folder, so that the ends are measured once.
    started = [path.stat().st_mtime for path in repo.git_dir.glob("BISECT_START")]
    key = key_of([ends, started or repo.find("HEAD"), repr(arguments)])
    home = cache_dir() / "bisect-steps" / key
    place = nullcontext(arguments.out) if arguments.out else runfolder.cached(home)
    with place as folder, bisect.open_session(arguments, *ends, folder) as (prober, good, bad):
        commit = repo.find("BISECT_HEAD") or repo.commit("HEAD")
        point = Point(f"git:{repo.path}@{commit}", good.change)
        oracle = oracle_for(prober, None)
        decision = oracle.differ(good, bad)
        if not decision or decision.verdict not in ("slower", "faster"):
            found = f"are {decision.verdict}" if decision else "do not both build and boot"
            raise InputError(f"the ends {found}, so no commit can be judged. Choose other ends.")
        answer = oracle.side(point, good, bad)
    value = None if answer == "skip" else oracle.level(point)
    if arguments.json:
        print_json({"format": FORMAT, "commit": commit, "answer": answer, "value": value})
    measured = f": {figure(value)} {prober.unit}" if value else ""
    levels = f"good is {figure(decision.base)}, bad {figure(decision.new)}"
    say(f"{repo.describe(commit)} is {answer}{measured} ({levels})")
    return _STATUS[answer]
