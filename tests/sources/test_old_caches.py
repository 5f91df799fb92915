"""Caches that earlier releases wrote, of made-up data, open whole and offline. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sources.services import events, walk

import blresearch as bl

pytest_plugins = ["sources.services"]
OLD = Path(__file__).with_name("cache_0_1_0")
ROWS = np.arange(40)


@pytest.fixture(autouse=True)
def old_cache(cache):
    shutil.copytree(OLD, cache)


def test_yahoo(yahoo, cache):
    market = bl.Yahoo(["AAA", "B.L"]).load()
    close = 100 + ROWS % 3
    prices = np.c_[close * np.where(ROWS < 20, 0.99, 1), 400 + ROWS % 4]
    assert_allclose(market.returns.iloc[-39:], prices[1:] / prices[:-1] - 1, atol=1e-14)
    assert_allclose(market.caps["AAA"], 1000 * close)
    assert market.volumes is None and not yahoo.asked
    assert all(path.read_bytes() == (cache / path.relative_to(OLD)).read_bytes() for path in OLD.glob("*/*"))


def test_yahoo_of_0_2_0(yahoo, cache):
    shutil.copytree(OLD.with_name("cache_0_2_0"), cache, dirs_exist_ok=True)
    market, close = bl.Yahoo(["AAA", "B.L"]).load(), 100 + ROWS % 3
    adjusted = close * np.where(ROWS < 21, 1 - 1 / 102, 1)
    assert_allclose(market.returns["AAA"].iloc[-39:], adjusted[1:] / adjusted[:-1] - 1, atol=1e-14)
    assert_allclose(market.caps["AAA"], 1000 * close)
    assert_allclose(market.volumes, np.c_[500 * close, np.full(40, 700)])  # B.L is always worth $100.
    assert not yahoo.asked


def test_an_old_history_beside_a_new_one_is_said_to_lack_volumes(yahoo):
    yahoo.add("NEW", walk())
    market = bl.Yahoo(["AAA", "NEW"], end="2020-02-25", caps=False).load()
    assert [event.asset for event in events(market, "no_volumes")] == ["AAA"]
    assert market.volumes["NEW"].notna().all() and not yahoo.asked["chart", "AAA"]


def test_french(library):
    market = bl.French("2_Things").load()
    assert_allclose(market.returns, [[0.01, 0.02], [-0.03, 0.04], [0.05, -0.06]])
    assert_allclose(market.caps[:2], [[22, 63], [24, 66]])
    assert_allclose(market.cash_returns, [0.001, 0.002, 0.003])
    assert not library.asked
