// Correct kernels that use each kind of intrinsic, so that a GPU and the emulator face one test.
#include "shared_memory.cuh"

// One block of 64 threads, of any shape; out is (4, 64).
extern "C" __global__ void shuffles(const REAL* in, int operand, int width, REAL* out) {
    const int i = threadIdx.y * blockDim.x + threadIdx.x;
    out[i] = __shfl_sync(~0u, in[i], operand, width);
    out[64 + i] = __shfl_up_sync(~0u, in[i], operand, width);
    out[128 + i] = __shfl_down_sync(~0u, in[i], operand, width);
    out[192 + i] = __shfl_xor_sync(~0u, in[i], operand, width);
}

// One block of 64 threads; out is (64, 8).
extern "C" __global__ void votes(const int* in, unsigned* out) {
    const int value = __ldg(in + threadIdx.x);
    out += 8 * threadIdx.x;
    out[0] = __ballot_sync(~0u, value);
    out[1] = __any_sync(~0u, value);
    out[2] = __all_sync(~0u, value);
    out[3] = __match_any_sync(~0u, value);
    out[4] = __syncthreads_count(value);
    out[5] = __syncthreads_or(value);
    out[6] = __syncthreads_and(value);
    out[7] = threadIdx.x % 2 ? __ballot_sync(0xaaaaaaaa, value) : __ballot_sync(0x55555555, value);
}

// out is the sum, least, greatest and, by compare-and-swap, the sum again.
extern "C" __global__ void atomics(const unsigned long long* in, unsigned long long* out) {
    const unsigned long long value = in[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(out, value);
    atomicMin(out + 1, value);
    atomicMax(out + 2, value);
    unsigned long long expected, seen = 0;
    do {
        expected = seen;
        seen = atomicCAS(out + 3, expected, expected + value);
    } while (seen != expected);
}

extern "C" __global__ void rounding(float one, float tiny, double wide, float* out) {
    out[0] = __fadd_rd(one, tiny);
    out[1] = __fadd_ru(one, tiny);
    out[2] = __fadd_rn(one, tiny);
    out[3] = __double2float_rd(wide);
    out[4] = __double2float_ru(wide);
    out[5] = fminf(one, __int_as_float(0x7fc00000));
    out[6] = __clz(0) + __ffs(8) + __popcll(~0ull);
}

extern "C" __global__ void __launch_bounds__(128) reverse(const REAL* __restrict__ in, long long n,
                                                          REAL* out) {
    __shared__ REAL last[1024];
    DYNAMIC_SHARED(REAL, tile);
    for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = in[i];
    last[threadIdx.x] = n - 1;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = tile[int(last[0]) - i];
}

// Writes its scalars back, and counts the threads of the grid.
extern "C" __global__ void echo(bool flag, unsigned char byte, int integer,  // a comment, (here)
                                unsigned long long large, float narrow, REAL real,
                                const unsigned short* optional, double* out, int* count) {
    if (atomicAdd(count, 1)) return;
    out[0] = flag, out[1] = byte, out[2] = integer, out[3] = large, out[4] = narrow, out[5] = real;
    out[6] = optional ? *optional : -1;
}

extern "C" __global__ void fusing(float near_one, float small, double tiny, float* out) {
    out[0] = near_one * near_one - 1;
    out[1] = small * small;
    out[2] = (float)tiny;
}

// out is (threads, 7).
extern "C" __global__ void library(const double* in, double* out) {
    const double x = in[threadIdx.x];
    out += 7 * threadIdx.x;
    out[0] = sin(x), out[1] = pow(x, 1.3), out[2] = log(x), out[3] = exp(-x), out[4] = rsqrt(x);
    out[5] = logf(x), out[6] = __expf(-x);
}

// One warp; out is (32, 6).
extern "C" __global__ void integers(const int* in, int* out) {
    const int x = in[threadIdx.x];
    out += 6 * threadIdx.x;
    out[0] = __dp4a(x, in[0], 7), out[1] = __byte_perm(x, 0, 0x0123), out[2] = __umulhi(x, 1000);
    out[3] = x % (int)(threadIdx.x + 1), out[4] = __brev(x) >> 1;
#if __CUDA_ARCH__ >= 800
    out[5] = __reduce_min_sync(~0u, x);
#else
    out[5] = x;
    for (int i = 0; i < 32; ++i) out[5] = min(out[5], in[i]);
#endif
}

// Two matrices of 8 rows of 16 bytes, as the fragments of an mma.
__device__ void load_fragments(const unsigned* in, unsigned& a, unsigned& b) {
    __shared__ uint4 rows[16];
    if (threadIdx.x < 16) rows[threadIdx.x] = ((const uint4*)in)[threadIdx.x];
    __syncwarp();
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a), "=r"(b)
                 : "r"((unsigned)__cvta_generic_to_shared(rows + threadIdx.x % 16))
                 : "memory");
}

// One warp; out is (8, 8): the first matrix times the second's transpose.
extern "C" __global__ void multiply_float16(const unsigned* in, double* out) {
    unsigned a, b;
    float c[4] = {};
    load_fragments(in, a, b);
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(b), "r"(a), "r"(b));
    out[2 * threadIdx.x] = c[2], out[2 * threadIdx.x + 1] = c[3];
}

extern "C" __global__ void multiply_int8(const unsigned* in, double* out) {
    unsigned a, b;
    int c[2] = {};
    load_fragments(in, a, b);
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(c[0]), "+r"(c[1])
                 : "r"(a), "r"(b));
    out[2 * threadIdx.x] = c[0], out[2 * threadIdx.x + 1] = c[1];
}

extern "C" __global__ void to_halves(const float* in, unsigned short* out) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out[threadIdx.x]) : "f"(in[threadIdx.x]));
}

extern "C" __global__ void halve(const int* times, double* values) {
#pragma unroll 1
    for (int i = 0; i < times[threadIdx.x]; ++i) values[threadIdx.x] /= 2;
}
