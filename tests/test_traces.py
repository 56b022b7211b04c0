"""Traces on disk stand in for the function, and only for the same arguments."""

import numpy as np
import pytest

from gaitjax.traces import kept_jit


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """The shapes for which `scaled` was traced, and a way to call it as a new process would."""
    monkeypatch.setattr("gaitjax.traces.folder", tmp_path / "traced")
    shapes = []

    def scaled(x, *, by):
        shapes.append(x.shape)
        return x * by

    def call(length, by):
        found = kept_jit(scaled)(np.arange(length, dtype=np.float32), by=by)
        np.testing.assert_array_equal(found, by * np.arange(length))

    return shapes, call


def test_each_shape_and_setting_is_traced_once(traced):
    shapes, call = traced
    for arguments in 2 * [(3, 2), (4, 2), (3, 5)]:
        call(*arguments)
    assert shapes == [(3,), (4,), (3,)]


def test_a_torn_trace_or_changed_code_is_traced_again(traced, tmp_path, monkeypatch):
    shapes, call = traced
    call(3, 2)
    [file] = (tmp_path / "traced").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    call(3, 2)
    call(3, 2)
    assert len(shapes) == 2
    monkeypatch.setattr("gaitjax.traces._CODE", "edited")
    call(3, 2)
    assert len(shapes) == 3
