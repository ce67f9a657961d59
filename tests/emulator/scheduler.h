// What the parts of the runtime share.
#pragma once

#include "runtime.h"

namespace emulator {

constexpr size_t STACK_BYTES = 256 << 10;
constexpr int MAX_THREADS = 1024;

// `_Launch` in raw_kernel.py has the same layout.
struct Launch {
    const Kernel* kernel;
    const u64* arguments;
    uint3 grid, block;
    u64 seed, dynamic_bytes;
    const Span* arrays;
    u64 n_arrays;
    u64 issued, issued_in_float64;
    char error[640];
};

#pragma GCC visibility push(hidden)

struct Thread {
    void* saved;
    char* stack;
    uint3 index;
    int rank;
    u64 warp_synced, met;  // the times of its last __syncwarp, and of its last collective
    // The warp collective in which it waits
    Collective kind;
    u32 mask, result;
    int operand, site;
    u64 value;
};

extern Launch* launch;
extern Thread* current;
extern u64 now, block_synced;  // a clock that each barrier advances, and its last __syncthreads
extern u64 steps_left;

// Abandons the launch.
[[noreturn]] void fail(int site, const char* format, ...);
void let_others_run();
void start_block();
void drop_copies();
void complete(Thread* lanes, u32 members);

inline void take_step(int site) {
    if (!--steps_left) fail(site, "endless loop");
}

#define EACH_LANE(lane, lanes) \
    for (u32 rest = lanes, lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

#pragma GCC visibility pop

}  // namespace emulator
