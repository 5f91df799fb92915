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


@pytest.fixture
def open_report(browser):
    """Opens a report and draws every tab. Any request, error or undrawn chart fails the test."""
    context = browser.new_context(viewport={"width": 1300, "height": 900}, timezone_id="Pacific/Honolulu")
    faults = []

    def open_(path):
        page = context.new_page()
        page.on("request", lambda each: each.url == path.as_uri() or faults.append(each.url))
        page.on("console", lambda each: each.type in ("error", "warning") and faults.append(each.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        for tab in reversed(page.get_by_role("tab").all()):
            tab.dispatch_event("click")
            page.locator("[data-chart]:visible:not(.drawn)").last.wait_for(state="detached", timeout=120_000)
        marks = ".js-line, .js-fill, .point, .hm image"
        assert (
            page.locator("[data-chart]").count()
            == page.locator("[data-chart].drawn", has=page.locator(marks)).count()
        )
        assert faults == []
        return page

    yield open_
    context.close()
    assert faults == []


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
