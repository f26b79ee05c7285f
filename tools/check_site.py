"""Open the built site in Chromium: its width on a phone, its contrast in the dark theme, and its search."""

import functools
import http.server
import shutil
import sys
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Browser, sync_playwright

from readme import ROOT

SITE = ROOT / "_docs"
PHONE_WIDTH = 390
LEAST_CONTRAST = 4.5  # WCAG's level AA, for text of the usual size
DARK_PAGES = ["benchmarks.html", "reference/settings.html", "16_model.html", "howto/own_text.html"]
SEARCHES = {  # one of the first few pages that are found must be this one
    "resume a run": "howto/own_text.html",
    "what is a KV cache": "21_kv_cache.html",
    "how do I fine-tune a model": "howto/finetune.html",
    "mixture of experts": "howto/papers.html",
    "send my model to a friend": "howto/hand_over.html",
}
FIRST_FEW = 3

CUT_OFF_EQUATIONS = """[...document.querySelectorAll("math[display=block]")]
    .filter((x) => x.scrollWidth > x.clientWidth + 1)
    .map((x) => x.textContent.slice(0, 30))"""

FAINT_TEXT = """(least) => {
    const numbers = (color) => color.match(/[\\d.]+/g).map(Number);
    const over = ([r, g, b, alpha = 1], under) => [r, g, b].map((x, i) => alpha * x + (1 - alpha) * under[i]);
    const background = (x) => x ? over(numbers(getComputedStyle(x).backgroundColor), background(x.parentElement))
                                : [255, 255, 255];
    const linear = (x) => (x /= 255) <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4;
    const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const hasText = (x) => [...x.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const isFaint = (x) => {
        const ratio = light(over(numbers(getComputedStyle(x).color), background(x))) / light(background(x));
        return Math.max(ratio, 1 / ratio) < least;
    };
    const shown = [...document.querySelectorAll("body *")].filter((x) => x.checkVisibility() && !x.closest("svg"));
    return [...new Set(shown.filter(hasText).filter(isFaint).map((x) => `${x.tagName}.${x.className}`))];
}"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *details: Any) -> None:
        pass


def new_page(browser: Browser, address: str, width: int, scheme: Any = "light") -> Any:
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme, base_url=address)
    page.route(lambda url: not url.startswith(address), lambda route: route.abort())  # such as the theme's web font
    return page


def on_a_phone(browser: Browser, address: str) -> Iterator[str]:
    page = new_page(browser, address, PHONE_WIDTH)
    for path in sorted([*SITE.glob("[0-9]*.html"), *SITE.glob("howto/*.html"), *SITE.glob("reference/*.html")]):
        name = path.relative_to(SITE).as_posix()
        page.goto(name)
        width = page.evaluate("document.documentElement.scrollWidth")
        if width > PHONE_WIDTH:
            yield f"{name} is {width} pixels wide on a screen of {PHONE_WIDTH}"
        for equation in page.evaluate(CUT_OFF_EQUATIONS):
            yield f"in {name}, the equation {equation} is cut off on a phone"
        if page.locator("main img:not([alt]), main img[alt='']").count():
            yield f"{name} has a picture with no alternative text"
    page.goto("reference/settings.html")
    right_edge = page.evaluate(
        "Math.max(...[...document.querySelectorAll('td')].map((x) => x.getBoundingClientRect().right))"
    )
    if right_edge > PHONE_WIDTH:
        yield "the settings' meanings are off a phone's screen"


def too_faint(browser: Browser, address: str) -> Iterator[str]:
    for width in (PHONE_WIDTH, 1400):
        page = new_page(browser, address, width, "dark")
        for name in DARK_PAGES:
            page.goto(name)
            page.wait_for_selector("body.quarto-dark")
            for kind in page.evaluate(FAINT_TEXT, LEAST_CONTRAST):
                yield f"in the dark theme, {kind} is faint in {name}"


def not_found(browser: Browser, address: str) -> Iterator[str]:
    page = new_page(browser, address, 1400)
    for phrase, wanted in SEARCHES.items():
        page.goto("reference/settings.html")
        page.fill("#quarto-search input", phrase)
        page.wait_for_selector(".aa-Item a, .quarto-search-no-results")
        links = [link.get_attribute("href") for link in page.locator(".aa-Item a").all()]
        found = list(dict.fromkeys(urlsplit(link).path.replace("../", "") for link in links if link))[:FIRST_FEW]
        if wanted not in found:
            yield f"a search for '{phrase}' begins with {found}, and not {wanted}"
    for name in ("settings", "commands", "python"):
        page.goto(f"reference/{name}.html")
        if page.locator("#TOC a").count() < 3:
            yield f"reference/{name}.html has no list of contents"


def main() -> None:
    handler = functools.partial(QuietHandler, directory=str(SITE))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        problems = [problem for check in (on_a_phone, too_faint, not_found) for problem in check(browser, address)]
    if problems:
        sys.exit("\n".join(dict.fromkeys(problems)))
    print("The site fits a phone, is readable in the dark theme, and finds ordinary phrases.")


if __name__ == "__main__":
    main()
