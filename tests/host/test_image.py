"""What the store learns from an image, and how it keeps it."""

import gzip
import signal
import struct
from pathlib import Path

import pytest

from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Options, store
from kerndrift.kernels.sources import debian
from support.kernel_files import (
    AWKWARD,
    COMPRESSORS,
    STUB_MAP,
    bzimage,
    link,
    one,
    refusal,
    resolver,
    run,
    sha256,
    stored_files,
    write,
)


@pytest.fixture
def given(tmp_path, monkeypatch):
    """Switch to an empty cache, and return a function that makes an image file."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / AWKWARD))
    return lambda data: write(tmp_path, {"kernel": data}) / "kernel"


def test_real_debian_kernels_unpack_to_a_pvh_elf(tmp_path, monkeypatch):
    lines = debian.lines(Options())
    kernels = [one(f"debian:{line}") for line in (lines[0], lines[-1])]
    assert "CONFIG_PVH=y" in store.kconfig(kernels[0])
    assert store.system_map(kernels[0]) is None
    images = [store.image(kernel) for kernel in kernels]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for kernel, image in zip(kernels, images, strict=True):
        again = one(image)
        assert (again.sha256, again.release) == (kernel.sha256, kernel.release)
        assert f"Linux version {kernel.release} (".encode() in store.fast_image(again).read_bytes()


@pytest.mark.parametrize("compression", sorted(set(COMPRESSORS) - {"lzo"}))
def test_every_compression_is_unpacked(given, compression):
    data = bzimage(compression=compression)
    kernel = one(given(data))
    assert (kernel.sha256, kernel.release) == (sha256(data), "6.1.0-test")
    assert store.image(kernel).read_bytes() == data
    assert store.fast_image(kernel).read_bytes() == link()[1]
    assert store.kconfig(kernel) is store.system_map(kernel) is None


@pytest.mark.parametrize("options", [{"compression": "lzo"}, {"pvh": False}])
def test_a_bzimage_without_a_fast_path_is_kept(given, options):
    kernel = one(given(bzimage(**options)))
    assert store.has(kernel)
    assert kernel.release == "6.1.0-test"
    assert store.fast_image(kernel) is None


@pytest.mark.parametrize("compression", sorted(set(COMPRESSORS) - {"lzo"}))
@pytest.mark.parametrize("make", [lambda: link()[0], bzimage], ids=["vmlinux", "bzImage"])
def test_a_compressed_image_is_the_same_kernel(given, make, compression):
    kernel = one(given(COMPRESSORS[compression](make())))
    assert (kernel.sha256, kernel.release) == (sha256(make()), "6.1.0-test")
    assert one(kernel.pinned).sha256 == kernel.sha256


def unified(folder, **sections):
    """Return systemd's EFI stub with these sections added."""
    options = []
    stub = Path("/usr/lib/systemd/boot/efi/linuxx64.efi.stub")
    (base,) = struct.unpack_from("<Q", data := stub.read_bytes(), data.index(b"PE\0\0") + 48)
    for number, (name, content) in enumerate(sections.items(), 1):
        options += [f"--add-section=.{name}={write(folder, {name: content}) / name}"]
        options += [f"--change-section-vma=.{name}={base + (number << 26)}"]
    run("objcopy", *options, stub, folder / "unified.efi")
    return folder / "unified.efi"


def test_a_unified_kernel_image_gives_its_kernel(tmp_path, monkeypatch, kernels, capsys):
    kernel = one(kernels[-1])
    image = store.image(kernel).read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = unified(tmp_path, osrel=b"ID=test\n", cmdline=b"mitigations=off\0", linux=image)
    assert one(path).sha256 == kernel.sha256
    assert "--cmdline any of its own boot parameters that matter: mitigations=off" in (
        capsys.readouterr().err
    )
    path.write_bytes(path.read_bytes()[: len(image) // 2])
    assert "truncated" in refusal(path)
    assert "EFI program with no kernel" in refusal(unified(tmp_path, cmdline=b"quiet"))


def test_a_vmlinux_gives_its_own_symbols(given):
    full, _, symbols = link()
    kernel = one(given(full))
    assert store.fast_image(kernel) == store.image(kernel)
    (row,) = (row for row in symbols.decode().splitlines() if "sys_getpid" in row)
    assert row in store.system_map(kernel).read_text().splitlines()


def test_the_embedded_kconfig_beats_one_that_lay_nearby(given):
    kernel = store.add(given(bzimage(kconfig=b"CONFIG_TRUE=y\n")), kconfig="CONFIG_EDITED=y\n")
    assert store.kconfig(kernel) == "CONFIG_TRUE=y\n"


def test_only_the_images_own_system_map_is_kept(given):
    path = given(bzimage())
    for wrong in (STUB_MAP, link(nops=3)[2]):
        assert store.system_map(store.add(path, system_map=wrong.decode())) is None
    assert store.system_map(store.add(path, system_map=link()[2].decode())) is not None


def test_two_builds_with_one_release_stay_two_kernels(given):
    first, second = one(given(bzimage())), one(given(bzimage(nops=1)))
    assert first.release == second.release
    assert store.folder(first) != store.folder(second)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"", "not an x86-64 Linux kernel"),
        (lambda: b"<html>Not found</html>", "not an x86-64 Linux kernel"),
        (lambda: link("%s")[0], "not an x86-64 Linux kernel"),
        (lambda: link(pvh=False)[0], "CONFIG_PVH=y"),
        (lambda: bzimage()[:-40], "truncated"),
        (lambda: bzimage()[:0x210], "truncated"),
        (lambda: bzimage()[:1080] + bytes(40) + bzimage()[1120:], "damaged"),
        (lambda: link()[0][:5000], "truncated"),
        (lambda: link()[0][:9], "truncated"),
        (lambda: bzimage(is_64_bit=False), "32-bit x86"),
        (lambda: link()[0][:18] + b"\xb7" + link()[0][19:], "AArch64"),
        (lambda: bytes(0x38) + b"ARM\x64", "arm64"),
        (lambda: gzip.compress(bytes(0x38) + b"ARM\x64"), "arm64"),
        (lambda: gzip.compress(link()[0])[:-30], "truncated"),
        (lambda: gzip.compress(b"070701" + bytes(999)), "an initramfs"),
        (lambda: gzip.compress(bytes(0x101) + b"ustar" + bytes(999)), "a tar archive"),
        (lambda: gzip.compress(link()[0] + bytes(40 << 20), 1), "over the limit"),
        (lambda: link()[0][0x1000:], "a bare vmlinux.bin"),
        (lambda: link("%s -- System halted")[0], "only the kernel's decompressor"),
    ],
)
def test_what_cannot_boot_is_refused(given, make, words):
    path = given(make())
    message = refusal(path)
    assert words in message
    assert str(path) in message


def test_a_full_disk_is_one_line_and_leaves_nothing(given):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    output, _ = resolver(given(bzimage()), limit).communicate()
    assert output.startswith(f"cannot write to the cache {cache_dir()}")
    assert stored_files() == []


def test_a_kill_while_adding_is_repaired_by_the_next_add(given):
    path = given(bzimage())
    kill_after_one_move = (
        "move = os.replace; os.replace = lambda *paths: (move(*paths), os.kill(os.getpid(), 9))"
    )
    victim = resolver(path, kill_after_one_move)
    victim.communicate()
    assert victim.returncode == -signal.SIGKILL
    assert store.find(sha256(bzimage())) is None
    assert store.fast_image(one(path)).read_bytes() == link()[1]
    assert list((cache_dir() / "scratch").iterdir()) == []


def test_concurrent_adds_agree(given):
    path = given(bzimage())
    processes = [resolver(path) for _ in range(3)]
    assert {process.communicate()[0].strip() for process in processes} == {sha256(bzimage())}
