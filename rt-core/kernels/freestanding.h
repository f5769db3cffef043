// What our own kernels need of HIP, so that they build with clang alone.
#pragma once

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;

// The work-item's index in its workgroup, and the workgroup's in the grid, along x.
static __device__ inline u32 local_id() { return __builtin_amdgcn_workitem_id_x(); }
static __device__ inline u32 group_id() { return __builtin_amdgcn_workgroup_id_x(); }

// The work-item's index in the grid, along x. It reads a hidden argument.
static __device__ inline u32 global_id() {
    return group_id() * __builtin_amdgcn_workgroup_size_x() + local_id();
}
