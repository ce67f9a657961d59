// variant: REAL=float
// variant: REAL=double
//
// Only edges from a lower group to a higher one ("upward") are sorted and summed. The rest are
// their mirror images, which halves the work and makes the result symmetric to the last bit.
#include "row_reduce.cuh"

struct Tally {
    double inner_weight, inner_count;
    int upward;
    __device__ static Tally none() { return {0.0, 0.0, 0}; }
    __device__ void merge(const Tally& other) {
        inner_weight += other.inner_weight;
        inner_count += other.inner_count;
        upward += other.upward;
    }
};

// A block writes, for each of BLOCK_ROWS vertices, the (weight, count) that stays in its group,
// and its number of upward edges. With no least number of blocks, sm_120 spills to fit six.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, 4)
tally_edges(const long long* __restrict__ indptr, long long n, const int* __restrict__ indices,
            const REAL* __restrict__ weights, const double* __restrict__ counts,
            const int* __restrict__ labels, double* __restrict__ inner, int* __restrict__ upward) {
    reduce_rows<Tally>(
        indptr, n,
        [=](long long row, long long edge) {
            const int own = labels[row], other = labels[indices[edge]];
            const double weight = weights[edge], count = counts ? counts[edge] : 1.0;
            if (other == own) return Tally{weight, count, 0};
            return Tally{0.0, 0.0, own >= 0 && other > own};
        },
        [=](long long row, Tally tally) {
            inner[2 * row] = tally.inner_weight;
            inner[2 * row + 1] = tally.inner_count;
            upward[row] = tally.upward;
        });
}

// A block lists the upward edges of one vertex per warp, from the vertices [first, stop), as a key
// (lower group, higher group) and a (weight, count). `offsets` is the running count of such edges.
extern "C" __global__ void
list_upward_edges(const long long* __restrict__ indptr, const int* __restrict__ indices,
                  const REAL* __restrict__ weights, const double* __restrict__ counts,
                  const int* __restrict__ labels, const long long* __restrict__ offsets,
                  long long* __restrict__ keys, double* __restrict__ values, long long first,
                  long long stop) {
    const long long row = first + thread_number() / 32;
    const int lane = threadIdx.x % 32;
    if (row >= stop || offsets[row] == offsets[row + 1]) return;
    const int own = labels[row];
    const long long end = indptr[row + 1];
    long long next = offsets[row] - offsets[first];
    for (long long begin = indptr[row]; begin < end; begin += 32) {
        const long long edge = begin + lane;
        const int other = edge < end ? labels[indices[edge]] : -1;
        const unsigned upward = __ballot_sync(WHOLE_WARP, other > own);
        if (other > own) {
            const long long place = next + __popc(upward & ((1u << lane) - 1));
            keys[place] = (long long)own << 32 | other;
            values[2 * place] = weights[edge];
            values[2 * place + 1] = counts ? counts[edge] : 1.0;
        }
        next += __popc(upward);
    }
}

// A block marks, for one sorted position per thread, whether the next key is another.
extern "C" __global__ void
mark_last_keys(const long long* __restrict__ keys, const long long* __restrict__ order,
               bool* __restrict__ is_last, long long n_keys) {
    const long long i = thread_number();
    if (i + 1 < n_keys) is_last[i] = keys[order[i]] != keys[order[i + 1]];
}

// A block writes the key of one sorted position per thread to its rank among the distinct keys.
extern "C" __global__ void
gather_keys(const long long* __restrict__ keys, const long long* __restrict__ order,
            const int* __restrict__ ranks, long long* __restrict__ distinct, long long n_keys) {
    const long long i = thread_number();
    if (i < n_keys && (i == 0 || ranks[i - 1] != ranks[i])) distinct[ranks[i]] = keys[order[i]];
}

// A block finds, for one group per thread, how many summed edges leave earlier groups, and how
// many reach them: its row starts at the sum. `keys` rises; `by_higher` orders it by the higher
// group.
extern "C" __global__ void
count_earlier_edges(const long long* __restrict__ keys, const long long* __restrict__ by_higher,
                    long long* __restrict__ leaving, long long* __restrict__ reaching,
                    long long* __restrict__ indptr, long long n_keys, long long n_groups) {
    const long long group = thread_number();
    if (group > n_groups) return;
    leaving[group] =
        partition_point(0LL, n_keys, [=](long long i) { return keys[i] >> 32 < group; });
    reaching[group] = partition_point(
        0LL, n_keys, [=](long long i) { return (keys[by_higher[i]] & 0xffffffffLL) < group; });
    indptr[group] = leaving[group] + reaching[group];
}

// A block writes one upward edge and one mirror image per thread, so that every row is sorted.
extern "C" __global__ void
place_edges(const long long* __restrict__ keys, const long long* __restrict__ by_higher,
            const double* __restrict__ values, const long long* __restrict__ leaving,
            const long long* __restrict__ reaching, int* __restrict__ indices,
            REAL* __restrict__ weights, double* __restrict__ counts, long long n_keys) {
    const long long rank = thread_number();
    if (rank >= n_keys) return;
    const auto write = [=](long long place, long long other, long long key) {
        indices[place] = (int)other;
        weights[place] = (REAL)values[2 * key];
        counts[place] = values[2 * key + 1];
    };
    write(rank + reaching[(keys[rank] >> 32) + 1], keys[rank] & 0xffffffffLL, rank);
    const long long mirrored = by_higher[rank];
    write(rank + leaving[keys[mirrored] & 0xffffffffLL], keys[mirrored] >> 32, mirrored);
}
