"""Stand-ins for Yahoo and the French library. Nothing here, or under these fixtures, leaves the machine.

PYTEST_DONT_REWRITE: test modules import this before pytest loads it as a plugin.
"""

import io
import json
import threading
import zipfile
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
import requests

from blresearch.sources import downloads, french_library, yahoo_download

NEW_YORK = "America/New_York"


def chart_error(status, code, description):
    return status, {"chart": {"result": None, "error": {"code": code, "description": description}}}


NOT_FOUND = chart_error(404, "Not Found", "No such symbol")


def walk(start="2020-01-01", end="2020-12-31", seed=0, level=100.0):
    days = pd.bdate_range(start, end)
    steps = np.random.default_rng(seed).normal(0.0003, 0.01, len(days))
    return pd.Series(level * np.exp(steps.cumsum()), index=days)


def seconds(days, zone, hour):
    return ((pd.DatetimeIndex(days) + pd.Timedelta(hours=hour)).tz_localize(zone).as_unit("s").asi8).tolist()


class FakeYahoo(requests.adapters.BaseAdapter):
    """Answers yfinance's cookie, crumb, quote, chart and share-count requests."""

    def __init__(self):
        super().__init__()
        self.charts, self.counts = {}, {}
        self.faults = defaultdict(list)
        """By (endpoint, symbol): replies or exceptions that are served first, one for each request."""
        self.down = None
        self.asked = Counter()
        self.now = pd.Timestamp("2021-01-01 12:00", tz="UTC")

    def add(self, symbol, close, adjusted=None, splits=None, shares=None, zone=NEW_YORK, **meta):
        """`meta` may also hold `dividends` and `gains` by day, and a `volume`."""
        payouts = {"dividends": meta.pop("dividends", {}), "capitalGains": meta.pop("gains", {})}
        for name, paid in payouts.items():
            times = zip(seconds(list(paid), zone, 10), paid.values(), strict=True)
            payouts[name] = {str(time): {"date": time, "amount": amount} for time, amount in times}
        volume = np.broadcast_to(meta.pop("volume", 1), len(close)).tolist()

        def listed(values):
            return [None if value != value else value for value in values.tolist()]

        quote = dict.fromkeys(("open", "high", "low", "close"), listed(close)) | {"volume": volume}
        splits = splits or {}
        events = {
            str(time): {"date": time, "numerator": new, "denominator": old}
            for time, (new, old) in zip(seconds(list(splits), zone, 10), splits.values(), strict=True)
        }
        about = {"currency": "USD", "instrumentType": "EQUITY", "exchangeTimezoneName": zone, "priceHint": 2}
        result = {
            "meta": about | meta,
            "timestamp": seconds(close.index, zone, 10),
            "events": {"splits": events} | payouts,
            "indicators": {
                "quote": [quote],
                "adjclose": [{"adjclose": listed(close if adjusted is None else adjusted)}],
            },
        }
        self.charts[symbol] = 200, {"chart": {"result": [result], "error": None}}
        if shares:
            days, counts = zip(*(shares.items() if isinstance(shares, dict) else shares), strict=True)
            self.counts[symbol] = {"timestamp": seconds(days, zone, 0), "shares_out": counts}

    def send(self, request, **_):
        url = urlsplit(request.url)
        symbol = unquote(url.path.rpartition("/")[2])
        if "/chart/" in url.path:
            endpoint = "probe" if "range" in parse_qs(url.query) else "chart"
            usual = self.charts.get(symbol, NOT_FOUND)
        elif "/timeseries/" in url.path:
            endpoint, usual = "shares", (200, {"timeseries": {"result": [self.counts.get(symbol, {})]}})
        elif "/quote" in url.path:
            endpoint, usual = "quote", (200, {"quoteResponse": {"result": []}})
        else:
            endpoint, usual = "cookie", (200, "crumb")
        self.asked[endpoint, symbol] += 1
        faults = self.faults[endpoint, symbol]
        answer = self.down or (faults.pop(0) if faults else usual)
        if isinstance(answer, BaseException):
            raise answer
        reply = requests.Response()
        reply.status_code, body = answer
        reply.raw = io.BytesIO((body if isinstance(body, str) else json.dumps(body)).encode())
        reply.url, reply.request, reply.encoding = request.url, request, "utf-8"
        return reply

    def close(self):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLRESEARCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def pauses(monkeypatch):
    """The waits between attempts, recorded and not slept."""
    waits = []
    monkeypatch.setattr(downloads, "sleep", waits.append)
    return waits


@pytest.fixture
def yahoo(cache, pauses, tmp_path, monkeypatch):
    """The real yfinance, on a fake transport that knows only the bill rate, 2%, on 1 January 2021."""
    import curl_cffi.requests
    import yfinance
    from yfinance.data import SingletonMeta, YfData

    fake, session = FakeYahoo(), requests.Session()
    session.trust_env = False
    for scheme in ("http://", "https://"):
        session.mount(scheme, fake)
    # yfinance's own transport is libcurl, which a block on Python's sockets would not stop.
    monkeypatch.setattr(curl_cffi.requests.Session, "request", lambda *_, **__: pytest.fail("A real request"))
    monkeypatch.setattr(SingletonMeta, "_instances", {})
    monkeypatch.setattr(yfinance.cache._TzCacheManager, "_tz_cache", None)
    monkeypatch.setattr(yfinance.cache._CookieCacheManager, "_Cookie_cache", None)
    monkeypatch.setattr(yahoo_download, "now", lambda: fake.now)
    yfinance.set_tz_cache_location(str(tmp_path / "yfinance"))
    YfData(session=session)
    fake.add("^IRX", pd.Series(2.0, pd.bdate_range("2019-12-01", "2020-12-31")), instrumentType="INDEX")
    return fake


def french_text(sections, vintage="202012"):
    """A file in the library's layout, from a frame for each title. Index labels are written as they are."""
    lines = [
        f"This file was created using the {vintage} CRSP database.",
        "It has equal-weighted returns too.",
    ]
    for title, table in sections.items():
        lines += ["", "", *([f"  {title}"] if title else []), "," + ",".join(f"{name:<5}" for name in table)]
        lines += [f"{day}," + ",".join(f"{x:8.2f}" for x in row) for day, row in table.iterrows()]
    return "\r\n".join([*lines, "", "Made up for a test"])


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("table.CSV"), text)
    return buffer.getvalue()


class FakeLibrary(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.removeprefix("/").removesuffix("_CSV.zip")
        server.asked.append(name)
        usual = (200, server.files[name]) if name in server.files else (404, b"")
        status, body, *length = server.faults.pop(0) if server.faults else usual
        self.send_response(status)
        self.send_header("Content-Length", str(length[0] if length else len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def library(cache, pauses, monkeypatch):
    """A server on loopback in place of the library: `files` by name, `faults` served first, and `asked`."""
    with HTTPServer(("127.0.0.1", 0), FakeLibrary) as server:
        server.files, server.faults, server.asked = {}, [], []
        monkeypatch.setattr(french_library, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def events(market, kind):
    return [event for event in market.events if event.kind == kind]


def frame(market, name):
    """One of the panel's bar-by-asset arrays, with labels."""
    panel = market.panel
    return pd.DataFrame(getattr(panel, name)[:], index=panel.dates, columns=panel.assets.index)
