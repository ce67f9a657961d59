// Kernels with a planted fault each. With `fault` false they are correct.
#include "ptx.cuh"
#include "shared_memory.cuh"

extern "C" __global__ void write_past_end(int* out, int n, bool fault) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n + fault) out[i] = i;  // planted
}

extern "C" __global__ void read_before_start(int* out, int n, bool fault) {
    if (threadIdx.x == 0) out[1] = out[-int(fault)];
}

extern "C" __global__ void overrun_static_shared(int* out, int n, bool fault) {
    __shared__ int first[64], second[64];
    int* tile = n ? first : second;
    tile[threadIdx.x + fault] = 1;
    second[threadIdx.x] = 2;
}

extern "C" __global__ void overrun_dynamic_shared(int* out, int n, bool fault) {
    DYNAMIC_SHARED(int, tile);
    tile[threadIdx.x + fault] = 1;
}

extern "C" __global__ void overrun_local(int* out, int n, bool fault) {
    int local[4] = {};
    local[3 + fault] = n;
    out[threadIdx.x] = local[threadIdx.x % 4];
}

extern "C" __global__ void skip_barrier_before_reading(int* out, int n, bool fault) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    if (fault) __syncwarp(); else __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x];
}

extern "C" __global__ void skip_barrier_before_reuse(int* out, int n, bool fault) {
    __shared__ int value;
    for (int round = 0; round < 2; ++round) {
        if (threadIdx.x == 0) value = round;
        __syncthreads();
        out[threadIdx.x] = value;
        if (!fault) __syncthreads();
    }
}

extern "C" __global__ void skip_warp_barrier(int* out, int n, bool fault) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    if (!fault) __syncwarp();
    out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

extern "C" __global__ void leave_before_barrier(int* out, int n, bool fault) {
    if (fault && threadIdx.x == 5) return;
    __syncthreads();
}

extern "C" __global__ void split_barrier(int* out, int n, bool fault) {
    if (fault && threadIdx.x < 32) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

extern "C" __global__ void split_warp(int* out, int n, bool fault) {
    if (fault && threadIdx.x % 2) __syncwarp();
    out[threadIdx.x] = __shfl_sync(~0u, n, 0);
}

extern "C" __global__ void misalign_vector(int* out, int n, bool fault) {
    if (threadIdx.x == 0) *reinterpret_cast<int4*>(out + fault) = make_int4(1, 2, 3, 4);
}

extern "C" __global__ void add_atomically(double* total) { atomicAdd(total, 0.1); }

// These faults show in the results instead of raising.

extern "C" __global__ void shift_too_far(int by, unsigned* out) { *out = 1u << by; }

extern "C" __global__ void read_copy_early(const unsigned* in, unsigned* out) {
    __shared__ uint4 stages[2];
    for (int i = 0; i < 2; ++i) {
        copy_async(stages + i, (const uint4*)in + i);
        commit_copies();
    }
    wait_for_copies<2>();
    out[0] = stages[0].x;
    wait_for_copies<1>();
    out[1] = stages[0].x, out[2] = stages[1].x;
    wait_for_copies<0>();
    out[3] = stages[1].x;
}

extern "C" __global__ void read_fresh_shared(float* out) {
    __shared__ float tile[32];
    DYNAMIC_SHARED(double, wide);
    out[64 * blockIdx.x + threadIdx.x] = tile[threadIdx.x];
    out[64 * blockIdx.x + 32 + threadIdx.x] = wide[threadIdx.x];
    tile[threadIdx.x] = wide[threadIdx.x] = 1;
}

extern "C" __global__ void record_arrivals(int* counter, int* arrivals) {
    arrivals[atomicAdd(counter, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}
