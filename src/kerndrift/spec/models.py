"""Finding and checking a cost model."""

from pathlib import Path

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.compare.model import INSTRUCTION, Model
from kerndrift_analysis.formats.metrics import EVENTS

from ..host.paths import data_dir
from . import tomlfile

DEFAULT = "haswell"


def load(name: str | None = None) -> Model:
    """Return a shipped model by name, or the one in a `.toml` file."""
    shipped = {path.stem: path for path in (data_dir("configs") / "models").glob("*.toml")}
    name = name or DEFAULT
    if name not in shipped and not name.lower().endswith(".toml"):
        hint = suggest(name, shipped, f"Use {', '.join(shipped)} or a .toml file.")
        raise InputError(f"no cost model is named '{name}'. {hint}")
    path = shipped.get(name, Path(name))
    model = tomlfile.read(path, Model, "cost model")
    for weighed in model.weights:
        if weighed not in (valid := (INSTRUCTION, *EVENTS)):
            hint = suggest(weighed, valid, f"The names are {', '.join(valid)}.")
            raise InputError(f"cost model {path} weighs an unknown event '{weighed}'. {hint}")
    if not model.cost(INSTRUCTION, 1):
        raise InputError(f"cost model {path} makes instructions free. Add [weights.instruction].")
    return model
