// variant: REAL=float
// variant: REAL=double
#include "staging.cuh"

constexpr int THREADS = 128;
constexpr int POINTS = 2;                        // per thread
constexpr int CENTRES = 128 / sizeof(REAL);      // per tile
constexpr int QUADS = 128 / sizeof(Quad<REAL>);  // of each row, per tile
constexpr int PITCH = QUADS + 1;                 // threads read a row each: spread the banks

// A block labels POINTS * THREADS points. It passes tiles of centres and columns through shared
// memory, and a thread keeps the distances from its points to a tile's centres in registers.
extern "C" __global__ void __launch_bounds__(THREADS)
nearest_centre(const REAL* __restrict__ points, const REAL* __restrict__ centres,
               int* __restrict__ labels, double* __restrict__ squared, long long n, int n_centres,
               int width) {
    __shared__ Quad<REAL> point_tile[POINTS * THREADS * PITCH];
    __shared__ Quad<REAL> centre_tile[CENTRES * QUADS];
    const long long top = (long long)blockIdx.x * (POINTS * THREADS);
    const int rows = (int)lesser(n - top, (long long)(POINTS * THREADS));
    const int all_quads = (width + 3) / 4;

    REAL least[POINTS];
    int nearest[POINTS], own_row[POINTS];
#pragma unroll
    for (int p = 0; p < POINTS; ++p) {
        least[p] = (REAL)positive_infinity();
        nearest[p] = 0;
        own_row[p] = lesser((int)threadIdx.x + p * THREADS, rows - 1);
    }

    for (int first = 0; first < n_centres; first += CENTRES) {
        const int count = lesser(n_centres - first, CENTRES);
        REAL sums[POINTS][CENTRES] = {};
        for (int first_quad = 0; first_quad < all_quads; first_quad += QUADS) {
            const int quads = lesser(all_quads - first_quad, QUADS), column = 4 * first_quad;
            __syncthreads();
            if (first == 0 || all_quads > QUADS)
                stage(point_tile, PITCH, Window<REAL>{points, width, top, rows, column, quads});
            stage(centre_tile, QUADS, Window<REAL>{centres, width, first, count, column, quads});
            __syncthreads();
#pragma unroll 1
            for (int quad = 0; quad < quads; ++quad) {
                Quad<REAL> own[POINTS];
#pragma unroll
                for (int p = 0; p < POINTS; ++p) own[p] = point_tile[own_row[p] * PITCH + quad];
#pragma unroll
                for (int centre = 0; centre < CENTRES; ++centre) {
                    // Up to three sums past `count` are of stale values, and are never used.
                    if (centre % 4 == 0 && centre >= count) break;
                    const Quad<REAL> other = centre_tile[centre * QUADS + quad];
#pragma unroll
                    for (int p = 0; p < POINTS; ++p)
#pragma unroll
                        for (int c = 0; c < 4; ++c) {
                            const REAL difference = own[p].at[c] - other.at[c];
                            sums[p][centre] = fma(difference, difference, sums[p][centre]);
                        }
                }
            }
        }
#pragma unroll
        for (int centre = 0; centre < CENTRES; ++centre)
#pragma unroll
            for (int p = 0; p < POINTS; ++p)
                if (centre < count && sums[p][centre] < least[p]) {
                    least[p] = sums[p][centre];
                    nearest[p] = first + centre;
                }
    }
#pragma unroll
    for (int p = 0; p < POINTS; ++p) {
        const int row = threadIdx.x + p * THREADS;
        if (row < rows) {
            labels[top + row] = nearest[p];
            squared[top + row] = least[p];
        }
    }
}
