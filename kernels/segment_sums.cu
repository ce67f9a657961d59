// variant: REAL=float
// variant: REAL=double
#include "common.cuh"

constexpr int QUADS_IN_FLIGHT = 4;
constexpr int RUN_LENGTH = 32, BLOCK_RUNS = 256;

// Sums four columns of one run of positions, and gives the label of its carry, or -1.
// Equal labels are adjacent, and position p stands for row order[p] (p itself with no `order`).
// A group that starts in the run goes to `sums`, so it has one writer; with no `order` it is added
// to them. The part of a group that started earlier goes to `carries`, to be summed likewise.
template <typename T>
__device__ __forceinline__ int sum_run(const T* values, const long long* order, const int* labels,
                                       const double* weights, double* sums, double* carries,
                                       long long n, int width, long long run, int column) {
    const long long begin = run * RUN_LENGTH;
    const int columns = width - column;
    const bool packed = is_packed(values, width) && is_aligned(sums) && is_aligned(carries);
    const long long end = lesser(begin + RUN_LENGTH, n);

    int group = labels[begin];
    bool carried = begin > 0 && labels[begin - 1] == group;
    const int carry_label = carried ? group : -1;
    Quad<double> sum = {};
    const auto finish_group = [&]() {
        if (group >= 0) {
            double* total = (carried ? carries : sums) + (carried ? run : group) * width + column;
            if (!order && !carried) {
                const Quad<double> earlier = load_quad(total, columns, packed);
#pragma unroll
                for (int c = 0; c < 4; ++c) sum.at[c] += earlier.at[c];
            }
            store_quad(total, columns, packed, sum);
        }
        carried = false;
        sum = {};
    };
    for (long long first = begin; first < end; first += QUADS_IN_FLIGHT) {
        int label[QUADS_IN_FLIGHT], row[QUADS_IN_FLIGHT];
        Quad<T> value[QUADS_IN_FLIGHT];
        double weight[QUADS_IN_FLIGHT];
#pragma unroll
        for (int u = 0; u < QUADS_IN_FLIGHT; ++u) {
            const long long position = lesser(first + u, end - 1);
            label[u] = first + u < end ? labels[position] : -1;
            row[u] = (int)(order ? order[position] : position);
        }
#pragma unroll
        for (int u = 0; u < QUADS_IN_FLIGHT; ++u) {
            const int wanted = label[u] >= 0 ? columns : 0;
            value[u] = load_quad(row_at(values + column, row[u], width), wanted, packed);
            weight[u] = weights ? weights[row[u]] : 1.0;
        }
#pragma unroll
        for (int u = 0; u < QUADS_IN_FLIGHT; ++u) {
            if (label[u] != group) finish_group();
            group = label[u];
#pragma unroll
            for (int c = 0; c < 4; ++c) sum.at[c] += weight[u] * value[u].at[c];
        }
    }
    finish_group();
    return carry_label;
}

// A block sums blockDim.y runs, with a thread per four columns.
extern "C" __global__ void __launch_bounds__(256, 2)
sum_runs(const REAL* __restrict__ values, const long long* __restrict__ order,
         const int* __restrict__ labels, const double* __restrict__ weights,
         double* __restrict__ sums, double* __restrict__ carries, int* __restrict__ carry_labels,
         long long n, int width) {
    const long long run = thread_row();
    const int column = 4 * thread_lane();
    if (run * RUN_LENGTH >= n || column >= width) return;
    const int label = sum_run(values, order, labels, weights, sums, carries, n, width, run, column);
    if (column == 0) carry_labels[run] = label;
}

// A block sums four columns of up to BLOCK_RUNS runs, then their carries, until none is left.
// `carries` has two rows for each run.
extern "C" __global__ void __launch_bounds__(BLOCK_RUNS)
sum_last_runs(const REAL* __restrict__ values, const long long* __restrict__ order,
              const int* __restrict__ labels, const double* __restrict__ weights, double* sums,
              double* carries, int n, int width) {
    __shared__ int all_labels[2 * BLOCK_RUNS];
    int* carry_labels = all_labels;
    const int run = threadIdx.x, column = 4 * blockIdx.x;
    if (run * RUN_LENGTH < n)
        carry_labels[run] =
            sum_run(values, order, labels, weights, sums, carries, n, width, run, column);
    while (n > RUN_LENGTH) {
        n = (n + RUN_LENGTH - 1) / RUN_LENGTH;
        double* const next = carries + (long long)n * width;
        __syncthreads();
        if (run * RUN_LENGTH < n)
            carry_labels[n + run] =
                sum_run(carries, nullptr, carry_labels, nullptr, sums, next, n, width, run, column);
        carries = next;
        carry_labels += n;
    }
}
