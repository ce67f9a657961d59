// Margins between k-means cells by direct differences, where the tensor cores do not serve.
// variant: REAL=float
// variant: REAL=double
#include "tile.cuh"

// One block takes a cell and 128 centres. For each it writes a lower bound, over the cell's rows,
// on how much greater the squared distance to that centre is than to the cell's own, times LIFT^2.
extern "C" __global__ void __launch_bounds__(128)
    cell_margins(const REAL* rows, const int* starts, const REAL* centres, int n_cells, int d,
                 int first_cell, REAL* margins) {
    __shared__ DirectTile tile;
    __shared__ REAL to_own[TILE_POINTS];
    const int thread = threadIdx.x, member = thread % 4, first_centre = blockIdx.y * TILE_QUERIES;
    const long long cell = first_cell + blockIdx.x;
    const Span others = {first_centre, min(n_cells - first_centre, TILE_QUERIES)};
    const REAL shrink = (REAL)fmax(1 - rough_slack(d), 0.0);
    const REAL largest = IS_SINGLE ? 0x1p126 : 0x1p1020;
    REAL least[4] = {largest, largest, largest, largest};
    for (int left = starts[cell + 1] - starts[cell]; left > 0; left -= TILE_POINTS) {
        const Span span = {starts[cell + 1] - left, min(left, TILE_POINTS)};
        REAL sums[4][16];
        __syncthreads();
        if (thread < TILE_POINTS) {
            const double own = exact_distance(rows + span.row(thread) * d, centres + cell * d, d);
            to_own[thread] = rough_limit(own, d);
        }
        tile.compute(centres, others, rows, span, d, sums);
#pragma unroll
        for (int i = 0; i < 64; ++i) {
            const REAL sum = sums[i / 16][i % 16];
            // An overflow says only that the distance is great, and a NaN says nothing.
            const REAL lower = sum < largest ? sum : sum == sum ? largest : 0;
            const REAL margin = lower * shrink - to_own[16 * member + i % 16];
            if (margin < least[i / 16]) least[i / 16] = margin;
        }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        REAL parts[4], margin = largest;
        share_in_quad(least[i], parts);
#pragma unroll
        for (int t = 0; t < 4; ++t) margin = parts[t] < margin ? parts[t] : margin;
        if (i == member && thread < others.count) {
            margins[cell * n_cells + first_centre + thread] = margin;
        }
    }
}
