import pytest

import blresearch as bl
from blresearch.sources.universe import read_universe


@pytest.mark.parametrize(
    "text",
    [
        "SPY\nNA\nBRK-B\n",
        "\ufeffspy\r\n\r\n na \r\nbrk-b\r\nSPY",
        "# My list, with a ticker, on each line\nSPY  # stocks, large\nNA\n#OLD\nBRK-B",
        "SPY, NA, BRK-B",
        "My universe\nTicker\nSPY\nNA\nBRK-B",
        'Holdings\n\nName,Symbol\n"S&P, the fund",SPY\n,\nBank,NA\n#Old,OLD\nBerkshire,"BRK-B"\n',
        "#;TICKER;weight\n1;SPY;0,5\n2;NA;0,25\n3;BRK-B;0,25\n",
        "symbol\tname\nSPY\tA fund\nNA\tA bank\nBRK-B\tA holding company\n",
        "ticker,,\nSPY,,\nNA,,\n,,\nBRK-B,,\n",
        "ticker,name\nSPY\nNA\nBRK-B,Berkshire\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (path := tmp_path / "list.csv").write_bytes(text.encode())
    assert read_universe(path) == ("SPY", "NA", "BRK-B")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"AAPL,Apple\nF,Ford\n", "head the column of tickers with 'ticker'"),
        (b"# nothing\n", "there are 0 tickers"),
        (b"SPY\nBRK/B\n", "'BRK/B' cannot be a Yahoo symbol"),
        ("SPY\n".encode("utf-16-le"), "Save the file as UTF-8"),
        (None, "There is no file"),
    ],
)
def test_lists_that_cannot_be_read(tmp_path, content, message):
    if content:
        (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(bl.DataError, match=message):
        read_universe(tmp_path / "list.txt")


def test_a_list_saved_as_unicode_text(tmp_path):
    (tmp_path / "list.txt").write_text("Name\tTicker\nNestlé\tNESN.SW\n", encoding="utf-16")
    assert read_universe(tmp_path / "list.txt") == ("NESN.SW",)
