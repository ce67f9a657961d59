// Passes over flat arrays.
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

extern "C" __global__ void
mark_last_of_runs(const int* __restrict__ labels, bool* __restrict__ last, long long n) {
    const long long i = thread_number();
    if (i < n) last[i] = labels[i] != labels[i + 1];
}

constexpr int SCAN_THREADS = 256, SCAN_ITEMS = 8;  // of a thread, in one round

// The sum of the values of the block's earlier threads, and in `total` that of all.
__device__ __forceinline__ long long sum_before(long long value, long long& total) {
    __shared__ long long of_warp[SCAN_THREADS / 32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    long long sum = value;
    for (int step = 1; step < 32; step *= 2) {
        const long long earlier = __shfl_up_sync(WHOLE_WARP, sum, step);
        if (lane >= step) sum += earlier;
    }
    __syncthreads();
    if (lane == 31) of_warp[warp] = sum;
    __syncthreads();
    total = 0;
    for (int other = 0; other < SCAN_THREADS / 32; ++other) {
        total += of_warp[other];
        if (other < warp) sum += of_warp[other];
    }
    return sum - value;
}

// Sizes of 1, 4 or 8 bytes, so that one kernel serves all.
struct Sizes {
    const unsigned char* bytes;
    int width;

    __device__ __forceinline__ long long operator[](long long i) const {
        return width == 1 ? bytes[i] : width == 4 ? ((int*)bytes)[i] : ((long long*)bytes)[i];
    }
};

// A block sums one slab of the sizes.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS)
slab_totals(const unsigned char* sizes, int width, long long n, long long slab, long long* totals) {
    const long long stop = lesser(n, (blockIdx.x + 1) * slab);
    long long sum = 0, total;
    for (long long i = blockIdx.x * slab + threadIdx.x; i < stop; i += SCAN_THREADS)
        sum += Sizes{sizes, width}[i];
    sum_before(sum, total);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// A block writes the offsets of one slab, to `wide` or else to `narrow`. Both have n + 1 entries.
extern "C" __global__ void __launch_bounds__(SCAN_THREADS)
slab_offsets(const unsigned char* sizes, int width, long long n, long long slab,
             const long long* totals, long long* wide, int* narrow) {
    const long long stop = lesser(n + 1, (blockIdx.x + 1) * slab);
    long long sum = 0, start;
    for (int earlier = threadIdx.x; earlier < blockIdx.x; earlier += SCAN_THREADS)
        sum += totals[earlier];
    sum_before(sum, start);
    for (long long top = blockIdx.x * slab; top < stop; top += SCAN_THREADS * SCAN_ITEMS) {
        const long long first = top + threadIdx.x * SCAN_ITEMS;
        long long before[SCAN_ITEMS], total;
        sum = 0;
#pragma unroll
        for (int i = 0; i < SCAN_ITEMS; ++i) {
            before[i] = sum;
            if (first + i < n) sum += Sizes{sizes, width}[first + i];
        }
        sum = start + sum_before(sum, total);
        start += total;
#pragma unroll
        for (int i = 0; i < SCAN_ITEMS; ++i) {
            if (first + i >= stop) break;
            if (wide) wide[first + i] = sum + before[i];
            else narrow[first + i] = (int)(sum + before[i]);
        }
    }
}

// `runs` counts the positions that start a run, before each one.
extern "C" __global__ void
number_runs(const int* __restrict__ order, const int* __restrict__ runs, long long n,
            int* __restrict__ inverse, int* __restrict__ firsts, double* __restrict__ counts) {
    const long long i = thread_number();
    if (i >= n) return;
    const int run = runs[i + 1] - 1;
    inverse[order[i]] = run;
    if (runs[i] != run) return;
    firsts[run] = order[i];
    const auto is_inside = [=](long long at) { return runs[at + 1] == run + 1; };
    counts[run] = i + 1 < n && is_inside(i + 1) ? partition_point(i + 1, n, is_inside) - i : 1;
}

extern "C" __global__ void strided_range(int* out, long long count, long long stride, long long n) {
    const long long i = thread_number();
    if (i < count) out[i] = (int)(i * stride % n);
}

// `order` sorts the entries of (n, width) homes by cell, with those of -1 last.
extern "C" __global__ void list_members(const int* homes, const long long* order,
                                        long long n_entries, int width, int n_cells,
                                        long long* starts, int* points) {
    const long long i = thread_number();
    if (i < n_entries) points[i] = order[i] / width;
    if (i > n_cells) return;
    starts[i] = partition_point(0LL, n_entries,
                                [&](long long at) { return (unsigned)homes[order[at]] < i; });
}
