"""A family of many cases is slow, though `--quick` should still try a few of them."""

import pytest


def slow_except(quick, cases):
    """Give the cases for `parametrize`, with all but the `quick` ones marked slow."""
    return [each if each in quick else pytest.param(each, marks=pytest.mark.slow) for each in cases]
