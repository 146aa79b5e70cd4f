"""A patch series, a stressor's bisection and source lines, on kernels that are built for them."""

import re

import pytest

from kerndrift.kernels import Options
from kerndrift.kernels.sources import debian, debian_source
from support.poll_series import SLOWING, PollSeries
from support.tool import Tool, own_cache

pytestmark = pytest.mark.xdist_group("series")


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    lines = debian.lines(Options())
    repo, _ = debian_source.repository("6.1" if "6.1" in lines else lines[0], Options())
    return PollSeries(tmp_path_factory.mktemp("repo") / "linux", repo.path)


@pytest.fixture(scope="module")
def kerndrift(tmp_path_factory):
    with own_cache() as env:
        yield Tool(tmp_path_factory.mktemp("work"), env)


def test_the_two_patches_that_move_poll_are_named_and_the_rest_are_silent(kerndrift, linux):
    flags = ("--bench=poll,getpid,pipe", "--target=count", "--out=series")
    patches = kerndrift.json("series", linux.at("HEAD~5.."), *flags)["patches"]
    assert [patch["commit"] for patch in patches] == linux.patches
    moved = [(patch["slower"], patch["faster"], patch["undecided"]) for patch in patches]
    silent = [], [], []
    assert moved == [silent, (["poll"], [], []), silent, ([], ["poll"], []), silent]
    mail = kerndrift("report", "series", "--format=mail").stdout
    assert mail.isascii() and mail.count("no change") == 3 and not re.search(r"(?m)^\s*#", mail)


def test_a_slowdown_is_bisected_through_a_stressor_and_the_mail_tells_regzbot(kerndrift, linux):
    ends = "--good", linux.at(linux.base), "--bad", linux.at(linux.patches[2])
    found = kerndrift.json(
        "bisect", "stress-ng.poll.ops_per_sec", *ends, "--target=count", "--out=bisect"
    )
    assert (found["outcome"], found["steps"][0]["commit"]) == ("found", linux.patches[1])
    culprit = linux.patches[1][:12]
    mail = kerndrift("report", "bisect", "--format=mail").stdout
    assert f'\n  {culprit} ("{SLOWING}")\n' in mail
    assert re.findall(r"(?m)^\s*#.*", mail) == [f"\n#regzbot introduced: {culprit}"]
    assert kerndrift("report", "bisect", "--short").stdout.endswith(
        f'Fixes: {culprit} ("{SLOWING}")\n'
    )
    assert culprit in (kerndrift.folder / "bisect/report.html").read_text()


def test_the_planted_line_leads_the_listing_of_two_builds(kerndrift, linux):
    ends = (linux.at(commit) for commit in linux.patches[:2])
    first = kerndrift.json("explain", "poll", *ends, "--source")["source"][0]
    assert (first["file"], first["function"], first["base"]) == ("fs/select.c", "do_pollfd", 0)
    assert first["new"] == 2000 and ".rept 200" in first["text"]


def test_debians_kernel_has_lines_that_add_up(kerndrift, kernels):
    found = kerndrift.json("explain", "mprotect=10", kernels[-1], "--source")
    assert sum(row["new"] for row in found["source"]) == pytest.approx(
        found["totals"]["kernel"], abs=2
    )
    own = [row for row in found["source"] if row["file"] == "mm/mprotect.c"]
    assert any("pte_modify(" in row["text"] or "mprotect_fixup(" in row["text"] for row in own)
    assert any(row["inlined_in"] for row in found["source"])
