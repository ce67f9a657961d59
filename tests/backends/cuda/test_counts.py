"""What a default fit asks of real CuPy on the mock device."""

import pytest

from bench.counts import count_fits


@pytest.mark.parametrize(
    ("data", "columns", "rows"), [("grid", 2, (30_000, 1_500)), ("manifold", 32, (1_100, 1_500))]
)
def test_a_default_fit_launches_waits_and_compiles_little(data, columns, rows):
    first, second = count_fits(data, columns, rows)
    # The first fit on many columns also checks the tensor cores.
    for fit in [first, second] if columns == 2 else [second]:
        assert 100 < fit["launches"] <= 500 and 10 < fit["syncs"] <= 60, fit["by line"]
    # At 0.07 s each, these leave room for our own kernels and Numba's within 10 s.
    kinds = [name.split()[0] for name in first["compiled"]]
    assert "CUB" not in kinds and kinds.count("CuPy") <= 50, first["compiled"]
    assert len(second["compiled"]) <= 2 and "CUB" not in str(second["compiled"])
