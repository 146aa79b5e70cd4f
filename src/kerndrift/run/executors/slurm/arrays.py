"""Seeing items through Slurm: submit an array, take its replies, and submit again what was lost."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kerndrift.host import progress
from kerndrift.host.paths import cache_dir
from kerndrift.spec.plan import Lab
from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.base.files import write_atomically

from . import sbatch
from .sbatch import NoAnswer, Task
from .spool import ATTEMPTS, LAG_SECONDS, SHARING, BootItem, Item, Order, Reply, Spool, appears

# The same text for every job: the interpreter and the order arrive as arguments.
_SCRIPT = b'#!/bin/sh\nexec "$1" -P -m kerndrift.run.executors.slurm.worker "$2"\n'
_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize is 1001.
_TICK_SECONDS = 0.25
_SLOWEST_POLL_SECONDS = 10.0
_OUTAGE_SECONDS = 600.0
_DYING_SECONDS = 40.0  # Slurm's default KillWait is 30 s.
_QUIET_SECONDS = 15.0
_LOG_SECONDS = 3.0


@dataclass
class Batch:
    waiting: dict[str, Item]
    """By key, in order. An item leaves once its reply is taken."""
    take: Callable[[str, Reply], bool]
    """Keeps a reply, or returns False to have the item done again."""
    whole_nodes: bool = False
    timed: bool = False
    """All of it is one task, on one node."""
    node: Callable[[], str] = lambda: ""
    """Returns that node, once it is settled."""
    losses: Counter[str] = field(default_factory=Counter)
    doubted: set[str] = field(default_factory=set)
    """Keys of replies that were seen and not taken. A failure waits for its job to end."""


class Arrays:
    """The jobs of one name, which belong to whoever holds the run or the lock behind it."""

    def __init__(self, key: str, lab: Lab) -> None:
        self._name, self._lab = f"kerndrift-{key}", lab
        self._spool = Spool(cache_dir() / "slurm" / key)
        self._script = self._spool.folder / "job.sh"
        self._opened = self._submitted = False

    def _recover(self, batch: Batch) -> None:
        """End the jobs that a killed driver left, and take what they had finished."""
        if not self._opened:
            if self._spool.folder.exists():
                progress.say("Cancelling any Slurm jobs that the last attempt left.")
                self._cancel()
            write_atomically(self._script, _SCRIPT)
            self._opened = True
        self._collect(batch, errors=False)
        for key in batch.waiting.keys() & self._spool.answered():
            self._spool.discard(key)
        batch.doubted.clear()

    def complete(self, batch: Batch) -> None:
        self._recover(batch)
        try:
            while batch.waiting:
                items = tuple(batch.waiting.values())
                tasks = (items,) if batch.timed else tuple((i,) for i in items[:_LARGEST_ARRAY])
                order = Order(tasks=tasks, timed=batch.timed, node=batch.node())
                array = self._submit(order, batch.whole_nodes)
                self._settle(batch, order, array, self._follow(batch, array))
        except KeyboardInterrupt:
            self._collect(batch, errors=False)
            raise

    def close(self) -> None:
        if not self._opened:
            return
        self._opened = False
        if self._submitted and not self._cancel():
            progress.say(f"Slurm may still have jobs. End them: scancel --name={self._name}")
            return
        shutil.rmtree(self._spool.folder, ignore_errors=True)

    def _cancel(self) -> bool:
        """Return whether all jobs are known to have ended."""
        deadline = time.monotonic() + _DYING_SECONDS
        with suppress(NoAnswer):
            sbatch.cancel(self._name)
            while time.monotonic() < deadline:
                if all(task.ended for task in sbatch.tasks(self._name)):
                    return True
                time.sleep(1)
        return False

    def _submit(self, order: Order, whole_nodes: bool) -> str:
        folder = self._spool.folder
        limit = f"%{self._lab.jobs}" if self._lab.jobs else ""
        # Of two like options sbatch takes the later, so ours follow the user's.
        options = [*self._lab.sbatch, "--nodes=1", "--ntasks=1", "--export=ALL"]
        options += [f"--job-name={self._name}", f"--array=0-{len(order.tasks) - 1}{limit}"]
        log = f"{str(folder).replace('%', '%%')}/%A_%a.log"
        options += [f"--chdir={folder}", f"--output={log}", f"--error={log}", "--open-mode=append"]
        options += ["--exclusive"] * whole_nodes + [f"--nodelist={order.node}"] * bool(order.node)
        path = self._spool.place(order)
        # Even an sbatch that fails or is interrupted may have got its job through.
        self._submitted = True
        array = sbatch.submit(options, self._script, sys.executable, str(path))
        progress.say(f"  Slurm job {array}" + f", on {order.node}" * bool(order.node))
        return array

    def _collect(self, batch: Batch, errors: bool = True) -> None:
        answered = self._spool.answered() - batch.doubted
        for key in [key for key in batch.waiting if key in answered]:
            if not (reply := self._spool.reply(key)):
                continue
            if reply.error:
                if errors:
                    raise InputError(f"on the Slurm node {reply.node}: {reply.error}")
            elif reply.failed:
                batch.doubted.add(key)
            else:
                self._take(batch, key, reply)

    def _take(self, batch: Batch, key: str, reply: Reply | None) -> None:
        for note in reply.notes if reply else ():
            progress.say_once(note)
        if reply and batch.take(key, reply):
            del batch.waiting[key]
        else:
            self._spool.discard(key)
            batch.doubted.add(key)

    def _follow(self, batch: Batch, array: str) -> dict[int, Task]:
        """Take replies until all are in or the array has ended. Return how its tasks ended."""
        started = asked = heard = time.monotonic()
        endings: dict[int, Task] = {}
        while batch.waiting:
            time.sleep(_TICK_SECONDS)
            self._collect(batch)
            now = time.monotonic()
            # The controller is everybody's, so a long job is asked after less and less often.
            if now - asked < min(max(1, (now - started) / 10), _SLOWEST_POLL_SECONDS):
                continue
            asked = now
            try:
                tasks = [task for task in sbatch.tasks(self._name) if task.array == array]
                for task in tasks:
                    if task.stranded:
                        sbatch.cancel_task(task)
            except NoAnswer as error:
                if now - heard > _OUTAGE_SECONDS:
                    raise WorkError(
                        f"Slurm does not answer: {error}. Repeat the command when it does."
                    ) from error
                progress.say_once(f"Waiting for Slurm to answer: {error}.")
                continue
            heard = now
            live = {task.index: task for task in tasks if not task.ended}
            endings |= {task.index: task for task in tasks}
            if not live:
                break
            _explain_waiting(list(live.values()), now - started)
        return {index: task for index, task in endings.items() if task.ended}

    def _settle(self, batch: Batch, order: Order, array: str, endings: dict[int, Task]) -> None:
        """Judge an array that has ended, leaving in the batch what has to be done again."""
        if not batch.waiting:
            return
        # A worker exits with 0 only after its last reply, so one that is missing is on its way.
        done = (order.tasks[i] for i, task in endings.items() if task.state == "COMPLETED")
        due = {item.key for items in done for item in items} - batch.doubted
        deadline = time.monotonic() + LAG_SECONDS
        while due & batch.waiting.keys() - self._spool.answered() and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS)
        self._collect(batch)
        answered = self._spool.answered()
        for index, items in enumerate(order.tasks):
            ending = endings.get(index)
            replied = [item.key for item in items if item.key in answered]
            # Whatever ended the job, such as its memory limit, may have ended its last boot too.
            suspect = replied[-1:] if ending and ending.state != "COMPLETED" else []
            for key in (key for key in replied if key in batch.waiting):
                self._take(batch, key, None if key in suspect else self._spool.reply(key))
            # Only the item that it was at is charged, so a task that gets on is never given up.
            if lost := next((item for item in items if item.key in batch.waiting), None):
                self._charge(batch, lost, f"{array}_{index}", ending)
        batch.doubted.clear()

    def _charge(self, batch: Batch, item: Item, job: str, ending: Task | None) -> None:
        name = item.request.variant.name if isinstance(item, BootItem) else item.label
        how = f"ended as {ending.state}" if ending else "vanished"
        how += f" on {ending.node}" if ending and ending.node else ""
        batch.losses[item.key] += 1
        if batch.losses[item.key] < ATTEMPTS:
            progress.say(f"  Slurm job {job} {how}, so {name} is run again.")
            return
        remedy = _remedy(ending, self._spool.folder / f"{job}.log")
        raise WorkError(f"{name} was lost {ATTEMPTS} times; Slurm job {job} {how}. {remedy}")


def _explain_waiting(live: Sequence[Task], seconds: float) -> None:
    if task := next((task for task in live if task.hopeless), None):
        raise InputError(
            f"Slurm can never start job {task.array}: {task.reason}. Choose a partition and "
            "limits that fit each other, with --sbatch."
        )
    if seconds > _QUIET_SECONDS and all(task.state == "PENDING" for task in live):
        progress.say_once(f"  Slurm job {live[0].array} is waiting: {live[0].reason}")


def _remedy(ending: Task | None, log: Path) -> str:
    state = ending.state if ending else ""
    if state == "TIMEOUT":
        return "Allow it longer, as with --sbatch=--time=60."
    if state == "OUT_OF_MEMORY":
        return "Allow it more, as with --sbatch=--mem=4G."
    if not appears(log, _LOG_SECONDS):
        return f"It wrote no log, so the node may not see {cache_dir()}. {SHARING}"
    if state != "FAILED":
        return "Repeat the command when the cluster lets it finish."
    last = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return f"Its last words were '{last[:300]}'. {SHARING}"
