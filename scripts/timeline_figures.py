"""Measure the timeline of a million events, for docs/trace/timeline.md. Run it on an idle machine.

.venv/bin/python scripts/timeline_figures.py [TRACE]

Without a trace, it records getpid on this machine. The browser needs ./run.sh setup test.
"""

import sys
import tempfile
import time
from pathlib import Path

from kerndrift_analysis.trace import reader, samples, timeline
from measuring import kerndrift, loaded

EVENTS, FRAMES = 1_000_000, 90
# To and fro, so that the view never rests against an end.
_PANNED = """async (frames) => {
    const canvas = document.getElementById("canvas"), started = performance.now();
    let moved = 0;
    for (let n = 0; n < frames; n++) {
        const before = canvas.dataset.view;
        canvas.dispatchEvent(new WheelEvent("wheel", { deltaX: n % 10 < 5 ? 8 : -8 }));
        await new Promise(requestAnimationFrame);
        moved += canvas.dataset.view !== before;
    }
    return moved / (performance.now() - started) * 1000;
}"""
_VIEWS = {"on the slowest sample": "", "on half the trace": "0+", "on a 64th": "+++++"}


def recorded(folder: Path) -> Path:
    options = ["getpid", f"--samples={EVENTS // 4}", f"--out={folder / 'run'}", "--json"]
    return Path(kerndrift("trace", *options).json["trace"])


def browsed(path: Path) -> tuple[float, dict[str, float]]:
    """Return the median seconds until it is painted, and the frames a second of each view."""
    rates = {}
    with loaded(path.as_uri(), "--disable-gpu") as (page, seconds):
        page.focus("#canvas")
        for name, keys in _VIEWS.items():
            for key in keys:
                page.keyboard.press(key)
            rates[name] = page.evaluate(_PANNED, FRAMES)
    return seconds, rates


def main() -> int:
    with tempfile.TemporaryDirectory() as work:
        trace = reader.read(Path(sys.argv[1]) if sys.argv[1:] else recorded(Path(work)))
        if trace.count < EVENTS:
            sys.exit(f"the trace has only {trace.count:,} events. Name one with {EVENTS:,}.")
        summary, path = samples.summarise(trace), Path(work, timeline.NAME)
        started = time.monotonic()
        size = path.write_bytes(timeline.page(trace, summary))
        print(f"{trace.count:,} events: {size / 1e6:.1f} MB in {time.monotonic() - started:.1f} s")
        seconds, rates = browsed(path)
    print(f"opens in {seconds:.2f} s (3)")
    for name, rate in rates.items():
        print(f"pans {name} at {rate:.0f} frames a second (30)")
    return seconds > 3 or min(rates.values()) < 30


if __name__ == "__main__":
    sys.exit(main())
