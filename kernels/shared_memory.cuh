// DYNAMIC_SHARED(type, name) makes `name` a pointer to the block's dynamic shared memory, whose
// size is the launcher's `shared` argument. Every use gives the same 16-byte aligned address.
#pragma once

#define DYNAMIC_SHARED(type, name)                                \
    extern __shared__ __align__(16) unsigned char name##_bytes[]; \
    type* const name = reinterpret_cast<type*>(name##_bytes)
