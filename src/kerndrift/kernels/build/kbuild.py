"""Configuring and compiling a tree, incrementally, in the repository's folder of the cache."""

import functools
import hashlib
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from elftools.elf.elffile import ELFFile

from kerndrift import x86
from kerndrift.host import cache, digests, locks
from kerndrift.host.paths import cache_dir, tethered
from kerndrift.host.progress import duration
from kerndrift_analysis.base.errors import HostFault, InputError
from kerndrift_analysis.formats import kconfig
from kerndrift_analysis.formats.records import Kernel

from .. import store
from . import compatibility, wrappers
from .compiler import SETUP, Compiler, named
from .recipe import Recipe, read
from .repo import GitError, Repo, environment, open_repo

_TOOLS = ("make", "flex", "bison", "bc")
# With these fixed, one tree and config give one image, so a commit that changes no code is free.
_REPRODUCIBLE = {
    "KBUILD_BUILD_TIMESTAMP": "Wed Jan  1 00:00:00 UTC 2020",
    "KBUILD_BUILD_USER": "kerndrift",
    "KBUILD_BUILD_HOST": "kerndrift",
    "KBUILD_BUILD_VERSION": "1",
    "LOCALVERSION": "",
    "LC_ALL": "C",
}
# What would send the build elsewhere, or change it behind the recorded config's back.
_FOREIGN = r"KBUILD_|KCONFIG_|MAKE|MFLAGS$|K?[AC](PP)?FLAGS$|ARCH$|CROSS_COMPILE$|LLVM|[OMWCV]$"
_KILLED = "it was killed from outside. Repeat the command."
# gcc quotes the source beneath an error, so none of these may match an indented line.
_NOT_THE_TREES_FAULT = {
    r"^\S.*(No space left on device|Disk quota exceeded)": "the disk is full. Make room.",
    r"^\S.*error: (g|lib)elf\.h: No such file": f"libelf is missing. {SETUP}",
    r"^\S.*error: openssl/\w+\.h: No such file": f"OpenSSL's headers are missing. {SETUP}",
    r"^\S+: (fatal error: Killed signal|out of memory)": "memory ran out. Free some and repeat.",
    r"^\S+sh: .*: [\w-]+: (command )?not found$": "a tool is missing. Install it.",
    r"^\S.*File (too large|size limit exceeded)": "a file met the limit on size. Raise ulimit -f.",
    r"^make.*\*\*\* .*\b(Killed|Terminated|Hangup|Interrupt|Error (129|130|137|143))$": _KILLED,
    r"^\S+: (fatal|internal compiler) error: (Killed|Terminated|Hangup)": _KILLED,
    r"^\S.*terminated with signal (9|15)\b": _KILLED,
}
_MODULAR = "\nCONFIG_MODULES=y\n"
_DIAGNOSTIC = r"^.*(\berror\b:|undefined reference|multiple definition|\*\*\* ).*$"


class BuildFailed(Exception):
    """The tree does not compile. The message names the first error and the log."""


def compiler(cc: str = "") -> str:
    """Return the banner of what `cc` names, once all else that a build needs is there too."""
    for tool in _TOOLS:
        if not shutil.which(tool):
            raise InputError(f"cannot build a kernel without {tool}. {SETUP}")
    return named(cc).banner


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class _BuildFolder:
    repo: Repo
    lock: int
    log: Path
    cc: Compiler
    line: compatibility.Line | None

    @property
    def source(self) -> Path:
        return self.repo.home / "source"

    @property
    def output(self) -> Path:
        return self.repo.home / "output"

    def make(self, *arguments: str, reconfigured: bool = False) -> None:
        env = {k: v for k, v in environment().items() if not re.match(_FOREIGN, k)} | _REPRODUCIBLE
        env["GIT_CEILING_DIRECTORIES"] = str(self.repo.home)
        scripts = wrappers.write(self.repo.home, self.cc, self.line)
        env["PATH"] = scripts.path
        if shutil.which("ccache"):
            env.setdefault("CCACHE_DIR", str(cache_dir() / "ccache"))
            # The folder is left out of the hash, so that all repositories share what they can.
            env |= {"CCACHE_BASEDIR": str(self.repo.home), "CCACHE_NOHASHDIR": "1"}
            env["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"
            # Preprocessing each file first is a quarter slower. It pays only after a change of
            # config, which touches a header of every file and yet leaves most of them the same.
            env["CCACHE_NODEPEND" if reconfigured else "CCACHE_DEPEND"] = "1"
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        command = ["make", "-C", str(self.source), f"O={self.output}", f"ARCH={x86.MACHINE}", jobs]
        with self.log.open("ab") as log:
            start = log.tell()
            process = subprocess.Popen(
                tethered(*command, *scripts.variables, *arguments),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                # Compilers that outlive a kill -9 hold the lock until they have finished writing.
                pass_fds=[self.lock],
                start_new_session=True,
            )
        try:
            status = process.wait()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()
        if status < 0:
            raise HostFault(f"make was killed by signal {-status}. Repeat the command.")
        if status:
            self._fail(self.log.read_bytes()[start:].decode(errors="replace"))

    def _fail(self, output: str) -> None:
        for pattern, meaning in _NOT_THE_TREES_FAULT.items():
            if found := re.search(pattern, output, re.MULTILINE):
                raise InputError(f"cannot build ({found[0]}): {meaning} The log is {self.log}")
        first = re.search(_DIAGNOSTIC, output, re.MULTILINE)
        error = first[0].replace(f"{self.source}/", "").replace("../source/", "") if first else ""
        sentences = (
            f"does not build: {error[:200].removesuffix('.') or 'make failed'}.",
            compatibility.advice(output, self.cc, self.line),
            f"The log is {self.log}",
        )
        raise BuildFailed(" ".join(filter(None, sentences)))

    def configure(self, recipe: Recipe) -> str:
        self.output.mkdir(exist_ok=True)
        wanted, config = self.output / "wanted.config", self.output / ".config"
        wanted.write_text(recipe.text())
        if recipe.from_nothing:
            self.make(f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig")
        else:
            shutil.copyfile(wanted, config)
            self.make("olddefconfig")
        if recipe.loaded is not None and _MODULAR in config.read_text():
            # A distribution's thousands of other modules would take most of an hour.
            lsmod = self.output / "lsmod"
            lsmod.write_text("".join(f"{name} 0 0\n" for name in ("Module", *recipe.loaded)))
            self.make(f"LSMOD={lsmod}", "localmodconfig")
            asked = replace(recipe, options={o: recipe.options[o] for o in recipe.required})
            config.write_text(config.read_text() + asked.text())
            self.make("olddefconfig")
        return config.read_text()

    def store_modules(self, kernel: Kernel) -> None:
        with cache.scratch() as work:
            # The machine runs depmod itself.
            where = (f"INSTALL_MOD_PATH={work}", "INSTALL_MOD_STRIP=1", "DEPMOD=true")
            self.make(*where, "modules_install")
            store.add_modules(kernel, store.files_under(work / "lib/modules" / kernel.release))

    def compile(self, resolved: str, *goals: str) -> None:
        last = self.output / "last.config"
        reconfigured = last.exists() and last.read_text() != resolved
        try:
            self.make(Path(x86.IMAGE).name, *goals, reconfigured=reconfigured)
            last.write_text(resolved)
        except BuildFailed as failure:
            # What another version left behind can trip make, though never the compiler.
            if "*** " not in str(failure):
                raise
            shutil.rmtree(self.output)
            self.output.mkdir()
            (self.output / ".config").write_text(resolved)
            self.make(Path(x86.IMAGE).name, *goals)


@contextmanager
def _build_folder(repo: Repo, tree: str, cc: Compiler, key: str) -> Iterator[_BuildFolder]:
    if re.search(r"[^\w@+./~-]", str(repo.home.resolve()), re.ASCII):
        raise InputError(
            f"cannot build in {cache_dir()}: the kernel's makefiles allow no spaces, commas or "
            "other special characters in a path. Set XDG_CACHE_HOME to a plainer one."
        )
    log = repo.home / "logs" / f"{key[:16]}.log"
    with cache.writing(repo.home / "output"):
        log.parent.mkdir(parents=True, exist_ok=True)
        with locks.locked(repo.home / "lock", "another build") as lock:
            log.write_bytes(b"")
            with (
                locks.machine(alone=False),
                digests.guarded(repo.home, ("output", "index"), "built"),
            ):
                yield _BuildFolder(repo, lock, log, cc, compatibility.line_of(repo, tree))


def _definition(repo: Repo, tree: str, option: str) -> str | None:
    """Return an option's entry in the tree's Kconfig files."""
    heading = rf"^(menu)?config[[:space:]]+{option.removeprefix('CONFIG_')}[[:space:]]*$"
    with suppress(GitError):
        found = repo.text("grep", "-h", "-A12", "-E", "-e", heading, tree, "--", "*Kconfig*")
        return re.split(r"\n(?:\s*(?:help|---help---)|(?:menu)?config )", found)[0]
    return None


def notes(path: Path) -> bytes:
    """Return the ELF notes, among which is a hash of the whole build."""
    with path.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(".notes")
        return bytes(section.data()) if section else b""


def key_of(tree: str, recipe: Recipe) -> str:
    """Return the name under which the cache remembers this build."""
    return _digest(tree, recipe, *named(recipe.cc).identity, *[recipe.loaded] * recipe.with_modules)


def build(repo: Repo, tree: str, recipe: Recipe, label: str, say: Callable[[str], None]) -> Kernel:
    """Return the stored kernel of this tree and recipe, building it if it is not cached."""
    asked = key_of(tree, recipe)
    if kernel := store.recall(asked):
        return kernel
    compiler(recipe.cc)
    with _build_folder(repo, tree, named(recipe.cc), asked) as folder:
        say(
            f"Building {label}"
            + ("" if folder.output.exists() else ", which takes minutes at first")
        )
        started = time.monotonic()
        try:
            repo.check_out(tree, folder.source)
        except GitError as error:
            raise InputError(f"cannot check out {label}: {error}. Mend that and repeat.") from error
        resolved = folder.configure(recipe)
        recipe.verify(resolved, functools.partial(_definition, repo, tree))
        # Different requests often resolve to one config.
        modular = recipe.with_modules and _MODULAR in resolved
        made = _digest(tree, resolved, *folder.cc.identity, *["modules"] * modular)
        if not (kernel := store.recall(made)):
            # A kernel is known by its image, which must so differ when only a module does.
            goals = ("modules", f"KBUILD_BUILD_HOST=kerndrift-{made[:16]}") if modular else ()
            folder.compile(resolved, *goals)
            kernel = store.add(
                folder.output / x86.IMAGE,
                label=label,
                kconfig=resolved,
                system_map=(folder.output / "System.map").read_text(),
            )
            packed = store.fast_image(kernel)
            if packed and notes(packed) != notes(folder.output / "vmlinux"):
                raise InputError(
                    f"the image of {label} does not hold the kernel that was just linked. "
                    f"Delete {folder.output} and the compiler's cache, and repeat the command."
                )
            if modular:
                folder.store_modules(kernel)
            say(f"  built in {duration(time.monotonic() - started)}")
        folder.log.unlink()
        store.remember(made, kernel)
        store.remember(asked, kernel)
    return kernel


def with_debug_information(kernel: Kernel, vmlinux: Path, say: Callable[[str], None]) -> None:
    """Build a stored kernel again, as it was but with lines, and copy its vmlinux."""
    assert kernel.build
    options = kconfig.by_current_name(store.kconfig(kernel) or "")
    if options.get("CONFIG_DEBUG_INFO") != "y":
        options = {k: v for k, v in options.items() if not k.startswith("CONFIG_DEBUG_INFO")}
        options |= read("debug")
    repo, recipe = open_repo(kernel.build.repository), Recipe(options, False, cc=kernel.build.cc)
    compiler(recipe.cc)
    with _build_folder(
        repo, kernel.build.tree, named(recipe.cc), key_of(kernel.build.tree, recipe)
    ) as folder:
        say(f"Building {kernel.name} again with debug information, which takes minutes at first")
        try:
            repo.check_out(kernel.build.tree, folder.source)
            folder.compile(folder.configure(recipe))
        except (GitError, BuildFailed) as error:
            raise InputError(f"cannot build {kernel.name} again: {error}") from error
        shutil.copyfile(folder.output / "vmlinux", vmlinux)
        folder.log.unlink()
