// Kernels for the tests that need only Rust. `cargo xtask kernels` builds tests.hipfb.

#include "freestanding.h"

#define KERNEL extern "C" __global__ void

// The hidden arguments of code objects v5 and v6, from LLVM's AMDGPUUsage.
struct Hidden {
    u32 block_count[3];
    u16 group_size[3];
    u16 remainder[3];
    u8 reserved0[16];
    u64 global_offset[3];
    u16 grid_dims;
    u8 reserved1[54];
    u32 dynamic_lds_size;
};

static __device__ const Hidden &hidden() {
    return *(const Hidden *)__builtin_amdgcn_implicitarg_ptr();
}

extern __shared__ u32 dynamic_lds[];

// Each work-item writes 20 words, in the order of the grid with x fastest: its local id, its
// group's id, the block counts, group sizes, remainders and global offsets (x, y and z of each),
// the number of dimensions, and the bytes of dynamic LDS.
KERNEL geometry(u32 *out) {
    const Hidden &h = hidden();
    const u32 local[] = {local_id(), __builtin_amdgcn_workitem_id_y(), __builtin_amdgcn_workitem_id_z()};
    const u32 group[] = {group_id(), __builtin_amdgcn_workgroup_id_y(), __builtin_amdgcn_workgroup_id_z()};
    u64 index = 0;
    for (int d = 2; d >= 0; d--) {
        const u32 extent = h.block_count[d] * h.group_size[d] + h.remainder[d];
        index = index * extent + group[d] * h.group_size[d] + local[d];
    }
    out += index * 20;
    for (int d = 0; d < 3; d++) {
        out[d] = local[d];
        out[3 + d] = group[d];
        out[6 + d] = h.block_count[d];
        out[9 + d] = h.group_size[d];
        out[12 + d] = h.remainder[d];
        out[15 + d] = h.global_offset[d];
    }
    out[18] = h.grid_dims;
    out[19] = h.dynamic_lds_size;
    // The compiler declares that argument only in a kernel that refers to dynamic LDS.
    asm volatile("" ::"s"((u32)(u64)(__attribute__((address_space(3))) u32 *)dynamic_lds));
}

// out[i] = the sum of i + k for k below n, at most 1024, by way of 4 KiB of scratch.
KERNEL private_array(u32 *out, u32 n) {
    volatile u32 values[1024];
    const u32 i = global_id();
#pragma nounroll
    for (u32 k = 0; k < n; k++)
        values[1023 - k] = i + k;
    u32 sum = 0;
#pragma nounroll
    for (u32 k = 0; k < n; k++)
        sum += values[1023 - k];
    out[i] = sum;
}

static __device__ __attribute__((noinline)) u32 triangle(u32 n) {
    volatile u32 kept = n;
    if (n == 0)
        return 0;
    const u32 below = triangle(n - 1);
    return below + kept;
}

// out[i] = i + 1 + 2 + ... + depth, with a stack frame of at most 32 bytes for each term.
KERNEL recurse(u32 *out, u32 depth) { out[global_id()] = global_id() + triangle(depth); }

// Waits until *flag is not zero, and copies it to *seen.
KERNEL spin(u32 *flag, u32 *seen) {
    u32 value;
    while (!(value = __atomic_load_n(flag, __ATOMIC_ACQUIRE)))
        __builtin_amdgcn_s_sleep(1);
    __atomic_store_n(seen, value, __ATOMIC_RELEASE);
}

KERNEL store(u32 *address, u32 value) { *address = value; }

// Reverses each workgroup's part of `values`, by way of four bytes of dynamic LDS a work-item.
KERNEL reverse(u32 *values) {
    dynamic_lds[local_id()] = values[global_id()];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    values[global_id()] = dynamic_lds[__builtin_amdgcn_workgroup_size_x() - 1 - local_id()];
}

__device__ u32 counter = 42;
// Its value is right only if the loader applies relocations.
__device__ u32 *counter_pointer = &counter;

// Writes the counter to *out and adds one to it. Launch one work-item.
KERNEL count(u32 *out) { *out = (*counter_pointer)++; }

// Copies a word with an ordinary load, which any cache may answer.
KERNEL relay(u32 *to, const u32 *from) { *to = from[local_id()]; }

KERNEL answer(u32 *out) { *out = 0x5eedc0de; }

KERNEL trap() { __builtin_trap(); }

// One work-item's atomics, of system scope. words[0] and words[1] each gain n, by 32-bit and 64-bit
// additions, and words[2] by compare-and-swap. words[3] is emptied n times, into words[4].
KERNEL contend(u64 *words, u32 n) {
    for (u32 i = 0; i < n; i++) {
        __atomic_fetch_add((u32 *)words, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(words + 1, 1, __ATOMIC_RELAXED);
        u64 old = 0;
        while (!__atomic_compare_exchange_n(words + 2, &old, old + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
        words[4] += __atomic_exchange_n(words + 3, 0, __ATOMIC_RELAXED);
    }
}
