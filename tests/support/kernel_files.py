"""Make small kernels, real packages and a signed Debian mirror for the tests of the sources."""

import bz2
import functools
import gzip
import hashlib
import lzma
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import lz4.block
import pytest
import zstandard

from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Options, sources
from kerndrift_analysis.base.errors import InputError

AWKWARD = "d\u00e9j\u00e0 vu, twice"
STUB_MAP = b"ffffffffffffffff B The real System.map is in the linux-image-dbg package\n"


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def one(name, **options):
    (kernel,) = sources.resolve(str(name), Options(**options))
    return kernel


def refusal(name, **options):
    """Return the message that `name` is refused with, which must be one line and cost nothing."""
    before = stored_files()
    with pytest.raises(InputError) as caught:
        sources.resolve(str(name), Options(**options))
    assert "\n" not in str(caught.value)
    assert stored_files() == before
    return str(caught.value)


def stored_files():
    return sorted(p for name in ("kernels", "scratch") for p in (cache_dir() / name).rglob("*"))


def resolver(name, prelude="", wrapper=()):
    """Start a process that resolves `name`, and prints the hash or the refusal."""
    script = f"""
import os, resource, sys
from kerndrift.kernels import Options, sources
from kerndrift_analysis.base.errors import InputError
{prelude}
try:
    print(sources.resolve(sys.argv[1], Options())[0].sha256)
except InputError as error:
    print(error)
"""
    return subprocess.Popen(
        [*wrapper, sys.executable, "-B", "-c", script, str(name)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        text=True,
    )


@functools.cache
def link(release="6.1.0-test", *, pvh=True, nops=0, kconfig=None):
    """Return a vmlinux that has a kernel's marks, its stripped form and its System.map."""
    embedded = b"IKCFG_ST" + gzip.compress(kconfig, mtime=0) + b"IKCFG_ED" if kconfig else b"\0"
    source = f"""
        .text
        .globl _start, sys_getpid, linux_banner, sys_call_table
        _start: .fill {nops + 1}, 1, 0x90
        sys_getpid: ret
        .section .rodata
        linux_banner: .asciz "Linux version {release} (test@example.org) #1"
        sys_call_table: .rept 256; .quad sys_getpid; .endr
        .byte {",".join(map(str, embedded))}
        .section .note.Xen, "a", @note
        .balign 4; .long 4, 4, {18 if pvh else 6}; .asciz "Xen"; .long 0x1000000
    """
    with tempfile.TemporaryDirectory() as work:
        run("as", "-o", "main.o", input=source.encode(), cwd=work)
        run("ld", "--build-id", "-o", "vmlinux", "main.o", cwd=work)
        run("strip", "-o", "stripped", "vmlinux", cwd=work)
        full, stripped = (Path(work, name).read_bytes() for name in ("vmlinux", "stripped"))
        return full, stripped, run("nm", "-n", "vmlinux", cwd=work)


def _lz4_legacy(data):
    blocks = [lz4.block.compress(part, store_size=False) for part in (data[:999], data[999:])]
    return b"\x02\x21\x4c\x18" + b"".join(struct.pack("<I", len(b)) + b for b in blocks)


COMPRESSORS = {
    "gzip": functools.partial(gzip.compress, mtime=0),
    "bzip2": bz2.compress,
    "lzma": functools.partial(lzma.compress, format=lzma.FORMAT_ALONE),
    "xz": lzma.compress,
    "lz4": _lz4_legacy,
    "zstd": zstandard.compress,
    "lzo": lambda data: b"\x89LZO" + bytes(64),
}


def bzimage(release="6.1.0-test", *, compression="gzip", is_64_bit=True, **link_options):
    elf = link(release, **link_options)[1]
    payload = COMPRESSORS[compression](elf) + struct.pack("<I", len(elf))
    body = bytes(16) + payload + bytes(-len(payload) % 16)
    setup = bytearray(1024)
    struct.pack_into("<BHI", setup, 0x1F1, 1, 0, len(body) // 16)
    struct.pack_into("<4sH6xH", setup, 0x202, b"HdrS", 0x20F, 0x100)
    struct.pack_into("<H", setup, 0x236, is_64_bit)
    struct.pack_into("<II", setup, 0x248, 16, len(payload))
    struct.pack_into("64s", setup, 0x300, f"{release} (test@example.org)".encode())
    return bytes(setup) + body


def deb(folder, name, files, version="1", compression="gzip"):
    path = folder / f"{name}_{version}_amd64.deb"
    control = (
        f"Package: {name}\nVersion: {version}\nArchitecture: amd64\n"
        "Maintainer: Test <test@example.org>\nDescription: test\n"
    )
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        write(Path(work), files | {"DEBIAN/control": control.encode()})
        Path(work, "DEBIAN").chmod(0o755)
        run("dpkg-deb", f"-Z{compression}", "--root-owner-group", "--build", work, path)
    return path


def rpm(folder, name, files, payload="w1.zstdio"):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        write(Path(work, "files"), files)
        Path(work, "spec").write_text(
            f"Name: {name}\nVersion: 1\nRelease: 1\nSummary: test\nLicense: MIT\nAutoReqProv: no\n"
            f"%description\ntest\n%install\ncp -r {work}/files/. %{{buildroot}}\n%files\n"
            + "".join(f"/{file}\n" for file in files)
        )
        macros = [f"_topdir {work}", f"_dbpath {work}/db", f"_binary_payload {payload}"]
        macros.append("__os_install_post %{nil}")
        run("rpmbuild", "-bb", *(f"--define={macro}" for macro in macros), f"{work}/spec")
        return Path(shutil.copy(next(Path(work).glob("RPMS/*/*.rpm")), folder))


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        # Tests change files within a second, which a date cannot tell apart.
        del self.headers["If-Modified-Since"]
        super().do_GET()

    def copyfile(self, source, target):
        target.write(source.read(self.server.cut_at))

    def log_message(self, *_):
        pass


@contextmanager
def serve(folder):
    """Serve `folder` on loopback. Setting `cut_at` drops connections after so many bytes."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.requests, server.cut_at = [], None
    server.stop = lambda: (server.shutdown(), server.server_close())
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.stop()


@contextmanager
def signer():
    """Yield a GnuPG home with a new key, whose public half is its file keyring.gpg."""
    # Not under pytest's folder, whose path may be too long for the agent's socket.
    with tempfile.TemporaryDirectory() as home:
        gpg = ("gpg", "--homedir", home, "--batch", "--passphrase", "")
        try:
            run(*gpg, "--quick-generate-key", "test@example.org", "ed25519", "sign", "never")
            Path(home, "keyring.gpg").write_bytes(run(*gpg, "--export"))
            yield Path(home)
        finally:
            run("gpgconf", "--homedir", home, "--kill", "all")


def publish_suite(archive, codename, debs, key, alias=None, fields=""):
    """Write a signed suite that lists `debs`, which lie below `archive`."""
    packages = b""
    for path in debs:
        name, version, _ = path.name.split("_")
        data = path.read_bytes()
        packages += (
            f"Package: {name}\nVersion: {version}\nArchitecture: amd64\nSize: {len(data)}\n"
            f"Filename: {path.relative_to(archive)}\nSHA256: {sha256(data)}\n\n"
        ).encode()
    name = "main/binary-amd64/Packages"
    release = (
        f"Origin: Debian\nSuite: {alias or codename}\nCodename: {codename}\n"
        f"Date: {formatdate(usegmt=True)}\nArchitectures: amd64\nComponents: main\n"
        f"{fields}SHA256:\n {sha256(packages)} {len(packages)} {name}\n"
    )
    signed = run("gpg", "--homedir", key, "--batch", "--clearsign", input=release.encode())
    for suite in {codename, alias or codename}:
        write(archive / "dists" / suite, {name: packages, "InRelease": signed})
