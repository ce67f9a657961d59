// The search over CSR rows. A query reads the postings of its rarer columns, and bounds what the
// frequent ones can add. backends/postings.py describes the index.
#define REAL double
#include "selection.cuh"

constexpr int WINDOW = 2048;
constexpr int LEVELS = 7;

struct SparseRow {
    const int* columns;
    const double* values;
    int count;
};

__device__ __forceinline__ SparseRow sparse_row(const long long* indptr, const int* columns,
                                                const double* values, long long row) {
    return {columns + indptr[row], values + indptr[row], (int)(indptr[row + 1] - indptr[row])};
}

// The same bits as `exact_distance` gives the dense rows.
__device__ double sparse_distance(SparseRow a, SparseRow b) {
    double sum = 0;
    for (int i = 0, j = 0; i < a.count || j < b.count;) {
        const int in_a = i < a.count ? a.columns[i] : LAST_RANK;
        const int in_b = j < b.count ? b.columns[j] : LAST_RANK;
        const double x = in_a <= in_b ? a.values[i++] : 0.0;
        const double y = in_b <= in_a ? b.values[j++] : 0.0;
        sum = add_square(sum, x - y);
    }
    return sum;
}

// Each lane names `count` postings from `from` on, and their factor. The warp adds the products to
// `dots`, 32 at a time whichever lanes they come from. Gives this lane's marks: bit g is set if it
// added to a slot from 32 g to 32 g + 31.
__device__ __forceinline__ Bits add_postings(double* dots, const int* slots, const double* posted,
                                             long long from, int count, double factor) {
    const int lane = threadIdx.x;
    int end = count;
#pragma unroll
    for (int by = 1; by < 32; by *= 2) {
        const int before = __shfl_up_sync(WHOLE_WARP, end, by);
        end += lane >= by ? before : 0;
    }
    Bits marks = 0;
    for (int total = __shfl_sync(WHOLE_WARP, end, 31), base = 0; base < total; base += 32) {
        const int own = min(base + lane, total - 1);
        int owner = 0;
#pragma unroll
        for (int step = 16; step; step /= 2)
            owner += __shfl_sync(WHOLE_WARP, end, owner + step - 1) <= own ? step : 0;
        const long long at = __shfl_sync(WHOLE_WARP, from + count - end, owner) + own;
        const double product = __shfl_sync(WHOLE_WARP, factor, owner) * posted[at];
        const int slot = slots[at] % WINDOW;
        marks |= 1ULL << slot / 32;
        // Lanes with one slot take turns.
        int turn = __popc(__match_any_sync(WHOLE_WARP, slot) & ((1u << lane) - 1));
        for (turn = base + lane < total ? turn : -1; __any_sync(WHOLE_WARP, turn >= 0); --turn) {
            if (turn == 0) dots[slot] += product;
            __syncwarp();
        }
    }
    return marks;
}

// One block is a warp that takes one query, with its heap in its output row. Window by window it
// sums twice the dot products in shared memory, and ranks the points that they cannot rule out.
extern "C" __global__ void __launch_bounds__(32)
    sparse_search(const long long* indptr, const int* columns, const double* values,
                  const int* order, int n, const long long* starts, const int* slots,
                  const double* posted, const int* levels, const int* positions,
                  const double* squares, const double* heads, const double* least_squares,
                  const double* longest_heads, double skipped_share, double error,
                  const long long* query_indptr,
                  const int* query_columns, const double* query_values, bool are_points,
                  int first_query, const int* groups, const int* query_groups, int k,
                  double* squared, int* indices, unsigned long long* pairs) {
    __shared__ double dots[WINDOW];
    const int lane = threadIdx.x, n_windows = (n - 1) / WINDOW + 1;
    const long long row = first_query + blockIdx.x;
    const SparseRow query = sparse_row(query_indptr, query_columns, query_values, row);
    const Sight sight = sight_of(groups, nullptr, query_groups, row, are_points);
    // Lane l has twice the length of the query's head at level l.
    double head = 0;
    for (int i = 0; i < query.count; ++i)
        if (levels[query.columns[i]] <= lane) head = add_square(head, query.values[i]);
    const double square = __shfl_sync(WHOLE_WARP, head, LEVELS);
    head = 2 * (sqrt(head) + 1e-150);
    const double shrink = 1 - error, floor = 1e-300;

    for (int slot = lane; slot < WINDOW; slot += 32) dots[slot] = 0;
    Heap<1> heap = {squared + row * k, indices + row * k, order, k};
    heap.read_root();
    Bits filtered = 0, ranked = 0;
    for (int window = 0; window < n_windows; ++window) {
        const int first = window * WINDOW, count = min(n - first, WINDOW);
        // Twice a neighbour's dot product is at least this.
        const double needed = shrink * (square + least_squares[window]) - floor - heap.worst;
        const double most = head * longest_heads[min(lane, LEVELS - 1) * n_windows + window];
        const bool skips = lane && lane < LEVELS && most < skipped_share * needed;
        const int level = __popc(__ballot_sync(WHOLE_WARP, skips));
        const double cut = needed - __shfl_sync(WHOLE_WARP, most, level);
        const double own_head = __shfl_sync(WHOLE_WARP, head, level);
        Bits marks = cut > 0 ? 0 : ~0ULL;  // whether points outside the postings may be near
        __syncwarp();
        for (int base = 0; base < query.count; base += 32) {
            const int entry = min(base + lane, query.count - 1), column = query.columns[entry];
            long long from = 0, to = 0;
            if (base + lane < query.count && levels[column] > level) {
                const long long end = starts[column + 1];
                from = partition_point(starts[column], end,
                                       [&](long long i) { return slots[i] < first; });
                to = partition_point(from, lesser(from + WINDOW, end),
                                     [&](long long i) { return slots[i] - first < WINDOW; });
            }
            marks |= add_postings(dots, slots, posted, from, to - from, 2 * query.values[entry]);
        }
#pragma unroll
        for (int by = 16; by; by /= 2) marks |= __shfl_xor_sync(WHOLE_WARP, marks, by);
        for (; marks; marks &= marks - 1) {
            const int own = 32 * (__ffsll(marks) - 1) + lane;
            const double dot = dots[own];
            dots[own] = 0;
            filtered += own < count;
            bool offering = own < count && !(cut > 0 && dot < cut);
            int position = -1;
            double distance = 0;
            if (offering) {
                const long long slot = first + own;
                const double lower = shrink * (square + squares[slot]) - floor - dot -
                                     own_head * heads[(long long)level * n + slot];
                position = positions[slot];
                const bool is_far = lower > heap.worst && lower < positive_infinity();
                offering = !is_far && sight.sees(position);
            }
            if (offering) {
                distance = sparse_distance(query, sparse_row(indptr, columns, values, position));
                offering = heap.admits(distance, position);
                ++ranked;
            }
            offer_in_turn(heap, __ballot_sync(WHOLE_WARP, offering), distance, position);
        }
    }
    __syncwarp();
    if (lane == 0) heap.drain(heap.squared, heap.positions);
    tally(pairs, filtered, ranked);
}
