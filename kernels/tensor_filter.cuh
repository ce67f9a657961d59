// The filter for sm_75 and later: products of centred float16 rows on the tensor cores.
// docs/cuda-search.md proves that it passes every true neighbour.
#pragma once
#include "tile.cuh"

constexpr double HALF_CLAMP = 0x1p15;
constexpr double HALF_LEAST = 0x1p-14;  // smaller values become 0, so no half is subnormal
constexpr double HALF_ERROR = 1.01 * 0x1p-11;
constexpr unsigned HALF_SIGNS = 0x80008000u;
constexpr int CHUNK_COLUMNS = 32;  // a quad loads them as four 16-byte pieces

// A row's bias is half its squared length less this share, which covers the rounding of the sums.
__device__ __forceinline__ double bias_discount(int chunks) {
    return chunks * (CHUNK_COLUMNS * 0x1p-21);
}

struct HalfRows {
    const uint4* pieces;  // (rows, chunks, 4)
    const float* biases;
};

struct TensorFilter {
    static constexpr int SLAB = 4;  // chunks that a stage and the query registers hold

    struct alignas(16) Stage {
        uint4 pieces[SLAB][4 * TILE_POINTS + 4];  // padded against bank conflicts
        float biases[TILE_POINTS];
    };
    struct Shared {
        Stage stages[2];
    };

    Shared& shared;
    HalfRows queries, points;
    Span query_span;
    int chunks;
    double scale;
    float offset;  // a pair passes if its point's bias plus this, less their product, is negative
    int current;
    unsigned fragments[SLAB][2][2][4];  // chunk, pair of queries, half of the chunk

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

    // A dot product does not depend on the order of its terms, so a lane takes 8 adjacent columns
    // of each chunk, of queries and points alike, in place of those that the fragments name.
    // Negating the queries here also makes the compiler lay out their registers once, not per use.
    __device__ __forceinline__ void load_queries(int first_chunk) {
        const int quad = threadIdx.x & ~3, member = threadIdx.x % 4;
#pragma unroll
        for (int c = 0; c < SLAB; ++c) {
            if (first_chunk + c >= chunks) break;
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const long long chunk = query_span.row(quad + i) * chunks + first_chunk + c;
                const uint4 piece = queries.pieces[4 * chunk + member];
                fragments[c][i / 2][0][i % 2] = piece.x ^ HALF_SIGNS;
                fragments[c][i / 2][0][i % 2 + 2] = piece.y ^ HALF_SIGNS;
                fragments[c][i / 2][1][i % 2] = piece.z ^ HALF_SIGNS;
                fragments[c][i / 2][1][i % 2 + 2] = piece.w ^ HALF_SIGNS;
            }
        }
    }

    // Starts to fill the idle stage. Point 16 t + 2 j + e goes to column 2 t + e of product j.
    __device__ __forceinline__ void prefetch(Span tile, int first_chunk) {
        Stage& stage = shared.stages[current ^ 1];
        const int thread = threadIdx.x, c = thread % 16 / 4, piece = thread % 4;
        if (first_chunk == 0 && thread < TILE_POINTS) {
            copy_async(stage.biases + thread, points.biases + tile.row(thread));
        }
        if (first_chunk + c >= chunks) return;
        const int column = thread / 16;
        const uint4* source = points.pieces + 4 * (tile.row(0) * chunks + first_chunk + c);
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const int slot = min(column / 2 * 16 + 2 * j + column % 2, tile.count - 1);
            copy_async(&stage.pieces[c][4 * (8 * j + column) + piece],
                       source + (4 * slot * chunks + piece));
        }
    }

    __device__ __forceinline__ void begin(Span tile) {
        prefetch(tile, 0);
        if (chunks <= SLAB) load_queries(0);
    }

    // Waits for the stage with these chunks of the tile, and starts to fill the one after it.
    __device__ __forceinline__ void advance(Span tile, Span next, int first_chunk) {
        if (chunks > SLAB) load_queries(first_chunk);
        wait_for_copies();
        __syncthreads();
        current ^= 1;
        const bool is_last = first_chunk + SLAB >= chunks;
        const Span coming = is_last ? next : tile;
        if (coming.count) prefetch(coming, is_last ? 0 : first_chunk + SLAB);
    }

    __device__ __forceinline__ void multiply(float (&sums)[4][16], int first_chunk) const {
#pragma unroll
        for (int c = 0; c < SLAB; ++c) {
            if (first_chunk + c >= chunks) break;
#pragma unroll
            for (int j = 0; j < 8; ++j) {
                const uint4 b = shared.stages[current].pieces[c][32 * j + threadIdx.x % 32];
#pragma unroll
                for (int step = 0; step < 4; ++step) {
                    const int pair = step % 2, half = step / 2;
                    float *upper = sums[2 * pair] + 2 * j, *lower = sums[2 * pair + 1] + 2 * j;
                    mma_m16n8k16(upper[0], upper[1], lower[0], lower[1], fragments[c][pair][half],
                                 half ? b.z : b.x, half ? b.w : b.y);
                }
            }
        }
    }

    // A bit for each point of the tile that may be within this thread's worst distance.
    __device__ __forceinline__ Bits hits(Span tile, Span next) {
        const bool warp_has_queries = (int)(threadIdx.x & ~31) < query_span.count;
        float sums[4][16], offsets[4];
        share_in_quad(offset, offsets);
        advance(tile, next, 0);
        const float* biases = shared.stages[current].biases + 16 * (threadIdx.x % 4);
#pragma unroll
        for (int i = 0; i < 64; ++i) sums[i / 16][i % 16] = biases[i % 16] + offsets[i / 16];
        for (int first_chunk = 0;;) {
            if (warp_has_queries) multiply(sums, first_chunk);
            first_chunk += SLAB;
            if (first_chunk >= chunks) break;
            advance(tile, next, first_chunk);
        }
        unsigned signs[2] = {0, 0};
#pragma unroll
        for (int i = 63; i >= 0; --i) {
            signs[i / 32] = signs[i / 32] << 1 | __float_as_uint(sums[i / 16][i % 16]) >> 31;
        }
        return transpose_in_quad(signs[0] | (Bits)signs[1] << 32);
    }
};
