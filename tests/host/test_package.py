"""Real installations from a copy of the checkout, used from outside it. pip needs its index."""

import json
import os
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor

from support import reproducers
from support.tool import ROOT
from support.trace_example import build_example
from support.wheels import attempt, installed, pip_install, run


def test_from_a_fresh_checkout_to_a_boot_with_the_installed_wheel(checkout, home):
    # One test, since each step costs a build and the next needs its outcome.
    script = checkout / "run.sh"
    with ThreadPoolExecutor() as pool:
        (version,) = set(pool.map(lambda _: run(script, "--version", cwd=home), range(3)))
    again = attempt(script, "--version", cwd=home, LC_ALL="C")
    assert (again.returncode, again.stdout, again.stderr) == (0, version, "")
    programs = {path.name for path in checkout.glob("build/kerndrift-*")}

    # The wheel is built from the sdist, which shows that to be whole too.
    assert run(script, "dist", cwd=home, TMPDIR=str(checkout / "build")) == ""
    wheel = checkout / f"dist/kerndrift-{version.strip()}-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(wheel) as archive:
        modes = {entry.filename: entry.external_attr >> 16 for entry in archive.infolist()}
    assert "kerndrift-bench" in programs
    assert all(modes[f"kerndrift/bin/{name}"] & stat.S_IXOTH for name in programs)
    data = [*ROOT.glob("configs/**/*.toml"), *ROOT.glob("kernels/**/*")]
    assert {f"kerndrift/data/{p.relative_to(ROOT)}" for p in data if p.is_file()} <= set(modes)

    kerndrift = installed(wheel, checkout, home)
    assert run(kerndrift, "--version", cwd=home) == version
    assert "no-kpti" in run(kerndrift, "list", "configs", cwd=home)
    assert "no-retpoline" in run(kerndrift, "--dry-run", cwd=home)

    build_example(home, PATH=f"{kerndrift.parent}:{os.environ['PATH']}")
    assert json.loads(run(kerndrift, "trace", "app.kdt", "--json", cwd=home))["events"] == 2000

    kernels = json.loads(run(kerndrift, "list", "kernels", "--json", cwd=home))["kernels"]
    oldest = next(kernel["name"] for kernel in kernels if kernel["name"].startswith("debian:"))
    line = ".".join(oldest.split(".")[:2])
    boot = f"run --kernel {line} --target count --bench getpid --boots 1 --fresh"
    assert "getpid" in run(kerndrift, *boot.split(), cwd=home)
    assert any(home.glob("results/*"))

    marked = reproducers.program("kerndrift_start(); getpid(); kerndrift_stop(1);")
    flags = reproducers.write(home, declaring=reproducers.DECLARING, marked=marked)
    timed = run(kerndrift, "run", "--target=local", "--boots=1", "--workers=1", *flags, cwd=home)
    assert "calls-threads@1" in timed and "marked@1" in timed


def test_a_missing_compiler_names_the_packages(checkout, home):
    done = pip_install(checkout, home, CC="no-such-compiler")
    assert done.returncode
    assert "apt-get install gcc make pkgconf libc6-dev libjansson-dev liburing-dev" in done.stderr
    assert "Traceback" not in done.stderr
