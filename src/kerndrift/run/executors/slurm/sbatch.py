"""Slurm's commands: sbatch, squeue and scancel. None of them needs the accounting database."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kerndrift.host.paths import cache_dir
from kerndrift_analysis.base.errors import InputError, WorkError

_OURS = {
    *("array", "chdir", "clusters", "cluster", "error", "export", "job-name", "nodes", "ntasks"),
    *("output", "oversubscribe", "test-only", "wait", "wrap"),
}
# These would hide jobs from us, make sbatch block, or pass for facts about the new job.
_MISLEADING = r"SQUEUE_|SCANCEL_|SBATCH_(WAIT|CLUSTERS|OVERSUBSCRIBE)$|SLURM_RESTART_COUNT$"
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT"),
}
# Reasons for waiting that no other job's end will remove.
_HOPELESS = (
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|MaxMemPerLimit"
    r"|(Account|QOS)NotAllowed|DependencyNeverSatisfied|(QOS|Assoc)(Max\w+Per(Job|Node)|Min)"
    r"|Job's (account|QOS) not permitted"
)


class NoAnswer(WorkError):
    """The controller did not answer, which may pass."""


@dataclass(frozen=True)
class Task:
    """One element of a job array, as squeue shows it."""

    array: str
    index: int
    state: str
    node: str
    reason: str

    @property
    def id(self) -> str:
        return f"{self.array}_{self.index}"

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def hopeless(self) -> bool:
        return self.state == "PENDING" and bool(re.match(_HOPELESS, self.reason))

    @property
    def stranded(self) -> bool:
        """Whether Slurm holds it after failing to start it, and so will never try again."""
        return not self.ended and "requeued held" in self.reason.replace("_", " ")


def check(options: Sequence[str]) -> None:
    for program in ("sbatch", "squeue", "scancel"):
        if not shutil.which(program):
            raise InputError(
                f"cannot find {program}, which --executor slurm needs. Run on a machine that "
                "submits to your cluster (Debian: slurm-client), or use --executor local."
            )
    for option in options:
        if not (shape := re.fullmatch(r"--([a-z][\w-]*)(=[^\0]*)?", option)):
            raise InputError(
                f"bad sbatch option '{option}'. Write each in its long form, as "
                "--sbatch=--partition=lab."
            )
        if shape[1] in _OURS:
            raise InputError(f"kerndrift cannot work with sbatch's --{shape[1]}. Leave it out.")
    if "\\" in str(cache_dir()):
        raise InputError(
            f"Slurm cannot write logs to {cache_dir()}, which has a backslash. Set XDG_CACHE_HOME "
            "to a plainer path."
        )


def _environment() -> dict[str, str]:
    """Return ours, with its paths made good for a job that starts in another folder."""
    env = {key: value for key, value in os.environ.items() if not re.match(_MISLEADING, key)}
    env["XDG_CACHE_HOME"] = str(cache_dir().parent)
    for key in ("PYTHONPATH", "KERNDRIFT_PROGRAMS"):
        if env.get(key):
            env[key] = ":".join(str(Path(part).absolute()) for part in env[key].split(":"))
    if "/" in env.get("KERNDRIFT_QEMU", ""):
        env["KERNDRIFT_QEMU"] = str(Path(env["KERNDRIFT_QEMU"]).absolute())
    return env


def _run(*command: str) -> str:
    done = subprocess.run(
        command,
        env=_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = (re.sub(r"^\S+: (error: )?", "", line) for line in done.stderr.splitlines())
        words = "; ".join(line.rstrip(".") for line in lines if line and "--help" not in line)
        raise NoAnswer(words or f"{command[0]} failed")
    return done.stdout


def submit(options: Sequence[str], script: Path, *arguments: str) -> str:
    """Return the new job's id."""
    try:
        printed = _run("sbatch", *options, "--parsable", str(script), *arguments)
    except NoAnswer as error:
        raise InputError(
            f"sbatch refused the job: {error}. Check the --sbatch options, and the cluster with "
            "sinfo."
        ) from error
    if not (found := re.search(r"^\d+$", printed, re.MULTILINE)):
        raise InputError("sbatch named no job on this cluster. Check the --sbatch options.")
    return found[0]


def tasks(name: str) -> list[Task]:
    """Return our jobs of this name. Slurm forgets one some minutes after its end."""
    which = ("--all", "--states=all", f"--user={os.getuid()}", f"--name={name}")
    listing = _run("squeue", *which, "--array", "--noheader", "--format=%F|%K|%T|%N|%r")
    rows = re.findall(r"^(\d+)\|(\d+)\|(\w+)\|(.*?)\|(.*)$", listing, re.MULTILINE)
    return [Task(array, int(index), *rest) for array, index, *rest in rows]


def cancel(name: str) -> None:
    _run("scancel", "--quiet", f"--user={os.getuid()}", f"--name={name}")


def cancel_task(task: Task) -> None:
    _run("scancel", "--quiet", task.id)
