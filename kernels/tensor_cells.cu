// Building k-means cells on the tensor cores: float16 rows, nearest centres, and margins.
// docs/cuda-search.md proves the bounds.
// variant: REAL=float STAGES=4
// variant: REAL=double STAGES=4
// variant: REAL=float STAGES=2
// variant: REAL=double STAGES=2
// variant: REAL=float STAGES=1
// variant: REAL=double STAGES=1
#include "wide_filter.cuh"

// The nearest float16 to a clamped value; its square is added to `sum`.
__device__ __forceinline__ unsigned to_half(double value, double& sum) {
    if (fabs(value) < HALF_LEAST) return 0;
    const float size = (float)fmin(fabs(value), HALF_CLAMP);
    const unsigned bits = (__float_as_uint(size) + 0x1000) & ~0x1fffu;
    sum = add_square(sum, __uint_as_float(bits));
    return (value < 0 ? 0x8000 : 0) | ((bits >> 13) - ((127 - 15) << 10));
}

// One block turns 32 rows into float16 (row - origin) * scale, padded with 0, a row to a quad.
extern "C" __global__ void __launch_bounds__(128)
    pack_halves(const REAL* rows, int n, int d, const double* origin, double scale, int chunks,
                unsigned* words, float* biases) {
    const long long row = (long long)blockIdx.x * 32 + threadIdx.x / 4;
    const int member = threadIdx.x % 4, width = chunks * CHUNK_COLUMNS;
    double sum = 0, parts[4];
    for (int column = 2 * member; column < width && row < n; column += 8) {
        unsigned word = 0;
        for (int c = column; c < column + 2 && c < d; ++c) {
            word |= to_half((widen(rows[row * d + c]) - origin[c]) * scale, sum) << 16 * (c % 2);
        }
        words[(row * width + column) / 2] = word;
    }
    share_in_quad(sum, parts);
    if (member == 0 && row < n) {
        sum = parts[0] + parts[1] + parts[2] + parts[3];
        biases[row] = __double2float_rd(sum / 2 * (1 - bias_discount(chunks)) * (1 - 0x1p-30));
    }
}

// The sum of nearest_centre.cu, bit for bit.
__device__ __noinline__ REAL direct_distance(const REAL* a, const REAL* b, int d) {
    const bool packed = is_packed(a, d) && is_aligned(b);
    REAL sum = 0;
#pragma unroll 2
    for (int column = 0; column < d; column += 4) {
        const Quad<REAL> x = load_quad(a + column, d - column, packed);
        const Quad<REAL> y = load_quad(b + column, d - column, packed);
#pragma unroll
        for (int c = 0; c < 4; ++c) sum = fma(x.at[c] - y.at[c], x.at[c] - y.at[c], sum);
    }
    return sum;
}

// For each left row, keeps the least (score, centre) among a lane's products as one key.
__device__ __forceinline__ void keep_least(const WideTile& tile, const float* biases, int first,
                                           long long (&least)[8]) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        float best = 0x1p127f;
#pragma unroll
        for (int j = 0; j < 16; ++j) {
            const unsigned score = __float_as_uint(biases[j] - tile.sums[i][j]);
            best = fminf(best, __uint_as_float(score & ~15 | j));
        }
        const int bits = __float_as_int(best), ordered = bits ^ (bits >> 31 & 0x7fffffff);
        least[i] = min(least[i], (long long)ordered << 32 | first + (bits & 15));
    }
}

// One block labels 128 points as nearest_centre.cu would. The first pass over the centres guesses
// each point's nearest by float16. The second measures those that the bound cannot put beyond it.
extern "C" __global__ void __launch_bounds__(128, 2)
    nearest_by_halves(const REAL* points, const unsigned* point_words, const float* point_biases,
                      int n, const REAL* centres, const unsigned* centre_words,
                      const float* centre_biases, int n_centres, int d, int chunks, double scale,
                      int* labels, double* squared) {
    constexpr int PENDING = 8;
    __shared__ WideFilter::Shared shared;
    __shared__ long long guesses[WIDE];
    __shared__ int pending[PENDING][WIDE];
    const int thread = threadIdx.x, top = blockIdx.x * WIDE;
    const int pairs = (n_centres + WIDE - 1) / WIDE;
    const Span span = {top, min(n - top, WIDE)};
    WideFilter filter = {{{(const uint4*)point_words, point_biases},
                          {(const uint4*)centre_words, centre_biases}, span, chunks, scale},
                         shared};
    const REAL* row = points + span.row(thread) * d;
    long long keys[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) keys[i] = guesses[thread] = 0x7fffffffffffffffLL;
    REAL least = 0;
    int nearest = 0, count = 0;

#pragma unroll 1
    for (int pair = 0; pair < 2 * pairs; ++pair) {
        const int first = pair % pairs * WIDE, left = n_centres - first;
        // Past the last centre, both spans repeat it.
        const Span second = {min(first + 64, n_centres - 1), max(1, min(left - 64, 64))};
        const WideTile tile = filter.multiply({first, min(left, 64)}, second);
        if (pair < pairs) {
            const int offset = WideTile::first_right();
            keep_least(tile, shared.biases + offset, first + offset, keys);
            if (pair < pairs - 1) continue;
#pragma unroll
            for (int i = 0; i < 8; ++i) atomicMin(guesses + WideTile::left_row(i), keys[i]);
            __syncthreads();
            nearest = thread < span.count ? min((int)guesses[thread], n_centres - 1) : 0;
            least = direct_distance(row, centres + (long long)nearest * d, d);
            filter.set_worst(least * (1 + rough_slack(d)) + rough_floor(d));
            continue;
        }
        filter.mark(tile);
#pragma unroll 1
        for (int half = 0; half < 2 && thread < span.count; ++half) {
            Bits hits = shared.marks[half][thread];
            do {
                for (; hits && count < PENDING; hits &= hits - 1) {
                    const int centre = first + 64 * half + __ffsll((long long)hits) - 1;
                    if (centre < n_centres && centre != nearest) pending[count++][thread] = centre;
                }
                // Measuring is put off, so that the lanes do it together.
                while (count && (hits || (half && left <= WIDE))) {
                    const int centre = pending[--count][thread];
                    const REAL sum = direct_distance(row, centres + (long long)centre * d, d);
                    if (sum < least || (sum == least && centre < nearest)) {
                        least = sum, nearest = centre;
                    }
                }
            } while (hits);
        }
    }
    if (thread < span.count) labels[top + thread] = nearest, squared[top + thread] = least;
}

// One block finds how far the farthest row of a cell is from its centre, a row to a warp.
extern "C" __global__ void __launch_bounds__(256)
    cell_radii(const REAL* rows, const int* starts, const REAL* centres, int d, double* radii) {
    __shared__ Key farthest;
    const long long cell = blockIdx.x;
    if (threadIdx.x == 0) farthest = 0;
    __syncthreads();
    for (long long row = starts[cell] + threadIdx.x / 32; row < starts[cell + 1]; row += 8) {
        double sum = 0;
#pragma unroll 4
        for (int c = threadIdx.x % 32; c < d; c += 32) {
            const double difference = widen(rows[row * d + c]) - widen(centres[cell * d + c]);
            sum += difference * difference;
        }
        for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, step);
        if (threadIdx.x % 32 == 0) atomicMax(&farthest, key_of(sum));
    }
    __syncthreads();
    if (threadIdx.x == 0) radii[cell] = sqrt(__longlong_as_double(farthest));
}

constexpr double HALF_LENGTH = 0x1p14;  // of the longest offset, in float16
constexpr double SHORTEST = IS_SINGLE ? 0x1p-90 : 0x1p-400, LONGEST = IS_SINGLE ? 0x1p60 : 0x1p400;

// Eight columns of (row - origin) * scale.
__device__ __forceinline__ uint4 offset_halves(const REAL* row, const Quad<REAL> (&origin)[2],
                                               REAL scale, int columns, bool packed) {
    unsigned words[4];
#pragma unroll
    for (int q = 0; q < 2; ++q) {
        Quad<REAL> x = load_quad(row + 4 * q, columns - 4 * q, packed);
#pragma unroll
        for (int c = 0; c < 4; ++c) x.at[c] = (x.at[c] - origin[q].at[c]) * scale;
        words[2 * q] = to_halves((float)x.at[0], (float)x.at[1]);
        words[2 * q + 1] = to_halves((float)x.at[2], (float)x.at[3]);
    }
    return {words[0], words[1], words[2], words[3]};
}

// For each left row, raises `most` to the greatest of a lane's products with the cell's rows.
__device__ __forceinline__ void bound_margins(WideStage& stage, const REAL* rows, Span cell_rows,
                                              const REAL* centres, const REAL* own_centre,
                                              Span others, const REAL* scales, REAL row_scale,
                                              int d, float (&most)[8]) {
    const bool packed = is_packed(rows, d) && is_aligned(centres);
    for (; cell_rows.count > 0; cell_rows.first += WIDE, cell_rows.count -= WIDE) {
        WideTile tile = {};
#pragma unroll 1
        for (int chunk = 0; chunk < d; chunk += CHUNK_COLUMNS) {
            const int column = chunk + threadIdx.x % 4 * 8;
            const Quad<REAL> origin[2] = {
                load_quad(own_centre + column, d - column, packed),
                load_quad(own_centre + column + 4, d - column - 4, packed)};
            __syncthreads();
#pragma unroll 1
            for (int side = 0; side < 2; ++side) {
                const REAL* matrix = (side ? rows : centres) + column;
                const auto convert = [&](int line, bool is_packed) {
                    const int slot = WideStage::own_row(4 * side + line);
                    const REAL* row = row_at(matrix, (side ? cell_rows : others).row(slot), d);
                    *stage.own_piece(4 * side + line) = offset_halves(
                        row, origin, side ? row_scale : scales[slot], d - column, is_packed);
                };
                if (IS_SINGLE && packed) {
#pragma unroll
                    for (int line = 0; line < 4; ++line) convert(line, true);
                } else {
#pragma unroll 1
                    for (int line = 0; line < 4; ++line) convert(line, packed);
                }
            }
            __syncthreads();
            tile.add(stage);
        }
#pragma unroll
        for (int i = 0; i < 8 * 16; ++i) most[i / 16] = fmaxf(most[i / 16], tile.sums[i / 16][i % 16]);
    }
}

// One block writes what cell_margins.cu does for a cell and 128 centres. It multiplies the rows'
// offsets from their own centre by the directions to the others, so its error is a small share of
// the cell's radius wherever the cell lies.
extern "C" __global__ void __launch_bounds__(128, 2)
    margins_by_halves(const REAL* rows, const int* starts, const REAL* centres, int n_cells, int d,
                      int first_cell, REAL* margins, const double* separations,
                      const double* radii) {
    __shared__ WideStage stage;
    __shared__ REAL scales[WIDE];
    __shared__ float heights[8][WIDE];
    const int thread = threadIdx.x, first_centre = blockIdx.y * WIDE;
    const long long cell = first_cell + blockIdx.x;
    const Span others = {first_centre, min(n_cells - first_centre, WIDE)};
    const Span own = {starts[cell], starts[cell + 1] - starts[cell]};
    const long long entry = cell * n_cells + others.row(thread);
    const double length = sqrt(separations[entry]), radius = fmax(radii[cell], SHORTEST);
    const bool in_range = length >= SHORTEST && length <= LONGEST && radius <= LONGEST;
    const REAL row_scale = (REAL)(HALF_LENGTH / radius);
    scales[thread] = in_range ? (REAL)(HALF_LENGTH / length) : 0;
    float most[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) most[i] = -0x1p30f;
    bound_margins(stage, rows, own, centres, centres + cell * d, others, scales, row_scale, d, most);
#pragma unroll
    for (int i = 0; i < 8; ++i) heights[WideTile::first_right() / 16][WideTile::left_row(i)] = most[i];
    __syncthreads();
    float height = heights[0][thread];
    for (int part = 1; part < 8; ++part) height = fmaxf(height, heights[part][thread]);
    const double error = 1.02 * 0x1p-10 + (d + CHUNK_COLUMNS) * 0x1p-21;
    const double towards = radius * (height / (HALF_LENGTH * HALF_LENGTH) + error);
    double margin = length * (length * (1 - 0x1p-30) - 2 * towards) * (LIFT * LIFT) - rough_floor(d);
    if (!in_range) margin = -positive_infinity();
    if (thread < others.count) margins[entry] = IS_SINGLE ? __double2float_rd(margin) : margin;
}
