"""Kernels from paths, packages, URLs and the machine."""

import gzip
import io
import lzma
import os
import tarfile

import pytest

from kerndrift.kernels import Options, sources, store
from kerndrift.kernels.sources import installed
from support.kernel_files import (
    AWKWARD,
    bzimage,
    deb,
    link,
    one,
    refusal,
    resolver,
    rpm,
    run,
    serve,
    sha256,
    write,
)

RELEASE = "6.1.0-test"
CONFIG = b"CONFIG_PVH=y\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / AWKWARD / ("long" * 50)
    folder.mkdir(parents=True)
    return folder


def boot_files():
    return {
        f"boot/vmlinuz-{RELEASE}": bzimage(),
        f"boot/config-{RELEASE}": CONFIG,
        f"boot/System.map-{RELEASE}": link()[2],
    }


def tree_files():
    return {
        "vmlinux": link()[0],
        "arch/x86/boot/bzImage": bzimage(),
        ".config": CONFIG,
        "System.map": link()[2],
    }


def assert_complete(kernel):
    assert kernel.sha256 == sha256(bzimage())
    assert store.kconfig(kernel) == CONFIG.decode()
    assert store.system_map(kernel).read_bytes() == link()[2]


@pytest.mark.parametrize("inside", ["", "arch/x86/boot/bzImage"])
def test_a_build_tree(here, monkeypatch, inside):
    monkeypatch.chdir(here)
    write(here / "linux", tree_files())
    kernel = one(f"linux/{inside}")
    assert kernel.name == f"linux/{inside}"
    assert_complete(kernel)


@pytest.mark.parametrize("suffix", ["", f"-{RELEASE}"])
def test_a_compressed_vmlinux_finds_its_compressed_companions(here, suffix):
    packed = gzip.compress(link()[1])
    files = {f"vmlinux{suffix}.gz": packed, f"System.map{suffix}": link()[2]}
    write(here, files | {f"config{suffix}.xz": lzma.compress(CONFIG)})
    kernel = one(here / f"vmlinux{suffix}.gz")
    assert kernel.sha256 == sha256(link()[1]) == one(kernel.pinned).sha256
    assert one(f"{kernel.name}#sha256={sha256(packed)}").sha256 == kernel.sha256
    assert store.kconfig(kernel) == CONFIG.decode()
    assert store.system_map(kernel).read_bytes() == link()[2]


def test_a_download_past_the_limit_is_refused_at_once(here):
    with (here / "huge").open("wb") as sparse:
        sparse.truncate(5 << 30)
    with serve(here) as server:
        server.cut_at = 1
        assert "over the limit" in refusal(f"{server.url}/huge#sha256={'0' * 64}")


def test_a_newer_vmlinux_wins_only_if_it_is_another_build(here):
    write(here, tree_files())
    os.utime(here / "arch/x86/boot/bzImage", (0, 0))
    assert_complete(one(here))
    write(here, {"vmlinux": link(nops=1)[0]})
    said = []
    assert one(here, say=said.append).sha256 == sha256(link(nops=1)[0])
    assert "earlier build" in said[0]


def test_a_pinned_path_outlives_a_rebuild(here, monkeypatch):
    first = one(write(here, {"bzImage": bzimage()}) / "bzImage")
    write(here, {"bzImage": bzimage(nops=1)})
    assert one(first.name).sha256 != first.sha256
    assert one(first.pinned).sha256 == first.sha256
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "elsewhere"))
    one(first.name)
    assert "has changed" in refusal(first.pinned)


@pytest.mark.parametrize("compression", ["none", "gzip", "xz", "zstd"])
def test_a_deb(here, compression):
    assert_complete(one(deb(here, "linux-image", boot_files(), compression=compression)))


@pytest.mark.parametrize("payload", ["w1.gzdio", "w1.xzdio", "w1.zstdio"])
def test_a_folder_split_as_fedora_does(here, payload):
    modules = f"lib/modules/{RELEASE}"
    files = {"vmlinuz": bzimage(), "config": CONFIG, "System.map": link()[2], "odd": b"123"}
    rpm(here, "kernel-core", {f"{modules}/{name}": data for name, data in files.items()}, payload)
    rpm(here, "kernel-modules", {f"{modules}/kernel/a.ko": b"module"}, payload)
    assert_complete(one(here))


def test_a_folder_split_as_ubuntu_does(here):
    files = boot_files()
    image = {f"boot/vmlinuz-{RELEASE}": files.pop(f"boot/vmlinuz-{RELEASE}")}
    assert store.kconfig(one(deb(here, "linux-image-unsigned", image))) is None
    modules = deb(here, "linux-modules", files | {"boot/config-5.4.0-other": b"CONFIG_OTHER=y\n"})
    assert_complete(one(here))
    assert "holds no kernel image" in refusal(modules)
    deb(here, "linux-image-second", {"boot/vmlinuz-6.2.0": bzimage("6.2.0")})
    assert "holds 2 kernels" in refusal(here)


@pytest.mark.parametrize("make", [deb, rpm])
def test_a_truncated_package(here, make):
    package = make(here, "kernel", boot_files())
    for size in (package.stat().st_size - 200, 100, 0):
        os.truncate(package, size)
        assert "truncated" in refusal(package)


def test_a_package_writes_nothing_outside_the_cache(here):
    with tarfile.open(here / "data.tar", "w") as tar:
        link_out = tarfile.TarInfo("boot")
        link_out.type, link_out.linkname = tarfile.SYMTYPE, str(here)
        tar.addfile(link_out)
        for name in (f"boot/vmlinuz-{RELEASE}", "../../../../escaped", f"{here}/escaped"):
            member = tarfile.TarInfo(name)
            member.size = len(bzimage())
            tar.addfile(member, io.BytesIO(bzimage()))
    write(here, {"debian-binary": b"2.0\n"})
    run("ar", "rc", "odd.deb", "debian-binary", "data.tar", cwd=here)
    assert one(here / "odd.deb").sha256 == sha256(bzimage())
    assert not [*here.parents[1].rglob("escaped"), *here.glob("vmlinuz*")]


def test_mistyped_names_get_the_nearest_valid_one(here):
    write(here, {"bzImage": bzimage()})
    assert "Did you mean 'bzImage'?" in refusal(here / "bzImgae")
    assert "Did you mean 'debian:6.1'?" in refusal("debain:6.1")
    assert "Did you mean 'debian:6.1'?" in refusal("6.1")
    assert "Run make" in refusal(here)
    assert "empty" in refusal("")


def test_installed_kernels(here, monkeypatch):
    monkeypatch.setattr(installed, "ROOT", here)
    write(here, boot_files() | {"usr/lib/modules/7.0.0/vmlinuz": bzimage("7.0.0")})
    kernel = one(f"installed:{RELEASE}")
    assert_complete(kernel)
    assert one(kernel.pinned).sha256 == kernel.sha256
    listed = sources.available(Options(offline=True))
    assert [(row.name, row.cached) for row in listed] == [
        (kernel.name, True),
        ("installed:7.0.0", False),
    ]
    assert f"Did you mean '{kernel.name}'?" in refusal("installed:6.1.0-tset")


def test_an_unreadable_image(here):
    path = write(here, boot_files()) / f"boot/vmlinuz-{RELEASE}"
    path.chmod(0)
    as_a_user = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()
    assert resolver(path, wrapper=as_a_user).communicate()[0] == (
        f"cannot read {path}: permission denied. Run with sudo, or name the package file instead.\n"
    )


def test_a_url_is_downloaded_once(here):
    package = deb(here, "linux-image", boot_files())
    write(here, {AWKWARD: bzimage(nops=1)})
    with serve(here) as server:
        packaged = f"{server.url}/{package.name}#sha256={sha256(package.read_bytes())}"
        bare = f"{server.url}/{AWKWARD}#sha256={sha256(bzimage(nops=1)).upper()}"
        assert "not cached" in refusal(bare, offline=True)
        kernels = [one(packaged), one(bare)]
    assert_complete(kernels[0])
    assert [one(kernel.pinned).sha256 for kernel in kernels] == [k.sha256 for k in kernels]


def test_bad_downloads(here):
    write(here, {"bzImage": bzimage(), "page": b"<html>"})
    good = f"#sha256={sha256(bzimage())}"
    with serve(here) as server:
        url = f"{server.url}/bzImage"
        assert "has no checksum" in refusal(url)
        assert "64 hexadecimal digits" in refusal(f"{url}#sha256=abc")
        assert f"has the checksum {sha256(bzimage())}" in refusal(f"{url}#sha256={'0' * 64}")
        assert "404" in refusal(f"{url}2{good}")
        assert "not an x86-64" in refusal(f"{server.url}/page#sha256={sha256(b'<html>')}")
        server.cut_at = 500
        assert "truncated at 500" in refusal(url + good)
