"""Headless Chromium that looks up no host by itself, for the benchmark, the tests and the README's picture."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
FLAGS = ["--no-first-run"] + [
    f"--disable-{feature}" for feature in ("gpu", "quic", "background-networking", "component-update", "sync")
]
DRAWN = "body[data-drawn]"


@contextmanager
def chromium():
    if not CHROMIUM:
        raise SystemExit("This needs `chromium` on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
