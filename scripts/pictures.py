"""Make the pictures of the README and the docs. The browser needs ./run.sh setup test.

kerndrift run --kernel debian:all --target count --out sweep
kerndrift trace cross-cpu-wakeup --kernel debian:6.12 --target count --top 3 --out wakeup
.venv/bin/python scripts/pictures.py sweep wakeup
"""

import io
import sys
from pathlib import Path

from PIL import Image

from measuring import kerndrift, loaded

DOCS = Path(__file__).parents[1] / "docs"


def save(picture: bytes, path: Path) -> None:
    """With a palette, it takes a third of the space."""
    colours = Image.open(io.BytesIO(picture)).convert("RGB")
    colours.quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def screenshot(page_file: Path, height: int) -> bytes:
    with loaded(page_file.absolute().as_uri()) as (page, _):
        page.set_viewport_size({"width": 1100, "height": height})
        page.wait_for_timeout(500)
        return bytes(page.screenshot())


def main(run: Path, trace: Path) -> None:
    save(kerndrift("report", run, "--format=png", "--out=-").output, DOCS / "results/heat-map.png")
    kerndrift("report", run)
    save(screenshot(run / "report.html", 640), DOCS / "guide/report.png")
    kerndrift("trace", trace.absolute(), "--top=3")
    save(screenshot(trace / "timeline.html", 900), DOCS / "trace/timeline.png")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
