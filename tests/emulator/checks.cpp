// Checks every load and store of a kernel against each array's exact extent, and shared memory
// against races.
#include <stdlib.h>

#include "scheduler.h"

namespace emulator {

u64 steps_left;

namespace {

constexpr size_t SLOT_BYTES = 1 << SLOT_BITS, MAX_SLOTS = 128, MAX_SHARED_BYTES = 256 << 10;

struct Visit { u64 time : 48, thread : 16; };
struct History { Visit read, write; };
struct Slot { History* histories; u64 block; };

alignas(4096) char window[(MAX_SLOTS + 1) * SLOT_BYTES];
Slot slots[MAX_SLOTS];
Span last_array;
u64 block;

struct Access {
    u32 code;
    Kind kind() const { return Kind(code & 3); }
    size_t size() const { return code >> 2 & 63; }
    int site() const { return code >> 8; }
    const char* verb() const { return kind() == WRITE ? "write" : kind() == READ ? "read" : "access"; }
};

inline bool holds(Span span, u64 address, size_t size) {
    const size_t offset = address - (u64)span.start;
    return offset < span.size && offset + size <= span.size;
}

inline void begin(u64 address, Access access) {
    take_step(access.site());
    if (address & (access.size() - 1)) fail(access.site(), "misaligned access at %#llx", address);
    if (access.kind() >= UNORDERED) let_others_run();
}

inline bool races_with(Visit visit) {
    if (visit.time < block_synced || visit.thread == current->rank) return false;
    return visit.thread / 32 != current->rank / 32 || visit.time >= current->warp_synced;
}

// Two writes are not held to race, since threads often set one flag to one value. An atomic counts
// as a read: it may meet reads and other atomics, but not a plain write.
inline void visit(History* history, Access access) {
    const bool writes = access.kind() == WRITE;
    for (size_t at = 0; at < access.size(); at += 4) {
        const Visit other = writes ? history[at].read : history[at].write;
        if (races_with(other))
            fail(access.site(), "missing barrier: %s shared memory that thread %d %s",
                 writes ? "write to" : "read of", int(other.thread), writes ? "read" : "wrote");
        (writes ? history[at].write : history[at].read) = {now, u64(current->rank)};
    }
}

long distance(Span span, u64 address) {
    const long offset = address - (u64)span.start;
    return offset < 0 ? -offset : offset - long(span.size);
}

[[noreturn]] void out_of_bounds(u64 address, Access access) {
    const Span* nearest = nullptr;
    for (const Span* array = launch->arrays; array < launch->arrays + launch->n_arrays; ++array)
        if (!nearest || distance(*array, address) < distance(*nearest, address)) nearest = array;
    if (!nearest || address < SLOT_BYTES)
        fail(access.site(), "out-of-bounds %s of %zu bytes at %#llx", access.verb(), access.size(),
             address);
    fail(access.site(), "out-of-bounds %s of %zu bytes at byte %ld of an array of %zu bytes",
         access.verb(), access.size(), long(address - (u64)nearest->start), nearest->size);
}

}  // namespace

const u64 shared_window = (u64)window;

void start_block() {
    ++block;
    last_array = {};
}

char* in_global(u64 address, u32 code) {
    const Access access = {code};
    begin(address, access);
    if (holds(last_array, address, access.size())) return (char*)address;
    for (u64 index = 0; index < launch->n_arrays; ++index)
        if (holds(launch->arrays[index], address, access.size())) {
            last_array = launch->arrays[index];
            return (char*)address;
        }
    for (u32 index = 0; index < launch->kernel->n_tables && access.kind() == READ; ++index)
        if (holds(launch->kernel->tables[index], address, access.size())) return (char*)address;
    out_of_bounds(address, access);
}

char* in_shared(u32 address, u32 code) {
    const Access access = {code};
    begin(address, access);
    const u32 number = address / SLOT_BYTES - 1, offset = address % SLOT_BYTES;
    const size_t size = number >= launch->kernel->n_shared ? 0
                        : number                           ? launch->kernel->shared_sizes[number]
                                                           : launch->dynamic_bytes;
    if (offset + access.size() > size)
        fail(access.site(), "out-of-bounds %s of %zu bytes in shared memory", access.verb(),
             access.size());
    Slot& slot = slots[number];
    if (slot.block != block) {
        slot.block = block;
        for (size_t at = 0; at < size; at += 8) *(u64*)(window + address - offset + at) = POISON;
        if (!slot.histories) slot.histories = (History*)calloc(MAX_SHARED_BYTES, sizeof(History));
    }
    if (access.kind() != UNORDERED) visit(slot.histories + offset, access);
    return window + address;
}

char* in_local(u64 address, u32 code, const void* frame, size_t size) {
    const Access access = {code};
    begin(address, access);
    if (access.kind() == ATOMIC) fail(access.site(), "atomic on a local");
    if (!holds({(const char*)frame, size}, address, access.size()))
        fail(access.site(), "out-of-bounds %s of %zu bytes in local memory", access.verb(),
             access.size());
    return (char*)address;
}

char* in_generic(u64 address, u32 code) {
    if (address - shared_window < sizeof(window)) return in_shared(address - shared_window, code);
    if (address - (u64)current->stack >= STACK_BYTES) return in_global(address, code);
    return in_local(address, code, current->stack, STACK_BYTES);
}

}  // namespace emulator
