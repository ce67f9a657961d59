// Rounding rows to 8 bits, and the sums of such rows.
// variant: REAL=float
// variant: REAL=double
#include "common.cuh"

constexpr double MAX_STEP = 0x1p40;  // as in backends/base.py

template <typename T, typename Combine>
__device__ __forceinline__ T across_warp(T value, Combine combine) {
#pragma unroll
    for (int by = 16; by; by /= 2) value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, by));
    return value;
}

template <typename T>
__device__ __forceinline__ T warp_total(T value) {
    return across_warp(value, [](T a, T b) { return a + b; });
}

// A warp rounds one row. `quad_at(w)` gives the four columns of word w, and is asked twice.
template <typename T, typename QuadAt>
__device__ __forceinline__ void round_row(QuadAt quad_at, int width, double scale, int* words,
                                          float* terms) {
    const int lane = threadIdx.x % 32;
    T largest = 0;
    for (int w = lane; w < width; w += 32) {
        const Quad<T> quad = quad_at(w);
#pragma unroll
        for (int c = 0; c < 4; ++c) largest = max(largest, max(quad.at[c], -quad.at[c]));
    }
    largest = across_warp(largest, [](T a, T b) { return max(a, b); });
    const double step = min(largest * scale / 127, MAX_STEP);
    const T divisor = step * MAX_STEP >= 1 ? largest : (T)positive_infinity();
    int squares = 0, total = 0;
    for (int w = lane; w < width; w += 32) {
        const Quad<T> quad = quad_at(w);
        unsigned word = 0;
#pragma unroll
        for (int c = 0; c < 4; ++c)
            word |= (unsigned)((int)rint(quad.at[c] / divisor * 127) & 0xff) << 8 * c;
        words[w] = word;
        squares = __dp4a((int)word, (int)word, squares);
        total = __dp4a((int)word, 0x01010101, total);
    }
    squares = warp_total(squares);
    total = warp_total(total);
    if (lane) return;
    terms[0] = step;
    terms[1] = step * step * squares;
    terms[2] = total;
}

// A warp takes a row. `width` counts a code's words.
extern "C" __global__ void __launch_bounds__(128)
    encode_rows(const REAL* rows, const int* picks, int n, int d, const REAL* origin, double scale,
                int width, int* words, float* terms) {
    const long long i = thread_number() / 32;
    if (i >= n) return;
    const REAL* row = rows + (picks ? picks[i] : i) * d;
    const bool packed = is_packed(rows, d) && is_aligned(origin);
    const auto offsets = [&](int w) {
        Quad<REAL> quad = load_quad(row + 4 * w, d - 4 * w, packed);
        const Quad<REAL> centre = load_quad(origin + 4 * w, d - 4 * w, packed);
#pragma unroll
        for (int c = 0; c < 4; ++c) quad.at[c] -= centre.at[c];
        return quad;
    };
    round_row<REAL>(offsets, width, scale, words + i * width, terms + 3 * i);
}

// A warp takes a cell, and sums its members in their order.
extern "C" __global__ void __launch_bounds__(128)
    sum_codes(const int* words, const float* terms, int width, const long long* starts,
              const int* members, int n_cells, int* sum_words, float* sum_terms) {
    const long long cell = thread_number() / 32;
    if (cell >= n_cells) return;
    const long long first = starts[cell], end = starts[cell + 1];
    const auto sums = [&](int w) {
        Quad<float> quad = {};
#pragma unroll 4
        for (long long entry = first; entry < end; ++entry) {
            const long long point = members[entry];
            const int word = words[point * width + w];
#pragma unroll
            for (int c = 0; c < 4; ++c)
                quad.at[c] += terms[3 * point] * (signed char)(word >> 8 * c);
        }
        return quad;
    };
    round_row<float>(sums, width, 1.0, sum_words + cell * width, sum_terms + 3 * cell);
}
