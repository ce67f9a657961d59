// cp.async. A copy spoils its target when it starts and lands only when it is waited for, so
// reading too late and reading too early both give wrong results.
#include <string.h>

#include "scheduler.h"

namespace emulator {

namespace {

constexpr u32 MAX_COPIES = 128;

struct Copy {
    u32 to, access, group;
    char bytes[16];
};

struct Queue {
    u32 started, landed, groups;
    Copy copies[MAX_COPIES];
} queues[MAX_THREADS];

}  // namespace

void start_copy(u32 to, u64 from, u32 bytes, u32 bytes_read, int site) {
    Queue& queue = queues[current->rank];
    if (queue.started - queue.landed == MAX_COPIES) fail(site, "too many copies in flight");
    const u32 access = site << 8 | bytes << 2;
    Copy& copy = queue.copies[queue.started++ % MAX_COPIES] = {to, access | WRITE, queue.groups};
    if (bytes_read == bytes) {
        memcpy(copy.bytes, in_global(from, access | READ), bytes);
    } else {
        for (u32 at = 0; at < bytes_read && at < bytes; ++at)
            copy.bytes[at] = *in_global(from + at, site << 8 | 1 << 2 | READ);
    }
    memset(in_shared(to, copy.access), 0x7b, bytes);  // large as a half and as a float
}

void commit_copies() { ++queues[current->rank].groups; }

void wait_for_copies(int groups_left) {
    Queue& queue = queues[current->rank];
    for (; queue.landed != queue.started; ++queue.landed) {
        const Copy& copy = queue.copies[queue.landed % MAX_COPIES];
        if (queue.groups - copy.group <= u32(groups_left)) break;
        memcpy(in_shared(copy.to, copy.access), copy.bytes, copy.access >> 2 & 63);
    }
}

void drop_copies() { queues[current->rank].landed = queues[current->rank].started; }

}  // namespace emulator
