// Runs a grid: one block at a time in shuffled order, with a fibre per thread. A fibre runs until
// it waits or ends, and a random ready one follows it.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "scheduler.h"

// Kernels see these as constants, which they are within one thread.
uint3 threadIdx, blockIdx, blockDim, gridDim;

// Saves the callee-saved registers on this stack, and continues on another.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** save, void* resume);
#if defined(__x86_64__)
constexpr int SAVED_WORDS = 8, RETURN_WORD = 6;
asm(".text\nswitch_stack:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");
#elif defined(__aarch64__)
constexpr int SAVED_WORDS = 20, RETURN_WORD = 11;
#define EACH_PAIR(op)                                                                        \
    op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n"             \
    op " x25, x26, [sp, 48]\n" op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n"         \
    op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n"         \
    op " d14, d15, [sp, 144]\n"
asm(".text\n.balign 4\nswitch_stack:\nsub sp, sp, 160\n" EACH_PAIR("stp")
    "mov x9, sp\nstr x9, [x0]\nmov sp, x1\n" EACH_PAIR("ldp") "add sp, sp, 160\nret\n");
#endif

namespace emulator {

Launch* launch;
Thread* current;
u64 now, block_synced;

namespace {

constexpr u64 MAX_STEPS = 1ull << 30;  // per block; beyond it a loop is taken to be endless

struct Warp { unsigned alive, waiting; };

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
Thread* ready[MAX_THREADS];
int n_threads, n_ready, n_alive;
struct { int arrived, votes, result, site; } barrier;

void* host_stack;
char* stacks;
bool fibres_usable;
u64 random_state;

unsigned random_below(unsigned n) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return (random_state >> 32) * n >> 32;
}

void report_deadlock() {
    if (barrier.arrived)
        fail(barrier.site, "divergent barrier: only %d of %d threads reach __syncthreads",
             barrier.arrived, n_threads);
    for (current = threads; !(warps[current->rank / 32].waiting >> current->rank % 32 & 1);)
        ++current;
    fail(current->site, "divergent warp: not all lanes of mask %08x arrive", current->mask);
}

void run_next(void** save) {
    if (!n_ready) {
        if (n_alive) report_deadlock();
        return switch_stack(save, host_stack);
    }
    Thread** pick = ready + random_below(n_ready);
    current = *pick;
    *pick = ready[--n_ready];
    threadIdx = current->index;
    if (save != &current->saved) switch_stack(save, current->saved);
}

// Completes the collective on `mask` if all its living lanes wait with that mask.
void try_collective(int warp_rank, unsigned mask) {
    Warp& warp = warps[warp_rank];
    Thread* lanes = threads + 32 * warp_rank;
    const unsigned members = mask & warp.alive;
    if (members & ~warp.waiting) return;
    const Collective kind = lanes[__builtin_ctz(members)].kind;
    EACH_LANE(lane, members) {
        if (lanes[lane].mask != mask) return;
        if (lanes[lane].kind != kind)
            fail(lanes[lane].site, "divergent warp: lanes meet in different collectives");
    }
    ++now;
    complete(lanes, members);
    EACH_LANE(lane, members) {
        lanes[lane].met = now;
        ready[n_ready++] = lanes + lane;
    }
    warp.waiting &= ~members;
}

void fibre() {
    for (;;) {
        drop_copies();
        launch->kernel->entry(launch->arguments);
        const int rank = current->rank / 32;
        --n_alive;
        warps[rank].alive &= ~(1u << current->rank % 32);
        EACH_LANE(lane, warps[rank].waiting)
            if (warps[rank].waiting >> lane & 1)
                try_collective(rank, threads[32 * rank + lane].mask);
        run_next(&current->saved);
    }
}

void make_fibre(Thread& thread, int rank) {
    thread.rank = rank;
    thread.stack = stacks + rank * STACK_BYTES;
    // Staggered, or every stack's top would fall in the same few cache sets.
    void** top = (void**)(thread.stack + STACK_BYTES - rank % 61 * 320) - SAVED_WORDS;
    top[RETURN_WORD] = (void*)fibre;
    thread.saved = top;
}

uint3 unravel(u64 rank, uint3 extent) {
    return {unsigned(rank % extent.x), unsigned(rank / extent.x % extent.y),
            unsigned(rank / extent.x / extent.y)};
}

void run_block() {
    n_ready = n_alive = n_threads;
    for (int rank = 0; rank < n_threads; ++rank) ready[rank] = threads + rank;
    for (int first = 0; first < n_threads; first += 32)
        warps[first / 32] = {n_threads - first < 32 ? (1u << (n_threads - first)) - 1 : ~0u, 0};
    barrier = {};
    block_synced = ++now;
    steps_left = MAX_STEPS;
    start_block();
    run_next(&host_stack);
}

}  // namespace

void fail(int site, const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(launch->error, 320, format, values);
    va_end(values);
    const uint3 thread = current->index;
    snprintf(launch->error + strnlen(launch->error, length), 320,
             " (block %u,%u,%u, thread %u,%u,%u) at %s", blockIdx.x, blockIdx.y, blockIdx.z,
             thread.x, thread.y, thread.z, launch->kernel->sites[site]);
    fibres_usable = false;
    void* abandoned;
    switch_stack(&abandoned, host_stack);
    __builtin_unreachable();
}

void trap(const char* reason, int site) { fail(site, "%s", reason); }

int block_barrier(bool predicate, int site) {
    take_step(site);
    if (barrier.arrived && barrier.site != site)
        fail(site, "divergent barrier: other threads wait at %s",
             launch->kernel->sites[barrier.site]);
    barrier.site = site;
    barrier.votes += predicate;
    if (++barrier.arrived == n_threads) {
        barrier = {0, 0, barrier.votes};
        block_synced = ++now;
        for (n_ready = 0; n_ready < n_threads; ++n_ready) ready[n_ready] = threads + n_ready;
    }
    run_next(&current->saved);
    return barrier.result;
}

u32 warp_collective(Collective kind, u32 mask, u64 value, int operand, int site) {
    take_step(site);
    Thread& thread = *current;
    const unsigned own = 1u << thread.rank % 32;
    if (!(mask & own)) fail(site, "divergent warp: mask %08x omits the calling lane", mask);
    thread.kind = kind;
    thread.mask = mask;
    thread.value = value;
    thread.operand = operand;
    thread.site = site;
    warps[thread.rank / 32].waiting |= own;
    try_collective(thread.rank / 32, mask);
    run_next(&thread.saved);
    return thread.result;
}

void let_others_run() {
    if (random_below(4)) return;
    ready[n_ready++] = current;
    run_next(&current->saved);
}

extern "C" void run_grid(Launch* request) {
    launch = request;
    gridDim = launch->grid;
    blockDim = launch->block;
    random_state = launch->seed;
    n_threads = blockDim.x * blockDim.y * blockDim.z;
    if (!stacks)
        stacks = (char*)mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!fibres_usable)
        for (int rank = 0; rank < MAX_THREADS; ++rank) make_fibre(threads[rank], rank);
    fibres_usable = true;
    for (int rank = 0; rank < n_threads; ++rank) threads[rank].index = unravel(rank, blockDim);

    unsigned n_left = gridDim.x * gridDim.y * gridDim.z;
    unsigned* blocks = (unsigned*)malloc(n_left * sizeof(unsigned));
    for (unsigned rank = 0; rank < n_left; ++rank) blocks[rank] = rank;
    while (n_left && fibres_usable) {
        unsigned* pick = blocks + random_below(n_left);
        blockIdx = unravel(*pick, gridDim);
        *pick = blocks[--n_left];
        run_block();
    }
    free(blocks);
}

}  // namespace emulator
