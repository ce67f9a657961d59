// A matrix equals its transpose if its entries above and below the diagonal hash to the same sum.
#include "row_reduce.cuh"

// The finaliser of SplitMix64.
__device__ __forceinline__ unsigned long long mix(unsigned long long bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
    return bits ^ bits >> 31;
}

struct Skew {
    unsigned long long value;
    __device__ static Skew none() { return {0}; }
    __device__ void merge(const Skew& other) { value += other.value; }
};

// A block sums, for each of BLOCK_ROWS rows, the hashes above the diagonal less those below it.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
row_skews(const long long* __restrict__ indptr, long long n, const int* __restrict__ indices,
          const unsigned* __restrict__ bits, long long* __restrict__ skews) {
    reduce_rows<Skew>(
        indptr, n,
        [=](long long row, long long edge) {
            const long long column = indices[edge], low = lesser(row, column);
            const unsigned long long hash = mix(mix(low << 32 | (row + column - low)) + bits[edge]);
            return Skew{column == row ? 0 : column > row ? hash : 0 - hash};
        },
        [=](long long row, Skew skew) { skews[row] = (long long)skew.value; });
}
