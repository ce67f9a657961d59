"""The stand-in offers nothing that CuPy lacks, and refuses what CuPy refuses."""

import ast
import importlib
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from tests.emulator import emulate, functions, lanczos
from tests.emulator.stand_in import CONTENTS

SPARSE_LINALG = "cupyx.scipy.sparse.linalg"  # imports only with cuBLAS, so its source is read
SET_PER_INSTANCE = {"data", "indices", "indptr", "row", "col", "has_canonical_format"}


def declared_parameters(node):
    """(positional, keyword-only) names of a function's syntax tree; None if it takes anything."""
    if node.args.vararg and node.args.kwarg:
        return None
    return [arg.arg for arg in node.args.args], [arg.arg for arg in node.args.kwonlyargs]


def real_parameters(function):
    """The same for a function of CuPy's, or None if it takes anything or does not say."""
    try:
        listed = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Cython puts the signature in the docstring
        head = re.match(r"[\w.]+\((.*)\)", function.__doc__ or "")
        try:
            return declared_parameters(ast.parse(f"def f({head[1]}): pass").body[0])
        except (TypeError, SyntaxError):
            return None
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in listed):
        return None
    named = [p.name for p in listed if p.kind == p.KEYWORD_ONLY]
    return [p.name for p in listed if p.name not in named], named


def mismatches(own, real):
    """Parameters of a stand-in function that are missing from the real ones, or misplaced."""
    if real is None:
        return []
    positional, named = ([name for name in names if name != "self"] for names in real)
    listed = [p for p in inspect.signature(own).parameters.values() if p.name != "self"]
    return [
        p.name
        for at, p in enumerate(listed)
        if (p.kind == p.POSITIONAL_OR_KEYWORD and positional[at : at + 1] != [p.name])
        or (p.kind == p.KEYWORD_ONLY and p.name not in positional + named)
    ]


def differences(name, own, real):
    if own is real:
        return
    if isinstance(own, functions.ufunc) and name != "matmul":
        if type(real).__name__ != "ufunc":
            yield f"{name} is no ufunc"
    elif inspect.isclass(own):
        for member in dir(own):
            if member.startswith("_") or ("_matrix" in name and member in SET_PER_INSTANCE):
                continue
            if not hasattr(real, member):
                yield f"{name}.{member} is missing"
            elif member not in functions.METHODS.split():
                yield from differences(
                    f"{name}.{member}", *(getattr(x, member) for x in (own, real))
                )
    elif inspect.isfunction(own):
        yield from (f"{name}({each})" for each in mismatches(own, real_parameters(real)))


@pytest.mark.parametrize("module", sorted(set(CONTENTS) - {SPARSE_LINALG}))
def test_names_and_keywords_are_cupys(module):
    root, *path = module.split(".")
    real = importlib.import_module(module if root == "cupyx" else root)
    for part in path if root == "cupy" else ():
        real = getattr(real, part)
    assert real is not None and "emulated" not in importlib.import_module("cupy").__version__
    offered = CONTENTS[module]
    assert not [name for name in offered if not hasattr(real, name)]
    assert not [
        d for name, own in offered.items() for d in differences(name, own, getattr(real, name))
    ]


def test_eigsh_keywords_are_cupys():
    path = Path(importlib.import_module("cupyx").__file__).parent / "scipy/sparse/linalg/_eigen.py"
    tree = ast.parse(path.read_text())
    (real,) = [node for node in tree.body if getattr(node, "name", None) == "eigsh"]
    assert not mismatches(lanczos.eigsh, declared_parameters(real))


def test_a_keyword_of_numpys_alone_would_be_noticed():
    import cupy

    assert list(differences("unique", np.unique.__wrapped__, cupy.unique)) == ["unique(sorted)"]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda xp, x: np.asarray(x),
        lambda xp, x: x + np.ones(3),
        lambda xp, x: np.ones(3) * x,
        lambda xp, x: np.ones(3)[x.astype(int)],
        lambda xp, x: xp.sum(np.ones(3)),
        lambda xp, x: xp.maximum(x, [1, 2, 3]),
        lambda xp, x: xp.concatenate([x, [1.0]]),
        lambda xp, x: xp.lexsort((x, x)),
        lambda xp, x: xp.repeat(x, np.ones(3, int)),
        lambda xp, x: xp.zeros(x.argmax()),
        lambda xp, x: range(x.argmax()),
        lambda xp, x: x.max(initial=0),
        lambda xp, x: xp.divide(x, x, where=x > 0),
        lambda xp, x: x.__setitem__(slice(None), np.ones(3)),
    ],
)
def test_what_cupy_refuses(cuda_device, misuse):
    import cupy

    with pytest.raises((TypeError, ValueError, AttributeError)):
        misuse(cupy, cupy.arange(3.0))


def test_float_atomics_are_refused(emulated):
    import cupy

    labels, counts = cupy.asarray([0, 1, 1]), cupy.zeros(2, np.int32)
    cupy.add.at(counts, labels, 1)
    assert counts.tolist() == cupy.bincount(labels).tolist() == [1, 2]
    with pytest.raises(TypeError, match="float atomics"):
        cupy.add.at(cupy.zeros(2), labels, 1.0)
    with pytest.raises(TypeError, match="float atomics"):
        cupy.bincount(labels, weights=cupy.ones(3))


def test_results_stay_on_the_device_and_keep_their_dtype(cuda_device):
    import cupy

    x = cupy.arange(4, dtype=np.float32)
    for result in (x.sum(), x[1], np.sqrt(x), np.float32(2) * x, 1 / x, cupy.median(x), x @ x):
        assert isinstance(result, cupy.ndarray) and result.dtype == np.float32
    assert x.sum().shape == () and (np.float64(1) < x).tolist() == [False, False, True, True]
    assert cupy.argsort(cupy.arange(100) % 2).tolist() == [*range(0, 100, 2), *range(1, 100, 2)]


def test_undefined_values_do_not_look_right(emulated):
    import cupy

    assert np.isnan(cupy.empty(3).get()).all() and np.isnan(cupy.empty(3, np.float32).get()).all()
    assert (cupy.empty_like(cupy.zeros(3, np.int32)).get() > 2**30).all()
    slot, winners = cupy.zeros(1, int), set()
    for _ in range(10):
        slot[cupy.zeros(50, int)] = cupy.arange(50)
        winners.add(slot.item())
    assert len(winners) > 1


def test_traffic_is_counted(emulated):
    import cupy

    x = cupy.asarray(np.arange(10.0))
    total = (x * 2).sum()
    assert (emulated.bytes_to_device, emulated.operations, emulated.syncs) == (80, 2, 0)
    assert float(total) == 90 and x[x > 4].get().size == 5
    assert (emulated.syncs, emulated.bytes_to_host, emulated.largest_array) == (3, 56, 80)


def test_sparse_matrices(cuda_device):
    import cupy
    import cupyx.scipy.sparse as sparse

    dense = np.random.default_rng(0).integers(0, 3, (6, 6)).astype(np.float32)
    matrix = sparse.csr_matrix(scipy.sparse.csr_matrix(dense))
    scaled = sparse.diags(cupy.full(6, 2, np.float32)) @ (matrix + matrix.T)
    rows = scaled.tocsr()[cupy.asarray([4, 1])]
    np.testing.assert_array_equal(rows.get().toarray(), 2 * (dense + dense.T)[[4, 1]])
    assert (matrix / 2).dtype == np.float64 and matrix.sum(axis=1).shape == (6, 1)
    with pytest.raises((TypeError, ValueError)):
        sparse.csr_matrix((dense[0], np.arange(6), np.array([0, 6])))


def test_eigsh_converges_or_stays_silent(emulated):
    import cupy
    from cupyx.scipy.sparse.linalg import LinearOperator, eigsh

    diagonal = cupy.linspace(0, 1, 200)
    operator = LinearOperator((200, 200), matvec=lambda x: diagonal * x)
    values, vectors = eigsh(operator, k=3, which="SA", tol=1e-10)
    np.testing.assert_allclose(values.get(), diagonal.get()[:3], atol=1e-10)
    np.testing.assert_allclose(abs(vectors.get()), np.eye(200, 3), atol=1e-6)
    assert float(eigsh(operator, k=3, which="SA", ncv=6, maxiter=1)[0][2]) > 0.1


def test_each_cupy_keeps_its_own_backend():
    real = importlib.import_module("gpuclust.backends.cuda")
    with emulate():
        from gpuclust.backends import cuda

        assert cuda is not real and cuda.xp is sys.modules["cupy"] is not real.xp
    from gpuclust.backends import cuda

    assert cuda is real and sys.modules["cupy"] is real.xp
