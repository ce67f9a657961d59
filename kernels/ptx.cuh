// Inline PTX that several kernels share.
#pragma once

// The plain cast would turn subnormal floats into 0, since CuPy always compiles with -ftz=true.
__device__ __forceinline__ double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

__device__ __forceinline__ double widen(double value) { return value; }

// The way back, likewise.
template <typename Real>
__device__ __forceinline__ Real narrow(double value) {
    if constexpr (sizeof(Real) == 8) {
        return value;
    } else {
        float single;
        asm("cvt.rn.f32.f64 %0, %1;" : "=f"(single) : "d"(value));
        return single;
    }
}

// The nearest float16 to each, in one word.
__device__ __forceinline__ unsigned to_halves(float low, float high) {
    unsigned word;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(word)
        : "f"(low), "f"(high));
#endif
    return word;
}

// The warp loads four matrices of 8 rows of 16 bytes from shared memory. Lane 8 i + r names row r
// of matrix i, and lane 4 r + t gets word t of that row in words[i].
__device__ __forceinline__ void load_matrices(unsigned (&words)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row))
                 : "memory");
}

// The warp adds a (16 x 16 halves) times b (16 x 8 halves) to c (16 x 8 floats). With
// g = lane / 4 and t = lane % 4, and two halves to a word, a lane holds:
//   a[0]: row g, columns 2t, 2t + 1        a[2]: row g, columns 2t + 8, 2t + 9
//   a[1]: row g + 8, columns 2t, 2t + 1    a[3]: row g + 8, columns 2t + 8, 2t + 9
//   b0: column g, rows 2t, 2t + 1          b1: column g, rows 2t + 8, 2t + 9
//   c0, c1: row g, columns 2t, 2t + 1      c2, c3: row g + 8, columns 2t, 2t + 1
__device__ __forceinline__ void mma_m16n8k16(float& c0, float& c1, float& c2, float& c3,
                                             const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        asm volatile(
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
            : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
    }
#endif
}

// Starts a copy of one 4- or 16-byte item from global to shared memory. Before sm_80 it is done
// at once.
template <typename Item>
__device__ __forceinline__ void copy_async(Item* to, const Item* from) {
#if __CUDA_ARCH__ >= 800
    const unsigned target = (unsigned)__cvta_generic_to_shared(to);
    const unsigned long long source = __cvta_generic_to_global(from);
    if (sizeof(Item) == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source)
                     : "memory");
    }
#else
    *to = *from;
#endif
}

// Closes a group of this thread's copies, which may be empty.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but this thread's last LEFT groups. Other threads see them after a barrier.
template <int LEFT>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(LEFT) : "memory");
#endif
}

// Waits for all of this thread's copies.
__device__ __forceinline__ void wait_for_copies() {
    commit_copies();
    wait_for_copies<0>();
}
