// What a warp computes together once all its lanes have arrived. The layouts of the matrix
// instructions follow the PTX manual's sections "Matrix Fragments for mma".
#include <math.h>

#include "scheduler.h"

namespace emulator {

namespace {

u32 reduce(Reduction reduction, u32 a, u32 b) {
    switch (reduction) {
        case add: return a + b;
        case min_u: return a < b ? a : b;
        case max_u: return a > b ? a : b;
        case min_s: return s32(a) < s32(b) ? a : b;
        case max_s: return s32(a) > s32(b) ? a : b;
        case bit_and: return a & b;
        case bit_or: return a | b;
        default: return a ^ b;
    }
}

// Lane 8 i + r names row r of matrix i, and lane 4 r + t gets the row's halves 2 t and 2 t + 1.
void load_matrices(Thread* lanes) {
    const auto row = [=](int lane) { return ((MatrixRows*)lanes[lane].value)->row; };
    for (int lane = 0; lane < 32; ++lane) {
        MatrixRows& own = *(MatrixRows*)lanes[lane].value;
        const int r = lane / 4, c = lane % 4 * 2;
        for (int i = 0; i < own.count; ++i) {
            own.out[i] = own.transposed ? row(8 * i + c)[r] | row(8 * i + c + 1)[r] << 16
                                        : row(8 * i + r)[c] | row(8 * i + r)[c + 1] << 16;
        }
    }
}

void unpack(u32 word, Element element, float* values) {
    for (int i = 0; i < (element == f16 ? 2 : 4); ++i) {
        values[i] = element == f16    ? half_value(word >> 16 * i)
                    : element == int8 ? s8(word >> 8 * i)
                                      : u8(word >> 8 * i);
    }
}

// The manual leaves the rounding open. This is as coarse as any card's that has been described:
// each term is truncated at the last place of the largest, and so is their sum.
u32 add_float_products(u32 addend, const float* a, const float* b, int depth) {
    float terms[17] = {__builtin_bit_cast(float, addend)};
    u32 largest = addend & 0x7f800000;
    for (int k = 0; k < depth; ++k) {
        terms[k + 1] = a[k] * b[k];  // exact
        const u32 exponent = __builtin_bit_cast(u32, terms[k + 1]) & 0x7f800000;
        largest = exponent > largest ? exponent : largest;
    }
    double sum = 0;
    if (largest == 0 || largest == 0x7f800000) {
        for (int k = 0; k <= depth; ++k) sum += terms[k];
        return sum != sum ? 0x7fffffff : __builtin_bit_cast(u32, float(sum));
    }
    const double place = __builtin_bit_cast(float, largest) * 0x1p-23, per_place = 1 / place;
    s32 units = 0;
    for (int k = 0; k <= depth; ++k) units += s32(terms[k] * per_place);
    sum = __builtin_bit_cast(double, __builtin_bit_cast(u64, units * place) >> 29 << 29);
    return __builtin_bit_cast(u32, float(sum));
}

// Lane 4 g + t holds, of rows g and g + 8 of a and of column g of b, word t of every four along
// the depth; and of those rows of c, columns 2 t and 2 t + 1.
void multiply_matrices(Thread* lanes) {
    const Fragments& shape = *(Fragments*)lanes[0].value;
    const int per_word = shape.left == f16 ? 2 : 4, bands = shape.m / 8;
    float a[16][32], b[8][32];
    for (int lane = 0; lane < 32; ++lane) {
        const Fragments& own = *(Fragments*)lanes[lane].value;
        for (int step = 0; step < shape.depth / (4 * per_word); ++step) {
            const int k = (4 * step + lane % 4) * per_word;
            unpack(own.b[step], shape.right, b[lane / 4] + k);
            for (int band = 0; band < bands; ++band)
                unpack(own.a[step * bands + band], shape.left, a[8 * band + lane / 4] + k);
        }
    }
    for (int lane = 0; lane < 32; ++lane) {
        for (int i = 0; i < 2 * bands; ++i) {
            u32& c = ((Fragments*)lanes[lane].value)->c[i];
            const float *row = a[i / 2 * 8 + lane / 4], *column = b[lane % 4 * 2 + i % 2];
            if (shape.left == f16) {
                c = add_float_products(c, row, column, shape.depth);
            } else {
                for (int k = 0; k < shape.depth; ++k) c += s32(row[k] * column[k]);
            }
        }
    }
}

}  // namespace

void complete(Thread* lanes, u32 members) {
    const Thread& first = lanes[__builtin_ctz(members)];
    if (first.kind == MATRIX_LOAD || first.kind == MATRIX_PRODUCT) {
        if (~members) fail(first.site, "divergent warp: a matrix instruction needs all 32 lanes");
        return first.kind == MATRIX_LOAD ? load_matrices(lanes) : multiply_matrices(lanes);
    }
    u32 common = 0;
    if (first.kind == BALLOT) EACH_LANE(lane, members) common |= u32(lanes[lane].value != 0) << lane;
    if (first.kind == REDUCE) {
        common = first.value;
        EACH_LANE(lane, members & (members - 1))
            common = reduce(Reduction(first.operand), common, lanes[lane].value);
    }
    EACH_LANE(lane, members) {
        Thread& thread = lanes[lane];
        thread.result = common;
        if (first.kind == SYNC) thread.warp_synced = now;  // the others promise no order of memory
        if (first.kind == SHUFFLE)
            thread.result = members >> thread.operand & 1 ? lanes[thread.operand].value : POISON;
        if (first.kind == MATCH)
            EACH_LANE(other, members)
                thread.result |= u32(lanes[other].value == thread.value) << other;
    }
}

}  // namespace emulator
