"""Reading a page in a browser, as its reader would."""

import csv
import shutil
import subprocess

import pytest


def texts(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def rows(page, table):
    """The visible rows of a table, as the texts of their visible cells by the row's name."""
    read = """(rows) => rows.filter((row) => !row.hidden).map((row) => [
        row.dataset.name, [...row.querySelectorAll("td:not([hidden])")].map((cell) => cell.textContent)
    ])"""
    return dict(page.locator(f".table.{table}:visible tbody tr").evaluate_all(read))


def percent(value, spec=".2%"):
    return format(value, spec).replace("-", "−")


def point_at(page, chart, date):
    """Rest the mouse on a date of a chart, near its top. Gives the text of the hover label."""
    element = page.locator(f"figure.{chart}:visible .chart").first
    element.evaluate("(chart) => chart.scrollIntoView({block: 'center'})")
    x, y = element.evaluate(
        """(chart, date) => {
            const {xaxis, yaxis} = chart._fullLayout, box = chart.getBoundingClientRect();
            const across = Math.min(xaxis.d2p(date), xaxis._length - 1);
            return [box.left + xaxis._offset + across, box.top + yaxis._offset + 30];
        }""",
        f"{date:%Y-%m-%d}",
    )
    page.mouse.move(x, y)
    element.locator(".hoverlayer text").first.wait_for(state="attached")
    return "\n".join(element.locator(".hoverlayer text").all_text_contents()), (x, y)


def first_hover(page, chart):
    """The hover labels at a chart's first point."""
    element = page.locator(f"figure.{chart}:visible .chart").first
    element.evaluate(
        """(chart) => {
            const point = chart.calcdata.findLast(([first]) => first.trace.visible)[0];
            Plotly.Fx.hover(chart, point.z ? {xval: 0, yval: 0} : {xval: point.x, yval: point.y});
        }"""
    )
    element.locator(".hoverlayer text").first.wait_for(state="attached")
    return "\n".join(element.locator(".hoverlayer text").all_text_contents())


def saved_csv(page, table):
    """What a table's button saves, as a dict of fields for each row."""
    with page.expect_download() as saving:
        page.locator(f".table.{table}:visible .csv").click()
    with saving.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def printed(page, path):
    """The text that lies on the paper when the page is printed on A4."""
    if shutil.which("pdftotext") is None:
        pytest.skip("pdftotext is not on PATH, so a printed page cannot be read")
    page.pdf(path=path, format="A4")
    return subprocess.run(
        ["pdftotext", "-layout", path, "-"], capture_output=True, encoding="utf-8", check=True
    ).stdout
