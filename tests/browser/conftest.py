"""Headless Chromium, and pages made by the real `fabcheck report`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=1360,1000",
]


class Page:
    """One open report. Selectors are CSS."""

    def __init__(self, driver):
        self.driver = driver
        self.js = driver.execute_script

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.js(script, selector)

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def names(self):
        return self.texts("#list .name")

    def press(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)

    def follow(self, link):
        """Clicks a link to a fragment, and waits for the event that draws it."""
        self.js("window.drawn = new Promise(done => addEventListener('hashchange', () => done()))")
        link.click()
        self.js("return window.drawn")


@pytest.fixture(scope="session")
def fabcheck():
    program = Path(os.environ.get("FABCHECK_BINARY", PROJECT / "target/debug/fabcheck")).resolve()
    assert program.exists(), "run `cargo build`, or set FABCHECK_BINARY"

    def run(*args, status=0):
        done = subprocess.run([program, *args], capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def driver():
    webdriver = pytest.importorskip("selenium.webdriver")
    browser, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not chromedriver:
        pytest.skip("chromium and chromedriver are not both on PATH, so the page is not tested")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Chromium's sandbox refuses to start as root.
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


@pytest.fixture
def open_run(driver, fabcheck, tmp_path):
    """Opens a run folder. A script error or a breach of the page's policy fails the test."""

    def open_run(folder, fragment=""):
        file = tmp_path / "report.html"
        fabcheck("report", folder, "--html", file)
        driver.get("about:blank")
        driver.get(file.as_uri() + fragment)
        return Page(driver)

    yield open_run
    assert driver.get_log("browser") == []


@pytest.fixture
def open_cases(open_run, tmp_path):
    """Stores a run of these cases and files, and opens it."""

    def open_cases(cases, files=None, fragment="", **keys):
        run = {"format": 1, "fabcheck": "0.1.0", "started": "2026-01-01T00:00:00Z", "hosts": {}}
        run |= {"emulated": False, "complete": True, "planned": len(cases), "cases": cases, **keys}
        for name, text in {"run.json": json.dumps(run), **(files or {})}.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        return open_run(tmp_path, fragment)

    return open_cases
