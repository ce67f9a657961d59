// Passes over flat arrays, an item to a thread.
#include "common.cuh"
#include "ptx.cuh"

extern "C" __global__ void
widen_values(const float* __restrict__ values, double* __restrict__ out, long long n) {
    const long long i = thread_number();
    if (i < n) out[i] = widen(values[i]);
}

// The lanes of a warp that hold one label add to its count once.
extern "C" __global__ void count_labels(const int* __restrict__ labels, int* counts, long long n) {
    const long long i = thread_number();
    const int label = i < n ? labels[i] : -1;
    const unsigned peers = __match_any_sync(WHOLE_WARP, label);
    if (label >= 0 && threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(counts + label, __popc(peers));
}
