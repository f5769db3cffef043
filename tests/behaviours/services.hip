// What kernels need of the runtime as they run: printf, assert, malloc, scratch, and their faults.

#include "case.h"

#include <algorithm>
#include <cassert>

// ---- printf

template <typename F>
std::string printed_by(F launch) {
  return written_to(stdout, [&] {
    launch();
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
  });
}

#define FORMATS(name)                                                                          \
  "%d %5u %-4x| %lld %c %%\n%.2f %e %g %*d %s %.3s %p\n", -1, 2u, 255, 1ll << 40, 'z', 1.5f,   \
      0.25, 1e10, 4, 7, name, "literal", (void*)0x10

__global__ void print_formats(const char* name) { printf(FORMATS(name)); }

CASE(printf_formats_as_the_host_does) {
  // It takes several packets.
  const std::string name(300, 'n');
  char* shared = host_array<char>(name.size() + 1);
  name.copy(shared, name.size());
  char expected[1000];
  std::snprintf(expected, sizeof expected, FORMATS(shared));
  SEE(printed_by([&] { print_formats<<<1, 1>>>(shared); }), expected);
}

__global__ void print_name(const char* name) { printf("%d [%2s]\n", 1, name); }

CASE(printf_takes_a_null_string_as_empty) {
  not_on_amd("its buffered form drops the rest of the line");
  SEE(printed_by([] { print_name<<<1, 1>>>(nullptr); }), "1 [  ]\n");
}

__global__ void print_rank(int launch) {
  printf("%d %03d\n", launch, int(blockIdx.x * blockDim.x + threadIdx.x));
}

CASE(printf_loses_no_thread_s_line_and_keeps_kernels_in_order) {
  const size_t threads = 3 * 70, width = 6;
  hipStream_t stream = new_stream();
  const std::string output = printed_by([&] {
    for (int launch : {0, 1}) print_rank<<<3, 70, 0, stream>>>(launch);
  });
  auto lines = tabulate(output.size() / width, [&](int i) { return output.substr(i * width, width); });
  EXPECT_EQ(lines.size(), 2 * threads);
  std::sort(lines.begin(), lines.begin() + threads);
  std::sort(lines.begin() + threads, lines.end());
  SEE(lines == tabulate(2 * threads, [&](size_t i) {
        return std::to_string(i / threads) + ' ' + std::to_string(1000 + i % threads).substr(1) + '\n';
      }), true);
}

// U15
CASE_ON("*,no-atomics", without_pcie_atomics_only_kernels_that_call_the_host_are_refused) {
  SEE(device_works(), true);
  hipStream_t stream = new_stream();
  SEE(device_works(stream), true);
  SEE(hipEventSynchronize(recorded(stream)), hipSuccess);
  says({"print_rank", "PCIe atomics"}, [] {
    print_rank<<<1, 1>>>(0);
    SEE(hipGetLastError(), ours_or_amds(hipErrorNotSupported, hipErrorIllegalState));
  });
  SEE(device_works(), true);
}

// ---- malloc

__global__ void allocate(int** blocks, size_t bytes) {
  int* block = static_cast<int*>(malloc(bytes));
  if (block) block[0] = block[bytes / sizeof(int) - 1] = threadIdx.x + 1;
  blocks[threadIdx.x] = block;
}

__global__ void check_and_free(int** blocks, size_t bytes, int* intact) {
  int* block = blocks[threadIdx.x];
  const int mark = threadIdx.x + 1;
  if (block && block[0] == mark && block[bytes / sizeof(int) - 1] == mark) atomicAdd(intact, 1);
  free(block);
}

// How many of the threads get a block, which a later kernel on another stream finds as they left it.
int blocks_kept(int threads, size_t bytes) {
  DeviceArray<int*> blocks(threads);
  DeviceArray<int> intact(1);
  allocate<<<1, threads>>>(blocks, bytes);
  check_and_free<<<1, threads, 0, new_stream(hipStreamDefault)>>>(blocks, bytes, intact);
  return intact.read()[0];
}

CASE_ON("*,vram=1G", kernels_allocate_and_free_memory) {
  SEE(blocks_kept(5, 24), 5);
  SEE(blocks_kept(3, 100'000), 3);
  SEE(blocks_kept(1, 1ull << 40), 0);
  // Together these are more than the GPU has.
  for (int round = 0; round < 3; round++) SEE(blocks_kept(1, 400 << 20), 1);
}

// ---- Faults

// After `launch`, whose kernel fails once `flag` is set, each kind of wait ends with `error`.
template <typename F>
void see_every_waiter_fail(hipError_t error, F launch) {
  hipStream_t stream = new_stream(), follower = new_stream();
  int* word = host_array();
  Gate gate(stream);
  launch(stream);
  hipEvent_t event = recorded(stream);
  CHECK(hipStreamWaitEvent(follower, event, 0));
  in_threads(5, [&](int thread) {
    if (thread == 0) let_work_run(), gate.open();
    if (thread == 1) SEE(hipStreamSynchronize(stream), error);
    if (thread == 2) SEE(hipStreamSynchronize(follower), error);
    if (thread == 3) SEE(hipEventSynchronize(event), error);
    if (thread == 4) SEE(hipDeviceSynchronize(), error);
  });
  (void)hipGetLastError();
  store<<<1, 1>>>(word, 1);
  SEE(hipGetLastError(), error);
  SEE(hipStreamQuery(stream), error);
}

// U6
CASE(a_wild_store_is_a_lasting_error) {
  says({"0x1234567000", "store"}, [] {
    see_every_waiter_fail(hipErrorIllegalAddress, [](hipStream_t stream) {
      store<<<1, 1, 0, stream>>>(reinterpret_cast<int*>(0x1234567000), 1);
    });
  });
}

__global__ void run_into_a_trap() { __builtin_trap(); }

// U6
CASE(a_trap_is_a_lasting_error) {
  says({"run_into_a_trap"}, [] {
    see_every_waiter_fail(hipErrorLaunchFailure, [](hipStream_t stream) { run_into_a_trap<<<1, 1, 0, stream>>>(); });
  });
}

__global__ void expect_positive(int number, int* passed) {
  assert(number > 0);
  *passed = number;
}

CASE(a_failed_assertion_is_printed_and_stops_the_kernel) {
  int* passed = host_array();
  expect_positive<<<1, 1>>>(1, passed);
  SEE(hipDeviceSynchronize(), hipSuccess);
  SEE(*passed, 1);
  says({"services.hip", "`number > 0' failed", "abort"}, [&] {
    expect_positive<<<1, 1>>>(-1, passed);
    SEE(hipDeviceSynchronize(), hipErrorLaunchFailure);
  });
  SEE(*passed, 1);
}

// ---- Scratch

template <int words>
__global__ void use_scratch(int* sums, int stride) {
  volatile int values[words];
  const int rank = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = 0; i < words; i += stride) values[i] = rank;
  __syncthreads();
  for (int i = 0; i < words; i += stride) sums[rank] += values[i];
}

// Runs a kernel with this many words of scratch a thread, and checks its results if it launches.
template <int words>
hipError_t run_with_scratch(int* sums, hipStream_t stream = nullptr) {
  const int threads = 4 * 128;
  std::fill_n(sums, threads, 0);
  (void)hipGetLastError();
  use_scratch<words><<<4, 128, 0, stream>>>(sums, words / 4);
  if (hipError_t error = hipGetLastError()) return error;
  CHECK(hipStreamSynchronize(stream));
  EXPECT_EQ(Ints(sums, sums + threads), tabulate(threads, [](int rank) { return 4 * rank; }));
  return hipSuccess;
}

size_t limit(hipLimit_t which) { return RESULT(size_t, hipDeviceGetLimit, which); }

CASE(scratch_grows_on_demand_and_a_huge_one_is_given_back) {
  int* sums = host_array(512);
  SEE(run_with_scratch<8>(sums), hipSuccess);
  SEE(run_with_scratch<48>(sums), hipSuccess);
  const size_t before = free_memory();
  SEE(run_with_scratch<16384>(sums), hipSuccess);
  SEE(run_with_scratch<8>(sums), hipSuccess);
  SEE(free_memory() + (256 << 20) > before, true);
}

// B45
CASE(the_scratch_limits_can_be_read) {
  const size_t xccs = RESULT(int, hipDeviceGetAttribute, hipDeviceAttributeNumberOfXccs, 0);
  SEE(limit(hipExtLimitScratchMin), 0);
  SEE(limit(hipExtLimitScratchMax), xccs << 32);
  SEE(limit(hipExtLimitScratchCurrent), ours_or_amds(140 << 20, 0));
  size_t value;
  SEE(hipDeviceGetLimit(nullptr, hipExtLimitScratchMax), hipErrorInvalidValue);
  SEE(hipDeviceGetLimit(&value, hipLimit_t(0x1003)), hipErrorInvalidValue);
}

// B46
CASE(the_scratch_limit_says_how_much_is_kept) {
  const size_t most = limit(hipExtLimitScratchMax);
  SEE(hipDeviceSetLimit(hipExtLimitScratchMin, 0), hipErrorUnsupportedLimit);
  SEE(hipDeviceSetLimit(hipExtLimitScratchMax, most), hipErrorUnsupportedLimit);
  SEE(hipDeviceSetLimit(hipExtLimitScratchCurrent, most + 1), hipErrorInvalidValue);
  SEE(hipDeviceSetLimit(hipExtLimitScratchCurrent, most), ours_or_amds(hipSuccess, hipErrorInvalidValue));
  if (on_amd) return;

  int* sums = host_array(512);
  SEE(run_with_scratch<8>(sums), hipSuccess);
  SEE(limit(hipExtLimitScratchCurrent), most);
  const size_t before = free_memory();
  auto is_kept = [&] { return free_memory() + (140 << 20) < before; };
  SEE(run_with_scratch<2048>(sums), hipSuccess);
  SEE(run_with_scratch<8>(sums), hipSuccess);
  SEE(is_kept(), true);
  SEE(hipDeviceSetLimit(hipExtLimitScratchCurrent, 0), hipSuccess);
  SEE(limit(hipExtLimitScratchCurrent), 0);
  SEE(is_kept(), false);
  SEE(run_with_scratch<2048>(sums), hipSuccess);
  SEE(run_with_scratch<8>(sums), hipSuccess);
}

__device__ __noinline__ int triangle(int n) {
  volatile int kept = n;
  return n == 0 ? 0 : triangle(n - 1) + kept;
}

__global__ void recurse(int* sum, int depth) { *sum = triangle(depth); }

CASE(the_stack_limit_bounds_recursion) {
  int* sum = host_array();
  SEE(limit(hipLimitStackSize), 1024);
  SEE(hipDeviceSetLimit(hipLimitStackSize, 16384), hipSuccess);
  SEE(limit(hipLimitStackSize), 16384);
  recurse<<<1, 1>>>(sum, 300);
  SEE(hipDeviceSynchronize(), hipSuccess);
  SEE(*sum, 300 * 301 / 2);
  SEE(hipDeviceSetLimit(hipLimitStackSize, 1 << 30), hipErrorInvalidValue);
}

// U12
CASE_ON("*,vram=1G", scratch_makes_do_with_the_memory_that_is_left) {
  hipStream_t stream = new_stream();
  int* sums = host_array(512);
  SEE(device_works(stream), true);
  SEE(run_with_scratch<4096>(sums, stream), hipSuccess);

  not_on_amd("the launch succeeds, and then its queue dies for want of scratch");
  std::vector<void*> hoard;
  written_to(stderr, [&] {
    for (size_t bytes = 1 << 29; bytes >= 2 << 20; bytes /= 2)
      for (void* block; hipMalloc(&block, bytes) == hipSuccess;) hoard.push_back(block);
  });
  says({"memory"}, [&] { SEE(run_with_scratch<16384>(sums, stream), hipErrorOutOfMemory); });
  for (void* block : hoard) CHECK(hipFree(block));
  SEE(run_with_scratch<16384>(sums, stream), hipSuccess);
}
