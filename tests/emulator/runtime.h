// What translated kernels may ask of the emulator's runtime.
#pragma once

typedef __SIZE_TYPE__ size_t;
typedef unsigned char u8;
typedef signed char s8;
typedef unsigned short u16;
typedef short s16;
typedef unsigned u32;
typedef int s32;
typedef unsigned long long u64;
typedef long long s64;
typedef unsigned __int128 u128;
typedef __int128 s128;

struct uint3 { u32 x, y, z; };

namespace emulator {

// Fresh memory holds this: a NaN as float or double, and a wild index as int or long long.
constexpr u64 POISON = 0x7fffa5a57fffa5a5ull;

// Shared variable i starts at the shared address (i + 1) << SLOT_BITS. The first is the dynamic one.
constexpr int SLOT_BITS = 20;

struct Span { const char* start; size_t size; };

// A translated kernel. A site is an instruction's number in `sites`, which names its source lines.
struct Kernel {
    void (*entry)(const u64* arguments);
    const char* const* sites;
    const u32* shared_sizes;  // of each slot
    u32 n_shared;
    const Span* tables;  // constants
    u32 n_tables;
    u32 static_bytes, max_threads;
    const char* parameter_sizes;  // a digit each
};

// An access is site << 8 | bytes << 2 | its kind. A volatile one is UNORDERED: it may race.
enum Kind { READ, WRITE, UNORDERED, ATOMIC };

// Each checks an access, and gives the host's address.
char* in_generic(u64 address, u32 access);
char* in_global(u64 address, u32 access);
char* in_shared(u32 address, u32 access);
char* in_local(u64 address, u32 access, const void* frame, size_t size);
extern const u64 shared_window;  // the generic address of shared address 0

void start_copy(u32 to, u64 from, u32 bytes, u32 bytes_read, int site);
void commit_copies();
void wait_for_copies(int groups_left);

enum Collective { SYNC, SHUFFLE, BALLOT, MATCH, REDUCE, MATRIX_LOAD, MATRIX_PRODUCT };
enum Reduction { add, min_u, max_u, min_s, max_s, bit_and, bit_or, bit_xor };
enum Element { f16, int8, uint8 };

// One lane's registers in an mma: an m x 8 result from `depth` terms.
struct Fragments {
    int m, depth;
    Element left, right;
    u32 a[4], b[2], c[4];
};

// One lane's part in an ldmatrix of `count` matrices.
struct MatrixRows {
    int count;
    bool transposed;
    const u16* row;
    u32 out[4];
};

// Returns how many threads gave a true predicate.
int block_barrier(bool predicate, int site);
// `operand` is the source lane or the Reduction. The matrix kinds take their record's address.
u32 warp_collective(Collective kind, u32 mask, u64 value, int operand, int site);
[[noreturn]] void trap(const char* reason, int site);
void count_stretch(int stretch, int instructions, int in_float64);

enum Operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, ROOT, FUSED };
enum Rounding { rn, rp, rm, rz };

float rounded(Operation operation, Rounding rounding, float a, float b, float c);
double rounded(Operation operation, Rounding rounding, double a, double b, double c);
// `value` in a binary format of so many significant bits and such a range of exponents.
double narrowed(Rounding rounding, long double value, int digits, int greatest_exponent);
float half_value(u16 bits);
u16 half_bits(double exact);

}  // namespace emulator
