"""From a reproducer to the mail, in counted guests."""

import re
import subprocess

import pytest

from kerndrift.host.paths import include_dir
from support.reproducers import DECLARING, program, write
from support.tool import COUNT, Tool, own_cache

pytestmark = pytest.mark.xdist_group("reproducers")

MARKED = "kerndrift_start(); getpid(); kerndrift_stop(1);"


def count(row):
    return row["metrics"]["instructions"]["value"]


@pytest.fixture(scope="module")
def swept(tmp_path_factory, kernels):
    with own_cache() as env:
        tool = Tool(tmp_path_factory.mktemp("swept"), env)
        flags = ["--config=no-kpti", "--bench=getpid,mprotect", "--size=mprotect=1,10,100"]
        tool(*COUNT, "--kernel", kernels[0], *flags, "--samples=32", "--out=run")
        yield tool


def test_a_marked_part_counts_as_the_built_in_benchmark_and_failures_lose_nothing(
    kerndrift, kernels
):
    flags = write(
        kerndrift.folder,
        once=program(f'puts("took 5 ns"); {MARKED}'),
        forever=program(f"for (;;) {{ {MARKED} }}"),
        crashing=program("abort();", marked=False),
        spinning=program("for (;;);", marked=False),
    )
    compiling = ["cc", "-O2", f"-I{include_dir()}", "once.c", "-o", "dynamic"]
    subprocess.run(compiling, cwd=kerndrift.folder, check=True)
    flags += ["--command=dynamic=./dynamic", r"--figure=once=took (\d+) ns"]
    flags += ["--bench=getpid,mprotect=100000000", "--samples=16", "--timeout=10", "--boots=1"]
    done = kerndrift(*COUNT, "--kernel", kernels[0], *flags, "--out=out", status=3)
    found = kerndrift.results()
    for name in ("once", "forever", "dynamic"):
        assert count(found[name]) == pytest.approx(count(found["getpid"]), rel=0.01)
    assert "printed" not in found["once"]["metrics"] and "--figure is left out" in done.stderr
    assert "Aborted" in found["crashing"]["reason"]
    assert "not finished after" in found["spinning"]["reason"]
    assert re.search(r"needs \d+ MB of memory", found["mprotect"]["reason"])
    (output,) = (kerndrift.folder / "out/boots").glob("*.output.txt")
    assert "is a real one.\ntook 5 ns" in output.read_text()


def test_a_file_of_benchmarks_is_explained_by_its_own_functions(kerndrift, kernels):
    write(kerndrift.folder, repro=DECLARING)
    flags = ["--command=repro=./repro.c", "--boots=1", "--samples=8"]
    found = kerndrift.json("explain", "calls=10", kernels[0], *flags)
    functions = {row["name"]: row["space"] for row in found["functions"]}
    assert functions["time_calls"] == "user" and found["events"]["syscall"] == 10


def test_a_stressors_figure_does_not_depend_on_how_long_it_runs(kerndrift, kernels):
    flags = ["--bench=stress-ng:null", "--size=stress-ng:null=300,3000", "--boots=1"]
    kerndrift(*COUNT, "--kernel", kernels[0], *flags, "--out=out")
    short, long = map(count, kerndrift.boots("out")[0]["benchmarks"])
    assert short == pytest.approx(long, rel=0.05)


def test_each_size_is_a_row_with_a_line_through_them(swept, kernels):
    found = swept.json("compare", "run")
    rows = [(row["benchmark"], row["size"]) for row in found["comparisons"]]
    assert rows == [("getpid", 0), ("mprotect", 1), ("mprotect", 10), ("mprotect", 100)]
    (fit,), (mean,) = found["sizes"], found["summaries"]
    assert fit["size_unit"] == "pages" and fit["per_unit"]["base_value"] > 10
    assert mean["benchmarks"] == 2 and mean["interval"][0] <= mean["change"] < 0
    told = swept.json("explain", "mprotect=100", f"run:{kernels[0]}")
    assert (
        told["totals"]["kernel"] + told["totals"]["user"] == found["comparisons"][3]["base_value"]
    )
    assert "Name one of them" in swept.refusal("explain", "mprotect", f"run:{kernels[0]}")


def test_callgrind_annotate_adds_up_to_our_totals(swept, kernels):
    def annotated(name):
        """Without the summary, it adds the costs up itself."""
        path = swept.folder / name
        path.write_text(re.sub("summary:.*\n", "", path.read_text()))
        done = subprocess.run(
            ["callgrind_annotate", path], capture_output=True, text=True, check=True
        )
        (totals,) = re.findall(r"(.*)PROGRAM TOTALS", re.sub(r"\(.*?\)", "", done.stdout))
        return [int(number.replace(",", "")) for number in totals.split()]

    cells = swept.json("compare", "run")["comparisons"]
    swept("explain", "mprotect=10", f"run:{kernels[0]}", "--callgrind=one.out")
    slip = "explain", "mprotect=10", "--callgrind", "run/run.json", f"run:{kernels[0]}"
    assert "holds results" in swept.refusal(*slip)
    assert annotated("one.out") == [cells[2]["base_value"]]
    swept("export", "run", "--format=callgrind", "--out=all.out")
    sums = [sum(cell[side] for cell in cells) for side in ("base_value", "new_value")]
    assert annotated("all.out") == sums
    stacks = swept("export", "run", "--format=folded").stdout.splitlines()
    assert sum(int(line.rpartition(" ")[2]) for line in stacks) == sum(sums)


def test_the_mail_has_the_facts_and_its_command_gives_its_figures(swept):
    mail = swept("report", "run", "--format=mail").stdout
    assert mail.isascii() and max(map(len, mail.splitlines())) <= 72
    text = " ".join(mail.split())
    assert re.match(r"getpid is \d+% faster in modelled time on", text)
    for fact in (
        "built by gcc",
        "modelled times, not measured",
        "by function",
        "fixed cost",
        "geometric mean",
    ):
        assert fact in text and fact in swept("report", "run", "--format=md").stdout
    assert len(swept("report", "run", "--short").stdout) < len(mail) * 0.75

    command = mail.partition("To reproduce:")[2].strip()
    words = subprocess.check_output(["bash", "-c", rf"printf '%s\n' {command}"], text=True)
    again = swept.json(*words.splitlines()[1:])["comparisons"]
    assert [c["new_value"] for c in again] == [
        c["new_value"] for c in swept.json("compare", "run")["comparisons"]
    ]
