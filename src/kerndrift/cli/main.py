"""The command line. A command is a module in commands/ with `add_arguments` and `main`."""

import errno
import io
import os
import signal
import sys
import traceback

from kerndrift_analysis.base.errors import InputError, WorkError, suggest

from ..host.progress import say
from . import parsers
from .common import EXIT_FAILED, EXIT_USAGE, print_json


def _dispatch(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"], ["help"], ["--version"]):
        parsers.whole().parse_args(["--version" if arguments[0] == "--version" else "--help"])

    name, *rest = (
        arguments if arguments and not arguments[0].startswith("-") else ["run", *arguments]
    )
    if name not in (names := parsers.command_names()):
        hint = suggest(name, names, "See kerndrift --help.")
        hint = f"Did you mean 'run {name}'?" if name.endswith(".toml") else hint
        raise InputError(f"no command is named '{name}'. {hint}")
    command = parsers.module(name)
    status: int = command.main(parsers.parse(name, command, rest))
    sys.stdout.flush()
    return status


def main() -> int:
    arguments = sys.argv[1:]
    # git bisect run would take any lower status for a verdict on the commit.
    least = 128 if arguments[:1] == ["bisect-step"] else 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    own = sys.__stdout__
    if own and own is sys.stdout and isinstance(own.buffer, io.RawIOBase):
        # Under PYTHONUNBUFFERED, a write that a full disk cuts short would pass for a whole one.
        sys.stdout = os.fdopen(1, "w", buffering=1, encoding=own.encoding, closefd=False)
    # numpy and scipy each reserve 40 MB for every CPU, and nothing here gains from threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        for argument in arguments:
            argument.encode()
        return _dispatch(arguments)
    except UnicodeEncodeError as error:
        message, status = f"cannot encode {error.object[:80]!r}. Use UTF-8 names.", EXIT_USAGE
    except InputError as error:
        message, status = str(error), EXIT_USAGE
    except WorkError as error:
        message, status = str(error), EXIT_FAILED
    except MemoryError:
        message, status = "out of memory. Name fewer or smaller inputs, or allow more.", EXIT_FAILED
    except KeyboardInterrupt:
        message, status = "interrupted; what was finished is kept.", 128 + signal.SIGINT
    except OSError as error:
        output = os.path.realpath("/proc/self/fd/1")
        # What is still buffered for a closed pipe or a full disk must not fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        what = f"cannot use {error.filename}" if error.filename else "cannot go on"
        # Every other write names its file.
        if not error.filename and error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT):
            what = f"cannot write standard output, {output}"
        message = f"{what}: {error.strerror or error}. Mend that and repeat the command."
        status = EXIT_FAILED
    except Exception:
        if not least:
            raise
        traceback.print_exc()
        return least
    say(f"kerndrift: {message}")
    status = max(status, least)
    if "--json" in arguments:
        print_json({"error": message.encode(errors="replace").decode()})
    return status
