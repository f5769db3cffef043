// The runtime's own kernels. `cargo xtask kernels` builds them into builtin.hipfb.
//
// Copies and fills take any number of workgroups of exactly 256 work-items, and src/copy/kernel.rs
// lays out their arguments. Neighbouring work-items store neighbouring aligned chunks of 16 bytes.
// None has hidden arguments, or uses scratch or LDS. The two ends of a copy must not overlap.

#include "freestanding.h"

constexpr u32 WORKGROUP = 256;
#define TRANSFER \
    extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(WORKGROUP, WORKGROUP))) void

typedef u32 Chunk __attribute__((ext_vector_type(4)));
// The driver puts every compute queue in the unaligned mode, where such a load is one instruction.
typedef Chunk UnalignedChunk __attribute__((aligned(1)));

// A row, and this work-item's place among the `lanes` that share it.
struct Row {
    u8 *dst;
    u64 bytes;
    u32 lane, lanes;

    // Covers it with whole aligned chunks, and single bytes before and after them.
    template <typename ByteAt, typename ChunkAt>
    __device__ void store(ByteAt byte_at, ChunkAt chunk_at) const {
        const u32 to_boundary = -(u64)dst % sizeof(Chunk);
        const u32 head = to_boundary < bytes ? to_boundary : bytes;
        const u32 rest = (bytes - head) % sizeof(Chunk);
        const u64 tail = bytes - rest;

#pragma nounroll
        for (u64 at = head + lane * sizeof(Chunk); at < tail; at += lanes * sizeof(Chunk))
            *(Chunk *)(dst + at) = chunk_at(at);

#pragma nounroll
        for (u32 edge = lane; edge < head + rest; edge += lanes) {
            const u64 at = edge < head ? edge : tail + (edge - head);
            dst[at] = byte_at(at);
        }
    }

    __device__ void copy(const u8 *src) const {
        store([=](u64 at) { return src[at]; },
              [=](u64 at) -> Chunk { return *(const UnalignedChunk *)(src + at); });
    }

    // Byte i becomes byte i % 4 of `pattern`.
    __device__ void fill(u32 pattern) const {
        const u32 aligned = __builtin_rotateleft32(pattern, (u64)dst % 4 * 8);
        store([=](u64 at) -> u8 { return pattern >> at % 4 * 8; },
              [=](u64) -> Chunk { return aligned; });
    }
};

// `lanes` is the grid's size in work-items, all along x.
TRANSFER copy(u8 *dst, const u8 *src, u64 bytes, u32 lanes) {
    Row{dst, bytes, group_id() * WORKGROUP + local_id(), lanes}.copy(src);
}

TRANSFER fill(u8 *dst, u32 pattern, u64 bytes, u32 lanes) {
    Row{dst, bytes, group_id() * WORKGROUP + local_id(), lanes}.fill(pattern);
}

// A workgroup is folded into rows of `1 << lanes_log2` work-items.
struct Box {
    u64 width;
    // What the grid covers in one turn: the work-items of a row, rows, and slices.
    u32 lanes, lanes_log2, rows, slices;
    u64 height, depth, dst_row_pitch, dst_slice_pitch, src_row_pitch, src_slice_pitch;

    // Gives `move` each of this work-item's rows, with its offset in the source.
    template <typename Move> __device__ void each_row(u8 *dst, Move move) const {
        const u32 lane = group_id() << lanes_log2 | (local_id() & ((1 << lanes_log2) - 1));
        const u32 first_row = (__builtin_amdgcn_workgroup_id_y() * WORKGROUP + local_id()) >> lanes_log2;
        for (u64 z = __builtin_amdgcn_workgroup_id_z(); z < depth; z += slices)
            for (u64 y = first_row; y < height; y += rows)
                move(Row{dst + z * dst_slice_pitch + y * dst_row_pitch, width, lane, lanes},
                     z * src_slice_pitch + y * src_row_pitch);
    }
};

TRANSFER copy_box(u8 *dst, const u8 *src, Box box) {
    box.each_row(dst, [=](Row row, u64 offset) { row.copy(src + offset); });
}

TRANSFER fill_box(u8 *dst, u32 pattern, Box box) {
    box.each_row(dst, [=](Row row, u64) { row.fill(pattern); });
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
