// Passes over the first k columns of neighbour lists whose rows are `stride` apart.
#include "common.cuh"

constexpr int LIST_LANES = 16;

// A block tallies the entries of blockDim.y lists, one per thread.
extern "C" __global__ void
reverse_counts(const int* __restrict__ indices, int* counts, int* first_columns, long long n, int k,
               int stride) {
    const long long row = thread_row();
    const int column = thread_lane();
    if (row >= n || column >= k) return;
    const int point = indices[row * stride + column];
    if (point < 0) return;
    atomicAdd(counts + point, 1);
    atomicMin(first_columns + point, column);
}

// A block fills one list per LIST_LANES threads, from the entries of list `kept[row]` that have a
// number. Threads past the last list stay for the votes.
extern "C" __global__ void
keep_neighbors(const double* __restrict__ squared, const int* __restrict__ indices,
               const int* __restrict__ kept, const int* __restrict__ numbers,
               double* __restrict__ out_squared, int* __restrict__ out_indices, long long n, int k,
               int stride) {
    const long long row = thread_number() / LIST_LANES;
    const int lane = threadIdx.x % LIST_LANES, first_lane = threadIdx.x % 32 - lane;
    const long long source = row < n ? (long long)kept[row] * stride : 0;
    int filled = 0;
    for (int first = 0; first < stride; first += LIST_LANES) {
        const int column = first + lane;
        const int point = row < n && column < stride ? indices[source + column] : -1;
        const int number = point < 0 ? -1 : numbers[point];
        const unsigned votes = __ballot_sync(WHOLE_WARP, number >= 0) >> first_lane;
        const int place = filled + __popc(votes & ((1u << lane) - 1));
        if (number >= 0 && place < k) {
            out_squared[row * k + place] = squared[source + column];
            out_indices[row * k + place] = number;
        }
        filled += __popc(votes & ((1u << LIST_LANES) - 1));
    }
    for (int place = filled + lane; row < n && place < k; place += LIST_LANES) {
        out_squared[row * k + place] = positive_infinity();
        out_indices[row * k + place] = -1;
    }
}

// A block weights the entries of blockDim.y lists, one per thread. An absent entry gets 0.
extern "C" __global__ void
gaussian_weights(const double* __restrict__ squared, const int* __restrict__ indices,
                 const double* __restrict__ reach, const double* __restrict__ factor,
                 float* __restrict__ weights, long long n, int k, int stride, double least,
                 double power, double least_damping) {
    const long long row = thread_row();
    const int column = thread_lane();
    if (row >= n || column >= k) return;
    const int other = indices[row * stride + column];
    const double distance = squared[row * stride + column];
    double weight = 0;
    if (other >= 0) {
        const double ratio = distance / (reach[row] * reach[other]);
        // float32 is enough for the damping, and far quicker on consumer cards.
        const float damping = power > 0 ? 3.0f / (2.0f + powf((float)ratio, (float)power)) : 1.0f;
        weight = fmax(exp(-ratio) * fmax((double)damping, least_damping), least) *
                 (factor[row] * factor[other]);
    }
    weights[row * k + column] = (float)weight;
}
