"""Debian's kernels, through the real apt and a signed mirror on loopback."""

import json
import lzma
import os
import shutil
import subprocess
from itertools import pairwise

import pytest
from msgspec import structs

from kerndrift.host import digests
from kerndrift.host.paths import cache_dir
from kerndrift.kernels import Options, sources, store
from kerndrift.kernels.mirror import NoMirror
from kerndrift.kernels.mirror.package_index import Index
from kerndrift.kernels.sources import debian
from support.kernel_files import (
    AWKWARD,
    STUB_MAP,
    bzimage,
    deb,
    one,
    publish_suite,
    refusal,
    resolver,
    serve,
    signer,
    write,
)


def image_deb(pool, abi, version, flavour="cloud-amd64"):
    release = f"{abi}-{flavour}"
    files = {
        f"boot/vmlinuz-{release}": bzimage(release),
        f"boot/config-{release}": f"# {version}\n".encode(),
        f"boot/System.map-{release}": STUB_MAP,
    }
    return deb(pool, f"linux-image-{release}", files, version)


def split_debs(pool, abi, version):
    release = f"{abi}-cloud-amd64"
    image = {f"usr/lib/modules/{release}/vmlinuz": bzimage(release)}
    config = {f"usr/lib/modules/{release}/config": b"# base\n"}
    return [
        deb(pool, f"linux-binary-{release}", image, version),
        deb(pool, f"linux-image-{release}", {}, version),
        deb(pool, f"linux-base-{release}", config, version),
    ]


def config_deb(pool, line, version):
    name = f"usr/src/linux-config-{line}/config.amd64_none_cloud-amd64.xz"
    return deb(pool, f"linux-config-{line}", {name: lzma.compress(b"# shared\n")}, version)


@pytest.fixture(scope="module")
def key():
    with signer() as home:
        yield home


@pytest.fixture(scope="module")
def template(tmp_path_factory, key):
    root = tmp_path_factory.mktemp("mirror")
    main, security = root / "debian", root / "debian-security"
    pool = main / "pool"
    stable = [
        image_deb(pool, "6.1.0-9", "6.1.9-1"),
        image_deb(pool, "6.1.0-30", "6.1.300-1", "rt-amd64"),
        deb(pool, "linux-image-6.1-cloud-amd64", {}, "6.1.400-1"),
        deb(pool, "linux-source-6.1", {}, "6.1.9-1"),
        deb(pool, "dtrace", {}, "2.0-1"),
    ]
    backports = [
        image_deb(pool, "6.1.0-0.deb12.10", "6.1.10-2~bpo12+1"),
        *split_debs(pool, "6.19.2+deb12", "6.19.2-1~bpo12+1")[:2],
        *split_debs(pool, "6.19.3+deb12", "6.19.3-1~bpo12+1")[:2],
        config_deb(pool, "6.19", "6.19.3-1~bpo12+1"),
        *split_debs(pool, "7.0.1+deb12", "7.0.1-1~bpo12+1"),
    ]
    sid = split_debs(pool, "7.0.1+deb14", "7.0.1-1") + split_debs(pool, "7.1+deb14", "7.1~rc1-1")
    fixes = [image_deb(security / "pool", "6.1.0-10", "6.1.10-1")]
    publish_suite(main, "alpha", stable, key, alias="stable")
    publish_suite(main, "alpha-backports", backports, key)
    publish_suite(main, "sid", sid, key)
    publish_suite(security, "alpha-security", fixes, key)
    return root


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch, template, key):
    """A mirror of this test's own, on a system whose apt has hooks and no sources."""
    hook = f'{{ "touch {tmp_path}/hook-ran"; }};'
    settings = (
        f'Dir::Etc "{tmp_path}/etc"; Dir::State "{tmp_path}/var"; Dir::Cache "{tmp_path}/var";'
        f'Acquire::http::Proxy "DIRECT"; APT::Update::Pre-Invoke {hook}'
        f"APT::Update::Post-Invoke {hook} APT::Update::Post-Invoke-Success {hook}\n"
    )
    write(tmp_path, {"apt.conf": settings.encode(), "etc/apt.conf.d/empty": b""})
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / AWKWARD))
    monkeypatch.setenv("KERNDRIFT_KEYRING", str(key / "keyring.gpg"))
    with serve(shutil.copytree(template, tmp_path / "www")) as server:
        monkeypatch.setenv("KERNDRIFT_MIRROR", f"{server.url}/debian")
        server.root = tmp_path / "www"
        yield server


def age_index():
    (path,) = cache_dir().rglob("index.json")
    index = digests.load(path, Index)
    digests.save(path, structs.replace(index, time=index.time - 25 * 3600))


def replace_security_kernel(mirror, key):
    archive = mirror.root / "debian-security"
    shutil.rmtree(archive)
    newer = image_deb(archive / "pool", "6.1.0-11", "6.1.11-1")
    publish_suite(archive, "alpha-security", [newer], key)


def test_names_and_listings(mirror, tmp_path):
    said = []
    assert debian.lines(Options(say=said.append)) == ["6.1", "6.19", "7.0"]
    assert len(said) == 1, "absent suites are not worth a warning"
    points = [f"debian:{point}" for point in ("6.1.9", "6.1.10", "6.19.2", "6.19.3", "7.0.1")]
    assert debian.releases(Options()) == points
    assert not any(row.cached for row in debian.available(Options()))
    assert not any(path.endswith(".deb") for path in mirror.requests)

    kernels = sources.resolve("debian:all", Options())
    assert [(k.name, k.pinned, store.kconfig(k)) for k in kernels] == [
        ("debian:6.1", "debian:6.1.10-1", "# 6.1.10-1\n"),
        ("debian:6.19", "debian:6.19.3-1~bpo12+1", "# shared\n"),
        ("debian:7.0", "debian:7.0.1-1~bpo12+1", "# base\n"),
    ]
    assert store.system_map(kernels[0]) is None
    assert store.kconfig(one("debian:6.19.2")) is None
    assert one("debian:7.0.1-1").release == "7.0.1+deb14-cloud-amd64"
    assert [row.name for row in debian.available(Options()) if not row.cached] == points[:1]

    mirror.requests.clear()
    assert sources.resolve("debian:all", Options()) == kernels
    assert mirror.requests == []
    assert not (tmp_path / "hook-ran").exists()
    assert not (tmp_path / "var").exists()
    assert all(json.loads(p.read_text())["format"] == 1 for p in cache_dir().rglob("*.json"))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("sources.list", "deb {0}/other stable main\ndeb {0}/debian alpha main contrib\n"),
        (
            "sources.list.d/a.sources",
            "Types: deb\nURIs: {0}/debian/\nSuites: alpha\nComponents: main\n",
        ),
    ],
)
def test_the_mirror_comes_from_the_systems_apt(mirror, tmp_path, monkeypatch, file, text):
    monkeypatch.delenv("KERNDRIFT_MIRROR")
    write(tmp_path / "etc", {file: text.format(mirror.url).encode()})
    assert one("debian:6.1").pinned == "debian:6.1.10-1"
    assert not (tmp_path / "hook-ran").exists()
    assert not (tmp_path / "var").exists()


def test_a_system_without_a_debian_mirror(mirror, tmp_path, monkeypatch):
    monkeypatch.delenv("KERNDRIFT_MIRROR")
    write(tmp_path / "etc", {"sources.list": f"deb {mirror.url}/ubuntu noble main\n".encode()})
    with pytest.raises(NoMirror, match=r"--mirror URL or KERNDRIFT_MIRROR, or .* local"):
        debian.lines(Options())
    assert debian.available(Options()) == []
    assert "not a URL" in refusal("debian:6.1", mirror="example.org")
    assert "none of Debian's suites" in refusal("debian:6.1", mirror=f"{mirror.url}/ubuntu")
    kernel = one("debian:6.1", mirror=f"file://{mirror.root}/debian")
    monkeypatch.setenv("PATH", "")
    assert one("debian:6.1") == kernel
    assert "apt, which this system lacks" in refusal("debian:7.0")


def test_a_bad_signature_is_reported_and_not_used(mirror, monkeypatch):
    with signer() as stranger:
        replace_security_kernel(mirror, stranger)
        said = []
        assert "debian:6.1.11" not in debian.releases(Options(say=said.append))
        assert "alpha-security" in said[-1]
        assert "signature" in said[-1]
    release = mirror.root / "debian/dists/stable/InRelease"
    release.write_text(release.read_text().replace("Origin: Debian", "Origin: Edited"))
    shutil.rmtree(mirror.root / "debian/dists/sid")
    shutil.rmtree(cache_dir())
    assert "signature" in refusal("debian:6.1")


def test_an_expired_suite_is_reported_and_the_others_serve(mirror, key, tmp_path, monkeypatch):
    expired = "Valid-Until: Sat, 01 Jan 2000 00:00:00 UTC\n"
    publish_suite(mirror.root / "debian", "sid", [], key, fields=expired)
    # This system's own apt settings may turn the check off.
    (tmp_path / "apt.conf").write_text(f'Dir::Etc::Parts "{tmp_path}/none";\n')
    (tmp_path / "none").mkdir()
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    said = []
    assert "6.1" in debian.lines(Options(say=said.append))
    assert "sid" in said[-1]
    assert "expired" in said[-1]


def test_the_index_is_read_again_when_old_or_asked(mirror, key):
    old = one("debian:6.1")
    replace_security_kernel(mirror, key)
    assert one("debian:6.1") == old
    age_index()
    assert one("debian:6.1").pinned == "debian:6.1.11-1"
    assert one(old.pinned).sha256 == old.sha256
    mirror.requests.clear()
    one("debian:6.1", refresh=True)
    assert mirror.requests


@pytest.mark.parametrize("name", ["debian:6.1", "debian:6.1.11"])
def test_the_index_is_read_again_for_a_dropped_or_unknown_kernel(mirror, key, name):
    debian.lines(Options())
    replace_security_kernel(mirror, key)
    assert one(name).pinned == "debian:6.1.11-1"


def test_mistyped_names():
    assert "Did you mean 'debian:6.19'?" in refusal("debian:6.199")
    assert "Did you mean 'debian:all'?" in refusal("debian:al")


def test_offline_a_line_means_its_newest_cached_release(mirror):
    cached = one("debian:6.1.9")
    mirror.requests.clear()
    said = []
    assert one("debian:6.1", offline=True, say=said.append).sha256 == cached.sha256
    assert said == ["Using cached debian:6.1.9-1 for debian:6.1 (offline)."]
    assert debian.lines(Options(offline=True)) == ["6.1"]
    assert "not cached" in refusal("debian:7.0", offline=True)
    assert mirror.requests == []


def test_cached_kernels_resolve_while_the_mirror_is_down(mirror):
    cached = one("debian:6.1.9")
    mirror.stop()
    assert one("debian:6.1").sha256 == cached.sha256
    age_index()
    first, second = [], []
    assert one("debian:6.1", say=first.append).sha256 == cached.sha256
    assert one("debian:6.1", say=second.append).sha256 == cached.sha256
    assert first[0].startswith("Reading")
    assert second == first[1:], "the second command does not wait for the mirror again"
    assert "cannot read the Debian mirror" in refusal("debian:7.0")


def test_bad_downloads(mirror):
    debian.lines(Options())
    mirror.cut_at = 300
    assert "cannot download linux-image-6.1.0-10" in refusal("debian:6.1")
    mirror.cut_at = None
    (package,) = mirror.root.glob("debian-security/pool/*.deb")
    package.write_bytes(package.read_bytes()[::-1])
    assert "Hash Sum mismatch" in refusal("debian:6.1")
    os.truncate(package, 100)
    assert "Nothing was kept" in refusal("debian:6.1")


def test_concurrent_first_uses_share_one_update(mirror):
    processes = [resolver("debian:6.1") for _ in range(2)]
    assert {p.communicate()[0].strip() for p in processes} == {one("debian:6.1").sha256}
    assert mirror.requests.count("/debian/dists/sid/InRelease") == 1


@pytest.mark.parametrize("name", ["linux-source-6.1", "dtrace"])
def test_any_package_can_be_fetched(mirror, name):
    (original,) = mirror.root.glob(f"debian/pool/{name}_*.deb")
    path = debian.fetch_package(name, Options())
    assert path.read_bytes() == original.read_bytes()
    assert debian.fetch_package(name, Options(offline=True)) == path


def test_versions_are_ordered_as_dpkg_does():
    versions = "1:0.1 6.1-1 6.1.9-1 6.1.10-1 6.1.10-1~bpo12+1 6.1.10-1+b1 6.1.10-10 6.1~rc1-1 6.1a"
    for older, newer in pairwise(sorted(versions.split(), key=debian.version_key)):
        subprocess.run(["dpkg", "--compare-versions", older, "lt", newer], check=True)
