"""run.sh, in a copy of the checkout where stand-ins play the tools. Nothing is really installed."""

import os
import pty
import shutil
import subprocess

import pytest

from support.tool import ROOT

REAL = "bash cat chmod env flock grep ln mkdir nproc paste realpath sleep sort touch tr"
QEMU = "qemu-system-x86_64"
RELEASES = {
    "debian": "ID=debian\n",
    "ubuntu": "ID=ubuntu\nID_LIKE=debian\n",
    "fedora": "ID=fedora\nVERSION_ID=41\n",
    "rocky": 'ID="rocky"\nID_LIKE="rhel centos fedora"\n',
    "arch": "ID=arch\n",
    "opensuse": 'ID="opensuse-tumbleweed"\nID_LIKE="opensuse suse"\n',
    "void": 'ID="void"\n',
}
STAND_INS = {
    "cc": "",
    "clang": "",
    "pkg-config": "",
    QEMU: "",
    "id": 'echo "${USER_ID-0}"',
    "sudo": 'exec "$@"',
    "make": '[[ $* != *--question* ]] && echo "output of make" && [[ ! ${BROKEN_MAKE-} ]]',
    "apt-get": """
        echo "output of apt-get"
        cat
        [[ $* != *install* ]] || { sleep 0.2; ln -sf cc "$PATH/qemu-system-x86_64"; }
    """,
    "python3": """
        [[ $2 == -m ]] || exit "${OLD_PYTHON-0}"
        site=${!#}/lib/python3.11/site-packages
        mkdir -p "${!#}/bin" "$site/pip"
        touch "$site/pip/__main__.py" "$site/_kerndrift.pth"
        ln -s "$PATH/python" "${!#}/bin/python"
    """,
    "python": """
        case $* in
        *"-m pip"*) echo "output of pip"; [[ ! ${BROKEN_PIP-} ]] ;;
        *"-m kerndrift"*) printf '%s\\n' "$PWD" "${@:4}"; cat; exit "${STATUS-0}" ;;
        esac
    """,
}


class Machine:
    def __init__(self, folder):
        self.checkout = folder / "dépôt, one"
        self.bin = folder / "bin"
        self.home = folder / "home"
        self.log = folder / "log"
        self.release = folder / "os-release"
        for made in (self.checkout, self.bin, self.home):
            made.mkdir()
        for name in ("run.sh", "pyproject.toml"):
            shutil.copy(ROOT / name, self.checkout)
        for name in REAL.split():
            (self.bin / name).symlink_to(shutil.which(name))
        for name, body in STAND_INS.items():
            self.add(name, body)
        self.log.touch()
        self.release.write_text(RELEASES["debian"])

    def add(self, name, body=""):
        (self.bin / name).write_text(f'#!/bin/bash\necho "{name} $*" >>"$LOG"\n{body}\n')
        (self.bin / name).chmod(0o755)

    def remove(self, name):
        (self.bin / name).unlink()

    def start(self, *arguments, stdin=subprocess.PIPE, **variables):
        own = {"PATH": self.bin, "LOG": self.log, "KERNDRIFT_OS_RELEASE": self.release}
        return subprocess.Popen(
            [self.checkout / "run.sh", *arguments],
            cwd=self.home,
            env=own | variables,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, text=None, **options):
        with self.start(*arguments, **options) as process:
            try:
                output = process.communicate(text, timeout=60)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def calls(self, words):
        return [line for line in self.log.read_text().splitlines() if words in line]

    def is_untouched(self):
        return not (self.calls("apt-get") or self.calls("make") or any(self.checkout.glob(".v*")))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_installs_builds_and_hands_over_arguments_input_folder_and_status(machine):
    machine.remove(QEMU)
    done = machine.run("compare", "a b", "", "*", text="input\n", STATUS="3")
    assert done.stdout.splitlines() == [str(machine.home), "compare", "a b", "", "*", "input"]
    assert done.returncode == 3
    assert "installing qemu-system-x86" in done.stderr
    assert "msgspec" in done.stderr
    (install,) = machine.calls("install -y")
    assert "--no-install-recommends" in install
    assert install.endswith(" qemu-system-x86")
    assert not machine.calls("sudo")


def test_python_packages_are_installed_again_only_when_the_project_changes(machine):
    machine.run("list")
    machine.run("list")
    assert len(machine.calls("-m pip")) == 1
    with (machine.checkout / "pyproject.toml").open("a") as project:
        project.write("# changed\n")
    machine.run("list")
    assert len(machine.calls("-m pip")) == 2
    assert len(machine.calls("-m venv")) == 1


def test_a_failed_pip_is_tried_again(machine):
    done = machine.run("list", BROKEN_PIP="1")
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip could not install" in done.stderr
    assert machine.run("list").returncode == 0
    assert len(machine.calls("-m pip")) == 2


def test_an_environment_whose_python_is_gone_is_made_again(machine):
    machine.run("list")
    (machine.checkout / ".venv/bin/python").unlink()
    assert machine.run("list").returncode == 0
    assert len(machine.calls("-m venv")) == len(machine.calls("-m pip")) == 2


def test_a_failed_build_runs_nothing(machine):
    done = machine.run("list", BROKEN_MAKE="1")
    assert (done.returncode, done.stdout) == (2, "")
    assert "the build failed" in done.stderr


def test_invocations_at_once_install_once(machine):
    machine.remove(QEMU)
    for process in [machine.start("list", stdin=subprocess.DEVNULL) for _ in range(4)]:
        _, errors = process.communicate(timeout=60)
        assert process.returncode == 0, errors
    assert len(machine.calls("install -y")) == len(machine.calls("-m pip")) == 1


def test_a_running_command_does_not_hold_up_the_next(machine):
    with machine.start("list") as first:
        assert first.stdout.readline()
        assert machine.run("list").returncode == 0
        assert first.poll() is None


@pytest.mark.parametrize(
    ("system", "line"),
    [
        ("debian", "sudo apt-get install --no-install-recommends qemu-system-x86"),
        ("ubuntu", "sudo apt-get install --no-install-recommends qemu-system-x86"),
        ("fedora", "sudo dnf install qemu-system-x86-core"),
        ("rocky", "sudo dnf install qemu-system-x86-core"),
        ("arch", "sudo pacman -S --needed qemu-system-x86"),
        ("opensuse", "sudo zypper install qemu-x86"),
        ("void", "run.sh: missing system packages, by their names in Debian: qemu-system-x86"),
    ],
)
def test_no_install_gives_each_distribution_its_line(machine, system, line):
    machine.release.write_text(RELEASES[system])
    machine.remove(QEMU)
    done = machine.run("--no-install", USER_ID="1000")
    assert (done.returncode, done.stdout) == (2, "")
    assert line in [said.strip() for said in done.stderr.splitlines()]
    assert machine.is_untouched()


def test_no_install_covers_python_packages_wherever_it_stands(machine):
    done = machine.run("list", "configs", "--no-install")
    assert done.returncode == 2
    assert "msgspec" in done.stderr
    assert machine.is_untouched()


def test_no_install_with_nothing_missing(machine):
    machine.run("setup")
    done = machine.run("--no-install")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "run.sh: nothing is missing.\n")
    assert machine.run("--no-install", "list").stdout.splitlines()[1:] == ["list"]


def test_another_distribution_is_told_and_not_changed(machine):
    machine.release.write_text(RELEASES["fedora"])
    machine.remove(QEMU)
    done = machine.run()
    assert done.returncode == 2
    assert "dnf install" in done.stderr
    assert machine.is_untouched()


@pytest.mark.parametrize(
    ("typed", "agreed"), [(b"y\n", True), (b"\n", True), (b"n\n", False), (b"\x04", False)]
)
def test_asks_first_on_a_terminal(machine, typed, agreed):
    machine.remove(QEMU)
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as user:
        process = machine.start("setup", stdin=terminal)
        os.close(terminal)
        shown = b""
        while b"[Y/n]" not in shown:
            shown += user.read(4096)
        assert b"qemu-system-x86" in shown
        assert machine.is_untouched()
        user.write(typed)
        process.communicate(timeout=60)
    assert process.returncode == (0 if agreed else 2)
    assert machine.is_untouched() != agreed


def test_only_apt_goes_through_sudo(machine):
    machine.remove(QEMU)
    assert machine.run("setup", USER_ID="1000").returncode == 0
    assert ["apt-get" in call for call in machine.calls("sudo ")] == [True, True]


def test_without_root_or_sudo_it_gives_the_line_for_root(machine):
    machine.remove(QEMU)
    machine.remove("sudo")
    done = machine.run(USER_ID="1000")
    assert done.returncode == 2
    assert "As root, run: apt-get install" in done.stderr
    assert machine.is_untouched()


def test_an_old_python_is_named_and_a_newer_one_beside_it_is_used(machine):
    done = machine.run("setup", OLD_PYTHON="1")
    assert done.returncode == 2
    assert "older than 3.11" in done.stderr
    machine.add("python3.12", "OLD_PYTHON=0" + STAND_INS["python3"])
    assert machine.run("setup", OLD_PYTHON="1").returncode == 0
    assert machine.calls("python3.12 -I -m venv")


@pytest.mark.parametrize(
    ("command", "wanted", "unwanted"),
    [
        ("setup build-kernels", {"ccache", "flex", "xz-utils"}, {"rpm", "pytest"}),
        ("test", {"rpm", "qemu-user-static", "ccache", "pytest"}, {"llvm", "ruff"}),
        ("test --slow", {"rpm", "ccache", "pytest"}, {"ruff"}),
        ("lint", {"clang-tidy", "shellcheck", "ruff"}, {"rpm", "pytest"}),
        ("dist", {"build"}, {"rpm", "ruff"}),
    ],
)
def test_each_command_needs_its_own_groups(machine, command, wanted, unwanted):
    words = set(machine.run("--no-install", *command.split()).stderr.split())
    assert wanted <= words
    assert not unwanted & words


def test_a_mistyped_group_installs_nothing(machine):
    done = machine.run("setup", "build-kernel")
    assert done.returncode == 2
    assert "no group is named 'build-kernel'" in done.stderr
    assert "build-kernels" in done.stderr
    assert machine.is_untouched()


def test_every_row_of_the_table_has_every_column():
    table = (ROOT / "run.sh").read_text().split("NEEDS='")[1].split("'")[0]
    assert len({len(row.split()) for row in table.strip().splitlines()}) == 1
