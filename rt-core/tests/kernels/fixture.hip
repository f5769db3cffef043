// One of everything that the loader reads. `cargo xtask kernels` builds it into each container.

#include "freestanding.h"

struct Triple {
    double a, b, c;
};

__device__ u32 table[4] = {1, 2, 3, 4};
__device__ u32 *pointer = &table[2];
__device__ u8 zeros[1000];

// Its constructor becomes the init kernel.
struct Global {
    __device__ Global() { zeros[0] = local_id() + 1; }
};
__device__ Global global;

extern "C" __device__ int printf(const char *, ...);
extern "C" __device__ __attribute__((address_space(1))) u8 *__printf_alloc(u32) {
    return (__attribute__((address_space(1))) u8 *)zeros;
}

extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, 128))) void
mixed(char c, Triple triple, short s, double *out) {
    __shared__ volatile u32 tile[100];
    tile[local_id()] = c;
    out[global_id()] = triple.b + s + tile[1];
    printf("%d apples\n", s);
}
