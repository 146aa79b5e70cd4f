"""Runs and histories made to order, and the ways to a report's cells."""

import json
from datetime import date, timedelta

import msgspec

from kerndrift_analysis.formats.nights import Measured, Night, Series
from support.browser import settled

MARKUP = "</script><img src=x onerror=alert(1)>"


def made_up(folder, figures, host="lab"):
    """Write a timed run from {kernel: {benchmark: a figure for each boot, or a status}}."""
    (folder / "boots").mkdir(parents=True)
    variants = {
        name: {"name": name, "target": "kvm", "kernel": {"name": name, "sha256": f"{n:064}"}}
        for n, name in enumerate(figures)
    }
    tasks = [{"name": name} for name in next(iter(figures.values()))]
    lock = {"format": 1, "variants": list(variants.values()), "benchmarks": tasks}
    (folder / "run.json").write_text(json.dumps(lock))
    for number, (kernel, own) in enumerate(figures.items()):
        for seed in range(6):
            results = []
            for name, values in own.items():
                result = {"name": name, "status": values, "reason": f"it was {values}"}
                if not isinstance(values, str):
                    time = {"unit": "ns", "better": "lower", "converged": True}
                    metrics = {"time": time | {"value": values[seed]}}
                    result = {"name": name, "status": "ok", "primary": "time", "metrics": metrics}
                results.append(result)
            request = {"variant": variants[kernel], "benchmarks": [], "settings": {}, "seed": seed}
            clock = {"source": "rdtsc", "unit": "ns", "ticks_per_unit": 1, "step": 0, "overhead": 0}
            boot = {"request": request, "environment": {"host": host}, "clock": clock}
            boot |= {"format": 1, "benchmarks": results}
            (folder / f"boots/{number}-{seed}.boot.json").write_text(json.dumps(boot))
    return folder


def near(level):
    return [level * (1 + n / 2000) for n in (0, 1, -1, 2, -2, 0)]


NOISY = [70, 160, 90, 140, 60, 130]
SERIES = {
    "k1": {"lasting": near(100), "passing": near(100), "gaps": near(100), "flat": near(100)},
    "k2": {"lasting": near(100), "passing": near(150), "gaps": "skipped", "flat": near(100)},
    "k3": {"lasting": near(110), "passing": near(180), "gaps": "failed", "flat": near(100)},
    "k4": {"lasting": near(220), "passing": near(100), "gaps": NOISY, "flat": near(100)},
    "k5": {"lasting": near(230), "passing": near(100), "gaps": near(60), "flat": near(100)},
}


def history(folder):
    for number in range(12):
        name = str(date(2030, 1, 1) + timedelta(number))
        level = 130.0 if number >= 7 else 100.0
        figures = {"fork": (level,) * 5, MARKUP: (50.0,) * 5}
        head = Measured(name=f"v{number}", sha256=f"v{number}", figures=figures)
        fixed = Measured(name="old", sha256="old", figures=dict.fromkeys(figures, (90.0,) * 5))
        night = Night(
            name=name,
            counted=True,
            units=dict.fromkeys(figures, "instructions"),
            series=(Series(name="main", head=head, reference=fixed),),
        )
        (folder / "nights" / name).mkdir(parents=True)
        (folder / "nights" / name / "night.json").write_bytes(msgspec.json.encode(night))
    return folder


def cell(page, row, column):
    return page.locator(f"td[data-row='{row}'][data-column='{column}']:visible")


def close_cell(page):
    page.keyboard.press("Escape")
    page.wait_for_function("() => !location.hash.includes('row=')")
    settled(page)


def open_cell(page, row, column):
    if page.locator("dialog").is_visible():
        close_cell(page)
    cell(page, row, column).last.click()
    settled(page)
    return page.locator("dialog")


def choose(page, label, value):
    page.select_option(f"select[name='{label}']", value)
    settled(page)


def table(locator):
    return locator.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.children].map(cell => cell.textContent.trim()))"
    )
