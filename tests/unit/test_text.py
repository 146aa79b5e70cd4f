"""Names stay text in the terminal and in commands, and archives stay in their folder."""

import io
import shlex
import stat
import subprocess
import tarfile

import pytest

from kerndrift.kernels import archives
from kerndrift.kernels.build import tarball
from kerndrift.kernels.build.repo import GitError, open_repo
from kerndrift.nightly import messages
from kerndrift.targets.lab import oneshot
from kerndrift.targets.lab.address import Address
from kerndrift.targets.lab.connection import Connection
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import operand, printable
from support.kernel_files import bzimage

NAMES = [
    "</script><img src=x onerror=alert(1)>",
    "=cmd()",
    "$(touch x)",
    "`touch x`'\";touch x",
    "-rf",
    "[bold]",
    "a\x1b[2J\x9b\u202e\nb",
]


def harmless(done):
    return not set(done.stdout + done.stderr) & set("\x1b\x9b\u202e")


def test_a_config_is_shown_as_it_is_named(kerndrift, tmp_path):
    flags = ["--target", "local", "--bench", "getpid", "--boots", "1", "--samples", "100"]
    for number, name in enumerate(NAMES):
        escaped = "".join(f"\\u{ord(letter):04x}" for letter in name)
        (tmp_path / f"{number}.toml").write_text(f'name = "{escaped}"\nknobs.placebo = "on"\n')
        flags += ["--config", f"{number}.toml"]
    done = kerndrift("run", *flags, "--out=-rf $(touch x)\x1b[2J", COLUMNS="400")
    assert harmless(done) and all(printable(name) in done.stdout for name in NAMES)
    cells = kerndrift.json("compare", "./-rf $(touch x)\x1b[2J")["comparisons"]
    assert [cell["new"] for cell in cells] == [f"running,{name}" for name in NAMES]
    assert not (tmp_path / "x").exists()


def test_a_kernel_is_shown_as_it_is_named_and_its_name_never_reaches_qemu(kerndrift, tmp_path):
    for number, name in enumerate(NAMES):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bzimage(nops=number))
    kerndrift.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    flags = ["run", "--dry-run", "--target=count", *(f"--kernel={name}" for name in NAMES)]
    done = kerndrift(*flags)
    assert harmless(done) and all(f"\n{printable(name)} from" in done.stdout for name in NAMES)
    words = [word for boot in kerndrift.json(*flags)["boots"] for word in boot["command"]]
    assert words and not any(name in word for name in NAMES for word in words)


def test_a_remote_shell_gets_each_argument_as_it_is(tmp_path):
    *_, line = Connection(Address("lab.test")).command(r'printf "%s\0" "$@"', *NAMES, root=False)
    printed = subprocess.check_output(["sh", "-c", line], cwd=tmp_path, text=True)
    assert printed.split("\0")[:-1] == NAMES and not any(tmp_path.iterdir())


def test_grub_gets_each_parameter_as_one_word():
    parameters = ["a=$(b)", "c=';reboot;'", "}", "$root"]
    assert shlex.split(oneshot.for_grub(" ".join(parameters))) == parameters


def test_a_printed_command_can_be_run():
    assert [operand(name) for name in ("-rf", "debian:6.1")] == ["./-rf", "debian:6.1"]
    image, commit = f"/k#sha256={'a' * 64}", f"git:/r@{'b' * 40}"
    line = f"kerndrift bisect getpid --good {image} --bad {commit}"
    text = messages.of_failures("history", "id", "night", [line], measured=True).text
    assert f"--good {image} --bad {commit[:-28]}\n" in text


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, link, 3 * (kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"new"))
    return packed.getvalue()


def deb_of(members):
    parts = {"debian-binary": b"2.0\n", "data.tar": tar_of(members)}
    entries = (f"{name:<48}{len(data):<10}`\n".encode() + data for name, data in parts.items())
    return b"!<arch>\n" + b"".join(entries)


def rpm_of(members):
    packed = b""
    for name, kind, link in [*members, ("TRAILER!!!", tarfile.REGTYPE, "")]:
        is_link = kind == tarfile.SYMTYPE
        mode, data = (stat.S_IFLNK, link.encode()) if is_link else (stat.S_IFREG, b"new")
        # In cpio, names with one inode are hard links.
        fields = (1, mode, 0, 0, 2, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
        packed += b"".join(part + bytes(-len(part) % 4) for part in (header, data))
    return b"\xed\xab\xee\xdb".ljust(96 + 32, b"\0") + packed


@pytest.fixture(params=["dots", "absolute", "symlink", "hard link", "git's own"])
def escaping(request, tmp_path):
    """Members that aim at a file outside, which has to be as it was afterwards."""
    kept = tmp_path / "outside/kept"
    kept.parent.mkdir()
    kept.write_text("old")
    file = tarfile.REGTYPE
    yield {
        "dots": [("top/../../outside/kept", file, ""), ("../outside/made", file, "")],
        "absolute": [(str(kept), file, "")],
        "symlink": [("top/a", tarfile.SYMTYPE, str(kept.parent)), ("top/a/kept", file, "")],
        "hard link": [("top/a", tarfile.LNKTYPE, str(kept)), ("top/a", file, "")],
        "git's own": [("top/.git/config", file, "")],
    }[request.param]
    assert list(kept.parent.iterdir()) == [kept] and kept.read_text() == "old"


@pytest.mark.parametrize("pack", [deb_of, rpm_of])
def test_a_package_writes_only_plain_files_in_its_folder(tmp_path, escaping, pack):
    (tmp_path / "package").write_bytes(pack(escaping))
    (folder := tmp_path / "folder").mkdir()
    found = archives.extract(tmp_path / "package", "package", ".*", folder)
    assert found and set(found.values()) <= set(folder.iterdir())
    assert all(not path.is_symlink() and path.read_text() == "new" for path in folder.iterdir())


def test_a_source_tarball_is_refused_or_stays_in_its_folder(tmp_path, escaping):
    def unpack():
        (tmp_path / "linux.tar").write_bytes(tar_of(escaping))
        tarball.import_into(tmp_path / "git", tmp_path / "linux.tar", "linux")
        open_repo(str(tmp_path / "git")).check_out(tarball.BRANCH, tmp_path / "source")

    if escaping[0][1] == tarfile.SYMTYPE:
        unpack()
        assert not (tmp_path / "source/a").is_symlink()
    else:
        with pytest.raises(
            (InputError, GitError), match=r"outside it|link to no file|invalid path"
        ):
            unpack()
