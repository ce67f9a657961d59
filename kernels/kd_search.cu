// The search for few columns, over the tree of kd_cells.cu. Rows are padded with 0 to WIDTH.
// Most cards are slow in float64, so float32 decides whatever its error bound lets it.
// variant: REAL=float WIDTH=2
// variant: REAL=float WIDTH=3
// variant: REAL=float WIDTH=4
// variant: REAL=float WIDTH=8
// variant: REAL=double WIDTH=2
// variant: REAL=double WIDTH=3
// variant: REAL=double WIDTH=4
// variant: REAL=double WIDTH=8
#include "selection.cuh"
#include "shared_memory.cuh"

constexpr int LEAF = 32;
constexpr int QUEUE = 4;  // leaves whose hits a lane may have waiting

struct alignas(2 * sizeof(REAL)) Range {
    REAL low, high;
};

struct Tree {
    const REAL* points;
    const Range* boxes;
    const int* ranks;
    int n, d, depth;

    __device__ __forceinline__ REAL value(const REAL* row, int column) const {
        return column < (WIDTH == 8 ? 5 : WIDTH == 2 ? 1 : WIDTH) || column < d ? row[column] : 0;
    }
};

// The slots of one leaf that passed the filter.
struct alignas(8) Hits {
    int first;
    unsigned slots;
};

struct alignas(16) Scratch {
    float leaf[LEAF][WIDTH];
    Hits queue[QUEUE][LEAF];
    double origin[WIDTH];
};

template <int STRIDE>
struct Walker {
    Tree tree;
    Scratch& scratch;
    Sight sight;
    Heap<STRIDE> heap;
    bool active;
    REAL own[WIDTH];
    double exact[WIDTH];
    float rough[WIDTH], blur;
    float leaf_limit;  // of the rough distance of a point within the worst distance
    REAL inside, outside;  // a box's gap under the first is within it, and over the second beyond
    Hits hits;             // being ranked
    unsigned queued, taken;
    Bits filtered, ranked;

    // float64 rows are rounded about the warp's first query, where their neighbours are.
    __device__ __forceinline__ float roughly(REAL value, int column) const {
        if (IS_SINGLE) return lifted((float)value);
        return (float)((value - scratch.origin[column]) * SINGLE_LIFT);
    }

    __device__ __forceinline__ void set_limits() {
        constexpr float SLACK = (WIDTH + 8) * 0x1p-22f, FLOOR = WIDTH * 0x1p-120f;
        const float below = __double2float_rd(heap.worst * (SINGLE_LIFT * SINGLE_LIFT));
        leaf_limit = below * (1 + 2 * SLACK) + 2 * FLOOR;
        if (IS_SINGLE) {
            inside = fminf(below, 0x1p127f) * (1 - SLACK) - FLOOR, outside = leaf_limit;
        } else {
            const float radius = sqrtf(leaf_limit) + blur;
            leaf_limit = radius * radius * (1 + SLACK);
            inside = outside = heap.worst;
        }
    }

    // Rounding is monotonic, so no point in the box has an exact distance below this.
    __device__ __forceinline__ double exact_gap(int node) const {
        double sum = 0;
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) {
            const Range range = tree.boxes[(long long)node * WIDTH + c];
            const double x = exact[c], low = widen(range.low), high = widen(range.high);
            const double difference = x - (x < low ? low : x > high ? high : x);
            sum = c ? add_square(sum, difference) : __dmul_rn(difference, difference);
        }
        return sum;
    }

    __device__ __forceinline__ REAL gap(int node) const {
        if (!IS_SINGLE) return exact_gap(node);
        float sum = 0;
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) {
            const Range range = tree.boxes[(long long)node * WIDTH + c];
            const float apart = lifted(fmaxf(fmaxf(range.low - own[c], own[c] - range.high), 0));
            sum += apart * apart;
        }
        return sum;
    }

    // The test on ranks keeps masses of equal distances from being searched in full.
    __device__ __forceinline__ bool wants(int node, REAL gap) const {
        if (!active || gap > outside) return false;
        if (!(gap < inside)) {
            const Key key = key_of(IS_SINGLE ? exact_gap(node) : gap), worst = key_of(heap.worst);
            if (key > worst) return false;
            if (key == worst && tree.ranks[node] >= heap.rank(heap.worst_position)) return false;
        }
        if (!sight.groups) return true;
        const int height = tree.depth - (31 - __clz(node));
        const unsigned first = ((node << height) - (1 << tree.depth)) * LEAF;
        const unsigned end = min(first + ((unsigned)LEAF << height), (unsigned)tree.n);
        return first < end && !sight.sees_none(first, end - 1);
    }

    // For two children whose gaps in REAL are equal, perhaps by underflow or overflow.
    __device__ __forceinline__ bool left_comes_first(int left) const {
        if (IS_SINGLE) {
            const Key left_gap = key_of(exact_gap(left)), right_gap = key_of(exact_gap(left + 1));
            if (left_gap != right_gap) return left_gap < right_gap;
        }
        return tree.ranks[left] < tree.ranks[left + 1];
    }

    __device__ __forceinline__ void scan(int first, bool wanted) {
        const int lane = threadIdx.x, count = min(tree.n - first, LEAF);
        const REAL* row = tree.points + (long long)(first + min(lane, count - 1)) * tree.d;
        __syncwarp();
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) scratch.leaf[lane][c] = roughly(tree.value(row, c), c);
        __syncwarp();
        if (active) filtered += count;  // the warp pays for every lane
        if (!wanted) return;
        unsigned slots = 0;
#pragma unroll
        for (int slot = 0; slot < LEAF; ++slot) {
            float sum = 0;
#pragma unroll
            for (int c = 0; c < WIDTH; ++c) {
                const float difference = rough[c] - scratch.leaf[slot][c];
                sum += difference * difference;
            }
            if (!(sum > leaf_limit)) slots |= 1u << slot;
        }
        slots &= WHOLE_WARP >> (LEAF - count);
        ranked += __popc(slots);
        if (slots) scratch.queue[queued++ % QUEUE][lane] = {first, slots};
    }

    // A leaf is near only some of the queries, so ranking its hits at once would idle most lanes.
    // This ranks while `crowd` lanes have hits waiting, or one has no room for more.
    __device__ __forceinline__ void rank(int crowd) {
        for (bool changed = false;; changed = true) {
            if (!hits.slots && taken != queued) hits = scratch.queue[taken++ % QUEUE][threadIdx.x];
            if (__popc(__ballot_sync(WHOLE_WARP, hits.slots)) < crowd &&
                !__any_sync(WHOLE_WARP, queued - taken == QUEUE)) {
                if (changed) set_limits();
                return;
            }
            if (!hits.slots) continue;
            const int position = hits.first + __ffs(hits.slots) - 1;
            hits.slots &= hits.slots - 1;
            const REAL* row = tree.points + (long long)position * tree.d;
            double sum = 0;
#pragma unroll
            for (int c = 0; c < WIDTH; ++c) {
                const double difference = exact[c] - widen(tree.value(row, c));
                sum = c ? add_square(sum, difference) : __dmul_rn(difference, difference);
            }
            if (sight.sees(position)) heap.offer(sum, position);
        }
    }

    // Depth first, into the child that most of the lanes still in play are nearer to.
    // Lane i holds entry i of the warp's stack.
    __device__ __forceinline__ void walk() {
        const int lane = threadIdx.x, leaves = 1 << tree.depth;
        const int crowd = (__popc(__ballot_sync(WHOLE_WARP, active)) + 1) / 2;
        int entry = 1;
        for (int top = 1; top;) {
            int node = __shfl_sync(WHOLE_WARP, entry, --top);
            bool wanted = wants(node, gap(node));
            bool visit = __any_sync(WHOLE_WARP, wanted);
            while (visit && node < leaves) {
                const int left = 2 * node, right = left + 1;
                const REAL left_gap = gap(left), right_gap = gap(right);
                const bool for_left = wants(left, left_gap), for_right = wants(right, right_gap);
                bool leftward = left_gap < right_gap;
                if (left_gap == right_gap && for_left && for_right) leftward = left_comes_first(left);
                const unsigned lefts = __ballot_sync(WHOLE_WARP, for_left);
                const unsigned rights = __ballot_sync(WHOLE_WARP, for_right);
                const unsigned votes = lefts & __ballot_sync(WHOLE_WARP, leftward || !for_right);
                const bool go_left = 2 * __popc(votes) >= __popc(lefts | rights);
                node = go_left ? left : right;
                wanted = go_left ? for_left : for_right;
                visit = lefts | rights;
                if (go_left ? rights : lefts) {
                    if (lane == top) entry = node ^ 1;
                    ++top;
                }
            }
            if (visit) scan((node - leaves) * LEAF, wanted);
            rank(top ? crowd : 1);
        }
    }

    __device__ __forceinline__ void run(const REAL* query, double* squared, int* indices,
                                        Bits* pairs) {
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) {
            exact[c] = widen(own[c] = tree.value(query, c));
            if (!IS_SINGLE && threadIdx.x == 0) scratch.origin[c] = exact[c];
        }
        __syncwarp();
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) blur += fabsf(rough[c] = roughly(own[c], c)) * 0x1p-22f;
        if (active) heap.clear();
        set_limits();
        walk();
        if (active) heap.drain(squared, indices);
        tally(pairs, filtered, ranked);
    }
};

// One block is a warp that takes 32 nearby queries through the tree together, a query and its heap
// to a lane. The heaps are in shared memory (12 k bytes a lane) or else in the output rows.
// `query_order` lists the queries leaf by leaf; without it they are the points themselves.
extern "C" __global__ void __launch_bounds__(32, 16)
    kd_search(const REAL* points, const int* order, const REAL* boxes, const int* ranks, int n,
              int d, int depth, const REAL* queries, const int* query_order, int first_query,
              int end_query, const int* groups, const int* runs, const int* query_groups, int k,
              bool heaps_in_shared, double* squared, int* indices, unsigned long long* pairs) {
    __shared__ Scratch scratch;
    DYNAMIC_SHARED(double, heaps);
    const int lane = threadIdx.x, first = first_query + blockIdx.x * LEAF;
    const bool active = lane < end_query - first;
    const int slot = active ? first + lane : first;
    const long long row = query_order ? query_order[slot] : slot;
    const Tree tree = {points, (const Range*)boxes, ranks, n, d, depth};
    const Sight sight = sight_of(groups, runs, query_groups, row, !query_order);
    const REAL* query = queries + row * d;
    squared += row * k;
    indices += row * k;
    if (heaps_in_shared) {
        int* positions = (int*)(heaps + LEAF * k);
        const Heap<LEAF> heap = {heaps + lane, positions + lane, order, k};
        Walker<LEAF>{tree, scratch, sight, heap, active}.run(query, squared, indices, pairs);
    } else {
        const Heap<1> heap = {squared, indices, order, k};
        Walker<1>{tree, scratch, sight, heap, active}.run(query, squared, indices, pairs);
    }
}
