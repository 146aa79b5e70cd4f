"""Read a Debian mirror through the system's apt, with all of apt's state kept in the cache.

The system's apt configuration still applies, for its proxies and logins, but not its hooks.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from kerndrift import x86
from kerndrift.host import cache, digests
from kerndrift.host.paths import cannot_write
from kerndrift_analysis.base.errors import InputError

from . import ListDamaged, MirrorUnusable, NoMirror, Package, PackageGone, PackageList

_HELPER = "/usr/lib/apt/apt-helper"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_ENTRY = f"deb [arch={x86.DEBIAN} target=Packages]"
_ALIASES = ("oldoldstable", "oldstable", "stable")
_ABSENT = r"\b404\b|File not found|Failed to stat"
_FULL = r"No space left on device|Disk quota exceeded|File too large"
_UNREACHABLE = r"connect to|resolv|Connection (failed|timed out)|Cannot initiate|\b50[234]  "
_REMEDY = "Check the network, or name another mirror with --mirror URL."
_LOCAL = "name a local kernel: installed:VERSION, or a bzImage, .deb or .rpm."
_SETTINGS = """\
#clear APT::Update;
#clear APT::Default-Release;
Acquire::AllowInsecureRepositories "false";
Acquire::AllowDowngradeToInsecureRepositories "false";
// What stable stands for changes with every Debian release.
Acquire::AllowReleaseInfoChange "true";
Acquire::GzipIndexes "true";
"""


@dataclass(frozen=True)
class _Target:
    """A Packages file that apt is set up to fetch."""

    mirror: str
    suite: str
    component: str
    path: Path

    def release_field(self, name: str) -> str | None:
        stem = self.path.name.rpartition(f"_{self.component}_binary-")[0]
        for ending in ("InRelease", "Release"):
            release = self.path.with_name(f"{stem}_{ending}")
            if release.is_file():
                text = release.read_text(encoding="utf-8", errors="replace")
                match = re.search(rf"^{name}: *(\S+)", text, re.MULTILINE)
                return match[1] if match else ""
        return None


@dataclass
class _Update:
    fresh: list[_Target] = field(default_factory=list)
    stale: list[_Target] = field(default_factory=list)
    """Verified on an earlier day; today's attempt failed."""
    problems: dict[str, str] = field(default_factory=dict)


def update(
    folder: Path, mirror: str | None, say: Callable[[str], None], *, hurry: bool
) -> list[PackageList]:
    """Fetch and verify the package lists of every suite that the mirror has."""
    if not shutil.which("apt-get"):
        raise NoMirror(
            "Debian's kernels are fetched with apt, which this system lacks. Install apt and "
            f"name a mirror with --mirror URL or KERNDRIFT_MIRROR, or {_LOCAL}"
        )
    own_suites: list[str] = []
    if mirror:
        main = _as_uri(mirror)
        security = f"{main}-security"
    else:
        main, security, own_suites = _system_mirror()
    _install_keyring(folder / "keys")
    say(f"Reading the package lists of {_shown(main)}")
    result = _Update()
    _update(folder, "releases", [(main, suite) for suite in (*_ALIASES, "sid")], hurry, result)
    if result.fresh or not result.problems:
        # Mirrors lack some aliases, oldoldstable-security for one, so go on by codename.
        releases = [t for t in result.fresh + result.stale if t.suite in _ALIASES]
        codenames = [t.release_field("Codename") or t.suite for t in releases]
        suites = []
        if not codenames:  # A partial mirror has no aliases, only what this system uses.
            codenames = [suite for suite in own_suites if suite not in (*_ALIASES, "sid")]
            suites = [(main, codename) for codename in codenames]
        for codename in codenames:
            suites += [(security, f"{codename}-security"), (main, f"{codename}-backports")]
        _update(folder, "updates", suites, hurry, result)
    if not result.fresh:
        reason = next(iter(result.problems.values()), "it has none of Debian's suites")
        raise MirrorUnusable(f"cannot read the Debian mirror {_shown(main)}: {reason}. {_REMEDY}")
    for suite, reason in result.problems.items():
        say(f"Not using today's package list of {suite} from {_shown(main)}: {reason}.")
    return [
        PackageList(suite=t.release_field("Codename") or t.suite, mirror=t.mirror, path=str(t.path))
        for t in result.fresh + result.stale
    ]


def scan(lists: list[PackageList], pattern: str) -> list[Package]:
    """Return the packages whose whole name matches `pattern`."""
    packages = []
    for one in lists:
        done = subprocess.run([_HELPER, "cat-file", one.path], capture_output=True, check=False)
        if done.returncode or not _is_sound(Path(one.path)):
            raise ListDamaged(f"cannot read the package list {one.path}. Repeat with --refresh.")
        for match in re.finditer(rf"\nPackage: {pattern}(?:\n.+)+".encode(), b"\n" + done.stdout):
            row = dict(re.findall(r"\n(\S+): *(.*)", match[0].decode(errors="replace")))
            if re.fullmatch(pattern, row["Package"]) and "SHA256" in row:
                package = Package(
                    name=row["Package"],
                    version=row["Version"],
                    suite=one.suite,
                    url=f"{one.mirror}/{quote(row['Filename'])}",
                    size=int(row["Size"]),
                    sha256=row["SHA256"],
                    depends=row.get("Depends", ""),
                )
                packages.append(package)
    return packages


def _is_sound(path: Path) -> bool:
    # For a mirror in a folder, apt keeps only links.
    digest = (digests.listed(path.parents[1]) or {}).get(f"lists/{path.name}")
    return path.is_symlink() or digests.of_cached(path) == digest


def download(package: Package, folder: Path, say: Callable[[str], None]) -> Path:
    """Fetch `package` into `folder`, checked against the hash in its signed list."""
    what = f"{package.name} {package.version}"
    say(f"Downloading {what} ({package.size / 1e6:.1f} MB)")
    if shutil.disk_usage(folder).free < package.size:
        raise cannot_write("No space left on device", folder / f"{package.name}.deb")
    path = folder / f"{package.sha256}.deb"
    # For file:, apt would leave a link to the original and not a copy.
    url = re.sub(r"^file:", "copy:", package.url)
    retries = "-oAcquire::Retries::Delay=false"
    checksum = f"SHA256:{package.sha256}"
    status, output = _run(_HELPER, retries, "download-file", url, path, checksum, into=folder)
    if status == 0:
        return path
    reason = next(iter(_failures(output).values()), _last_line(output))
    failed = f"cannot download {what} from {_shown(package.url)}: {reason}."
    if re.search(_ABSENT, reason):
        raise PackageGone(f"{failed} Try later, or name another mirror with --mirror URL.")
    if re.search(_UNREACHABLE, reason):
        raise MirrorUnusable(f"{failed} {_REMEDY}")
    raise InputError(f"{failed} Nothing was kept. Try again, or name another mirror with --mirror.")


def download_unlisted(url: str, what: str, folder: Path, say: Callable[[str], None]) -> Path:
    """Fetch a package that no signed list vouches for. Nothing in it may be run or booted."""
    path, output = folder / "unlisted.deb", ""
    command = _HELPER, "download-file", re.sub(r"^file:", "copy:", url), str(path)
    with subprocess.Popen(
        command,
        env=os.environ | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as helper:
        # Only the server knows the size, which apt prints as soon as it has the header.
        for line in map(os.fsdecode, helper.stdout or ()):
            output += line
            if size := re.match(r"Get:1 .*\[(.*)\]", line):
                say(f"Downloading {what} ({size[1]}), which the mirror keeps but no longer lists")
    if helper.returncode:
        reason = next(iter(_failures(output).values()), _last_line(output))
        raise PackageGone(
            f"cannot download {what} from {_shown(url)}: {reason}. Name a newer release, or a "
            "mirror that has kept it with --mirror URL."
        )
    return path


def _update(
    folder: Path, part: str, suites: list[tuple[str, str]], hurry: bool, result: _Update
) -> None:
    if not suites:
        return
    state = folder / part
    (state / "none").mkdir(parents=True, exist_ok=True)
    (state / "apt.conf").write_text(_SETTINGS)
    (state / "sources.list").write_text(
        "".join(f"{_ENTRY} {uri} {suite} main\n" for uri, suite in suites)
    )
    settings = {
        "Dir::State": state,
        "Dir::State::lists": state / "lists",
        "Dir::State::status": os.devnull,
        "Dir::Cache": state,
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "none",
        "Dir::Etc::trusted": os.devnull,
        "Dir::Etc::trustedparts": folder / "keys",
        "Acquire::Retries::Delay": "false",
    }
    if hurry:  # There is an older index to fall back on.
        settings |= {"Acquire::Retries": "0", "Acquire::http::Timeout": "8"}
    private = ["-c", str(state / "apt.conf"), *(f"-o{k}={v}" for k, v in settings.items())]
    # Building apt's own index of every package takes seconds, and nothing here reads it.
    updating = ("apt-get", *private, "-oquiet=1", "-opkgCacheFile::Generate=0", "update")
    # apt checks a list when it arrives, and never again.
    with digests.guarded(state, ["lists"], "fetched"):
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        status, output = _run(*updating, into=state)
    failures = _failures(output)
    if status and not failures:
        raise MirrorUnusable(f"apt-get update failed: {_last_line(output)}. {_REMEDY}")
    for target in _targets(state / "lists", *private):
        mine = rf" {re.escape(target.suite)}[ /]"
        reason = next((why for item, why in failures.items() if re.search(mine, item)), None)
        if reason is None:
            result.fresh += [target] if target.path.exists() else []
        elif not re.search(_ABSENT, reason):
            result.problems[target.suite] = reason
            result.stale += [target] if target.path.exists() else []


def _system_mirror() -> tuple[str, str, list[str]]:
    """Return the system's Debian mirror, its security mirror and the releases it follows."""
    _, assignment = _run("apt-config", "shell", "LISTS", "Dir::State::lists/d")
    lists = Path(assignment.strip().rpartition("LISTS=")[2].strip("'"))
    targets = [t for t in _targets(lists) if t.component == "main" and "cdrom:" not in t.mirror]
    debian = [t for t in targets if t.release_field("Origin") == "Debian"]
    # Until the first apt-get update there is only the address to go by.
    debian += [
        t
        for t in targets
        if t.release_field("Origin") is None and re.search(r"/debian(-security|\.list|$)", t.mirror)
    ]
    releases = [t for t in debian if t.suite.isalpha() and t.suite != "experimental"]
    if not releases:
        raise NoMirror(
            "this system's apt is not set up with a Debian mirror. Name one with --mirror URL "
            f"or KERNDRIFT_MIRROR, or {_LOCAL}"
        )
    main = releases[0].mirror
    security = next((t.mirror for t in debian if t.suite.endswith("-security")), f"{main}-security")
    return main, security, sorted({t.suite for t in releases if t.mirror == main})


def _targets(lists: Path, *private: str) -> list[_Target]:
    # Asking apt covers both formats of source list, wherever this system keeps them. Unlike
    # apt-get indextargets, this way of asking writes nothing.
    _, output = _run("apt-get", *private, "update", "--print-uris")
    row = r"^'(\S+)/dists/(\S+)/([^/]+)/binary-[^/]+/Packages[.\w]*' (\S+)"
    return [
        _Target(mirror, suite, component, _on_disk(str(lists / name)))
        for mirror, suite, component, name in re.findall(row, output, re.MULTILINE)
    ]


def _on_disk(name: str) -> Path:
    """Add the ending of whatever compression apt keeps a list in."""
    paths = [Path(name + ending) for ending in ("", ".lz4", ".zst", ".gz", ".xz", ".bz2")]
    return next((path for path in paths if path.exists()), paths[0])


def _install_keyring(keys: Path) -> None:
    # A folder of keys, because the signed-by option cannot name a path with a comma in it.
    keyring = Path(os.environ.get("KERNDRIFT_KEYRING") or _KEYRING)
    try:
        data = keyring.read_bytes()
    except OSError as error:
        raise MirrorUnusable(
            f"cannot read {keyring}, which checks the mirror's signatures: {error.strerror}. "
            "Install debian-archive-keyring, or name a keyring in KERNDRIFT_KEYRING."
        ) from error
    shutil.rmtree(keys, ignore_errors=True)
    keys.mkdir()
    (keys / ("archive.asc" if data.startswith(b"-----") else "archive.gpg")).write_bytes(data)


def _as_uri(mirror: str) -> str:
    if re.match(r"[a-z+]+:/\S+$", mirror):
        return mirror.rstrip("/")
    raise InputError(
        f"the mirror '{mirror}' is not a URL. Name it like https://example.org/debian."
    )


def _run(*command: str | Path, into: Path | None = None) -> tuple[int, str]:
    done = subprocess.run(
        command,
        env=os.environ | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
        # With SIGXFSZ still ignored, a limit on file size is an error that apt names.
        restore_signals=False,
    )
    output = os.fsdecode(done.stdout)
    if full := re.search(_FULL, output):
        raise cannot_write(full[0], into and cache.last_written(into))
    return done.returncode, output


def _failures(output: str) -> dict[str, str]:
    """Return what apt failed to fetch, each with the first line of the reason."""
    found = re.findall(r"^Err:\d+( .*)\n +(.*?)\.?(?: \[IP: .*)?$", output, re.MULTILINE)
    # A list that is out of date arrives whole, and is only refused afterwards.
    dated = r"^E: Release file for \S+/dists/(\S+)/\w*Release (is expired|is not valid yet)"
    outdated = re.findall(dated, output, re.MULTILINE)
    return dict(found) | {f" {suite} ": f"its list {why}" for suite, why in outdated}


def _last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].removeprefix("E: ").rstrip(".")


def _shown(url: str) -> str:
    """Return `url` without its login."""
    return re.sub(r"//[^/]*@", "//", url)
