"""Assertions that take arrays of the device or of the host, as `cupy.testing` has them."""

from typing import Any

import numpy

from ._array import asnumpy


def assert_array_equal(actual: Any, desired: Any, *arguments: Any, **keywords: Any) -> None:
    numpy.testing.assert_array_equal(asnumpy(actual), asnumpy(desired), *arguments, **keywords)


def assert_allclose(actual: Any, desired: Any, *arguments: Any, **keywords: Any) -> None:
    numpy.testing.assert_allclose(asnumpy(actual), asnumpy(desired), *arguments, **keywords)
