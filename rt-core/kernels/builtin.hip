// The runtime's own kernels. `cargo xtask kernels` builds them into builtin.hipfb.
//
// Launch copy and fill along x, with any number of workgroups of exactly 256 work-items, and pass the
// grid's size in work-items as `work_items`. A work-item moves 16 bytes a turn, so more than
// ceil(bytes / 4096) workgroups are wasted; a few for each CU keep memory busy.
//
// Both take 28 bytes of arguments, at offsets 0, 8, 16 and 24. They have no hidden arguments, and
// use neither scratch nor LDS.

#include "freestanding.h"

constexpr u32 WORKGROUP = 256;

typedef u32 Chunk __attribute__((ext_vector_type(4)));
// The driver puts every compute queue in the unaligned mode, where such a load is one instruction.
typedef Chunk UnalignedChunk __attribute__((aligned(1)));

// Covers `bytes` at `dst`: whole aligned chunks, and single bytes before and after them.
template <typename ByteAt, typename ChunkAt>
static __device__ void store(u8 *dst, u64 bytes, u32 work_items, ByteAt byte_at, ChunkAt chunk_at) {
    const u32 id = group_id() * WORKGROUP + local_id();
    const u64 to_boundary = -(u64)dst % sizeof(Chunk);
    const u64 head = to_boundary < bytes ? to_boundary : bytes;
    const u64 tail = bytes - (bytes - head) % sizeof(Chunk);

    const u64 stride = work_items * sizeof(Chunk);
#pragma nounroll
    for (u64 at = head + id * sizeof(Chunk); at < tail; at += stride)
        *(Chunk *)(dst + at) = chunk_at(at);

    const u64 edge = id < head ? id : tail + (id - head);
    if (edge < bytes)
        dst[edge] = byte_at(edge);
}

// The ranges must not overlap.
extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(WORKGROUP, WORKGROUP))) void
copy(u8 *dst, const u8 *src, u64 bytes, u32 work_items) {
    store(
        dst, bytes, work_items, [=](u64 at) { return src[at]; },
        [=](u64 at) -> Chunk { return *(const UnalignedChunk *)(src + at); });
}

// Byte i of `dst` becomes byte i % 4 of `pattern`.
extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(WORKGROUP, WORKGROUP))) void
fill(u8 *dst, u32 pattern, u64 bytes, u32 work_items) {
    const u32 aligned = __builtin_rotateleft32(pattern, (u64)dst % 4 * 8);
    store(
        dst, bytes, work_items, [=](u64 at) -> u8 { return pattern >> at % 4 * 8; },
        [=](u64) -> Chunk { return aligned; });
}

// The rest are for one work-item. A word has 4 or 8 bytes.
#define SINGLE extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, 1))) void

enum Condition : u32 { AT_LEAST, EQUAL, ANY_SET, ANY_CLEAR };

SINGLE wait_value(const void *word, u64 value, u64 mask, u32 bytes, Condition condition) {
    for (;; __builtin_amdgcn_s_sleep(1)) {
        const u64 seen = mask & (bytes == 4 ? __atomic_load_n((const u32 *)word, __ATOMIC_RELAXED)
                                            : __atomic_load_n((const u64 *)word, __ATOMIC_RELAXED));
        if (condition == AT_LEAST  ? seen >= value
            : condition == EQUAL   ? seen == value
            : condition == ANY_SET ? (seen & value) != 0
                                   : (~(seen | value) & mask) != 0)
            break;
    }
    // Later kernels must see what was written before the word.
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}

SINGLE write_value(void *word, u64 value, u32 bytes) {
    if (bytes == 4)
        __atomic_store_n((u32 *)word, value, __ATOMIC_RELAXED);
    else
        __atomic_store_n((u64 *)word, value, __ATOMIC_RELAXED);
}

#if defined(__gfx90a__) || defined(__GFX10__)
// Sets up the barrier of a cooperative grid.
SINGLE gws_init(u32 workgroups_less_one) { __builtin_amdgcn_ds_gws_init(workgroups_less_one, 0); }
#endif
