// Sums of rows by label, for few labels. Apart from segment_sums.cu, which is slow to compile.
// variant: REAL=float
// variant: REAL=double
#include "common.cuh"
#include "shared_memory.cuh"

constexpr int IN_FLIGHT = 8;

// A block sums one slab of rows into partial[slab][group][column]. Each thread has one column and
// a private total per group in shared memory, so no addition races; the block then adds them up.
extern "C" __global__ void __launch_bounds__(128)
sum_few_groups(const REAL* __restrict__ values, const int* __restrict__ labels,
               const double* __restrict__ weights, double* __restrict__ partial, long long n,
               int width, int n_groups, long long slab_rows) {
    DYNAMIC_SHARED(double, totals);  // [group][threadIdx.y][threadIdx.x]
    const int threads = blockDim.x * blockDim.y, thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int column = thread_lane();
    for (int group = 0; group < n_groups; ++group) totals[group * threads + thread] = 0;

    const long long stop = column < width ? lesser((blockIdx.x + 1LL) * slab_rows, n) : 0;
    for (long long first = blockIdx.x * slab_rows + threadIdx.y; first < stop;
         first += IN_FLIGHT * blockDim.y) {
        int label[IN_FLIGHT];
        REAL value[IN_FLIGHT];
        double weight[IN_FLIGHT];
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; ++u) {
            const long long row = first + u * blockDim.y;
            label[u] = row < stop ? labels[row] : -1;
            value[u] = row < stop ? values[row * width + column] : REAL(0);
            weight[u] = row < stop && weights ? weights[row] : 1.0;
        }
#pragma unroll
        for (int u = 0; u < IN_FLIGHT; ++u)
            if (label[u] >= 0) totals[label[u] * threads + thread] += weight[u] * value[u];
    }
    __syncthreads();

    if (column >= width) return;
    for (int group = threadIdx.y; group < n_groups; group += blockDim.y) {
        double sum = 0;
        for (unsigned y = 0; y < blockDim.y; ++y)
            sum += totals[group * threads + y * blockDim.x + threadIdx.x];
        partial[((long long)blockIdx.x * n_groups + group) * width + column] = sum;
    }
}
