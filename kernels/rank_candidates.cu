// variant: REAL=float
// variant: REAL=double
#include "selection.cuh"
#include "shared_memory.cuh"

// A block takes `height` queries. Each of their candidates gets a thread for its exact distance,
// and then for its place in the list, which is the number of candidates before it.
// Shared memory holds 12 bytes for each. Without `queries`, the points are the queries.
extern "C" __global__ void __launch_bounds__(256)
    rank_candidates(const REAL* points, const int* order, int d, const REAL* queries, int n_queries,
                    const long long* lists, int depth, int height, int k, double* squared,
                    int* indices) {
    DYNAMIC_SHARED(double, distances);
    int* ranks = (int*)(distances + height * depth);
    const long long first = (long long)blockIdx.x * height;
    const int rows = lesser<long long>(height, n_queries - first);
    for (int i = threadIdx.x; i < rows * depth; i += blockDim.x) {
        const long long query = first + i / depth, point = (int)lists[first * depth + i];
        const bool seen = point >= 0 && (queries || point != query);
        const REAL* row = (queries ? queries : points) + query * d;
        distances[i] = seen ? exact_distance(row, points + point * d, d) : positive_infinity();
        ranks[i] = seen ? order[point] : LAST_RANK;
    }
    for (int i = threadIdx.x; i < rows * k; i += blockDim.x) {
        squared[first * k + i] = positive_infinity();
        indices[first * k + i] = -1;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < rows * depth; i += blockDim.x) {
        const int row = i / depth, rank = ranks[i];
        const long long own = __double_as_longlong(distances[i]);  // compared as whole numbers
        int place = 0;
        for (int j = row * depth; j < (row + 1) * depth; ++j) {
            const long long other = __double_as_longlong(distances[j]);
            place += other < own || (other == own && ranks[j] < rank);
        }
        if (rank == LAST_RANK || place >= k) continue;
        squared[(first + row) * k + place] = distances[i];
        indices[(first + row) * k + place] = (int)lists[first * depth + i];
    }
}
