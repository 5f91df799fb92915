import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from blresearch.backtest.packing import pack, unpack, write_arrays
from blresearch.market import Event
from blresearch.views.forecasts.views import Views

KINDS = st.sampled_from(["f8", "f4", "i8", "i4", "?"])


@given(st.lists(arrays.arrays(KINDS, arrays.array_shapes(min_dims=0, min_side=0)), max_size=4))
def test_arrays_come_back_with_their_shapes_and_types(tmp_path, given_arrays):
    pack(tmp_path / "file", [array.T for array in given_arrays])
    for back, array in zip(unpack(tmp_path / "file"), given_arrays, strict=True):
        np.testing.assert_array_equal(back, array.T, strict=True)


def test_every_field_of_a_record_comes_back_and_shared_arrays_stay_shared(tmp_path):
    shared = np.array([0.1, np.nan])
    views = Views(shared, np.eye(2), ("é", "=b"), variances=shared, elastic=True)
    event = Event(pd.Timestamp("2020-02-29"), "ruin", None, "Wealth fell.")
    pack(tmp_path / "file", {np.int64(3): views, ("a", 1): [event, np.float32(0.5), np.array(["x", "yz"])]})
    back = unpack(tmp_path / "file")
    np.testing.assert_equal(dataclasses.asdict(back[3]), dataclasses.asdict(views))
    assert back[3].values is back[3].variances and back[3].labels == ("é", "=b")
    assert back["a", 1][:2] == [event, 0.5] and back["a", 1][2].tolist() == ["x", "yz"]


@pytest.mark.parametrize("kind", ["pathlib:Path", "blresearch.core.storage:put", "blresearch.gone:Record"])
def test_a_file_that_names_anything_but_our_records_is_refused(tmp_path, kind):
    write_arrays(tmp_path / "file", [np.zeros(1)], {"record": json.dumps({kind: []})})
    with pytest.raises(ValueError, match="no whole record"):
        unpack(tmp_path / "file")
