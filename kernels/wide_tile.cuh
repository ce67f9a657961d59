// Products of 128 left rows with 128 right rows of float16 on the tensor cores, 32 columns at a
// time. Each of a block's four warps takes 64 x 64 of them.
#pragma once
#include "tile.cuh"

constexpr int WIDE = 128;
constexpr int CHUNK_PIECES = 4;  // of 16 bytes, in the 32 columns of a row

// One chunk of both operands. A line holds a row; the left ones come first.
struct alignas(16) WideStage {
    static constexpr int OWN_LINES = 2 * WIDE * CHUNK_PIECES / TILE_QUERIES;

    uint4 pieces[2 * WIDE * CHUNK_PIECES];

    // Swizzled, so that one piece of eight successive lines covers every bank.
    static __device__ __forceinline__ int place(int line, int piece) {
        return CHUNK_PIECES * line + (piece ^ (line >> 1 & 3));
    }

    // A thread fills one piece of OWN_LINES lines: four left ones, then four right ones.
    __device__ __forceinline__ uint4* own_piece(int i) {
        return pieces + place(threadIdx.x / 4, threadIdx.x % 4) + 32 * CHUNK_PIECES * i;
    }

    // The row, of its operand's 128, that belongs there. Right row 16 t + 2 n + e of each 64 lies in
    // line 8 n + 2 t + e, which gives a lane the products of 16 successive ones.
    static __device__ __forceinline__ int own_row(int i) {
        const int line = threadIdx.x / 4 + 32 * (i % 4);
        return i < 4 ? line : (line & 65) + (line & 6) * 8 + (line & 56) / 4;
    }
};

struct WideTile {
    float sums[8][16];  // of left row left_row(i) and right row first_right() + j

    static __device__ __forceinline__ int first_left() { return threadIdx.x / 32 % 2 * 64; }
    static __device__ __forceinline__ int right_half() { return threadIdx.x / 64; }

    static __device__ __forceinline__ int left_row(int i) {
        return first_left() + 8 * i + threadIdx.x % 32 / 4;
    }

    static __device__ __forceinline__ int first_right() {
        return 64 * right_half() + 16 * (threadIdx.x % 4);
    }

    __device__ __forceinline__ void add(const WideStage& stage) {
        const int lane = threadIdx.x % 32, left_line = first_left() + lane % 16;
        const int right_line = WIDE + 64 * right_half() + lane / 16 * 8 + lane % 8;
#pragma unroll
        for (int step = 0; step < 2; ++step) {
            const uint4* left = stage.pieces + stage.place(left_line, 2 * step + lane / 16);
            const uint4* right = stage.pieces + stage.place(right_line, 2 * step + lane / 8 % 2);
            unsigned a[4][4], b[4];
#pragma unroll
            for (int m = 0; m < 4; ++m) load_matrices(a[m], left + 16 * CHUNK_PIECES * m);
#pragma unroll
            for (int n = 0; n < 8; ++n) {
                if (n % 2 == 0) load_matrices(b, right + 8 * CHUNK_PIECES * n);
#pragma unroll
                for (int m = 0; m < 4; ++m) {
                    float *upper = sums[2 * m] + 2 * n, *lower = sums[2 * m + 1] + 2 * n;
                    mma_m16n8k16(upper[0], upper[1], lower[0], lower[1], a[m], b[n % 2 * 2],
                                 b[n % 2 * 2 + 1]);
                }
            }
        }
    }
};
