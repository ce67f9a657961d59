"""The seam: what a stage may ask of a device.

``gpuclust.backends.cpu`` and ``gpuclust.backends.cuda`` are modules that satisfy `Backend`.
Arrays passed to a primitive live on its device and are C-contiguous. "Real" means float32 or
float64. Vertex numbers and labels are int32, offsets int64. No primitive changes its arguments
unless it says so, each accepts zero rows, and each gives the same bits on every run.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

type Array = Any
"""A NumPy or CuPy array; where a docstring says "rows", also a CSR matrix of ``Backend.sparse``."""

LEAST_DAMPING = 0.05
"""With less, a few outliers on one side of heavy-tailed data would pass for a far cluster."""

MOVE_PHASES = 4
"""One in this many vertices moves at a time, so that few neighbours swap labels."""


class Graph(NamedTuple):
    """A symmetric graph in CSR form with no self loops and no repeated edges.

    The order of a row's entries is repeatable but need not be sorted.
    """

    indptr: Array  # int64 (n + 1,)
    indices: Array  # int32 (edges,)
    weights: Array  # real (edges,), positive

    @property
    def n_vertices(self) -> int:
        return int(self.indptr.shape[0]) - 1


class Contraction(NamedTuple):
    """A graph whose vertices are groups of another graph's vertices."""

    graph: Graph  # summed weights between groups, in the dtype of the finer weights
    counts: Array  # float64 (edges,): finer edges behind each edge
    inner_weights: Array  # float64 (groups,): weight within each group, both directions counted
    inner_counts: Array  # float64 (groups,): edges within each group, both directions counted


class Neighbors(NamedTuple):
    """Each query's nearest points, by rising (distance, ``Cells.order``).

    Where fewer than k points are eligible, the rest of the row is (inf, -1).
    """

    squared: Array  # float64 (queries, k): direct differences, summed in float64
    indices: Array  # int32 (queries, k): positions in ``Cells.points``


class Cells(NamedTuple):
    """Points stored so that near ones are close in memory, with bounds for pruning."""

    points: Array  # real (n, d) rows, in cell order
    order: Array  # int32 (n,): the given row at each position; it also breaks distance ties
    starts: Array  # int32 (cells + 1,): first position of each cell; no cell is empty
    centres: Array | None  # k-means cells: (cells, d), dtype of points; else None
    bounds: Any  # from `Backend.bound_cells`, private to the backend; None for sparse rows
    tree: Any = None  # `neighbors.overlap.CentreTree`, in place of centres and bounds


class Codes(NamedTuple):
    """Rows in 8 bits: each is about its step times its whole numbers."""

    words: Array  # int32 (n, w): four int8 columns each, padded with zeros as the backend likes
    terms: Array  # float32 (n, 3): the step, the squared length, and the sum of the whole numbers


class Members(NamedTuple):
    """The points of cells that may overlap or be empty."""

    starts: Array  # int64 (cells + 1,)
    points: Array  # int32: the points of each cell in turn, none twice in one cell


NO_CANDIDATE = 2**63 - 1
"""An empty place in a shortlist. Its low 32 bits read as -1."""

MAX_CODE_STEP = 2.0**40
"""Squared distances between codes then fit float32."""


class Backend(Protocol):
    """An array module, a sparse module and the hot passes over rows and edges."""

    name: str  # "cpu" or "cuda"
    xp: Any  # numpy or cupy
    sparse: Any  # scipy.sparse or cupyx.scipy.sparse
    few_columns: int  # up to this width, cells come from `split_space`; beyond it, from k-means
    cell_size: int  # the mean number of points in a k-means cell

    # The device

    def session(self, n_jobs: int | None = None) -> AbstractContextManager[None]:
        """Scope of one call by a user: sets threads, and names the cause when memory runs out."""

    def to_device(self, array: Any) -> Array:
        """A host array, SciPy CSR matrix or foreign device array as this backend's own."""

    def to_host(self, array: Array) -> Any:
        """This backend's array or CSR matrix as NumPy's or SciPy's."""

    def free_memory(self) -> int:
        """Bytes that can still be allocated."""

    def synchronize(self) -> None:
        """Wait for queued work, so that a clock can be read."""

    # Flat arrays

    def evaluate(self, formula: Callable[..., Any], *operands: Any) -> Any:
        """``formula(xp, *operands)``, which on CUDA is one kernel and not one for each operator.

        The formula is a function of its module, made of ufuncs, ``where`` and ``astype``. It takes
        arrays and numbers, and gives one array or a tuple of them.
        """

    def widen(self, values: Array) -> Array:
        """An array of any shape as float64; itself if it is that already.

        CuPy's own conversion takes float32 subnormals for 0.
        """

    def count_labels(self, labels: Array, n_groups: int) -> Array:
        """int32 (n_groups,): how often each int32 label occurs; -1 is left out."""

    def number_runs(self, order: Array, differs: Array) -> tuple[Array, Array, Array]:
        """From `sort_rows`: each row's run of equal ones, and each run's first row and length.

        The lengths are float64, the others int32.
        """

    def strided_range(self, count: int, stride: int, n: int) -> Array:
        """int32 (count,): the first multiples of ``stride``, modulo n."""

    # Rows

    def sort_rows(self, rows: Array) -> tuple[Array, Array]:
        """Stable lexicographic order (int32) of dense or canonical CSR rows, with -0.0 == 0.0.

        Also gives, per sorted position, whether the row differs from the one before (bool).
        """

    def take_rows(self, array: Array, indices: Array) -> Array:
        """``array[indices]`` for a dense 2-D array of 4- or 8-byte items and int32 indices."""

    def keep_rows(self, array: Array, indices: Array) -> Array:
        """`take_rows` for indices with no repeats. It may reuse and so spoil ``array``."""

    def column_ranges(self, rows: Array) -> tuple[Array, Array]:
        """Least and greatest value of each dense column, float64; NaN where it holds a NaN."""

    def map_rows(
        self, rows: Array, shift: Array, scale: Array, matrix: Array | None, unit: bool
    ) -> Array:
        """``((rows - shift) * scale) @ matrix`` in float64, stored in the dtype of dense ``rows``.

        ``shift`` and ``scale`` are float64 (d,), ``matrix`` float64 (d, r) or None. With ``unit``
        (never together with ``matrix``) each row is then divided by its largest magnitude and by
        the resulting length; zero rows stay zero. A row's bits do not depend on the other rows.
        """

    def distance_tile(self, queries: Array, points: Array) -> Array:
        """All squared distances, float64 (queries, points), by direct differences of dense rows."""

    # Search

    def split_space(self, points: Array) -> tuple[Array, Array]:
        """``Cells.order`` and ``Cells.starts`` of k-d or Morton cells, for few columns."""

    def bound_cells(self, points: Array, starts: Array, centres: Array | None) -> Any:
        """``Cells.bounds`` for points in cell order.

        With ``centres``, each point is in the cell that `nearest_centre` gave it.
        """

    def search(
        self,
        cells: Cells,
        k: int,
        queries: Array | None = None,
        groups: Array | None = None,
        query_groups: Array | None = None,
    ) -> Neighbors:
        """The exact k nearest points of each query, in the order in which queries are given.

        Without ``queries`` every point is a query, and is not its own neighbour. Queries are rows
        of the points' kind (dense or CSR) and real dtype, in any order. With ``groups`` (int32 per
        position) and ``query_groups`` (int32 per query; both need ``queries``), a query sees only
        points outside its own group.
        """

    def search_by_row(self, cells: Cells, k: int) -> Neighbors:
        """`search` for fewer than all other points, with ``Cells.order`` in place of positions.

        That goes both for the order of the lists and for their entries.
        """

    def encode_rows(self, rows: Array, indices: Array | None, origin: Array, scale: float) -> Codes:
        """The codes of ``(rows[indices] - origin) * scale``, for up to 65,536 dense columns.

        ``origin`` (d,) has the rows' dtype. A row's largest magnitude becomes 127 steps. A step is
        at most `MAX_CODE_STEP`, and a row whose step would be under its inverse becomes zero.
        """

    def sum_codes(self, codes: Codes, members: Members) -> Codes:
        """The codes of the sum of each cell's members."""

    def list_members(self, homes: Array, n_cells: int) -> Members:
        """Point i is in the cells in row i of int32 (n, any) ``homes``; -1 is none.

        Each cell's points rise. ``points`` may have unused entries at its end.
        """

    def scan_cells(
        self, queries: Codes, visits: Array, points: Codes, members: Members, shortlists: Array
    ) -> None:
        """Offer query i the members of the cells in row i of int32 ``visits``; -1 is none.

        Updates int64 (queries, any) ``shortlists`` to the least different keys met so far, rising.
        A key is a point's number, under the float32 bits of the squared distance between the codes.
        """

    def rank_candidates(
        self, cells: Cells, k: int, queries: Array | None, shortlists: Array
    ) -> Neighbors:
        """As `search` among dense rows, where a query sees only the points in its shortlist."""

    def reverse_counts(self, indices: Array, k: int) -> tuple[Array, Array]:
        """Over the first k columns of int32 (n, >= k) lists, two int32 (n,) arrays.

        How many lists hold each point, and the first column in which any does (k if none).
        """

    def keep_neighbors(
        self, neighbors: Neighbors, kept: Array, numbers: Array, k: int
    ) -> Neighbors:
        """The lists of the int32 points ``kept``, each with its first k entries that have a number.

        Entries become their int32 ``numbers``, in which -1 is none. (inf, -1) fills up a list.
        """

    # Graphs

    def gaussian_weights(
        self,
        neighbors: Neighbors,
        k: int,
        reach: Array,
        factor: Array,
        floor: float,
        power: float = 0.0,
    ) -> Array:
        """float32 (n, k): ``max(exp(-r) damping, floor) factor_i factor_j``, from k columns.

        r is ``squared_ij / (reach_i reach_j)``, and the damping ``3 / (2 + r^power)``, or
        `LEAST_DAMPING` if that is more. ``reach`` and ``factor`` are positive float64 (n,), and
        ``floor`` is at least 1e-30. An entry with index -1 gets 0.
        """

    def symmetrize(self, indices: Array, weights: Array, one_way: float) -> Graph:
        """The graph of directed lists: int32 (n, >= k) ``indices`` and real (n, k) ``weights``.

        An entry with index -1 is absent. A pair listed both ways gets the mean of its weights, a
        pair listed one way ``one_way`` times its weight; edges of weight 0 are left out.
        """

    def is_symmetric(self, graph: Graph) -> bool:
        """Whether any square CSR matrix of float32 with no repeated entries equals its transpose.

        It compares sums of 64-bit hashes of the entries above and below the diagonal, and so
        says yes wrongly once in some 2^64 matrices.
        """

    def components(self, graph: Graph) -> Array:
        """int32 (n,): the least vertex of each vertex's connected component."""

    def aggregate(self, graph: Graph, alone: Array, strength: float) -> Array:
        """int32 (n,): the root of each vertex's aggregate; a root is its own root.

        An edge is strong for a vertex when it has at least ``strength`` times its greatest weight.
        Roots are picked so that few have a strong edge to another root; every other vertex joins
        the root to which it has its heaviest strong edge; then a root that nobody joined moves to
        the aggregate of its heaviest strong neighbour that is in an aggregate of two or more.
        Vertices marked in the bool array ``alone`` are always roots and never move.
        """

    def contract(
        self, graph: Graph, labels: Array, n_groups: int, counts: Array | None = None
    ) -> Contraction:
        """Merge vertices by label, summing in float64. A vertex labelled -1 is dropped.

        ``counts`` is float64 per edge, 1 if None. Groups may be empty or very large.
        """

    def move_vertices(
        self,
        graph: Graph,
        labels: Array,
        n_groups: int,
        volumes: Array,
        penalty: float,
        sweeps: int,
        fences: Array | None = None,
        awake: Array | None = None,
    ) -> Array:
        """The labels (0 to ``n_groups - 1``) after each vertex has had ``sweeps`` turns to move.

        Vertex i takes the neighbour's label c with the greatest ``w(i, c) - penalty v_i V_c``, the
        least of equals, if that beats its own. v are the int64 ``volumes``, and V_c is their sum
        over c without i. The weights are float32. A sweep has `MOVE_PHASES` steps. In step s,
        counted over all sweeps, vertex ``4 r + (h + s) % 4`` of each run r moves, all at once,
        where h is the upper half of the uint32 ``2654435761 (r + 40503 (s // 4))``.

        With ``fences`` (int32, equal within a label), only neighbours with a vertex's own fence
        count. With ``awake`` (bool), only those vertices have a first turn, and a later one goes
        to the vertices that moved in the sweep before, and to their neighbours.
        """

    def row_sums(self, indptr: Array, values: Array) -> Array:
        """float64 (n,): the sum of real per-edge ``values`` over each CSR row."""

    def row_argmax(self, indptr: Array, values: Array) -> Array:
        """int64 (n,): the offset of each CSR row's first greatest real value; -1 if it is empty."""

    def inner_weights(self, graph: Graph, labels: Array) -> Array:
        """float64 (n,): each vertex's weight to vertices with its own label."""

    # Blocks of vectors: real (n, b)

    def laplacian_step(
        self,
        graph: Graph,
        x: Array,
        scale: Array,
        gain: float = 1.0,
        keep: float = 0.0,
        rhs: Array | None = None,
    ) -> Array:
        """``keep x_i + gain scale_i (sum_j w_ij (x_i - x_j) - rhs_i)``, in the dtype of ``x``.

        ``scale`` (n,) and ``rhs`` (n, b) have the dtype of ``x``; the weights are float32.
        """

    def gram(self, left: Array, right: Array, weights: Array | None = None) -> np.ndarray:
        """``left' diag(weights) right`` as a float64 host array, for blocks of one dtype.

        ``weights`` (n,) has that dtype too. Short runs of rows may be summed in it.
        """

    def combine(
        self, blocks: list[Array], matrices: list[np.ndarray], weights: Array | None = None
    ) -> Array:
        """``diag(weights) sum(block @ matrix)`` in the blocks' dtype, which ``weights`` has too.

        The matrices are small, float64 and on the host.
        """

    def segment_sums(
        self, values: Array, labels: Array, n_groups: int, weights: Array | None = None
    ) -> Array:
        """float64 (n_groups, b): weighted sums of real (n, b) rows by label; -1 is left out.

        ``weights`` is float64 (n,). There may be two groups or millions.
        """

    def nearest_centre(self, points: Array, centres: Array) -> tuple[Array, Array]:
        """The nearest centre (int32, the first among equals) and its squared distance (float64).

        Both arrays have one dtype. Distances are direct differences, summed in that dtype.
        """
