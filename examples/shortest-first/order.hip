// Submits three long kernels to one stream and three short ones to another, and prints the order in
// which they started.

#include "../hip/check.h"

struct Log {
    unsigned count;
    char letters[16];
};

__device__ void work(Log *log, char letter, int steps) {
    log->letters[atomicAdd(&log->count, 1)] = letter;
    for (int step = 0; step < steps; step++) asm volatile("s_nop 0");
}

extern "C" __global__ void long_kernel(Log *log) { work(log, 'L', 200000); }
extern "C" __global__ void short_kernel(Log *log) { work(log, 's', 1000); }

int main() {
    Log *log;
    hipStream_t first, second;
    CHECK(hipHostMalloc(&log, sizeof *log));
    CHECK(hipStreamCreate(&first));
    CHECK(hipStreamCreate(&second));
    // The first round makes the queues, and shows a policy how long each kernel takes.
    for (int round = 0; round < 2; round++) {
        *log = {};
        for (int i = 0; i < 3; i++) long_kernel<<<1, 1, 0, first>>>(log);
        for (int i = 0; i < 3; i++) short_kernel<<<1, 1, 0, second>>>(log);
        CHECK(hipDeviceSynchronize());
    }
    printf("%s\n", log->letters);
}
