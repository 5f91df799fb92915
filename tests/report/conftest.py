import json
import re
import shutil

import pytest

QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH, so the report cannot be drawn")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="module")
def faults():
    """The requests, errors and dialogs of every page that is open."""
    return []


@pytest.fixture
def no_faults(faults):
    yield
    found, faults[:] = list(faults), []
    assert found == []


@pytest.fixture(scope="module")
def open_report(browser, faults):
    """Opens a report, and waits for the charts that it shows. Ten hours behind UTC, no date may move."""

    def open_(path, **device):
        window = {"viewport": {"width": 1300, "height": 900}, "timezone_id": "Pacific/Honolulu"}
        page = browser.new_page(**window | device)
        page.set_default_timeout(120_000)
        page.on(
            "request", lambda each: each.url.partition("#")[0] == path.as_uri() or faults.append(each.url)
        )
        page.on("console", lambda each: each.type in ("error", "warning") and faults.append(each.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        page.evaluate("drawVisible()")
        marks = page.locator(".js-line, .js-fill, .point, .hm image")
        charts = "[data-chart]:visible"
        assert page.locator(charts).count() == page.locator(charts, has=marks).count()
        return page

    return open_


@pytest.fixture
def contents():
    """A report's markup without its scripts, and the names of its charts."""

    def read(path):
        markup, _, scripts = path.read_text(encoding="utf-8").partition('<script type="application/json"')
        names = re.findall(r'<figure class="(\w+)', markup)
        payload = json.loads(scripts[scripts.index(">") + 1 : scripts.index("</script>")])
        names = [name for name in names if not name.startswith("held_")]
        assert len(payload["charts"]) == markup.count("data-chart=")
        return markup, names

    return read
