// A kernel that recurses and prints. `cargo xtask kernels` builds fibonacci.hipfb.
//
// It is freestanding, so it speaks the hostcall protocol itself (H1 to H4) where an ordinary program
// has the device library's printf. It is for one wave, whose lanes take turns.

#include "freestanding.h"

struct Header {
    u64 next, active_lanes;
    u32 service, control;
};

struct Hostcalls {
    Header *headers;
    u64 (*payloads)[64][8];
    u64 *signal;
    u64 free_stack, ready_stack, index_mask;
};

constexpr u32 PRINTF = 2, BEGIN = 1, END = 2, LENGTH_SHIFT = 5, HOSTCALL_ARGUMENT = 80;

// Sends a whole message of seven words from the one active lane. Nothing else is calling, so the
// packet on top of the free stack can be borrowed where it lies. With no interrupt, the host notices
// when its nap ends.
static __device__ void send(const u64 (&words)[7]) {
    Hostcalls *calls = ((Hostcalls *const *)__builtin_amdgcn_implicitarg_ptr())[HOSTCALL_ARGUMENT / 8];
    const u64 link = calls->free_stack, index = link & calls->index_mask;
    Header &header = calls->headers[index];
    const u64 rest_of_stack = header.next;

    u64 *payload = calls->payloads[index][0];
    payload[0] = BEGIN | END | 7 << LENGTH_SHIFT;
    for (int word = 0; word < 7; word++)
        payload[1 + word] = words[word];
    header = {.next = 0, .active_lanes = 1, .service = PRINTF, .control = 1};
    __atomic_store_n(&calls->ready_stack, link, __ATOMIC_RELEASE);
    while (__atomic_load_n(&header.control, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(1);
    header.next = rest_of_stack;
}

static __device__ __attribute__((noinline)) u32 term(u32 n) { return n < 2 ? n : term(n - 1) + term(n - 2); }

// Each thread writes and prints the Fibonacci number of `first` plus its index.
extern "C" __global__ void fibonacci(u32 *out, u32 first) {
    const u32 n = first + local_id();
    out[local_id()] = term(n);

    // A control word, the format, and its values.
    u64 words[7] = {0, 0, 0, 0, 0, n, out[local_id()]};
    __builtin_memcpy(&words[1], "the GPU says: F(%u) is %u\n", 27);
    for (u32 turn = 0; turn < __builtin_amdgcn_workgroup_size_x(); turn++) {
        if (turn == local_id())
            send(words);
        __builtin_amdgcn_wave_barrier();
    }
}
