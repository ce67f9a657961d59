import gc

import pytest
from numba import TypingError

from gpuclust.jit import kernel


@pytest.mark.parametrize("collecting", [True, False])
def test_a_failed_compilation_leaves_garbage_collection_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(TypingError):
            kernel(lambda number: number.no_such_field)(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
