"""A plan's benchmarks as tasks, with the programs that they run."""

from msgspec import structs

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Lock, Program, Task

from .. import targets
from ..host.progress import say_once
from ..kernels import Options
from ..spec import catalog, commands, figures, limits
from ..spec.plan import Plan
from ..spec.robot_names import STRESSOR
from ..workloads import debian_programs, stressors, user_command

PAPER_SAMPLES = 10_000


def _repeats(benchmark: catalog.Benchmark) -> bool:
    """Whether its size is a number of operations."""
    return benchmark.external and benchmark.size_unit != commands.SIZE_UNIT


def of(plan: Plan) -> tuple[Task, ...]:
    chosen, own = plan.sweep(), commands.declared(plan.commands)
    limits.require(
        len(chosen), limits.TASKS, "the plan", "benchmarks with parameters", limits.SPLIT
    )
    files = {b: name for name, group in own.items() for b in group if not b.external}
    names = {benchmark.name for benchmark, _ in chosen}
    for pattern in plan.sizes:
        if names.isdisjoint(benchmark.name for benchmark in catalog.select([pattern], own)):
            say_once(f"Warning: {pattern} has a size, but is not measured. Add --bench {pattern}.")
    return tuple(
        structs.replace(
            task,
            samples=plan.samples or (PAPER_SAMPLES if plan.paper and not benchmark.external else 0),
            size_unit=benchmark.size_unit * (task.swept and not _repeats(benchmark)),
            declared=structs.replace(benchmark, set=files[benchmark])
            if benchmark in files
            else None,
        )
        for benchmark, task in chosen
    )


def _of_command(name: str, plan: Plan, options: Options) -> Program:
    command, file = plan.commands[name], commands.compiled(name, plan.commands)
    if file and file.benchmarks:
        return structs.replace(file.program, kind="compiled")
    words = commands.words(name, command)
    if words[0].startswith(STRESSOR):
        program = stressors.fetch(words, command.env, options)
    else:
        words[0] = str(file.executable) if file else words[0]
        keep = targets.get(plan.target).boots_kernels
        program = user_command.gather(name, command, words, keep)
    if file:
        program = structs.replace(program, origin=file.program.origin, source=file.program.source)
    printed = tuple(figures.settled(name, one, n) for n, one in enumerate(command.figures))
    return structs.replace(program, figures=printed)


def with_programs(lock: Lock, plan: Plan, options: Options) -> Lock:
    """Fetch the apps' programs, and gather the files of the plan's commands."""
    found: dict[str, Program | None] = {}

    def program(task: Task) -> Program | None:
        name = task.declared.set if task.declared else task.name
        if name in plan.commands and name not in found:
            found[name] = _of_command(name, plan, options)
        elif name not in found:
            wanted = catalog.benchmarks()[name].programs
            found[name] = debian_programs.fetch(wanted, options) if wanted else None
        if (own := found[name]) and own.source and commands.SIZE in own.run and not task.size:
            raise InputError(f"{name} takes a size. Give it some, as --size {name}=1,10,100.")
        return own

    tasks = (structs.replace(task, program=program(task)) for task in lock.benchmarks)
    return structs.replace(lock, benchmarks=tuple(tasks))
