// variant: REAL=float
// variant: REAL=double
//
// Rows are radix-sorted by a 64-bit prefix; runs of equal prefixes are then merge-sorted by whole
// rows. Values are compared by their bits, because the card would take subnormals for zero.
// Rows are dense if `indptr` is null, and CSR otherwise.
#include "common.cuh"

__device__ __forceinline__ unsigned bits_of(float value) { return __float_as_uint(value); }
__device__ __forceinline__ unsigned long long bits_of(double value) {
    return __double_as_longlong(value);
}

using Word = decltype(bits_of(REAL()));
constexpr int WORD_BITS = 8 * sizeof(Word);
constexpr Word ZERO = (Word)1 << (WORD_BITS - 1);

// An integer that rises with the value, and is ZERO for both zeros.
__device__ __forceinline__ Word rank_of(REAL value) {
    const Word bits = bits_of(value);
    return bits & ZERO ? ZERO - (bits ^ ZERO) : ZERO + bits;
}

struct Rows {
    const REAL* __restrict__ values;
    const long long* __restrict__ indptr;
    const int* __restrict__ indices;
    int width;

    // Negative, zero or positive, as row a is before, equal to or after row b.
    __device__ int compare(long long a, long long b) const {
        if (!indptr) {
            for (int column = 0; column < width; ++column) {
                const Word x = rank_of(values[a * width + column]);
                const Word y = rank_of(values[b * width + column]);
                if (x != y) return x < y ? -1 : 1;
            }
            return 0;
        }
        long long i = indptr[a], j = indptr[b];
        const long long a_end = indptr[a + 1], b_end = indptr[b + 1];
        while (i < a_end || j < b_end) {
            const int a_column = i < a_end ? indices[i] : width;
            const int b_column = j < b_end ? indices[j] : width;
            const Word x = a_column <= b_column ? rank_of(values[i++]) : ZERO;
            const Word y = b_column <= a_column ? rank_of(values[j++]) : ZERO;
            if (x != y) return x < y ? -1 : 1;
        }
        return 0;
    }

    // Never falls along the lexicographic order, and is equal for equal rows.
    __device__ unsigned long long prefix(long long row) const {
        if (!indptr) {
            const unsigned long long first = rank_of(values[row * width]);
            if (WORD_BITS == 64 || width == 1) return first;
            return first << 32 | rank_of(values[row * width + 1]);
        }
        // By the first nonzero: its sign (2 bits), column (31), and leading bits (31).
        for (long long i = indptr[row]; i < indptr[row + 1]; ++i) {
            const Word rank = rank_of(values[i]);
            const unsigned long long column = indices[i], leading = rank >> (WORD_BITS - 31);
            if (rank < ZERO) return column << 31 | leading;
            if (rank > ZERO) return 2ULL << 62 | (0x7fffffffULL - column) << 31 | leading;
        }
        return 1ULL << 62;
    }
};

// A block writes the prefix of one row per thread, as a signed number of the same order.
extern "C" __global__ void
row_prefixes(const REAL* __restrict__ values, const long long* __restrict__ indptr,
             const int* __restrict__ indices, int width, long long n,
             long long* __restrict__ prefixes) {
    const long long row = thread_number();
    if (row < n) prefixes[row] = Rows{values, indptr, indices, width}.prefix(row) ^ 1ULL << 63;
}

// A block finds, for one sorted position per thread, the run of equal prefixes around it.
extern "C" __global__ void
find_runs(const long long* __restrict__ prefixes, int* __restrict__ starts,
          int* __restrict__ lengths, long long n) {
    const long long position = thread_number();
    if (position >= n) return;
    const long long own = prefixes[position];
    long long begin = position, end = position + 1;
    if (begin > 0 && prefixes[begin - 1] == own)
        begin = partition_point(0LL, begin, [=](long long i) { return prefixes[i] < own; });
    if (end < n && prefixes[end] == own)
        end = partition_point(end, n, [=](long long i) { return prefixes[i] == own; });
    starts[position] = (int)begin;
    lengths[position] = (int)(end - begin);
}

// A block moves one position per thread to its place in the stable merge of two sorted pieces of
// its run. Pieces are `piece` long, counted from the start of the run.
extern "C" __global__ void
merge_pieces(const REAL* __restrict__ values, const long long* __restrict__ indptr,
             const int* __restrict__ indices, int width, long long n,
             const int* __restrict__ starts, const int* __restrict__ lengths,
             const int* __restrict__ order, int* __restrict__ merged, long long piece) {
    const long long position = thread_number();
    if (position >= n) return;
    const Rows rows = {values, indptr, indices, width};
    const long long start = starts[position];
    const long long begin = start + ((position - start) & ~(2 * piece - 1)), middle = begin + piece;
    const long long end = lesser(middle + piece, start + lengths[position]);
    const int own = order[position];
    long long place = position;
    // Pieces that are in order already, as copies of one row are, need no bisection.
    if (middle < end && rows.compare(order[middle - 1], order[middle]) > 0) {
        const bool first = position < middle;
        const long long passed =
            partition_point(first ? middle : begin, first ? end : middle, [&](long long i) {
                return rows.compare(order[i], own) < (first ? 0 : 1);
            });
        place += passed - middle;
    }
    merged[place] = own;
}

// A block marks, for one sorted position per thread, whether its row differs from the one before.
extern "C" __global__ void
mark_changes(const REAL* __restrict__ values, const long long* __restrict__ indptr,
             const int* __restrict__ indices, int width, long long n,
             const int* __restrict__ starts, const int* __restrict__ order,
             bool* __restrict__ differs) {
    const long long position = thread_number();
    if (position >= n) return;
    const Rows rows = {values, indptr, indices, width};
    differs[position] =
        starts[position] == position || rows.compare(order[position - 1], order[position]) != 0;
}
