"""The size and the speed of a model's web page, in Chromium."""

import re
import shutil
import statistics
import time
from pathlib import Path

from common import HERE, Figures, gptlab, text

ROUNDS = 3
TIMEOUT_MS = 600_000


def _measure(file: Path) -> Figures:
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        page = browser.new_context(offline=True).new_page()
        began = time.perf_counter()
        page.goto(file.resolve().as_uri())
        expect(page.locator("#write")).to_be_enabled(timeout=TIMEOUT_MS)
        load_seconds = time.perf_counter() - began
        speeds = []
        for _ in range(ROUNDS):
            page.fill("#prompt", "The ")
            page.click("#write")
            expect(page.locator("#write")).not_to_have_text("Stop", timeout=TIMEOUT_MS)
            (speed,) = re.findall(r"at (\d+) a second", page.inner_text("#status"))
            speeds.append(int(speed))
    return {"bytes": file.stat().st_size, "load_seconds": load_seconds, "tokens_a_second": statistics.median(speeds)}


def pages() -> Figures:
    gptlab("train", "--data", text("python-docs"), "--out", "run")
    models = {
        "the default, from its run folder": "run",
        "the default, from its artifact": "run/model.gptlab",
        "`examples/novels.gptlab`": HERE.parent / "examples/novels.gptlab",
    }
    found = {}
    for name, model in models.items():
        gptlab("convert", model, "--to", "html", "--out", "page.html", "--overwrite")
        found[name] = _measure(Path("page.html"))
    return found
