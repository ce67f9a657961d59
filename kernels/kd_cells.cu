// A balanced k-d tree with no pointers: leaf j holds the positions from 32 j, node 1 is the root,
// and node i has the children 2 i and 2 i + 1. Every cut is by rank, so no data can unbalance it.
// variant: REAL=float
// variant: REAL=double
#include "selection.cuh"

constexpr int LEAF = 32;
constexpr int THREADS = 256;
constexpr int MAX_COLUMNS = 8;
constexpr int SHARED_ROWS = 1024;

// An integer that rises with the value.
__device__ __forceinline__ Bits ordered_bits(double value) {
    const Bits bits = (Bits)__double_as_longlong(value);
    return bits >> 63 ? ~bits : bits | 1ULL << 63;
}

struct Extents {
    double low[THREADS / MAX_COLUMNS][MAX_COLUMNS], high[THREADS / MAX_COLUMNS][MAX_COLUMNS];

    // The column that is widest over `count` parts, and its range.
    __device__ int widest(int first, int count, int d, double& from, double& to) const {
        int best = 0;
        for (int column = 0; column < d; ++column) {
            double least = positive_infinity(), most = -positive_infinity();
            for (int part = first; part < first + count; ++part) {
                least = fmin(least, low[part][column]);
                most = fmax(most, high[part][column]);
            }
            if (column == 0 || most - least > to - from) {
                best = column;
                from = least;
                to = most;
            }
        }
        return best;
    }
};

// One block picks the column to cut one segment of 2^size_bits positions along, from a sample of
// 256 rows. `ranges` gets that column's sampled range as ordered bits.
extern "C" __global__ void __launch_bounds__(256)
    pick_columns(const REAL* points, const int* order, int n, int d, int size_bits, int* columns,
                 unsigned long long* ranges) {
    __shared__ Extents extents;
    const int part = threadIdx.x / MAX_COLUMNS, column = threadIdx.x % MAX_COLUMNS;
    const long long first = (long long)blockIdx.x << size_bits;
    const Bits size = n - first < 1LL << size_bits ? n - first : 1LL << size_bits;
    double least = positive_infinity(), most = -positive_infinity();
    for (unsigned draw = 8 * part; draw < 8 * part + 8 && column < d; ++draw) {
        // Steps of the golden ratio do not fall in with the period of a lattice.
        const long long row = order[first + (size * (draw * 0x9e3779b9u) >> 32)];
        const double value = widen(points[row * d + column]);
        least = fmin(least, value);
        most = fmax(most, value);
    }
    extents.low[part][column] = least;
    extents.high[part][column] = most;
    __syncthreads();
    if (threadIdx.x == 0) {
        columns[blockIdx.x] = extents.widest(0, THREADS / MAX_COLUMNS, d, least, most);
        ranges[2 * blockIdx.x] = ordered_bits(least);
        ranges[2 * blockIdx.x + 1] = ordered_bits(most);
    }
}

// One block writes sort keys for 256 positions: the segment, then the value in its column.
extern "C" __global__ void __launch_bounds__(256)
    segment_keys(const REAL* points, const int* order, int n, int d, int size_bits,
                 const int* columns, const unsigned long long* ranges, long long* keys) {
    const long long position = thread_number();
    if (position >= n) return;
    const long long segment = position >> size_bits;
    const Bits from = ranges[2 * segment], to = ranges[2 * segment + 1];
    const long long row = order[position];
    const Bits value = ordered_bits(widen(points[row * d + columns[segment]]));
    const int value_bits = 31 + size_bits;
    const int excess = 64 - __clzll((long long)(to - from)) - value_bits;
    const Bits offset = value < from ? 0 : value > to ? to - from : value - from;
    keys[position] = segment << value_bits | (long long)(excess > 0 ? offset >> excess : offset);
}

// Bitonic sort of each run of `size` slots by (key, row), up to slot `count`.
__device__ void sort_runs(double* keys, int* rows, int size, int count) {
    for (int run = 2; run <= size; run *= 2) {
        for (int step = run / 2; step; step /= 2) {
            for (int pair = threadIdx.x; pair < SHARED_ROWS / 2; pair += THREADS) {
                const int a = 2 * pair - (pair & (step - 1));
                const int b = a ^ (step == run / 2 ? run - 1 : step);
                if (b >= count) continue;
                const double key_a = keys[a], key_b = keys[b];
                const int row_a = rows[a], row_b = rows[b];
                if (key_b < key_a || (key_b == key_a && row_b < row_a)) {
                    keys[a] = key_b, keys[b] = key_a;
                    rows[a] = row_b, rows[b] = row_a;
                }
            }
            __syncthreads();
        }
    }
}

// One block halves 1,024 positions of `order` down to leaves, each time along the widest column.
extern "C" __global__ void __launch_bounds__(256)
    split_to_leaves(const REAL* points, int* order, int n, int d) {
    __shared__ Extents extents;
    __shared__ double keys[SHARED_ROWS];
    __shared__ int rows[SHARED_ROWS];
    __shared__ int columns[SHARED_ROWS / LEAF];
    const int thread = threadIdx.x, leaf = thread / MAX_COLUMNS, column = thread % MAX_COLUMNS;
    const int first = blockIdx.x * SHARED_ROWS, count = min(n - first, SHARED_ROWS);
    for (int slot = thread; slot < count; slot += THREADS) rows[slot] = order[first + slot];
    __syncthreads();
    for (int size = SHARED_ROWS; size > LEAF; size /= 2) {
        if (count <= size / 2) continue;
        double least = positive_infinity(), most = -positive_infinity();
        for (int slot = leaf * LEAF; slot < min(count, (leaf + 1) * LEAF) && column < d; ++slot) {
            const double value = widen(points[(long long)rows[slot] * d + column]);
            least = fmin(least, value);
            most = fmax(most, value);
        }
        extents.low[leaf][column] = least;
        extents.high[leaf][column] = most;
        __syncthreads();
        if (thread * size < count) {
            columns[thread] = extents.widest(thread * size / LEAF, size / LEAF, d, least, most);
        }
        __syncthreads();
        for (int slot = thread; slot < count; slot += THREADS) {
            keys[slot] = widen(points[(long long)rows[slot] * d + columns[slot / size]]);
        }
        __syncthreads();
        sort_runs(keys, rows, size, count);
    }
    for (int slot = thread; slot < count; slot += THREADS) order[first + slot] = rows[slot];
}

// One block writes 256 (low, high) ranges of the leaves' boxes, which have `width` >= d columns.
// Leaves past the last point get empty ranges.
extern "C" __global__ void __launch_bounds__(256)
    leaf_boxes(const REAL* points, int n, int d, int width, int leaves, REAL* boxes) {
    const long long item = thread_number();
    const long long leaf = item / width;
    const int column = item % width;
    if (leaf >= leaves) return;
    double least = positive_infinity(), most = -positive_infinity();
    for (long long row = leaf * LEAF; row < n && row < (leaf + 1) * LEAF; ++row) {
        const double value = column < d ? widen(points[row * d + column]) : 0.0;
        least = fmin(least, value);
        most = fmax(most, value);
    }
    REAL* range = boxes + 2 * ((long long)leaves * width + item);
    range[0] = narrow<REAL>(least);
    range[1] = narrow<REAL>(most);
}

__device__ __forceinline__ bool precedes(int a, int b) { return a < b; }
__device__ __forceinline__ bool precedes(REAL a, REAL b) { return widen(a) < widen(b); }

// One block fills the eight levels above 256 of the `nodes` nodes of one level, `items` values to
// a node. Each is the lesser of its children's, but odd ones of a box are the greater.
template <typename Value>
__device__ void fill_parents(Value* tree, int nodes, int items) {
    for (int count = min(nodes, THREADS) / 2; count; count /= 2) {
        nodes /= 2;
        const long long first = nodes + (long long)blockIdx.x * count;
        for (int i = threadIdx.x; i < count * items; i += THREADS) {
            const long long node = first + i / items;
            const int item = i % items;
            const Value left = tree[2 * node * items + item];
            const Value right = tree[(2 * node + 1) * items + item];
            tree[node * items + item] = precedes(left, right) == (item % 2 == 0) ? left : right;
        }
        __syncthreads();
    }
}

// One block merges 256 boxes of a level into their ancestors.
extern "C" __global__ void __launch_bounds__(256) parent_boxes(REAL* tree, int nodes, int items) {
    fill_parents(tree, nodes, items);
}

// One block finds the least tie-breaking rank in each of 256 leaves.
extern "C" __global__ void __launch_bounds__(256)
    leaf_ranks(const int* order, int n, int leaves, int* ranks) {
    const long long leaf = thread_number();
    if (leaf >= leaves) return;
    int least = LAST_RANK;
    for (long long row = leaf * LEAF; row < n && row < (leaf + 1) * LEAF; ++row) {
        least = min(least, order[row]);
    }
    ranks[leaves + leaf] = least;
}

// One block merges 256 least ranks of a level into their ancestors.
extern "C" __global__ void __launch_bounds__(256) parent_ranks(int* tree, int nodes, int items) {
    fill_parents(tree, nodes, items);
}
