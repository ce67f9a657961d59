// What every search shares: the exact distance, the bound for direct differences in REAL, and
// each query's heap. docs/cuda-search.md proves the bounds.
#pragma once
#include "common.cuh"
#include "ptx.cuh"

typedef unsigned long long Bits;

constexpr int LAST_RANK = 0x7fffffff;

// Never fused, so that every kernel gives a pair the same bits and mirrored pairs tie.
__device__ __forceinline__ double add_square(double sum, double difference) {
    return __dadd_rn(sum, __dmul_rn(difference, difference));
}

// Sixteen bytes of a row, moved by one instruction.
struct alignas(16) Piece {
    static constexpr int SIZE = 16 / sizeof(REAL);
    REAL at[SIZE];
};

__device__ __forceinline__ double exact_distance(const REAL* a, const REAL* b, int d) {
    double sum = 0;
    int column = 0;
    if (is_aligned(a) && is_aligned(b)) {
#pragma unroll 4
        for (; column + Piece::SIZE <= d; column += Piece::SIZE) {
            const Piece x = *(const Piece*)(a + column), y = *(const Piece*)(b + column);
#pragma unroll
            for (int i = 0; i < Piece::SIZE; ++i) {
                sum = add_square(sum, widen(x.at[i]) - widen(y.at[i]));
            }
        }
    }
#pragma unroll 4
    for (; column < d; ++column) sum = add_square(sum, widen(a[column]) - widen(b[column]));
    return sum;
}

// A rough distance is a sum in REAL of the squared differences of rows times LIFT. The lift keeps
// the squares of float32 rows in range when one far outlier has set the scale.
constexpr bool IS_SINGLE = sizeof(REAL) == 4;
constexpr double SINGLE_LIFT = 0x1p50, LIFT = IS_SINGLE ? SINGLE_LIFT : 1.0;

// Never fused into a difference: two equal values that overflow must give a NaN, not an infinity.
__device__ __forceinline__ float lifted(float value) { return __fmul_rn(value, (float)SINGLE_LIFT); }
__device__ __forceinline__ double lifted(double value) { return value; }

__device__ __forceinline__ double rough_slack(int d) {
    return (d + 8.0) * (IS_SINGLE ? 0x1p-22 : 0x1p-50);
}

__device__ __forceinline__ double rough_floor(int d) {
    return d * (IS_SINGLE ? 0x1p-120 : 0x1p-1000);
}

// No pair within the exact distance `squared` has a rough distance above this.
__device__ __forceinline__ REAL rough_limit(double squared, int d) {
    if (rough_slack(d) > 1) return (REAL)positive_infinity();
    return (REAL)(squared * (LIFT * LIFT) * (1 + rough_slack(d)) + rough_floor(d));
}

// Distances are never negative, so they are ordered as their bits are. Most cards compare those
// many times as fast.
typedef long long Key;
__device__ __forceinline__ Key key_of(double distance) { return __double_as_longlong(distance); }

// One thread's k best (distance, position) pairs as a binary heap with the worst at the root.
// Slots are STRIDE items apart. An empty slot is (inf, -1).
template <int STRIDE>
struct Heap {
    double* squared;
    int* positions;
    const int* order;
    int k;
    double worst;
    int worst_position;

    __device__ __forceinline__ int rank(int position) const {
        return position < 0 ? LAST_RANK : order[position];
    }

    __device__ __forceinline__ void put(int slot, double distance, int position) {
        squared[slot * STRIDE] = distance;
        positions[slot * STRIDE] = position;
    }

    __device__ __forceinline__ void read_root() {
        worst = squared[0];
        worst_position = positions[0];
    }

    __device__ __forceinline__ void clear() {
        for (int slot = 0; slot < k; ++slot) put(slot, positive_infinity(), -1);
        read_root();
    }

    __device__ __forceinline__ bool precedes(double a, int at_a, double b, int at_b) const {
        return key_of(a) < key_of(b) || (key_of(a) == key_of(b) && rank(at_a) < rank(at_b));
    }

    __device__ __forceinline__ bool admits(double distance, int position) const {
        return precedes(distance, position, worst, worst_position);
    }

    // Puts a pair in place of the root of the first `size` slots. Ties are rare, so a level tests
    // for all of them with one branch.
    __device__ __forceinline__ void sink(double distance, int position, int size) {
        int slot = 0;
        for (int left = 1; left < size; left = 2 * slot + 1) {
            const int right = min(left + 1, size - 1);
            const double a = squared[left * STRIDE], b = squared[right * STRIDE];
            const int at_a = positions[left * STRIDE], at_b = positions[right * STRIDE];
            bool rightward = key_of(a) < key_of(b);
            const double below = rightward ? b : a;
            bool stays = key_of(below) < key_of(distance);
            if (((key_of(a) == key_of(b)) & (at_a != at_b)) | (key_of(below) == key_of(distance))) {
                rightward = precedes(a, at_a, b, at_b);
                stays = !precedes(distance, position, below, rightward ? at_b : at_a);
            }
            if (stays) break;
            put(slot, below, rightward ? at_b : at_a);
            slot = rightward ? right : left;
        }
        put(slot, distance, position);
    }

    __device__ __forceinline__ void offer(double distance, int position) {
        if (!admits(distance, position)) return;
        sink(distance, position, k);
        read_root();
    }

    // Empties the heap into a rising list, which may be its own storage.
    __device__ __forceinline__ void drain(double* list_squared, int* list_positions) {
        for (int size = k - 1; size >= 0; --size) {
            read_root();
            sink(squared[size * STRIDE], positions[size * STRIDE], size);
            list_squared[size] = worst;
            list_positions[size] = worst_position;
        }
    }
};

// For a heap that a whole warp shares: the lanes in the mask `offering` offer their pairs in turn.
__device__ __forceinline__ void offer_in_turn(Heap<1>& heap, unsigned offering, double distance,
                                              int position) {
    const int lane = threadIdx.x % 32;
    for (; offering; offering &= offering - 1) {
        const int source = __ffs(offering) - 1;
        __syncwarp();
        if (lane == source) heap.offer(distance, position);
        __syncwarp();
        heap.read_root();
    }
}

// Which points one query may see. `runs` numbers the stretches of positions that have one group.
struct Sight {
    const int* groups;
    const int* runs;
    int group;
    int own_position;  // -1 for a query that is not one of the points

    __device__ __forceinline__ bool sees(int position) const {
        return groups ? groups[position] != group : position != own_position;
    }

    __device__ __forceinline__ bool sees_none(int first, int last) const {
        return groups && groups[first] == group && runs[first] == runs[last];
    }
};

__device__ __forceinline__ Sight sight_of(const int* groups, const int* runs,
                                          const int* query_groups, int query, bool is_point) {
    return {groups, runs, groups ? query_groups[query] : 0, is_point ? query : -1};
}

// Adds to the counts of pairs filtered and of pairs ranked, if they are asked for.
__device__ __forceinline__ void tally(Bits* pairs, Bits filtered, Bits ranked) {
    if (!pairs) return;
    atomicAdd(pairs, filtered);
    atomicAdd(pairs + 1, ranked);
}
