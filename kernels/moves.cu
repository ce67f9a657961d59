// Moving vertices to the neighbouring cluster that raises the modularity most.
//
// A vertex's links to each label are summed as integer shares of its degree, and clusters' volumes
// are integers too, so the order in which atomics land changes nothing.
#include "common.cuh"

constexpr int PHASES = 4;          // MOVE_PHASES
constexpr int WARPS = 8;           // in a block
constexpr int SHARED_SLOTS = 256;  // a warp's table; it holds a vertex of up to half as many edges
constexpr int EMPTY = -1;

template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
    for (int span = 16; span > 0; span /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, span);
    return value;
}

// A block copies the label of one vertex per thread, and adds the vertex to its cluster's total. A
// warp's vertices mostly share one. A vertex whose table is too large for shared memory claims a
// place for it, counted in `spilled`.
extern "C" __global__ void
start_moves(const long long* __restrict__ indptr, const int* __restrict__ labels,
            const long long* __restrict__ volumes, int* __restrict__ copied, long long* totals,
            long long* __restrict__ spill_offsets, unsigned long long* spilled, long long n) {
    const long long i = thread_number();
    const int label = labels[lesser(i, n - 1)];
    long long volume = 0;
    if (i < n) {
        copied[i] = label, volume = volumes[i];
        const unsigned long long slots = 2 * (indptr[i + 1] - indptr[i]);
        if (slots > SHARED_SLOTS) spill_offsets[i] = atomicAdd(spilled, 2 * slots);
    }
    if (__all_sync(WHOLE_WARP, label == __shfl_sync(WHOLE_WARP, label, 0))) {
        volume = warp_sum(volume);
        if (threadIdx.x % 32) return;
    }
    atomicAdd(reinterpret_cast<unsigned long long*>(totals + label), (unsigned long long)volume);
}

// An integer that rises with the gain. Most cards compare float64 slowly.
__device__ __forceinline__ long long ordered(double gain) {
    const long long bits = __double_as_longlong(gain);
    return bits < 0 ? -(bits & 0x7fffffffffffffffLL) : bits;
}

struct Vertex {
    long long first, last;  // its edges
    int own, fence;
    double others;  // the volume of the rest of its cluster
    double price;   // per volume of a cluster
};

// The label that the vertex should take, or EMPTY; the same in all lanes. `table` has `slots` keys,
// then as many sums.
__device__ __forceinline__ int best_label(const Vertex& vertex, int* table, unsigned slots,
                                          const int* __restrict__ indices,
                                          const float* __restrict__ weights,
                                          const int* __restrict__ labels,
                                          const int* __restrict__ fences,
                                          const long long* __restrict__ totals) {
    const unsigned lane = threadIdx.x % 32;
    float degree = 0;
    bool at_border = false;
    for (long long e = vertex.first + lane; e < vertex.last; e += 32) {
        degree += weights[e];
        at_border |= labels[indices[e]] != vertex.own;
    }
    if (!__any_sync(WHOLE_WARP, at_border)) return EMPTY;
    // Half of the range is spare, for the rounding of the degree.
    const double unit = 0x1p-30 * warp_sum(degree);
    const double per_unit = unit > 0 ? 1 / unit : 0;
    for (unsigned slot = lane; slot < slots; slot += 32) {
        table[slot] = EMPTY;
        table[slots + slot] = 0;
    }
    __syncwarp();
    int staying = 0;
    for (long long e = vertex.first + lane; e < vertex.last; e += 32) {
        const int other = indices[e], label = labels[other];
        const int share = (int)(weights[e] * per_unit);
        if (label == vertex.own) {
            staying += share;
        } else if (!fences || fences[other] == vertex.fence) {
            unsigned slot = __umulhi(label * 2654435761u, slots);
            for (;;) {
                const int found = atomicCAS(table + slot, EMPTY, label);
                if (found == EMPTY || found == label) break;
                slot = slot + 1 < slots ? slot + 1 : 0;
            }
            atomicAdd(table + slots + slot, share);
        }
    }
    __syncwarp();
    // EMPTY is below every label, so staying wins its ties.
    const volatile int* filled = table;
    long long greatest = ordered(fma(-vertex.price, vertex.others, warp_sum(staying) * unit));
    int best = EMPTY;
    const auto offer = [&](long long gain, int label) {
        if (gain > greatest || (gain == greatest && label < best)) greatest = gain, best = label;
    };
    for (unsigned slot = lane; slot < slots; slot += 32) {
        const int label = filled[slot];
        if (label == EMPTY) continue;
        offer(ordered(fma(-vertex.price, (double)totals[label], filled[slots + slot] * unit)), label);
    }
#pragma unroll
    for (int span = 16; span > 0; span /= 2) {
        const long long gain = __shfl_xor_sync(WHOLE_WARP, greatest, span);
        offer(gain, __shfl_xor_sync(WHOLE_WARP, best, span));
    }
    return best;
}

// A block decides, for one run of PHASES vertices per warp, the move of this step's vertex: (vertex,
// label), or -1 first. Vertex i with too many edges for shared memory has its table in `spill`, from
// `spill_offsets[i]`. With `awake` null, every vertex has its turn.
extern "C" __global__ void __launch_bounds__(32 * WARPS)
choose_moves(const long long* __restrict__ indptr, const int* __restrict__ indices,
             const float* __restrict__ weights, const int* __restrict__ labels,
             const long long* __restrict__ volumes, const long long* __restrict__ totals,
             const int* __restrict__ fences, const bool* __restrict__ awake, volatile bool* woken,
             const long long* __restrict__ spill_offsets, int* spill, int* __restrict__ moves,
             double penalty, int step, long long n) {
    __shared__ int tables[WARPS][2 * SHARED_SLOTS];
    const long long run = thread_number() / 32;
    const int lane = threadIdx.x % 32;
    if (run * PHASES >= n) return;
    const unsigned scrambled = ((unsigned)run + step / PHASES * 40503u) * 2654435761u >> 16;
    const long long i = run * PHASES + (scrambled + step) % PHASES;
    int best = EMPTY;
    if (i < n && (!awake || awake[i])) {
        const int own = labels[i];
        const Vertex vertex{indptr[i], indptr[i + 1], own, fences ? fences[i] : 0,
                            (double)(totals[own] - volumes[i]), penalty * volumes[i]};
        const unsigned slots = 2 * (unsigned)(vertex.last - vertex.first);
        if (slots <= SHARED_SLOTS)
            best = best_label(vertex, tables[threadIdx.x / 32], slots, indices, weights, labels,
                              fences, totals);
        else
            best = best_label(vertex, spill + spill_offsets[i], slots, indices, weights, labels,
                              fences, totals);
        if (best != EMPTY && woken) {
            if (lane == 0) woken[i] = true;
            for (long long e = vertex.first + lane; e < vertex.last; e += 32)
                woken[indices[e]] = true;
        }
    }
    if (lane < 2) moves[2 * run + lane] = lane || best == EMPTY ? best : (int)i;
}

// A block carries out one run's move per thread.
extern "C" __global__ void apply_moves(const int* __restrict__ moves, int* __restrict__ labels,
                                       const long long* __restrict__ volumes, long long* totals,
                                       long long n_runs) {
    const long long run = thread_number();
    if (run >= n_runs || moves[2 * run] < 0) return;
    const int i = moves[2 * run], label = moves[2 * run + 1];
    unsigned long long* sums = reinterpret_cast<unsigned long long*>(totals);
    atomicAdd(sums + labels[i], (unsigned long long)-volumes[i]);
    atomicAdd(sums + label, (unsigned long long)volumes[i]);
    labels[i] = label;
}
