"""What goes into a build's .config, and checking that it came out."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kerndrift.host.paths import data_dir
from kerndrift.host.progress import say_once
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats import kconfig
from kerndrift_analysis.formats.records import Config

SMALL = "small"
# The one fragment that spans versions, and so may name options that a kernel lacks.
CAUSES = "causes"
# The source is a copy with no history, so its version would only vary with the folder.
_ALWAYS = {"CONFIG_LOCALVERSION_AUTO": "n"}
# Distributions' configs name key files that only their own build machines have.
_KEY_FILES = ("CONFIG_SYSTEM_TRUSTED_KEYS", "CONFIG_SYSTEM_REVOCATION_KEYS")


class OptionLost(InputError):
    pass


@dataclass(frozen=True)
class Recipe:
    options: dict[str, str]
    from_nothing: bool
    """Whether options that are not named are off, or have their defaults."""
    required: dict[str, str] = field(default_factory=dict)
    """The options that must come out as named, each with who asked for it."""
    # These are not in the repr, which names the builds of guests in the cache.
    with_modules: bool = field(default=False, repr=False)
    loaded: tuple[str, ...] | None = field(default=None, repr=False)
    """If given, the only modules to build, beside those that they or `required` need."""
    cc: str = field(default="", repr=False)
    """The compiler, if not the default."""

    def text(self) -> str:
        """Return the options under every name they have had. Kconfig drops the unknown ones."""
        return "".join(
            f"# {name} is not set\n" if value == "n" else f"{name}={value}\n"
            for option, value in self.options.items()
            for name in kconfig.spellings(option)
        )

    def verify(self, resolved: str, definition: Callable[[str], str | None]) -> None:
        """Raise OptionLost for the first required option that the resolved config lacks."""
        got = kconfig.by_current_name(resolved)
        for option, asker in self.required.items():
            wanted = self.options[option]
            if got.get(option) == wanted:
                continue
            found = next(filter(None, map(definition, kconfig.spellings(option))), None)
            if found and wanted == "n" and option not in got:
                continue
            if not found:
                hint = suggest(option, got, "Check its name, or build another version.")
                raise OptionLost(f"{asker} sets {option}, which this kernel does not have. {hint}")
            needs = " && ".join(re.findall(r"depends on (.*)", found))
            why = f"It depends on {needs}" if needs else "Its menu is off, or it has no prompt"
            raise OptionLost(
                f"{asker} sets {option}={wanted}, but it is {got.get(option, 'absent')} after "
                f"olddefconfig. {'Another option selects it' if wanted == 'n' else why}; "
                "change that too."
            )


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in data_dir("kernels").glob("*.config")}


def read(name: str) -> dict[str, str]:
    """Return the options of a shipped config or fragment, or of a file."""
    path = shipped().get(name) or Path(name).expanduser()
    if not path.exists():
        hint = suggest(name, shipped(), f"Name a file, or one of {', '.join(sorted(shipped()))}.")
        raise InputError(f"cannot find the Kconfig file {name}. {hint}")
    if kconfig.is_incomplete(text := kconfig.read(path)):
        say_once(f"Warning: {path} is {kconfig.INCOMPLETE}. What it leaves out gets its default.")
    return kconfig.by_current_name(text)


def make(base: str, fragments: tuple[str, ...], configs: tuple[Config, ...]) -> Recipe:
    base = next((config.base for config in reversed(configs) if config.base), base)
    options = read(base)
    for option in _KEY_FILES:
        if option in options and not Path(options[option].strip('"')).is_absolute():
            options[option] = '""'
    required: dict[str, str] = {}
    asked = [(f"fragment {name}", read(name), name != CAUSES) for name in fragments]
    asked += [(f"config {c.name}", c.kconfig, not c.lenient) for c in configs]
    for asker, own, strict in asked:
        for typed, value in own.items():
            option = kconfig.spellings(typed)[0]
            options[option] = value
            required.pop(option, None)
            if strict:
                required[option] = asker
    return Recipe(options | _ALWAYS, base == SMALL, required)
