// The search for many columns, over k-means cells.
// A tensor filter with STAGES takes rows of any width, and one without up to 128 columns.
// variant: REAL=float TENSOR=1 STAGES=4
// variant: REAL=double TENSOR=1 STAGES=4
// variant: REAL=float TENSOR=1 STAGES=2
// variant: REAL=double TENSOR=1 STAGES=2
// variant: REAL=float TENSOR=1 STAGES=1
// variant: REAL=double TENSOR=1 STAGES=1
// variant: REAL=float TENSOR=1 STAGES=0
// variant: REAL=double TENSOR=1 STAGES=0
// variant: REAL=float TENSOR=0 STAGES=0
// variant: REAL=double TENSOR=0 STAGES=0
#if STAGES
#include "wide_filter.cuh"
typedef WideFilter Filter;
#elif TENSOR
#include "tensor_filter.cuh"
typedef TensorFilter Filter;
#else
#include "plain_filter.cuh"
typedef PlainFilter Filter;
#endif

// Who takes a tile of queries next.
enum Turn { TENSOR_TURN, PLAIN_TURN, FINISHED };

constexpr int PENDING = 24;  // hits that a query collects before the block ranks them

// The cells that one query cell may visit, step by step: the `listed` nearest by their centres,
// then the others in storage order, so that blocks that run together read the same points.
struct Route {
    const int* starts;
    const int* nearest;         // of the query cell, like the next two
    const double* separations;  // squared distances between centres
    const REAL* query_margins;
    const REAL* margins;  // of each cell towards the query cell, n_cells apart
    int n_cells, listed, d;

    __device__ __forceinline__ int steps() const {
        return listed < n_cells ? listed + n_cells : n_cells;
    }

    // The points of a step, or none if they are all farther than `worst` from every query.
    __device__ __forceinline__ Span visit(int step, double worst) const {
        const int cell = step < listed ? nearest[step] : step - listed;
        const double separation = separations[cell];
        if (step >= listed) {
            const int last = nearest[listed - 1];
            const double edge = separations[last];
            if (separation < edge || (separation == edge && cell <= last)) return {0, 0};
        }
        const double margin = (double)margins[(long long)cell * n_cells] + query_margins[cell];
        const double tiny = d * 0x1p-1000, slack = 1 + (d + 8.0) * 0x1p-50;
        const double needed = 2 * sqrt(separation + tiny) * sqrt(worst + tiny) * slack;
        if (margin > needed * (LIFT * LIFT)) return {0, 0};
        return {starts[cell], starts[cell + 1] - starts[cell]};
    }
};

// Cuts the spans that the lanes hold into tiles, joining spans that are adjacent in memory.
struct Tiler {
    Span own;
    unsigned lanes;
    Span rest;

    __device__ __forceinline__ Span next() {
        while (lanes && rest.count < TILE_POINTS) {
            const int lane = __ffs(lanes) - 1, first = __shfl_sync(WHOLE_WARP, own.first, lane);
            if (rest.count == 0) rest.first = first;
            if (first != rest.first + rest.count) break;
            rest.count += __shfl_sync(WHOLE_WARP, own.count, lane);
            lanes &= lanes - 1;
        }
        const Span tile = {rest.first, min(rest.count, TILE_POINTS)};
        rest = {rest.first + tile.count, rest.count - tile.count};
        return tile;
    }
};

// One thread's query. Its hits wait in shared memory, so that many lanes rank theirs at once.
struct Query {
    const REAL* row;
    const REAL* points;
    int d;
    Sight sight;
    Heap<1> heap;
    int* pending;  // TILE_QUERIES apart
    int count;
    unsigned ranked;

    // Returns the hits for which there was no room.
    __device__ __forceinline__ Bits collect(Bits hits, int first) {
        for (; hits && count < PENDING; hits &= hits - 1) {
            const int position = first + __ffsll((long long)hits) - 1;
            if (sight.sees(position) && heap.admits(0, position)) {
                pending[count++ * TILE_QUERIES] = position;
            }
        }
        return hits;
    }

    // The whole warp ranks the hits of one lane.
    __device__ __forceinline__ void rank_for(int owner) {
        const int lane = threadIdx.x % 32;
        const REAL* owners_row = (const REAL*)__shfl_sync(WHOLE_WARP, (Bits)row, owner);
        const double worst = __shfl_sync(WHOLE_WARP, heap.worst, owner);
        const int worst_position = __shfl_sync(WHOLE_WARP, heap.worst_position, owner);
        bool offering = lane < __shfl_sync(WHOLE_WARP, count, owner);
        double distance = 0;
        if (offering) {
            const int position = pending[lane * TILE_QUERIES + owner - lane];
            distance = exact_distance(owners_row, points + (long long)position * d, d);
            offering = heap.precedes(distance, position, worst, worst_position);
        }
        for (unsigned lanes = __ballot_sync(WHOLE_WARP, offering); lanes; lanes &= lanes - 1) {
            const int source = __ffs(lanes) - 1;
            const double offered = __shfl_sync(WHOLE_WARP, distance, source);
            if (lane == owner) heap.offer(offered, pending[source * TILE_QUERIES]);
        }
        if (lane == owner) count = 0;
    }

    // A few lanes with many hits, such as a far outlier's, would keep the others waiting.
    __device__ __forceinline__ void rank() {
        ranked += count;
        unsigned laden = __ballot_sync(WHOLE_WARP, count > PENDING / 2);
        if (laden && __popc(laden) <= 4) {
            __syncwarp();
            for (; laden; laden &= laden - 1) rank_for(__ffs(laden) - 1);
            __syncwarp();
        }
        for (int i = 0; i < count; ++i) {
            const int position = pending[i * TILE_QUERIES];
            heap.offer(exact_distance(row, points + (long long)position * d, d), position);
        }
        count = 0;
    }
};

// The caller keeps two calls apart by a barrier.
__device__ __forceinline__ double block_worst(double worst) {
    __shared__ double of_warp[TILE_QUERIES / 32];
    for (int step = 16; step; step /= 2) {
        worst = fmax(worst, __shfl_xor_sync(WHOLE_WARP, worst, step));
    }
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = worst;
    __syncthreads();
    return fmax(fmax(of_warp[0], of_warp[1]), fmax(of_warp[2], of_warp[3]));
}

// One block takes up to 128 queries of one cell along its route, a query to a thread, with the
// heaps in the output rows. It stops after about `budget` points, or when the tensor filter is too
// blunt for its queries, and leaves in `steps` and `turns` where to go on and who is to.
// `queries` are in cell order, and `query_order` gives their output rows; without it they are the
// points themselves. The last six arguments serve the tensor filter alone.
extern "C" __global__ void __launch_bounds__(128, 2)
    cell_search(const REAL* points, const int* order, const int* starts, int n_cells, int d,
                const int* nearest, int listed, const double* separations, const REAL* margins,
                const REAL* queries, const int* query_order, const int* query_starts,
                const REAL* query_margins, const int* tile_ends, const int* groups, const int* runs,
                const int* query_groups, int k, double* squared, int* indices,
                unsigned long long* pairs, int first_tile, long long budget, int* steps,
                int* turns, const unsigned* point_words, const float* point_biases,
                const unsigned* query_words, const float* query_biases, int chunks, double scale) {
    __shared__ Filter::Shared shared;
    __shared__ int pending[PENDING][TILE_QUERIES];
    const int thread = threadIdx.x, lane = thread % 32, tile_number = first_tile + blockIdx.x;
    const int cell =
        partition_point(0, n_cells, [&](int c) { return tile_ends[c] <= tile_number; });
    Turn turn = TENSOR ? TENSOR_TURN : PLAIN_TURN;
    if (turns[blockIdx.x] != turn) return;

    const int earlier_tiles = tile_number - (cell ? tile_ends[cell - 1] : 0);
    const int first = query_starts[cell] + earlier_tiles * TILE_QUERIES;
    const Span span = {first, min(query_starts[cell + 1] - first, TILE_QUERIES)};
    const bool active = thread < span.count;
    const long long slot = span.row(thread), row = query_order ? query_order[slot] : slot;
    const Sight sight = sight_of(groups, runs, query_groups, row, !query_order);
    const bool one_group =
        groups && !__syncthreads_or(sight.group != query_groups[query_order[first]]);
    const long long table = (long long)cell * n_cells;
    const Route route = {starts, nearest + table, separations + table, query_margins + table,
                         margins + cell, n_cells, listed, d};
    const Heap<1> heap = {squared + row * k, indices + row * k, order, k};
    Query query = {queries + slot * d, points, d, sight, heap, &pending[0][thread]};
#if TENSOR
    Filter filter = {{{(const uint4*)query_words, query_biases},
                      {(const uint4*)point_words, point_biases}, span, chunks, scale},
                     shared};
#else
    Filter filter = {shared, queries, points, span, d};
#endif
    if (active) query.heap.read_root();
    filter.set_worst(query.heap.worst);
    int step = steps[blockIdx.x], scanned = 0, rounds = 0;
    double worst = block_worst(query.heap.worst);

    while (scanned < budget) {
        if (step == route.steps()) {
            turn = FINISHED;
            break;
        }
        // Short rounds come first, while the worst distance still falls fast.
        const int end = min(step == 0 ? 1 : step < 8 ? 8 : step + 32 - step % 32, route.steps());
        Span own = {0, 0};
        if (step + lane < end) own = route.visit(step + lane, worst);
        if (own.count && one_group && sight.sees_none(own.first, own.first + own.count - 1)) {
            own.count = 0;
        }
        step = end;
        Tiler tiler = {own, __ballot_sync(WHOLE_WARP, own.count > 0), {0, 0}};
        Span tile = tiler.next();
        if (!tile.count) continue;
        filter.begin(tile);
        ++rounds;
        const bool settle = worst == positive_infinity() || (rounds & (rounds - 1)) == 0;
        while (tile.count) {
            const Span next = tiler.next();
            Bits hits = filter.hits(tile, next) & (active ? ~0ULL >> (64 - tile.count) : 0);
            for (;;) {
                hits = query.collect(hits, tile.first);
                if (!__syncthreads_or(hits || (settle && !next.count && query.count))) break;
                query.rank();
                filter.set_worst(query.heap.worst);
            }
            scanned += tile.count;
            tile = next;
        }
        worst = block_worst(query.heap.worst);
        // Ranking one point in 16 costs more than the plain filter does. Any filter passes about
        // k log(n / k) points; less patience is due where the bound is known to be wide.
        const int patience = 128 + (filter.is_blunt(query.heap.worst) ? 4 : 32) * k;
        if (TENSOR && __syncthreads_or(query.ranked > patience + scanned / 16)) {
            turn = PLAIN_TURN;
            break;
        }
    }
    query.rank();
    if (active && turn == FINISHED) query.heap.drain(query.heap.squared, query.heap.positions);
    if (active) tally(pairs, scanned, query.ranked);
    if (thread == 0) {
        steps[blockIdx.x] = step;
        turns[blockIdx.x] = turn;
    }
}
