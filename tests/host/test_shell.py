"""Parsing, completion and the man page, with the real bash, zsh and man."""

import argparse
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from kerndrift.cli import completion, parsers
from kerndrift.cli.commands import manual
from kerndrift_analysis.base.errors import InputError
from support.tool import PYTHONPATH

CASES = [
    ("compa", "compare"),
    ("run --dry", "--dry-run"),
    ("run --config no-kp", "no-kpti"),
    ("run --config own", "own.toml"),
    ("run --bench small-rea", "small-read"),
    ("run --target cou", "count"),
    ("run own", "own.toml"),
    ("run --out fol", "folder"),
    ("explain getpi", "getpid"),
    ("schema prof", "profile"),
    ("nest sec", "second"),
    ("nest second --poli", "--policy"),
    ("nest second --policy own", "own.toml"),
]
# Types each line and a tab into an interactive zsh, and prints what the line then holds.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; bindkey -e'
zpty -w shell 'keep() { print -r -- $BUFFER >>lines; BUFFER=; print KE""PT }; zle -N keep'
zpty -w shell 'bindkey "^G" keep; print REA""DY'
zpty -r shell seen '*READY*'
for line; do
    zpty -w -n shell "kerndrift $line"$'\t\a'
    zpty -r shell seen '*KEPT*'
done
zpty -d shell
cat lines
"""


def add_nested(parser):
    inner = parser.add_subparsers(dest="action", required=True)
    inner.add_parser("first", help="the first")
    second = inner.add_parser("second", help="the second")
    second.add_argument("object", metavar="OBJECT")
    second.add_argument("--policy", metavar="FILE", help="within 5%% of it")


NESTED = SimpleNamespace(__doc__="Has subcommands.", add_arguments=add_nested)


@pytest.fixture(autouse=True)
def with_nested(monkeypatch, tmp_path):
    names, module = parsers.command_names(), parsers.module
    monkeypatch.setattr(parsers, "command_names", lambda: [*names, "nest"])
    monkeypatch.setattr(parsers, "module", lambda name: NESTED if name == "nest" else module(name))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.toml").touch()
    (tmp_path / "folder").mkdir()


def output(*command, **env):
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | env
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_subcommands_take_json_on_either_side_and_no_abbreviations():
    for line in ("--json second a", "second --json a", "second a --json", "second a"):
        parsed = parsers.parse("nest", NESTED, line.split())
        assert (parsed.action, parsed.object, parsed.json) == ("second", "a", "--json" in line)
    with pytest.raises(InputError, match="Did you mean '--policy'"):
        parsers.parse("nest", NESTED, ["second", "a", "--pol", "b"])
    with pytest.raises(InputError, match="Did you mean 'second'"):
        parsers.parse("nest", NESTED, ["secnd"])


def test_options_may_stand_between_operands_and_two_dashes_end_them():
    for line, names in (("a --json b", ["a", "b"]), ("--json -- -rf -x", ["-rf", "-x"])):
        parsed = parsers.parse("compare", parsers.module("compare"), line.split())
        assert [str(parsed.base), str(parsed.new)] == names and parsed.json


def test_bash_completes(tmp_path):
    (tmp_path / "script").write_text(completion.script("bash"))
    ask = """. ./script; read -ra spec < <(complete -p kerndrift)
    for line; do
        COMP_WORDS=(kerndrift $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        "${spec[-2]}"; echo "${COMPREPLY[*]}"
    done"""
    offered = output("bash", "-c", ask, "bash", *(typed for typed, _ in CASES))
    assert offered.splitlines() == [word for _, word in CASES]


def test_zsh_completes(tmp_path):
    (tmp_path / "_kerndrift").write_text(completion.script("zsh"))
    lines = output("zsh", "-f", "-c", ZSH, "zsh", *(typed for typed, _ in CASES), TERM="vt100")
    assert [line.split()[-1].rstrip("/") for line in lines.splitlines()] == [w for _, w in CASES]


def test_man_shows_every_command_and_option(tmp_path):
    (tmp_path / "page.1").write_text(manual.page())
    shown = output("man", "--warnings", "-l", "page.1", MANWIDTH="200", LC_ALL="C", MANPAGER="cat")
    for parser in parsers.walk(parsers.whole()):
        assert parser.prog in shown
        for action in parser._actions:
            if action.help != argparse.SUPPRESS and action.dest not in ("help", "version"):
                assert all(flag in shown for flag in action.option_strings)
    assert "within 5% of it" in shown and "Exit status: 0 done" in shown


def test_the_commands_print_json(kerndrift):
    assert "complete -c kerndrift" in kerndrift.json("completion", "fish")["script"]
    assert kerndrift.json("manual")["manual"].startswith(".TH KERNDRIFT")


def test_an_ordinary_command_loads_none_of_this():
    command = "from kerndrift.cli.main import main; import sys; main(); print(*sys.modules)"
    printed = output(sys.executable, "-c", command, "list", "configs", PYTHONPATH=PYTHONPATH)
    loaded = set(printed.splitlines()[-1].split())
    assert "kerndrift.cli.commands.list" in loaded
    assert not loaded & {"shtab", "argparse_manpage", "kerndrift.cli.commands.run"}
