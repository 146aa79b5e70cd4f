"""kerndrift-events, the compiler of trace events' definitions."""

import json
import re
import subprocess

import pytest

from kerndrift.host.paths import binary

DEFINITIONS = """\
subsystem kernel {
    event CSWITCH "Context switch",
    event Timer   "",
};

subsystem memserv { // The second.
    /* A comment
       of two lines. */
    event ALLOC "Größe \\"in\\" \\\\ bytes??/ 100%s"
};
"""
EVENTS = [
    (0, 0, "kernel.CSWITCH", "Context switch"),
    (0, 1, "kernel.Timer", "Timer"),
    (1, 0, "memserv.ALLOC", 'Größe "in" \\ bytes??/ 100%s'),
]


@pytest.fixture
def compile_(tmp_path):
    def call(text, *arguments):
        (tmp_path / "a.events").write_bytes(text if isinstance(text, bytes) else text.encode())
        command = [binary("kerndrift-events"), *(arguments or ("a.events", "a.h", "a.json"))]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return call


def events(text):
    return [tuple(event.values()) for event in json.loads(text)["events"]]


def macros(path):
    return {name: int(n) for name, n in re.findall(r"#define (\w+) (\d+)", path.read_text())}


def test_the_header_numbers_them_and_holds_the_dictionary(compile_, tmp_path):
    assert compile_(DEFINITIONS).returncode == 0
    assert macros(tmp_path / "a.h") == {
        "TRACE_SUBSYS_KERNEL": 0,
        "TRACE_EVENT_KERNEL_CSWITCH": 0,
        "TRACE_EVENT_KERNEL_TIMER": 1,
        "TRACE_SUBSYS_MEMSERV": 1,
        "TRACE_EVENT_MEMSERV_ALLOC": 0,
        "TRACE_NUM_SUBSYSTEMS": 2,
    }
    source = b'#include <stdio.h>\n#include "a.h"\nint main(void) { puts(TRACE_DICTIONARY); }'
    compiler = ["cc", "-std=c99", "-Wall", "-Werror", "-xc", "-"]
    subprocess.run(compiler, input=source, cwd=tmp_path, check=True)
    assert events(subprocess.check_output(tmp_path / "a.out")) == EVENTS


def test_a_second_file_takes_other_numbers_and_names(compile_, tmp_path):
    assert not compile_(DEFINITIONS, "--first", "40", "--prefix", "LIB", "a.events", "a.h").stderr
    assert macros(tmp_path / "a.h")["LIB_SUBSYS_MEMSERV"] == 41


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_files_are_read_as_editors_save_them(compile_, tmp_path, start, line_end):
    text = start + DEFINITIONS.replace("    ", "\t").replace("\n", line_end).rstrip()
    assert not compile_(text).stderr
    assert events((tmp_path / "a.json").read_bytes()) == EVENTS
    assert compile_(text + line_end + "oops").stderr.startswith("a.events:11: found 'oops'")


MISTAKES = [
    ("", 1, "the file ends here"),
    ("\nsubsytem a {};", 2, "found 'subsytem'"),
    ("subsystem\n9a {};", 2, "the subsystem's name"),
    ("subsystem a\nevent", 2, "Write {"),
    ('subsystem a {\nevnt A ""};', 2, "found 'evnt'"),
    ('subsystem a {\nevent "A"};', 2, "the event's name"),
    ("subsystem a {\nevent A,\n};", 2, "a description in straight quotes"),
    ("subsystem a {\nevent A \u201cx\u201d};", 2, "a description in straight quotes"),
    ('subsystem a {\nevent A "x,\n};', 2, "never closed"),
    ('subsystem a {\nevent A "\x01"};', 2, "control character"),
    (b'subsystem a {\nevent A "\xe9"};', 2, "not UTF-8"),
    ("subsystem a {};".encode("utf-16"), 1, "save the file as UTF-8"),
    (f'subsystem a {{\nevent A "{"x" * 501}"}};', 2, "up to 500 bytes"),
    (f"\nsubsystem {'a' * 64} {{}};", 2, "up to 63 characters"),
    ('subsystem a {\nevent A ""\nevent B ""};', 2, "a comma is missing"),
    ("subsystem a {\n}\n\nsubsystem b {};", 2, "a ; is missing"),
    ('subsystem a {\nevent A "",\n\n', 2, "the file ends here"),
    ("subsystem a {};\n/* x\n\n", 2, "a comment is never closed"),
    ("subsystem a {};\nsubsystem A {};", 2, "a name in line 1"),
    ('subsystem a {\nevent A "",\nevent a ""};', 3, "a name in line 2"),
    ('subsystem a {event B_C ""};\nsubsystem a_b {event C ""};', 2, "a name in line 1"),
    ("".join(f"subsystem s{n} {{}};\n" for n in range(961)), 961, "too many subsystems"),
    ("subsystem a{" + "".join(f'event e{n}"",\n' for n in range(65537)), 65537, "too many events"),
]


@pytest.mark.parametrize("text, line, words", MISTAKES, ids=[words for *_, words in MISTAKES])
def test_a_mistake_is_reported_with_its_line(compile_, tmp_path, text, line, words):
    done = compile_(text)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2 and message.startswith(f"a.events:{line}: ") and words in message
    assert not (tmp_path / "a.h").exists()


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("a.events", "name the definitions and the header"),
        ("gone.events a.h", "cannot read gone.events"),
        ("/dev/zero a.h", "over the limit"),
        ("a.events /dev/full", "No space left"),
        ("a.events a.events", "holds the definitions"),
        ("--first x a.events a.h", "bad --first"),
        ("--prefix lib a.events a.h", "bad --prefix"),
        ("--last a.events a.h", "bad option --last"),
    ],
)
def test_bad_arguments_are_refused(compile_, arguments, words):
    done = compile_(DEFINITIONS, *arguments.split())
    assert done.returncode == 2 and words in done.stderr and done.stderr.count("\n") == 1
