// Counts the instructions that warps issue. Between two of its collectives, a warp is taken to run
// a stretch of code as often as its busiest lane does, which is too few where loops nest.
#include "scheduler.h"

namespace emulator {

namespace {

constexpr int MAX_STRETCHES = 4096;

struct Passes {
    u64 since;
    u32 count;

    u32& from(u64 time) {
        if (since != time) *this = {time, 0};
        return count;
    }
};

Passes of_thread[MAX_THREADS][MAX_STRETCHES], of_warp[MAX_THREADS / 32][MAX_STRETCHES];

}  // namespace

void count_stretch(int stretch, int instructions, int in_float64) {
    if (stretch >= MAX_STRETCHES) fail(0, "too many branches to count");
    const u64 time = current->met > block_synced ? current->met : block_synced;
    u32& most = of_warp[current->rank / 32][stretch].from(time);
    if (++of_thread[current->rank][stretch].from(time) <= most) return;
    ++most;
    launch->issued += instructions;
    launch->issued_in_float64 += in_float64;
}

}  // namespace emulator
