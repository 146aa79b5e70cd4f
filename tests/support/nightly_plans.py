"""A plan for the nightly tests, and what its command was told."""

import json
import sys
from datetime import date, timedelta

# Keeps what it is given, and fails while a file named `down` exists.
LISTENER = """\
import json, os, pathlib, sys
if pathlib.Path("down").exists():
    sys.exit(7)
told = json.loads(pathlib.Path(os.environ["KERNDRIFT_ANNOUNCEMENT"]).read_text())
assert (told["text"], told["subject"]) == (sys.stdin.read(), os.environ["KERNDRIFT_SUBJECT"])
print(json.dumps(told), file=open("heard", "a"))
"""


def write_plan(folder, nightly=None, **keys):
    (folder / "listener.py").write_text(LISTENER)
    tables = (
        {"target": "count"} | keys,
        {"command": [sys.executable, "listener.py"]} | (nightly or {}),
    )
    top, own = ("".join(f"{k} = {json.dumps(v)}\n" for k, v in t.items()) for t in tables)
    (folder / "plan.toml").write_text(f"{top}[nightly]\n{own}")


def heard(folder):
    """Return what the command was told since this was last asked."""
    path = folder / "heard"
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return [json.loads(line) for line in lines]


def slowed(announcement):
    return sorted(effect["benchmark"] for effect in announcement["regression"]["effects"])


def day(number):
    return (date(2030, 1, 1) + timedelta(number)).isoformat()
