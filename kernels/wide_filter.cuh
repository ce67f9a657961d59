// The tensor filter for rows too wide for registers. Queries and points both pass through a ring
// of STAGES chunks in dynamic shared memory, and two tiles of points share each chunk of queries.
#pragma once
#include "half_bound.cuh"
#include "shared_memory.cuh"
#include "wide_tile.cuh"

struct WideFilter : HalfBound {
    struct Shared {
        alignas(16) float biases[WIDE];
        float offsets[WIDE];
        Bits marks[2][WIDE];
    };

    Shared& shared;
    bool started, has_next;  // whether any tile has been filtered, and the coming one too

    __device__ __forceinline__ void begin(Span) {}

    // The products with two spans of points. The second may be empty.
    __device__ __forceinline__ WideTile multiply(Span first, Span second) {
        DYNAMIC_SHARED(WideStage, stages);
        const int thread = threadIdx.x;
        const bool is_needed = WideTile::first_left() < query_span.count &&
                               (second.count || WideTile::right_half() == 0);
        const auto point = [=](int slot) {
            return (slot < TILE_POINTS || !second.count ? first : second).row(slot % TILE_POINTS);
        };
        const uint4* sources[WideStage::OWN_LINES];
#pragma unroll
        for (int i = 0; i < WideStage::OWN_LINES; ++i) {
            const int slot = WideStage::own_row(i);
            const unsigned row = i < 4 ? query_span.row(slot) : point(slot);
            const uint4* pieces = i < 4 ? queries.pieces : points.pieces;
            sources[i] = row_at(pieces + thread % 4, row, CHUNK_PIECES * chunks);
        }
        const auto fetch = [&](unsigned chunk) {
            if (chunk < chunks) {
#pragma unroll
                for (int i = 0; i < WideStage::OWN_LINES; ++i) {
                    copy_async(stages[chunk % STAGES].own_piece(i), sources[i] + CHUNK_PIECES * chunk);
                }
            }
            commit_copies();
        };

        __syncthreads();
#pragma unroll 1
        for (int chunk = 0; chunk < STAGES - 1; ++chunk) fetch(chunk);
        shared.biases[thread] = points.biases[point(thread)];
        shared.offsets[thread] = offset;
        WideTile tile = {};
#pragma unroll 1
        for (unsigned chunk = 0; chunk < chunks; ++chunk) {
            if (STAGES == 1) fetch(chunk);
            wait_for_copies<STAGES == 1 ? 0 : STAGES - 2>();
            __syncthreads();
            if (STAGES > 1) fetch(chunk + STAGES - 1);
            if (is_needed) tile.add(stages[chunk % STAGES]);
            if (STAGES == 1) __syncthreads();
        }
        return tile;
    }

    // Sets, in marks[i][query], a bit for each point of span i that may be within reach.
    __device__ __forceinline__ void mark(const WideTile& tile) {
        const float* biases = shared.biases + WideTile::first_right();
        unsigned signs[8] = {};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const float own = shared.offsets[WideTile::left_row(i)];
#pragma unroll
            for (int j = 15; j >= 0; --j) {
                const float excess = biases[j] + own - tile.sums[i][j];
                signs[i] = __funnelshift_l(__float_as_uint(excess), signs[i], 1);
            }
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            Bits* marks = &shared.marks[WideTile::right_half()][WideTile::left_row(i)];
            ((unsigned short*)marks)[threadIdx.x % 4] = signs[i];
        }
        __syncthreads();
    }

    // A bit for each point of the tile that may be within this thread's worst distance. The first
    // tile goes alone, since it is what gives the queries a worst distance.
    __device__ __forceinline__ Bits hits(Span tile, Span next) {
        const bool is_known = has_next;
        has_next = !is_known && started && next.count;
        started = true;
        if (!is_known) mark(multiply(tile, has_next ? next : Span{}));
        return shared.marks[is_known][threadIdx.x];
    }
};
