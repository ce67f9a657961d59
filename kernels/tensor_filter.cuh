// The tensor filter for up to 128 columns. The queries stay in registers, and one tile of points
// is copied while another is multiplied.
#pragma once
#include "half_bound.cuh"

constexpr unsigned HALF_SIGNS = 0x80008000u;

struct TensorFilter : HalfBound {
    static constexpr int SLAB = 4;  // the most chunks

    struct alignas(16) Stage {
        uint4 pieces[SLAB][4 * TILE_POINTS + 4];  // padded against bank conflicts
        float biases[TILE_POINTS];
    };
    struct Shared {
        Stage stages[2];
    };

    Shared& shared;
    int current;
    unsigned fragments[SLAB][2][2][4];  // chunk, pair of queries, half of the chunk

    // A dot product does not depend on the order of its terms, so a lane takes 8 adjacent columns
    // of each chunk, of queries and points alike, in place of those that the fragments name.
    // Negating the queries here also makes the compiler lay out their registers once, not per use.
    __device__ __forceinline__ void load_queries() {
        const int quad = threadIdx.x & ~3, member = threadIdx.x % 4;
#pragma unroll
        for (int c = 0; c < SLAB; ++c) {
            if (c >= chunks) break;
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const long long chunk = query_span.row(quad + i) * chunks + c;
                const uint4 piece = queries.pieces[4 * chunk + member];
                fragments[c][i / 2][0][i % 2] = piece.x ^ HALF_SIGNS;
                fragments[c][i / 2][0][i % 2 + 2] = piece.y ^ HALF_SIGNS;
                fragments[c][i / 2][1][i % 2] = piece.z ^ HALF_SIGNS;
                fragments[c][i / 2][1][i % 2 + 2] = piece.w ^ HALF_SIGNS;
            }
        }
    }

    // Starts to fill the idle stage. Point 16 t + 2 j + e goes to column 2 t + e of product j.
    __device__ __forceinline__ void prefetch(Span tile) {
        Stage& stage = shared.stages[current ^ 1];
        const int thread = threadIdx.x, c = thread % 16 / 4, piece = thread % 4;
        if (thread < TILE_POINTS) {
            copy_async(stage.biases + thread, points.biases + tile.row(thread));
        }
        if (c >= chunks) return;
        const int column = thread / 16;
        const uint4* source = points.pieces + 4 * (tile.row(0) * chunks + c);
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const int slot = min(column / 2 * 16 + 2 * j + column % 2, tile.count - 1);
            copy_async(&stage.pieces[c][4 * (8 * j + column) + piece],
                       source + (4 * slot * chunks + piece));
        }
    }

    __device__ __forceinline__ void begin(Span tile) {
        prefetch(tile);
        load_queries();
    }

    __device__ __forceinline__ void multiply(float (&sums)[4][16]) const {
#pragma unroll
        for (int c = 0; c < SLAB; ++c) {
            if (c >= chunks) break;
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
    __device__ __forceinline__ Bits hits(Span, Span next) {
        const bool warp_has_queries = (int)(threadIdx.x & ~31) < query_span.count;
        float sums[4][16], offsets[4];
        share_in_quad(offset, offsets);
        wait_for_copies();
        __syncthreads();
        current ^= 1;
        if (next.count) prefetch(next);
        const float* biases = shared.stages[current].biases + 16 * (threadIdx.x % 4);
#pragma unroll
        for (int i = 0; i < 64; ++i) sums[i / 16][i % 16] = biases[i % 16] + offsets[i / 16];
        if (warp_has_queries) multiply(sums);
        unsigned signs[2] = {0, 0};
#pragma unroll
        for (int i = 63; i >= 0; --i) {
            signs[i / 32] = signs[i / 32] << 1 | __float_as_uint(sums[i / 16][i % 16]) >> 31;
        }
        return transpose_in_quad(signs[0] | (Bits)signs[1] << 32);
    }
};
