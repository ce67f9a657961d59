// Shortlists from 8-bit products within overlapping cells, on the tensor cores of sm_75 and later.
#include "common.cuh"
#include "ptx.cuh"

constexpr int TILE = 64;    // visitors of a block, and members that it meets at a time
constexpr int SLAB = 4096;  // members in a piece of work
constexpr int CHUNK = 4;    // 16-byte items of a row in one stage
constexpr int PITCH = CHUNK + 1;  // so that eight rows fall into different banks
constexpr int STAGES = 3;
constexpr int PENDING = 32;
constexpr long long NO_CANDIDATE = 0x7fffffffffffffffLL;

// The visitors of a cell. Without `starts` there is one cell, and every query is listed for it.
struct Visitors {
    const long long* starts;
    int n_queries;

    __device__ long long first(int cell) const { return starts ? starts[cell] : 0; }
    __device__ long long end(int cell) const { return starts ? starts[cell + 1] : n_queries; }
    __device__ long long tiles(int cell) const { return (end(cell) - first(cell) + TILE - 1) / TILE; }
};

extern "C" __global__ void count_pieces(const long long* visitor_starts, int n_queries,
                                        const long long* member_starts, int n_cells,
                                        long long* pieces) {
    const long long cell = thread_number();
    if (cell >= n_cells) return;
    const long long slabs = (member_starts[cell + 1] - member_starts[cell] + SLAB - 1) / SLAB;
    pieces[cell] = slabs * Visitors{visitor_starts, n_queries}.tiles(cell);
}

// Adds 16 rows times 8 columns over 32 bytes. a[0] and a[2] hold the upper eight rows, and so do
// c[0] and c[1]: lane 4 g + t has row g, columns 2 t and 2 t + 1.
__device__ __forceinline__ void multiply_bytes(int (&c)[4], const unsigned (&a)[4], unsigned b0,
                                               unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                     : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])
                     : "r"(a[i]), "r"(i < 2 ? b0 : b1));
    }
#endif
}

// The squared distance in a key, or infinity for an empty place.
__device__ __forceinline__ float score_of(long long key) {
    return __int_as_float(min((int)(key >> 32), 0x7f800000));
}

// A warp merges different keys, one from each lane, into a rising list that other blocks may want
// too. The list becomes the least different keys of both, whichever comes first.
// Gives its last key.
__device__ __noinline__ long long merge_keys(volatile long long* list, int depth, int* lock,
                                             long long key) {
    const int lane = threadIdx.x % 32, top = (depth - 1) / 32 * 32;
    while (__any_sync(WHOLE_WARP, lane == 0 && atomicCAS(lock, 0, 1))) {}
    __threadfence();
    __syncwarp();
    long long own = NO_CANDIDATE, last = 0;
    int place = 0;
    bool is_new = key != NO_CANDIDATE;
    for (int base = 0; base <= top; base += 32) {
        own = base + lane < depth ? list[base + lane] : NO_CANDIDATE;
        int below = 0;
#pragma unroll
        for (int step = 16; step; step /= 2)
            below += __shfl_sync(WHOLE_WARP, own, below + step - 1) < key ? step : 0;
        const long long next = __shfl_sync(WHOLE_WARP, own, below);
        is_new &= next != key;
        place += below + (next < key);
    }
    const unsigned news = __ballot_sync(WHOLE_WARP, is_new && place < depth);
    // Old keys move up, so the highest go first.
    for (int base = top; base >= 0; base -= 32) {
        if (base < top) own = list[base + lane];
        int target = base + lane;
        for (unsigned rest = news; rest; rest &= rest - 1) {
            const long long other = __shfl_sync(WHOLE_WARP, key, __ffs(rest) - 1);
            target += other < own;
            place += base == top && other < key;
        }
        __syncwarp();
        if (target > base + lane && target < depth) list[target] = own;
        if (target == depth - 1) last = own;
    }
    if (news >> lane & 1) {
        if (place < depth) list[place] = key;
        if (place == depth - 1) last = key;
    }
    __threadfence();
    __syncwarp();
    if (lane == 0) atomicExch(lock, 0);
#pragma unroll
    for (int by = 16; by; by /= 2) last |= __shfl_xor_sync(WHOLE_WARP, last, by);
    return last;
}

// What a block keeps in shared memory. Row r of warp w is the tile's visitor 4 r + w, so that a
// few visitors are spread over all warps.
struct Room {
    Quad<int> stages[STAGES][2 * TILE * PITCH];  // the visitors by row, then the members
    long long pending[TILE][PENDING];            // keys that are yet to be merged
    int counts[TILE];                            // of those; it overshoots while a row is full
    int queries[TILE];                           // -1 for an unused row
    float limits[TILE];
};

// Merges the pending keys of those of a warp's rows that have at least `least`.
__device__ __forceinline__ void flush_rows(Room& room, int least, long long* lists, int depth,
                                           int* locks) {
    const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16;
    __syncwarp();
    const int count = lane < 16 ? room.counts[top + lane] : 0;
    for (unsigned rows = __ballot_sync(WHOLE_WARP, count >= least); rows; rows &= rows - 1) {
        const int own = __ffs(rows) - 1, row = top + own;
        const long long query = room.queries[row];
        const bool has_key = lane < __shfl_sync(WHOLE_WARP, count, own);
        const long long key = has_key ? room.pending[row][lane] : NO_CANDIDATE;
        const long long last = merge_keys(lists + query * depth, depth, locks + query, key);
        if (lane == own) {
            room.counts[row] = 0;
            room.limits[row] = score_of(last);
        }
    }
    __syncwarp();
}

// A block takes pieces of work in turn: up to TILE visitors of a cell and a slab of its members.
// `piece_ends` has the running count of pieces by cell, and `width` counts a code's words.
extern "C" __global__ void __launch_bounds__(128)
    scan_cells(const int* query_words, const float* query_terms, int n_queries, const int* visits,
               const long long* visitor_starts, const int* visitors, const int* point_words,
               const float* point_terms, const long long* member_starts, const int* members,
               const long long* piece_ends, int n_cells, int width, long long* lists, int depth,
               int* locks) {
    __shared__ Room room;
    const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16, chunks = width / (4 * CHUNK);
    const Visitors visiting = {visitor_starts, n_queries};
    for (long long piece = blockIdx.x; piece < piece_ends[n_cells - 1]; piece += gridDim.x) {
        const int cell = partition_point(0, n_cells, [&](int c) { return piece_ends[c] <= piece; });
        const long long own_piece = piece - (cell ? piece_ends[cell - 1] : 0);
        const long long first_member = member_starts[cell] + own_piece / visiting.tiles(cell) * SLAB;
        const int n_members = lesser<long long>(SLAB, member_starts[cell + 1] - first_member);
        const int* slab = members + first_member;
        __syncthreads();
        if (threadIdx.x < TILE) {
            const long long entry = visiting.first(cell) + own_piece % visiting.tiles(cell) * TILE +
                                    threadIdx.x % 16 * 4 + threadIdx.x / 16;
            long long query = -1;
            if (entry < visiting.end(cell))
                query = visitors ? visitors[entry] : visits[entry] < 0 ? -1 : entry;
            const volatile long long* list = lists + query * depth;  // a stale limit is safe
            room.queries[threadIdx.x] = query;
            room.limits[threadIdx.x] = query < 0 ? -1 : score_of(list[depth - 1]);
            room.counts[threadIdx.x] = 0;
        }
        __syncthreads();

        // A thread copies one item of two visitors and of two members into each stage.
        int copied_member = 0, copied_chunk = 0, copied_stage = 0;
        const auto start_copies = [&]() {
#pragma unroll
            for (int i = 0; i < 4 && copied_member < n_members; ++i) {
                const int row = threadIdx.x / CHUNK + 32 * i, item = threadIdx.x % CHUNK;
                const int member = copied_member + row - TILE;
                const int source = i < 2 ? room.queries[row] : member < n_members ? slab[member] : -1;
                if (source < 0) continue;
                const int* code = row_at(i < 2 ? query_words : point_words, source, width);
                copy_async(&room.stages[copied_stage][row * PITCH + item],
                           (const Quad<int>*)code + copied_chunk * CHUNK + item);
            }
            commit_copies();
            copied_stage = (copied_stage + 1) % STAGES;
            if (++copied_chunk == chunks) copied_chunk = 0, copied_member += TILE;
        };
#pragma unroll
        for (int ahead = 1; ahead < STAGES; ++ahead) start_copies();

        float weights[2], squares[2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const long long query = max(room.queries[top + lane / 4 + 8 * half], 0);
            weights[half] = -2 * query_terms[3 * query];
            squares[half] = query_terms[3 * query + 1];
        }
        for (int first = 0, stage = 0; first < n_members; first += TILE) {
            // Lane l fetches the terms of members 2 l and 2 l + 1 while the products run.
            int points[2];
            float steps[2], lengths[2];
#pragma unroll
            for (int odd = 0; odd < 2; ++odd) {
                points[odd] = slab[min(first + 2 * lane + odd, n_members - 1)];
                steps[odd] = point_terms[3LL * points[odd]];
                lengths[odd] = point_terms[3LL * points[odd] + 1];
            }
            int dots[TILE / 8][4] = {};
            for (int chunk = 0; chunk < chunks; ++chunk, stage = (stage + 1) % STAGES) {
                wait_for_copies<STAGES - 2>();
                __syncthreads();
                start_copies();
                const Quad<int>* tile = room.stages[stage];
                unsigned front[4], back[4], columns[4];
                load_matrices(front, tile + (top + lane % 16) * PITCH + lane / 16);
                load_matrices(back, tile + (top + lane % 16) * PITCH + lane / 16 + 2);
#pragma unroll
                for (int j = 0; j < TILE / 8; ++j) {
                    if (j % 2 == 0 && first + 8 * j >= n_members) break;
                    load_matrices(columns, tile + (TILE + 8 * j + lane % 8) * PITCH + lane / 8);
                    multiply_bytes(dots[j], front, columns[0], columns[1]);
                    multiply_bytes(dots[j], back, columns[2], columns[3]);
                }
            }

            // Bit 4 j + c of `waiting` stands for dots[j][c], which becomes a score's bits.
            unsigned waiting = 0;
            float limits[2] = {room.limits[top + lane / 4], room.limits[top + lane / 4 + 8]};
#pragma unroll
            for (int i = 0; i < TILE / 4; ++i) {
                const int j = i / 2, odd = i % 2, holder = 4 * j + lane % 4;
                const float step = __shfl_sync(WHOLE_WARP, steps[odd], holder);
                const float length = __shfl_sync(WHOLE_WARP, lengths[odd], holder);
                const bool exists = first + 2 * holder + odd < n_members;
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    int& dot = dots[j][2 * half + odd];
                    const float sum = __fadd_rn(length, squares[half]);
                    const float score = fmaxf(fmaf(__fmul_rn(dot, step), weights[half], sum), 0);
                    dot = __float_as_int(score);
                    waiting |= (unsigned)(exists && score <= limits[half]) << (4 * j + 2 * half + odd);
                }
            }
            while (__any_sync(WHOLE_WARP, waiting)) {
#pragma unroll
                for (int bit = 0; bit < 32; ++bit) {
                    if (!(waiting >> bit & 1)) continue;
                    const int j = bit / 4, half = bit / 2 % 2, row = top + lane / 4 + 8 * half;
                    if (__int_as_float(dots[j][bit % 4]) <= limits[half]) {
                        const int slot = atomicAdd(&room.counts[row], 1);
                        if (slot >= PENDING) continue;
                        const int point = slab[first + 8 * j + lane % 4 * 2 + bit % 2];
                        room.pending[row][slot] = (long long)dots[j][bit % 4] << 32 | point;
                    }
                    waiting ^= 1u << bit;
                }
                flush_rows(room, PENDING, lists, depth, locks);
                limits[0] = room.limits[top + lane / 4];
                limits[1] = room.limits[top + lane / 4 + 8];
            }
        }
        wait_for_copies();
        flush_rows(room, 1, lists, depth, locks);
    }
}
