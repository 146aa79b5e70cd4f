import json
import shutil

import pytest

from kerndrift.kernels import Options, sources
from kerndrift.kernels.sources import debian
from support import reproducers
from support.browser import chromium
from support.tool import Tool, own_cache

# Each of its samples is of twenty operations.
BATCHED = """
for (int sample = 0; sample < 16; sample++) {
    kerndrift_start();
    for (int n = 0; n < 20; n++) getppid();
    kerndrift_stop(20);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="session")
def swept(tmp_path_factory, kernels):
    """A folder with `sweep`: as in the default plan, counted kernels beside the running one."""
    lines = debian.lines(Options())
    middle = sources.resolve(f"debian:{lines[len(lines) // 2]}", Options())[0].pinned
    with own_cache() as env:
        tool = Tool(tmp_path_factory.mktemp("sweep"), env)
        names = kernels[0], middle, kernels[1], f"{kernels[1]},no-kpti"
        benchmarks = "--bench=getpid,fork,mprotect,signal-threads@2,probe-kprobe"
        own = reproducers.write(tool.folder, batched=reproducers.program(BATCHED))
        flags = [f"--variant={name}" for name in names] + [benchmarks, *own, "--boots=2"]
        tool("run", *flags, "--size=mprotect=1,10,100", "--target=count", "--out=sweep")
        timed = "--bench=getpid,fork,signal-threads@2", "--samples=100", "--boots=2"
        tool("run", *timed, "--target=local", "--out=here")
        shutil.copytree(tool.folder / "here/boots", tool.folder / "sweep/boots", dirs_exist_ok=True)
        lock, local = (
            json.loads((tool.folder / n / "run.json").read_text()) for n in ("sweep", "here")
        )
        lock["variants"] += local["variants"]
        (tool.folder / "sweep/run.json").write_text(json.dumps(lock))
        tool("report", "sweep")
        yield tool
