"""What the scripts that measure kerndrift's own speed share."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

_FIGURES: dict[str, Callable[[], None]] = {}
_PAINTED = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    while (document.body.dataset.shown === undefined) await frame();
    await frame(); await frame();
    return performance.now() / 1000;
}"""


class Done(NamedTuple):
    seconds: float
    usage: resource.struct_rusage
    status: int
    output: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    @property
    def cost(self) -> str:
        used, peak = self.usage.ru_utime + self.usage.ru_stime, self.usage.ru_maxrss * 1024 / 1e6
        return f"{self.seconds:.1f} s ({used:.1f} of CPU), {peak:.0f} MB"


def kerndrift(*arguments: object, check: bool = True, **options: Any) -> Done:
    """Run a command to its end. `options` go to Popen."""
    command = [sys.executable, "-m", "kerndrift", *map(str, arguments)]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status and check:
        sys.exit(f"{' '.join(command)} failed: {output.decode()[:1000]}")
    return Done(time.monotonic() - started, usage, os.waitstatus_to_exitcode(status), output)


def figure(function: Callable[[], None]) -> Callable[[], None]:
    _FIGURES[function.__name__.replace("_", "-")] = function
    return function


def measure_figures(names: list[str]) -> None:
    if unknown := set(names) - set(_FIGURES):
        sys.exit(f"no figure is named {unknown.pop()}. Choose from {', '.join(_FIGURES)}.")
    for name in names or _FIGURES:
        _FIGURES[name]()


@contextmanager
def loaded(address: str, *flags: str) -> Iterator[tuple[Any, float]]:
    """Lend a page in Chromium, and the median of five loads' seconds until it is painted."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, seconds = browser.new_page(viewport={"width": 1920, "height": 1080}), []
        for _ in range(5):
            page.goto("about:blank")
            page.goto(address)
            seconds.append(page.evaluate(_PAINTED))
        yield page, sorted(seconds)[2]
