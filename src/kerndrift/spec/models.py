"""Finding and checking a model."""

import functools
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.compare.model import WEIGHED
from kerndrift_analysis.formats.models import INSTRUCTION, Cpu, Geometry, Model, Weight
from kerndrift_analysis.formats.runs import Run

from ..host.paths import data_dir
from . import tomlfile

DEFAULT = "haswell"
_FILES: dict[str, Path] = {}
"""Where the models that `load` has read from users' files are, by name."""

# As a user writes it. With `like`, any part may be left out.
_Written = msgspec.defstruct(
    "_Written", [(name, Any, msgspec.UNSET) for name in Model.__struct_fields__]
)


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted((data_dir("configs") / "models").glob("*.toml"))}


def _shipped_name(name: str, what: str, otherwise: str) -> str:
    names = shipped()
    if name.lower() not in names:
        hint = suggest(name, names, f"Use {', '.join(names)}{otherwise}.")
        raise InputError(f"no {what} is named '{name}'. {hint}")
    return name.lower()


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)) or "cycles" in under:
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _require_known_keys(table: dict[str, Any], source: str) -> None:
    """The structs take any key, since runs store them and a later release may add some."""

    def inner(outer: Any, key: str) -> dict[str, Any]:
        found = outer.get(key) if isinstance(outer, dict) else None
        return found if isinstance(found, dict) else {}

    weights = inner(table, "weights")
    tables: list[tuple[str, dict[str, Any], type[msgspec.Struct]]] = [
        ("cpu", inner(table, "cpu"), Cpu),
        ("cpu.geometry", inner(table.get("cpu"), "geometry"), Geometry),
        *((f"weights.{name}", inner(weights, name), Weight) for name in weights),
    ]
    for place, own, kind in tables:
        for key in sorted(own.keys() - set(keys := kind.__struct_fields__)):
            hint = suggest(key, keys, f"The keys are {', '.join(keys)}.")
            raise InputError(f"{source} has an unknown key '{key[:60]}' in [{place[:60]}]. {hint}")


def _read(path: Path) -> Model:
    source = f"cost model {path}"
    written = structs.asdict(tomlfile.read(path, _Written, "cost model"))
    table = {"name": path.stem} | {k: v for k, v in written.items() if v is not msgspec.UNSET}
    if isinstance(like := table.get("like"), str):
        base = load(_shipped_name(like, f"model for {path} to be like", ""))
        table = _merged(msgspec.to_builtins(base) | {"summary": ""}, table)
    _require_known_keys(table, source)
    model = tomlfile.convert(table, Model, source)
    for weighed in model.weights:
        if weighed not in WEIGHED:
            hint = suggest(weighed, WEIGHED, f"The names are {', '.join(WEIGHED)}.")
            raise InputError(f"{source} weighs an unknown event '{weighed}'. {hint}")
    if INSTRUCTION not in model.weights or not model.weights[INSTRUCTION].cycles:
        raise InputError(f"{source} makes instructions free. Add [weights.instruction].")
    if model.cpu and not model.cpu.name:
        return structs.replace(model, cpu=structs.replace(model.cpu, name=model.name))
    return model


_read_once = functools.cache(_read)


def is_file(name: str) -> bool:
    return name.lower().endswith(".toml")


def load(name: str | None = None, what: str = "cost model") -> Model:
    """Return a shipped model by name, or the one in a `.toml` file."""
    if name and is_file(name):
        model = _read(Path(name))
        _FILES[model.name] = Path(name).absolute()
        return model
    return _read_once(shipped()[_shipped_name(name or DEFAULT, what, " or a .toml file")])


def operand(model: Model) -> str:
    """Return what --model takes to load this one again."""
    return str(_FILES.get(model.name, model.name))


def cpu_of(name: str) -> Cpu:
    """Return what --cpu stands for."""
    if not (cpu := load(name, "CPU").cpu):
        raise InputError(
            f'cost model {name} describes no CPU. Add a line such as like = "{DEFAULT}" at its '
            "top, or name it with --model."
        )
    return cpu


def for_runs(name: str | None, *runs: Run) -> Model:
    """Return the model of this name, or else that of the CPU on which the runs were counted."""
    cpus = [variant.cpu.name for run in runs for variant in run.lock.variants if variant.cpu]
    if not cpus and (name or DEFAULT).lower() == DEFAULT:
        return _read_once(shipped()[DEFAULT].parent / "unsimulated" / f"{DEFAULT}.toml")
    own = next((run.lock.model for run in runs if run.lock.model), None)
    if own and not name:
        return own
    return load(name or next((cpu for cpu in cpus if cpu in shipped()), None))
