"""The scripts that the kernel's makefiles run as their compilers.

No variable of make's reaches the boot code, the EFI stub and objtool in every version, so flags are
added here.
"""

import hashlib
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import compatibility, compiler
from .compatibility import Line
from .compiler import Compiler

# Each compiler has new warnings, which are no reason not to measure. The makefiles' probes of the
# compiler do depend on -Werror, and compile no .c file.
#
# ccache does not see what .incbin pulls in. That is how a bzImage gets its kernel, and another
# build's kernel of the same compressed size would be served in its place.
_SCRIPT = """\
#!/bin/sh
PATH={path}
for source; do :; done
case $source in
*.c) grep -qs incbin "$source" || exec {cached} "$@" -Wno-error
     exec {command} "$@" -Wno-error ;;
*/thunk_64.S) exec {command} {thunks} "$@" ;;
esac
exec {command} "$@"
"""


@dataclass(frozen=True)
class Wrappers:
    variables: tuple[str, ...]
    """For make's command line."""
    path: str
    """For PATH. Its gcc builds the tools: old objtool's makefile takes no other name."""


def _write(script: Path, cc: Compiler, flags: compatibility.Flags, ccache: bool) -> None:
    command = shlex.join([cc.command, *flags.defaults])
    text = _SCRIPT.format(
        # Without our folder, or gcc would be this script again.
        path=shlex.quote(os.pathsep.join(os.get_exec_path())),
        command=command,
        cached=f"ccache {command}" if ccache else command,
        thunks=shlex.join(flags.thunks),
    )
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(os.fsencode(text))
    script.chmod(0o755)


def write(home: Path, cc: Compiler, line: Line | None) -> Wrappers:
    """Put the scripts for this compiler and line under `home`, which the caller has locked."""
    flags = compatibility.flags(cc, line)
    # make compiles a file again when its command changes, so each compiler has a folder.
    name = hashlib.sha256(repr((cc.identity, flags)).encode()).hexdigest()[:16]
    folder = home / "compilers" / name
    _write(folder / "cc", cc, flags, ccache=bool(shutil.which("ccache")))
    # The tools link to this machine's libraries, which a kernel's compiler need not see.
    host = compiler.named("") if shutil.which(compiler.DEFAULT) else cc
    _write(folder / "host/gcc", host, compatibility.flags(host, line, host=True), ccache=False)
    variables = [f"CC={folder / 'cc'}"]
    if binutils := cc.binutils():
        # Through a link, as the makefiles cannot take every path.
        (folder / "binutils").unlink(missing_ok=True)
        (folder / "binutils").symlink_to(binutils[0])
        variables.append(f"CROSS_COMPILE={folder}/binutils/{binutils[1]}")
    return Wrappers(tuple(variables), os.pathsep.join([str(folder / "host"), *os.get_exec_path()]))
