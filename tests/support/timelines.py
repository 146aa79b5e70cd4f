"""The ways around a timeline page, and to a live one."""

import json
import signal
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from support.page_checks import painted_twice

expect.set_options(timeout=30_000)

# What the lanes and the axis write, as the page has no other trace of it.
_RECORDING = """() => {
    window.written = [];
    const pen = CanvasRenderingContext2D.prototype, write = pen.fillText;
    pen.fillText = function (text, x, ...rest) {
        const end = x + this.measureText(text).width;
        written.push({ on: this.canvas.id, text, x, isWhole: end <= this.canvas.clientWidth });
        write.call(this, text, x, ...rest);
    };
}"""


def labels(page):
    """Paint the view again, and return what it writes."""
    if not page.evaluate("'written' in window"):
        page.evaluate(_RECORDING)
    painted_twice(page)
    page.evaluate("() => { window.written = []; dispatchEvent(new Event('resize')) }")
    painted_twice(page)
    return page.evaluate("written")


def view(page):
    return [float(end) for end in page.get_attribute("#canvas", "data-view").split()]


def point(page, time, y):
    (start, end), width = view(page), page.locator("#canvas").bounding_box()["width"]
    return {"x": 54 + (time - start) / (end - start) * (width - 54), "y": y}


def painted(page, time, y):
    script = """async ({x, y}) => {
        await new Promise(requestAnimationFrame);
        // Reading a copy keeps Chromium from warning of slow reads.
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        pen.drawImage(canvas, 0, 0);
        return [...pen.getImageData(x, y, 1, 1).data];
    }"""
    return page.evaluate(script, point(page, time, y))


def keep_only(page, title, *labels):
    panel = page.locator(f"#filter-{title}")
    panel.locator("summary").click()
    panel.get_by_role("button", name="None" if labels else "All").click()
    for label in labels:
        panel.get_by_label(label, exact=True).check()
    page.keyboard.press("Escape")


def run(page, code=None):
    if code:
        page.fill("#script", code)
    page.click("#run")
    expect(page.locator("#script-state")).not_to_have_text("Running…")
    return page.inner_text("#script-state")


def cells(page, where):
    return [row.split("\t") for row in page.locator(f"{where} tbody tr").all_inner_texts()]


@contextmanager
def serving(tool, *arguments):
    """Lend the live address, and a function that ends the command and returns its document."""
    command = tool.command("trace", *arguments, "--live", "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tool.folder, env=tool.env, **pipes) as process:

        def finish(after):
            assert any(after in line for line in process.stderr)
            process.send_signal(signal.SIGTERM)
            output, _ = process.communicate(timeout=60)
            assert process.returncode == 0
            return json.loads(output)

        try:
            yield next(line.split()[-1] for line in process.stderr if "Live" in line), finish
        finally:
            process.kill()
