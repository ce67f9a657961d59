// How far apart the float16 copies of a query and a true neighbour can be, which the tensor
// filters share. docs/cuda-search.md proves it.
#pragma once
#include "tile.cuh"

constexpr double HALF_CLAMP = 0x1p15;
constexpr double HALF_LEAST = 0x1p-14;  // smaller values become 0, so no half is subnormal
constexpr double HALF_ERROR = 1.01 * 0x1p-11;
constexpr int CHUNK_COLUMNS = 32;  // a quad loads them as four 16-byte pieces

// A row's bias is half its squared length less this share, which covers the rounding of the sums.
__device__ __forceinline__ double bias_discount(int chunks) {
    return chunks * (CHUNK_COLUMNS * 0x1p-21);
}

struct HalfRows {
    const uint4* pieces;  // (rows, chunks, 4)
    const float* biases;
};

// A thread holds the bound of its own query.
struct HalfBound {
    HalfRows queries, points;
    Span query_span;
    int chunks;
    double scale;
    float offset;  // a pair passes if its point's bias plus this, less their product, is negative

    __device__ __forceinline__ double own_bias() const {
        return queries.biases[query_span.row(threadIdx.x)];
    }

    __device__ __forceinline__ double own_length() const {
        return sqrt(2 * own_bias() / (1 - bias_discount(chunks))) * (1 + 0x1p-20);
    }

    // The greatest squared distance between the half rows of a pair within `worst`.
    __device__ __forceinline__ double reach(double worst) const {
        const double flushed = 1.01 * HALF_LEAST * sqrt((double)chunks * CHUNK_COLUMNS);
        const double radius = sqrt(worst) * scale + 2 * (HALF_ERROR * own_length() + flushed);
        return radius * radius * (1 + 0x1p-9 + 2 * bias_discount(chunks));
    }

    __device__ __forceinline__ void set_worst(double worst) {
        offset = __double2float_rd(own_bias() - fmin(reach(worst) / 2, 0x1p100));
    }

    // Whether the bound is much wider than the distance that it stands for.
    __device__ __forceinline__ bool is_blunt(double worst) const {
        const double passed = reach(worst) + 4 * bias_discount(chunks) * own_bias();
        return own_length() >= HALF_CLAMP || passed > 1.125 * worst * scale * scale;
    }
};
