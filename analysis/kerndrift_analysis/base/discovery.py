"""Finding the modules of a package in which each is a command, a target, a format or the like."""

import pkgutil
from importlib import import_module
from types import ModuleType


def names(package: str, *, folders: bool = True) -> list[str]:
    """Return them as users type them. A module whose name starts with `_` is a helper."""
    found = pkgutil.iter_modules(import_module(package).__path__)
    wanted = (one.name for one in found if one.name[0] != "_" and (folders or not one.ispkg))
    return sorted(name.replace("_", "-") for name in wanted)


def load(package: str, name: str) -> ModuleType:
    return import_module(f"{package}.{name.replace('-', '_')}")
