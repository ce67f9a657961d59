// variant: REAL=float
// variant: REAL=double
//
// Float64 arithmetic on dense rows. Each result is summed in an order that depends on the width
// alone, so a row gets the same bits in any batch.
#include "common.cuh"
#include "ptx.cuh"

constexpr int TILE = 64;   // rows and columns of a block's results
constexpr int SIDE = 16;   // threads along each side of the tile
constexpr int DEPTH = 16;  // terms staged at a time
constexpr int UNIT_LANES = 8;

// NaN sticks.
struct Range {
    double low, high;

    static __device__ Range empty() { return {positive_infinity(), -positive_infinity()}; }

    __device__ void cover(double least, double most) {
        low = least < low || least != least ? least : low;
        high = most > high || most != most ? most : high;
    }
};

// A block scans rows blockIdx.x * blockDim.y + threadIdx.y, and so on down the matrix. Each thread
// writes the range of what it saw of its column.
extern "C" __global__ void
column_ranges(const REAL* __restrict__ rows, double* __restrict__ lows, double* __restrict__ highs,
              long long n, int width) {
    const int column = thread_lane();
    if (column >= width) return;
    Range range = Range::empty();
#pragma unroll 8
    for (long long row = thread_row(); row < n; row += (long long)gridDim.x * blockDim.y) {
        const double value = widen(rows[row * width + column]);
        range.cover(value, value);
    }
    lows[thread_row() * width + column] = range.low;
    highs[thread_row() * width + column] = range.high;
}

// A block merges those ranges for one column.
extern "C" __global__ void __launch_bounds__(256)
merge_ranges(const double* __restrict__ lows, const double* __restrict__ highs, long long n,
             double* __restrict__ low, double* __restrict__ high) {
    __shared__ Range ranges[256];
    Range range = Range::empty();
#pragma unroll 4
    for (long long row = threadIdx.x; row < n; row += 256)
        range.cover(lows[row * gridDim.x + blockIdx.x], highs[row * gridDim.x + blockIdx.x]);
    for (int half = 128; half; half /= 2) {
        if (threadIdx.x / half == 1) ranges[threadIdx.x] = range;
        __syncthreads();
        if (threadIdx.x < half) range.cover(ranges[threadIdx.x + half].low, ranges[threadIdx.x + half].high);
    }
    if (threadIdx.x == 0) low[blockIdx.x] = range.low, high[blockIdx.x] = range.high;
}

struct ScaledRows {
    const REAL* __restrict__ rows;
    const double* __restrict__ shift;
    const double* __restrict__ scale;
    int width;

    __device__ double operator()(long long row, int column) const {
        return (widen(rows[row * width + column]) - shift[column]) * scale[column];
    }
};

// A block shifts and scales blockDim.y rows, one value per thread.
extern "C" __global__ void
scale_rows(const REAL* __restrict__ rows, const double* __restrict__ shift,
           const double* __restrict__ scale, REAL* __restrict__ out, long long n, int width) {
    const long long row = thread_row();
    const int column = thread_lane();
    if (row < n && column < width)
        out[row * width + column] = narrow<REAL>(ScaledRows{rows, shift, scale, width}(row, column));
}

// A block shifts, scales and normalises one row per UNIT_LANES threads. Dividing by the largest
// magnitude first keeps the squares in range.
extern "C" __global__ void
unit_rows(const REAL* __restrict__ rows, const double* __restrict__ shift,
          const double* __restrict__ scale, REAL* __restrict__ out, long long n, int width) {
    const ScaledRows scaled = {rows, shift, scale, width};
    const long long row = thread_number() / UNIT_LANES;
    const int lane = threadIdx.x % UNIT_LANES, stop = row < n ? width : 0;

    double largest = 0;
    for (int column = lane; column < stop; column += UNIT_LANES)
        largest = fmax(largest, fabs(scaled(row, column)));
    for (int distance = UNIT_LANES / 2; distance > 0; distance /= 2)
        largest = fmax(largest, __shfl_xor_sync(WHOLE_WARP, largest, distance));
    if (largest == 0) largest = 1;

    double squares = 0;
    for (int column = lane; column < stop; column += UNIT_LANES) {
        const double value = scaled(row, column) / largest;
        squares += value * value;
    }
    for (int distance = UNIT_LANES / 2; distance > 0; distance /= 2)
        squares += __shfl_xor_sync(WHOLE_WARP, squares, distance);
    const double length = squares > 0 ? sqrt(squares) : 1.0;

    for (int column = lane; column < stop; column += UNIT_LANES)
        out[row * width + column] = narrow<REAL>(scaled(row, column) / largest / length);
}

// Writes the block's tile of out[i][j] = sum over rising k of term(left(i, k), right(j, k)).
// Tiles are numbered row by row. A thread owns 4 x 4 results, SIDE apart.
template <typename Out, typename Left, typename Right, typename Term>
__device__ __forceinline__ void sum_tile(Out* __restrict__ out, long long n_rows,
                                         long long n_columns, int depth, Left left, Right right,
                                         Term term) {
    __shared__ double left_tile[DEPTH][TILE + 1], right_tile[DEPTH][TILE + 1];
    const unsigned tiles_across = (unsigned)((n_columns + TILE - 1) / TILE);
    const long long top = (long long)(blockIdx.x / tiles_across) * TILE;
    const long long first_column = (long long)(blockIdx.x % tiles_across) * TILE;
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;

    double sums[4][4] = {};
    for (int first = 0; first < depth; first += DEPTH) {
        const int terms = lesser(depth - first, DEPTH);
        if (x < terms) {
#pragma unroll
            for (int u = 0; u < 4; ++u) {
                const int i = y + u * SIDE;
                left_tile[x][i] = top + i < n_rows ? left(top + i, first + x) : 0.0;
                right_tile[x][i] =
                    first_column + i < n_columns ? right(first_column + i, first + x) : 0.0;
            }
        }
        __syncthreads();
#pragma unroll 2  // more spills on sm_86 to sm_89
        for (int k = 0; k < terms; ++k) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
#pragma unroll
                for (int j = 0; j < 4; ++j)
                    sums[i][j] += term(left_tile[k][y + i * SIDE], right_tile[k][x + j * SIDE]);
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            const long long row = top + y + i * SIDE, column = first_column + x + j * SIDE;
            if (row < n_rows && column < n_columns)
                out[row * n_columns + column] = narrow<Out>(sums[i][j]);
        }
}

// A block writes one tile of the scaled rows times a (width, out_width) matrix.
extern "C" __global__ void __launch_bounds__(256)
multiply_rows(const REAL* __restrict__ rows, const double* __restrict__ shift,
              const double* __restrict__ scale, const double* __restrict__ matrix,
              REAL* __restrict__ out, long long n, int width, int out_width) {
    sum_tile(
        out, n, out_width, width, ScaledRows{rows, shift, scale, width},
        [=](long long column, int k) { return matrix[(long long)k * out_width + column]; },
        [](double a, double b) { return a * b; });
}

// A block writes one tile of the squared distances from queries to points. With no least number of
// blocks, sm_107 spills to fit three.
extern "C" __global__ void __launch_bounds__(256, 2)
distance_tile(const REAL* __restrict__ queries, const REAL* __restrict__ points,
              double* __restrict__ out, long long n_queries, long long n_points, int width) {
    sum_tile(
        out, n_queries, n_points, width,
        [=](long long row, int k) { return widen(queries[row * width + k]); },
        [=](long long row, int k) { return widen(points[row * width + k]); },
        [](double a, double b) { return (a - b) * (a - b); });
}
