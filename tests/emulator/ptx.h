// The PTX instructions that are more than a C++ expression. It includes no system header, as each
// would slow every build.
#pragma once

#include "runtime.h"

using namespace emulator;

#define INLINE __attribute__((always_inline)) static inline
#define CALLED __attribute__((noinline, const)) static  // inlining these would slow the builds

extern const uint3 threadIdx, blockIdx, blockDim, gridDim;  // constant within one thread

INLINE u32 lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

// Registers hold bits.
INLINE float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
INLINE double as_double(u64 bits) { return __builtin_bit_cast(double, bits); }
INLINE u32 float_bits(float x) { return x != x ? 0x7fffffff : __builtin_bit_cast(u32, x); }
INLINE u64 double_bits(double x) { return __builtin_bit_cast(u64, x); }
INLINE u32 flushed(u32 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

template <Operation operation, Rounding rounding, class T>
INLINE T arithmetic(T a, T b = 0, T c = 0) {
    if constexpr (rounding != rn) return rounded(operation, rounding, a, b, c);
    else if constexpr (operation == ADD) return a + b;
    else if constexpr (operation == SUBTRACT) return a - b;
    else if constexpr (operation == MULTIPLY) return a * b;
    else if constexpr (operation == DIVIDE) return a / b;
    else if constexpr (operation == ROOT) return __builtin_sqrt(a);
    else if constexpr (sizeof(T) == 4) return __builtin_fmaf(a, b, c);
    else return __builtin_fma(a, b, c);
}

template <Operation operation, Rounding rounding>
CALLED u32 flushing(u32 a, u32 b = 0, u32 c = 0) {
    const float x = as_float(flushed(a)), y = as_float(flushed(b)), z = as_float(flushed(c));
    return flushed(float_bits(arithmetic<operation, rounding>(x, y, z)));
}

// A NaN loses to a number, and -0 is less than 0.
template <class T> CALLED T float_min(T a, T b) {
    return b < a || a != a || (a == b && __builtin_signbit(b)) ? b : a;
}
template <class T> CALLED T float_max(T a, T b) { return -float_min(-a, -b); }

INLINE double clamped(double x) { return x > 1 ? 1 : x > 0 ? x : 0; }

template <class T> CALLED T saturated(long double whole) {
    constexpr bool is_signed = T(-1) < 0;
    constexpr T high = ~0ull >> (64 - 8 * sizeof(T) + is_signed), low = ~high;
    return whole != whole ? 0 : whole <= low ? low : whole >= high ? high : T(whole);
}

template <class T> static T divided(T a, T b, bool remainder, int site) {
    if (b == 0) trap("integer division by zero", site);
    if (T(-1) < 0 && b == T(-1)) return remainder ? 0 : -a;
    return remainder ? a % b : a / b;
}

template <class T> INLINE T shifted_left(T a, u32 by) { return by < 8 * sizeof(T) ? a << by : 0; }
template <class T> INLINE T shifted_right(T a, u32 by) {
    return by < 8 * sizeof(T) ? a >> by : a < 0 ? -1 : 0;
}

INLINE u64 low_bits(u32 count) { return shifted_left(1ull, count) - 1; }
INLINE u32 bit_length(u64 x) { return x ? 64 - __builtin_clzll(x) : 0; }

template <class T> CALLED T bit_field(T a, u32 first, u32 count) {
    const u64 field = shifted_right(a, first & 255), mask = low_bits(count & 255);
    return T(-1) < 0 && field & (mask ^ mask >> 1) ? field | ~mask : field & mask;
}

CALLED u64 with_field(u64 field, u64 base, u32 first, u32 count) {
    const u64 mask = shifted_left(low_bits(count & 255), first & 255);
    return base & ~mask | shifted_left(field, first & 255) & mask;
}

CALLED u64 reversed(u64 x, int width) {
    u64 out = 0;
    for (int bit = 0; bit < width; ++bit) out |= (x >> bit & 1) << (width - 1 - bit);
    return out;
}

CALLED u32 permuted(u32 a, u32 b, u32 selectors) {
    u32 out = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
        const s8 byte = (u64(b) << 32 | a) >> 8 * (selectors & 7);
        out |= u32(u8(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
    }
    return out;
}

CALLED u32 by_truth_table(u32 a, u32 b, u32 c, u32 table) {
    u32 out = 0;
    for (int row = 0; row < 8; ++row)
        if (table >> row & 1) out |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return out;
}

template <class A, class B> CALLED u32 dot(u32 a, u32 b, u32 sum) {
    for (int i = 0; i < 4 / sizeof(A); ++i) sum += A(a >> 8 * sizeof(A) * i) * B(b >> 8 * i);
    return sum;
}

CALLED u32 nth_set_bit(u32 mask, u32 base, s32 count) {
    if (count == 0) return mask >> base & 1 ? base : ~0u;
    for (const int step = count < 0 ? -1 : 1; base < 32; base += step)
        if (mask >> base & 1 && !(count -= step)) return base;
    return ~0u;
}

enum Shuffle { idx, up, down, bfly };

// The value, and in bit 32 whether the source lay within the lane's segment.
__attribute__((noinline)) static u64 shuffled(Shuffle mode, u32 value, u32 operand, u32 packed,
                                              u32 mask, int site) {
    const int own = lane(), segment = packed >> 8 & 31, by = operand & 31;
    const int first = own & segment, edge = first | packed & 31 & ~segment;
    const int source = mode == idx  ? first | by & ~segment
                       : mode == up ? own - by
                       : mode == down ? own + by
                                      : own ^ by;
    const bool inside = mode == up ? source >= edge : source <= edge;
    return u64(inside) << 32 | warp_collective(SHUFFLE, mask, value, inside ? source : own, site);
}
