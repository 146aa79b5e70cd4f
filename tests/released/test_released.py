"""The two promises: scripts written for a release keep working, and what it stored still opens."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import interface
import msgspec
import pytest

from kerndrift.nightly.ledger import Acceptance
from kerndrift.nightly.outbox import Announcement
from kerndrift_analysis.formats import stored
from kerndrift_analysis.formats.nights import Night
from kerndrift_analysis.formats.profiles import ProfileFile
from kerndrift_analysis.formats.records import FORMAT, Boot, Lock
from kerndrift_analysis.history.regressions import Ledger
from support.tool import ROOT, own_cache

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.txt"))
KINDS = {
    "run.json": Lock,
    "*.boot.json": Boot,
    "bench.json": Boot,
    "*.profile.json.gz": ProfileFile,
    "night.json": Night,
    "regressions.json": Ledger,
    "accepted/*.json": Acceptance,
    "announcements/*.json": Announcement,
}
# Correcting a wrong result is no break. These are judged, or worded, and were never measured.
JUDGED = re.compile(
    r"\.(format|verdict|reason|notes|note|error|interval|more_boots|decides|bytes|text|summary"
    r"|headline)\b"
)

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def read(path):
    data = path.read_bytes()
    return json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)


@pytest.fixture
def shell(release, tmp_path):
    """A shell with today's kerndrift, in a copy of the release's files."""
    with own_cache() as env:
        yield interface.Shell(
            ROOT, shutil.copytree(release / "files", tmp_path / "files"), tmp_path, env
        )


def test_every_format_version_has_samples():
    versions = {read(release / "files/counted/run.json")["format"] for release in RELEASES}
    assert versions == set(range(1, FORMAT + 1))


@each_release
def test_every_command_flag_and_shipped_name_is_still_there(release, shell):
    promised = set((release / "names.txt").read_text().splitlines())
    assert "kerndrift run --kernel V" in promised
    assert promised - interface.names(shell) == set()


@each_release
@pytest.mark.parametrize("pattern", KINDS)
def test_stored_records_are_read_whole(release, pattern):
    paths = list((release / "files").rglob(pattern))
    assert paths
    for path in paths:
        again = json.loads(msgspec.json.encode(stored.read(path, KINDS[pattern])))
        assert not interface.leaves(read(path)) - interface.leaves(again), path


def answers():
    for release in RELEASES:
        for line, answer in read(release / "answers.json").items():
            name = line.rpartition("kerndrift ")[2].removesuffix(" --json")
            yield pytest.param(release, line, answer, id=f"{release.name}: {name}")


@pytest.mark.parametrize(("release", "line", "answer"), list(answers()))
def test_stored_files_give_the_same_fields_and_figures(release, shell, line, answer):
    def figures(document):
        found = interface.leaves(document).items()
        return {
            (path, f"{value:.9g}" if isinstance(value, float) else value)
            for (path, value), _ in found
            if value is not None and not JUDGED.search(path)
        }

    done = shell.run(line)
    assert done.returncode == answer["status"], done.stderr
    today = json.loads(done.stdout)
    assert interface.fields(answer["json"]) - interface.fields(today) == set()
    assert figures(answer["json"]) - figures(today) == set()


@each_release
def test_commands_that_measure_print_the_same_fields(release, shell):
    for made in [path for path in shell.folder.iterdir() if path.is_dir()]:
        shutil.rmtree(made)
    shell.name_kernels()
    for line, promised in read(release / "fields.json").items():
        done = shell.run(line)
        assert done.returncode in (0, 1), f"{line}\n{done.stderr}"
        today = json.loads(done.stdout)
        unfilled = tuple(interface.unfilled(today))
        lost = set(promised) - interface.fields(today)
        assert not {field for field in lost if not field.startswith(unfilled)}, line


@each_release
def test_a_history_takes_another_night(release, shell):
    shell.name_kernels()
    before = json.loads(shell.output("kerndrift history history --json"))["nights"]
    # Its reference is a file that only the release's machine had, so the plan names another.
    with (shell.folder / "nightly.toml").open("a") as plan:
        plan.write(f'reference = "{shell.env["OLD"]}"\n')
    shell.output("cp $OLD_IMAGE tonight; kerndrift nightly nightly.toml --date 2026-01-03")
    after = json.loads(shell.output("kerndrift history history --json"))["nights"]
    assert after == before + 1


def test_the_first_releases_counts_are_known_to_be_no_means(tmp_path):
    files = shutil.copytree(Path(__file__).with_name("59e0a17") / "files", tmp_path / "files")
    with own_cache() as env:
        shell = interface.Shell(ROOT, files, tmp_path, env)
        shell.name_kernels()
        shell.output("kerndrift run --kernel $OLD --target count --bench getpid --out today")
        found = json.loads(shell.output("kerndrift compare counted today --json"))
    assert any("the meaning of a count has changed" in note for note in found["notes"])
    (cell,) = (cell for cell in found["comparisons"] if cell["unit"])
    assert cell["base_value"] == 254 and "typical operations are compared" in cell["reason"]


@each_release
def test_its_program_builds_and_runs_against_the_installed_header(release, shell, tmp_path):
    make = ["make", "--silent", "-C", ROOT, "install", f"DESTDIR={tmp_path}", "PREFIX=/usr"]
    subprocess.run(make, check=True)
    shell.output(
        "../usr/bin/kerndrift-events app.events app.h; "
        "cc -Wall -Wextra -Werror -I../usr/include -o app app.c -L../usr/lib "
        "-lkerndrift-trace -pthread; ./app today.kdt"
    )

    def events(name):
        exported = json.loads(shell.output(f"kerndrift export {name} --format trace-event"))
        rows = exported["traceEvents"]
        return [(row["name"], row.get("args")) for row in rows if row.get("cat") == "app"]

    assert events("today.kdt") == events("app.kdt") != []
