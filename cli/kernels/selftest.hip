// The kernels of `bellpull selftest`. `cargo xtask kernels` builds selftest.hipfb.
//
// The GPU may be driving a screen, so no kernel waits for ever: each wait has a `Deadline`. The one
// exception is `meet`, whose barrier is the hardware's.

#include "freestanding.h"

#ifndef __gfx9_4_generic__
#include "../../rt-core/tests/kernels/textures.hip"
#endif

#define KERNEL extern "C" __global__ void

extern __shared__ u32 lds[];

static __device__ u32 hash(u32 n) { return (n + 1) * 0x9e3779b1; }

static __device__ u32 add_on_gpu(u32 *word, u32 value) {
    return __scoped_atomic_fetch_add(word, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

static __device__ u32 load_on_gpu(u32 *word) {
    return __scoped_atomic_load_n(word, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

static __device__ void meet_the_block() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// About 4 µs.
static __device__ void nap() { __builtin_amdgcn_s_sleep(127); }

struct Deadline {
    u64 end;
    // In case the clock stands still.
    u32 naps = 1 << 20;

    __device__ explicit Deadline(u64 ticks) : end(__builtin_readsteadycounter() + ticks) {}

    __device__ bool allows_a_nap() {
        nap();
        return --naps != 0 && __builtin_readsteadycounter() < end;
    }
};

// Host memory through which the host steers a running kernel. Each word has a cache line.
struct Gate {
    alignas(128) u32 beats;
    alignas(128) u32 is_open;
    alignas(128) u32 gave_up;
};

// Counts beats until the host opens the gate. It has no fences, which would hide a missing one.
static __device__ void wait_at(Gate *gate, u64 ticks) {
    Deadline deadline(ticks);
    for (u32 beats = 1; !__atomic_load_n(&gate->is_open, __ATOMIC_RELAXED); beats++) {
        if (group_id() == 0)
            __atomic_store_n(&gate->beats, beats, __ATOMIC_RELAXED);
        if (!deadline.allows_a_nap())
            return __atomic_store_n(&gate->gave_up, 1, __ATOMIC_RELAXED);
    }
}

KERNEL hold(Gate *gate, u64 ticks) { wait_at(gate, ticks); }

KERNEL store(u32 *out, u32 value) { *out = value; }

// Its address shows where the module was loaded.
__device__ u32 landmark;

// The host changes this constant in the code.
KERNEL answer(u32 *out) { *out = 0x5eedc0de; }

// Folds a value into the state, so that the result depends on the order of launches.
KERNEL mix(u32 *state, u32 value) { *state = *state * 31 + value; }

// Each work-item of a grid of 2 by 3 by any blocks, of 8 by 4 by 2, adds to a word of its own.
KERNEL visit(u32 *words) {
    const u32 block = group_id() + 2 * (__builtin_amdgcn_workgroup_id_y() + 3 * __builtin_amdgcn_workgroup_id_z());
    const u32 item = local_id() + 8 * (__builtin_amdgcn_workitem_id_y() + 4 * __builtin_amdgcn_workitem_id_z());
    words[64 * block + item] += hash(64 * block + item);
}

// Rotates `count` words by `shift`, and adds one to each, with loads that any cache may answer.
KERNEL relay(u32 *to, const u32 *from, u32 count, u32 shift) {
    const u32 i = global_id(), j = i + shift;
    if (i < count)
        to[i] = from[j < count ? j : j - count] + 1;
}

// A block of 256 fills `words` of LDS, and each work-item sums what another wave's wrote.
KERNEL exchange(u32 *sums, u32 words) {
    for (u32 i = local_id(); i < words; i += 256)
        lds[i] = hash(i) + group_id();
    meet_the_block();
    u32 sum = 0;
    for (u32 i = 255 - local_id(); i < words; i += 256)
        sum += lds[i];
    sums[global_id()] = sum;
}

// Each call has a frame of at most 32 bytes. All of a block's waves write theirs before any reads.
static __device__ __attribute__((noinline)) u32 descend(u32 value, u32 depth) {
    volatile u32 kept = value;
    if (depth == 0) {
        __builtin_amdgcn_s_barrier();
        return kept;
    }
    const u32 below = descend(value + 1, depth - 1);
    return 3 * below + kept;
}

KERNEL recurse(u32 *out, u32 depth) { out[global_id()] = descend(hash(global_id()), depth); }

struct Letter {
    alignas(128) u32 number;
    alignas(128) u32 text;
};

// Answers each of the host's letters with its text plus one.
KERNEL echo(Letter *letters, u32 rounds, u64 ticks) {
    Deadline deadline(ticks);
    for (u32 round = 1; round <= rounds; round++) {
        while (__atomic_load_n(&letters[0].number, __ATOMIC_ACQUIRE) != round)
            if (!deadline.allows_a_nap())
                return;
        letters[1].text = letters[0].text + 1;
        __atomic_store_n(&letters[1].number, round, __ATOMIC_RELEASE);
    }
}

// Once the gate is open, adds to a word and to the double word after it, with system scope.
KERNEL contend(Gate *gate, u64 ticks, u64 *words, u32 times) {
    wait_at(gate, ticks);
    for (u32 i = 0; i < times; i++) {
        __atomic_fetch_add((u32 *)words, 1, __ATOMIC_RELAXED);
        __atomic_fetch_add(words + 1, 1, __ATOMIC_RELAXED);
    }
}

// A block of 128 keeps values in registers and LDS, with one wave at the gate and the rest at a
// barrier. Then it folds them together.
KERNEL endure(Gate *gate, u64 ticks, u32 *out) {
    __shared__ u32 shared[128];
    u32 values[32];
#pragma unroll
    for (u32 k = 0; k < 32; k++) {
        values[k] = hash(32 * global_id() + k);
        asm volatile("" : "+v"(values[k])::"memory");
    }
    shared[local_id()] = hash(global_id());
    if (local_id() == 0)
        wait_at(gate, ticks);
    meet_the_block();
    u32 folded = shared[127 - local_id()];
#pragma unroll
    for (u32 k = 0; k < 32; k++) {
        asm volatile("" : "+v"(values[k])::"memory");
        folded = 3 * folded + values[k];
    }
    out[global_id()] = folded;
}

// Each block of one notes how many were running when it started, itself included.
KERNEL crowd(u32 *running, u32 *seen, u32 naps) {
    seen[group_id()] = add_on_gpu(running, 1) + 1;
    for (u32 i = 0; i < naps; i++)
        nap();
    // The block waits for the result, so it is not over until the count has fallen.
    asm volatile("" ::"v"(add_on_gpu(running, -1)));
}

// Every block waits for all to have started. words[0] counts them, and words[1] those that gave up.
KERNEL gather(u32 *words, u32 blocks, u64 ticks) {
    if (local_id() == 0) {
        Deadline deadline(ticks);
        add_on_gpu(words, 1);
        while (load_on_gpu(words) != blocks)
            if (load_on_gpu(words + 1) != 0 || !deadline.allows_a_nap()) {
                add_on_gpu(words + 1, 1);
                break;
            }
    }
    meet_the_block();
}

#if defined(__gfx90a__) || defined(__GFX10__)
// Blocks of one go through the hardware's grid barrier, and add up how many had come each time.
KERNEL meet(u32 *arrivals, u32 *seen, u32 blocks, u32 rounds) {
    for (u32 round = 0; round < rounds; round++) {
        add_on_gpu(arrivals + round, 1);
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
        __builtin_amdgcn_ds_gws_barrier(blocks - 1, 0);
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
        seen[group_id()] += load_on_gpu(arrivals + round);
    }
}
#endif

KERNEL read_clock(u64 *out) { *out = __builtin_readsteadycounter(); }

// Half of the lanes go through the trap handler, which must give the wave back as it was.
KERNEL debug_trap(u32 *out) {
    u32 value = hash(global_id());
    if (local_id() % 2 != 0) {
        __builtin_debugtrap();
        asm volatile("" : "+v"(value));
        value += 1;
    }
    out[global_id()] = value;
}

KERNEL give_up() { __builtin_trap(); }
