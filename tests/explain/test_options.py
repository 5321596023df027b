import numpy as np
import pytest

from pellucid.explain.options import check_options
from pellucid.explain.synthesis.options import Filters


@pytest.mark.parametrize("channels", [range(3), np.arange(3), list(np.arange(3)), (0, 1, 2)])
def test_a_list_option_takes_ranges_and_arrays(channels):
    assert check_options(Filters, {"channels": channels}).channels == (0, 1, 2)
