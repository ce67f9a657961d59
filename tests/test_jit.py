import gc

import numba
import pytest

from gpuclust.jit import kernel


@pytest.mark.parametrize("collecting", [True, False])
def test_a_failed_compilation_leaves_garbage_collection_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            kernel(lambda number: number.no_such_field)(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_collection_resumes_when_another_threads_compilation_ends_meanwhile(monkeypatch):
    def paused_until_now():
        monkeypatch.undo()
        gc.enable()
        return False

    add_one = kernel(lambda number: number + 1)
    gc.disable()
    monkeypatch.setattr(gc, "isenabled", paused_until_now)
    try:
        assert add_one(1) == 2 and gc.isenabled()
    finally:
        gc.enable()


def test_kernels_can_be_defined_while_numba_is_switched_off(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert kernel(lambda number: number + 1)(1) == 2
