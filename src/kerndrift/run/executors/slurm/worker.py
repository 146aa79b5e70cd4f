"""What a Slurm job runs: its share of an order, with a reply for each item."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kerndrift import targets
from kerndrift.host import locks, program_cache, progress
from kerndrift.host.paths import slurm_node
from kerndrift.kernels import store
from kerndrift.kernels.build import kbuild
from kerndrift.kernels.build.recipe import OptionLost, Recipe
from kerndrift.kernels.build.repo import Repo
from kerndrift.targets import Outcome, Watch
from kerndrift.workloads import payload
from kerndrift_analysis.base.errors import HostFault, InputError, WorkError
from kerndrift_analysis.formats.records import Request

from .. import _boot
from .spool import ATTEMPTS, SHARING, BootItem, BuildItem, Order, Reply, Spool, appears

# Slurm signals a job's processes one by one, so QEMU or make may end before our own turn comes.
# We wait for it before we believe them: longer for a failure, which would blame the kernel.
_DOUBT_SECONDS = 3.0
_LEAST_DOUBT_SECONDS = 0.2


def _files(request: Request) -> Iterator[Path]:
    if kernel := request.variant.kernel:
        yield store.folder(kernel) / "kernel.json"
    for program in filter(None, (task.program for task in request.benchmarks)):
        if program.run and not kernel:
            yield from (Path(program.folder), Path(program.run[0]))
        else:
            yield program_cache.folder(program)


def _require(*paths: Path) -> None:
    for path in paths:
        if not appears(path):
            raise InputError(f"cannot see {path}. {SHARING}")


def _undisturbed(request: Request) -> Outcome:
    """Boot again if the job was suspended meanwhile, which spoils times and trips time-outs."""
    timed = _boot.is_timed(request)
    resumed: list[int] = []
    signal.signal(signal.SIGCONT, lambda number, frame: resumed.append(number))
    for _ in range(ATTEMPTS):
        resumed.clear()
        try:
            outcome = _boot.perform(request, Watch())
        except HostFault:
            if resumed:
                continue
            raise
        failed = _boot.has_failure(outcome.boot)
        time.sleep(_DOUBT_SECONDS if failed else 0 if timed else _LEAST_DOUBT_SECONDS)
        if not (resumed and (timed or failed)):
            return outcome
    raise InputError("the job is suspended again and again. Choose a partition where it is not.")


def _measure(item: BootItem, node: str) -> Reply:
    request = item.request
    if payload.binary_sha256() != item.binary_sha256:
        raise InputError(f"kerndrift-bench is another build than the run's. {SHARING}")
    _require(*_files(request))
    notes: list[str] = []
    with locks.machine(alone=_boot.is_timed(request)):
        targets.get(request.variant.target).prepare(request, Watch(), notes.append)
        if item.fresh or not (outcome := _boot.recall(request)):
            outcome = _undisturbed(request)
            _boot.remember(request, outcome)
    return Reply(
        node=node,
        boot=outcome.boot,
        artifacts=outcome.artifacts,
        failed=_boot.has_failure(outcome.boot),
        notes=tuple(notes),
    )


def _build(item: BuildItem, node: str) -> Reply:
    recipe = msgspec.msgpack.decode(item.recipe, type=Recipe)
    if (compiler := kbuild.compiler(recipe.cc)) != item.compiler:
        raise InputError(
            f"the compiler is {compiler}, not {item.compiler} as on the submitting "
            "machine. Install the same on both, or choose other nodes with --sbatch."
        )
    repo = Repo(*map(Path, item.repository))
    if not appears(repo.objects):
        raise InputError(f"cannot see {repo.path}. Move it to a file system that the nodes share.")
    try:
        kernel = kbuild.build(repo, item.tree, recipe, item.label, progress.say)
    except (kbuild.BuildFailed, OptionLost):
        time.sleep(_DOUBT_SECONDS)
        return Reply(node=node, failed=True)
    return Reply(node=node, image=kernel.sha256)


def work(path: Path, index: int, node: str, restarts: int) -> str:
    """Return why the task was left for the driver to submit again, or "" if it is done."""
    if not appears(path):
        return f"cannot see {path}"
    order, spool = msgspec.msgpack.decode(path.read_bytes(), type=Order), Spool(path.parent)
    if restarts >= ATTEMPTS:
        return f"requeued {restarts} times"
    # A requeued job that named no node may have left its first boots on another.
    if order.timed and (order.node != node if order.node else restarts):
        return f"{node} may not be the node of the run's timed boots"
    answered = spool.answered()
    for item in (item for item in order.tasks[index] if item.key not in answered):
        try:
            reply = _measure(item, node) if isinstance(item, BootItem) else _build(item, node)
        except HostFault as fault:
            # With no reply the driver submits it again, and names any limit that Slurm enforced.
            time.sleep(_DOUBT_SECONDS)
            return str(fault)
        except (InputError, WorkError) as error:
            time.sleep(_DOUBT_SECONDS)
            spool.answer(item.key, Reply(node=node, error=str(error)))
            return str(error)
        spool.answer(item.key, reply)
    return ""


def main() -> str | None:
    # As an exception, a cancellation unwinds past every reply and ends what we started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    index = int(os.environ["SLURM_ARRAY_TASK_ID"])
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
    try:
        return work(Path(sys.argv[1]), index, slurm_node(), restarts) or None
    except KeyboardInterrupt:
        return "cancelled"


if __name__ == "__main__":
    sys.exit(main())
