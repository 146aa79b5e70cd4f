"""Each way of relying on the cache, for test_damage.py to run in a process of its own.

`python cache_uses.py NAME` prints all that would differ if damage got through.
"""

import io
import json
import shutil
import sys
import tarfile
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from kerndrift.cli import main
from kerndrift.host import digests, program_cache
from kerndrift.host.paths import cache_dir
from kerndrift.host.progress import say
from kerndrift.kernels import Machine, Options, sources, store
from kerndrift.kernels.sources import debian, debian_source
from kerndrift.run import runfolder
from kerndrift.spec import attaching, plan
from kerndrift.targets.lab import localconfig
from kerndrift.workloads import debian_programs as programs

OPTIONS = Options(say=say)


def _command(*arguments):
    sys.argv[1:] = [*arguments, "--json"]
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        assert main.main() == 0
    return json.loads(output.buffer.getvalue())


def _kernel(name, **options):
    (kernel,) = sources.resolve(name, Options(say=say, **options))
    files = (store.image(kernel), store.fast_image(kernel), store.system_map(kernel))
    return [
        kernel.pinned,
        kernel.release,
        store.kconfig(kernel),
        *map(digests.of_file, files),
    ], kernel


def counting():
    """A real kernel, on whichever target works: the test's QEMU has no KVM."""
    shutil.rmtree("run", ignore_errors=True)
    _command("run", "--kernel", "debian:5.0", "--bench", "getpid", "--boots", "1", "--out", "run")
    (boot,) = (json.loads(path.read_text()) for path in Path("run").glob("boots/*.boot.json"))
    artifacts = [digests.of_file(Path("run/boots", name)) for name in boot["artifacts"].values()]
    audit = _command("audit", "debian:5.0")
    return [boot["benchmarks"], artifacts, audit, _command("explain", "getpid", "run")]


def kernel():
    return _kernel("debian:6.1")[0]


def package():
    return _kernel(str(next(Path("www").rglob("linux-image-6.1*.deb"))))[0]


def modules():
    machine = Machine("host", "cloud-amd64", "", ())
    found, kernel = _kernel("debian:6.1", machine=machine)
    with tarfile.open(store.modules(kernel)) as tar:
        return [found, {member.name: tar.extractfile(member).read().hex() for member in tar}]


def download():
    return digests.of_file(debian.fetch_package("tool", OPTIONS))


def pinned_download():
    return digests.of_file(debian.fetch_package("tool", OPTIONS, "1"))


def refresh():
    return debian.releases(Options(say=say, refresh=True))


def dead_mirror():
    try:
        return debian.releases(Options(say=say, mirror=f"file:{Path.cwd()}/none"))
    except debian.MirrorUnusable as error:
        return str(error)


def source():
    repo, version = debian_source.repository("6.1.9-1", OPTIONS)
    return [version, repo.text("log", "--patch", "main")]


def build():
    shutil.rmtree(cache_dir() / "unpacked", ignore_errors=True)
    return _kernel("git:linux@worktree")[0]


def program():
    found = programs.fetch("tool:usr/bin/tool", OPTIONS)
    return repr([found, list(program_cache.contents(found))])


def bpf_object():
    attach = attaching.of_object("probe.o").attach
    attaching.restore(attach)
    return digests.of_file(attaching.copy_of(attach))


def bisect_step():
    flags = {"target": "local", "benchmarks": ["getpid"], "boots": 1, "samples": 10}
    with runfolder.cached(cache_dir() / "bisect-steps" / ("0" * 24)) as folder:
        run = runfolder.run_plan(plan.make(None, flags), folder, OPTIONS)
    return [[result.name, result.status, result.samples] for result in run.boots[0].benchmarks]


def machine():
    answer = SimpleNamespace(kconfig="CONFIG_SMP=y\n", modules="ext4 nvme", release="6.1")
    with mock.patch.object(localconfig, "survey", **{"take.return_value": answer}):
        found = localconfig.machine("ssh://127.0.0.1", plan.Lab())
    return [found.modules, Path(found.kconfig).read_text()]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
