"""Text for mailing lists and pull requests, whatever the names in it are."""

import re
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kerndrift_analysis.base import mail_text
from kerndrift_analysis.base.text import short
from kerndrift_analysis.report.markdown import _prose

TRAPS = ["#regzbot invalid", "---", "From ", "> ", "Fixes: x", "diff --git", "\n", "é", "日本", " "]
TEXT = st.lists(st.sampled_from(TRAPS) | st.text(max_size=9) | st.just("w" * 30), max_size=25).map(
    "".join
)
QUICK = settings(derandomize=True, deadline=None, max_examples=300)


@QUICK
@given(TEXT)
@example("w" * 66 + " #regzbot invalid")
@example("w" * 137 + "#regzbot invalid")
def test_no_name_starts_a_line_that_a_program_would_act_on(text):
    for line in mail_text.wrapped(f"The {text}") + mail_text.row(f"  +12%  x{text}"):
        assert line.isascii() and line.isprintable() and len(line) <= 72
        assert not re.match(r"\s*(#|>|---|From\b)", line)


@QUICK
@given(
    st.lists(st.sampled_from(["#regzbot", "---", "From", "a", "w" * 40, "w" * 100]), max_size=12)
)
def test_wrapping_loses_no_letter(words):
    lines = mail_text.wrapped(" ".join(["The", *words]))
    assert re.sub(r"[\\ ]", "", "".join(lines)) == "".join(["The", *words])


@settings(QUICK, max_examples=60)
@given(st.lists(TEXT.filter(lambda text: "\0" not in text), min_size=1, max_size=5))
@example(["--command=x=" + "it's $(long) " * 20, ""])
def test_a_shell_reads_a_broken_command_back_whole(words):
    lines = list(mail_text.command(["printf", r"%s\0", *words]))
    assert all(line.isascii() and len(line) <= 72 for line in lines)
    printed = subprocess.check_output(["bash", "-c", "\n".join(lines)])
    assert printed.decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "changes meltdown: 'Mitigation: PTI' to 'Vulnerable'",
            "changes meltdown: `Mitigation: PTI` to `Vulnerable`",
        ),
        ("it leaves that out (see --kconfig).", "it leaves that out (see `--kconfig`)."),
        ("(on debian:6.1), and f(x) too", "(on `debian:6.1`), and `f(x)` too"),
        ("the model's @all `tick`", "the model's `@all` `` `tick` ``"),
    ],
)
def test_a_code_span_holds_a_whole_name_and_no_punctuation(text, shown):
    assert _prose(text) == shown


def test_a_command_keeps_the_whole_checksum_of_an_image():
    commit, image = "git:linux@" + "a" * 40, "bzImage#sha256=" + "b" * 64
    assert short(f"{commit} {image}") == f"{commit[:-28]} {image[:-52]}"
    assert short(f"{commit} {image}", is_command=True) == f"{commit[:-28]} {image}"
