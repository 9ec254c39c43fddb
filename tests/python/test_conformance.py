"""ONNX's node tests: each passes, but for a fixed set that is refused with UnsupportedError."""

import pytest

import conformance

LEAST_PASSES = 1505


@pytest.fixture(scope="module")
def outcomes():
    return conformance.run_all()


def test_none_is_wrong(outcomes):
    assert {each.name: each.mistake for each in outcomes if each.mistake} == {}


def test_enough_pass(outcomes):
    assert conformance.count_passes(outcomes) >= LEAST_PASSES


def test_just_the_pinned_tests_are_refused(outcomes):
    assert {each.name for each in outcomes if each.refused} == set(conformance.pinned_refusals())


def test_the_operator_table_is_current(outcomes):
    assert conformance.PAGE.read_text() == conformance.page(outcomes), "run conformance.py"
