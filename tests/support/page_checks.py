"""What must hold of any page at any width: whole numbers, controls in reach, axe-core's rules."""

import functools
import subprocess
from pathlib import Path

from support.tool import ROOT

SCREENS = [
    {
        "viewport": {"width": width, "height": height},
        "color_scheme": scheme,
        "has_touch": width < 500,
    }
    for width, height in ((360, 640), (1440, 900))
    for scheme in ("light", "dark")
]


@functools.cache
def _axe_core():
    install = ["flock", "package.json", "make", "--silent", "node_modules/.installed"]
    subprocess.run(install, cwd=ROOT, check=True)
    return (ROOT / "node_modules/axe-core/axe.min.js").read_text()


def _equipped(page, name, source):
    if not page.evaluate("name => name in window", name):
        page.evaluate(f"() => {{ {source()}\n}}")
    return page


def _with_checks(page):
    return _equipped(page, "checks", Path(__file__).with_suffix(".js").read_text)


def painted_twice(page):
    page.evaluate("async () => { for (const _ of 'ab') await new Promise(requestAnimationFrame) }")


def clipped(page):
    painted_twice(page)
    return _with_checks(page).evaluate("checks.clipped()")


def unfold(page):
    page.locator("details:not([name])").evaluate_all("all => all.forEach(one => one.open = true)")
    painted_twice(page)


def faults(page):
    _equipped(page, "axe", _axe_core)
    return (
        clipped(page) + page.evaluate("checks.violations()") + page.evaluate("checks.outOfReach()")
    )


class Reader:
    """Reads a page part by part, and knows at the end which numbers nobody has read."""

    def __init__(self, page):
        self.page = _with_checks(page)

    def _take(self, selector, how, more=None):
        script = f"(all, more) => all.map(one => (one.dataset.read = '', checks.{how}(one, more)))"
        return self.page.locator(selector).evaluate_all(script, more)

    def texts(self, selector):
        return self._take(selector, "text")

    def rows(self, selector):
        return self._take(selector, "row")

    def plotted(self, selector, by_ratio=False):
        return self._take(selector, "plotted", by_ratio)

    def unread(self, selector):
        """Return the words with a digit in them that are in sight and were not read."""
        return self.page.locator(selector).evaluate("root => checks.unread(root)")
