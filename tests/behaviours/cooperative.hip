// Grids whose blocks wait for each other, on one device and on several.

#include "case.h"

#include <hip/hip_cooperative_groups.h>

namespace cg = cooperative_groups;

// Passes values round a ring of blocks, one step between each pair of barriers.
template <typename Group>
__device__ void rotate(Group group, int* ring, int place, int places, int steps) {
  for (int step = 0; step < steps; step++) {
    const int next = ring[(place + 1) % places];
    group.sync();
    if (threadIdx.x == blockDim.x - 1) ring[place] = next;
    group.sync();
  }
}

__global__ void rotate_in_grid(int* ring, int steps) {
  rotate(cg::this_grid(), ring, blockIdx.x, gridDim.x, steps);
}

__global__ void rotate_in_grids(int* ring, int steps, int* ranks) {
  cg::multi_grid_group all = cg::this_multi_grid();
  const int place = all.grid_rank() * gridDim.x + blockIdx.x;
  rotate(all, ring, place, all.num_grids() * gridDim.x, steps);
  if (threadIdx.x + blockIdx.x > 0) return;
  ranks[0] = all.is_valid(), ranks[1] = all.grid_rank(), ranks[2] = all.num_grids();
  ranks[3] = all.thread_rank(), ranks[4] = all.size();
}

Ints rotated(int places, int steps) {
  return tabulate(places, [&](int place) { return (place + steps) % places; });
}

// ---- One device

// B25
CASE(the_blocks_of_a_grid_wait_for_each_other) {
  SEE(properties().cooperativeLaunch, 1);
  for (int places : {7, 1, 3}) {
    DeviceArray<int> ring(rotated(places, 0));
    int *address = ring, steps = 2;
    void* arguments[] = {&address, &steps};
    hipStream_t stream = new_stream(hipStreamDefault);
    SEE(hipLaunchCooperativeKernel(rotate_in_grid, places, 96, arguments, 0, stream), hipSuccess);

    hipLaunchAttribute cooperative = {hipLaunchAttributeCooperative};
    cooperative.val.cooperative = 1;
    hipLaunchConfig_t config = {dim3(places), 96, 0, stream, &cooperative, 1};
    SEE(hipLaunchKernelExC(&config, ADDRESS(rotate_in_grid), arguments), hipSuccess);
    SEE(ring.read(), rotated(places, 4));
  }
}

// B24, B25. Shared memory keeps the largest grid small.
CASE(a_grid_may_be_as_large_as_fits_at_once) {
  const unsigned shared = 40000;
  const int places = properties().multiProcessorCount *
      RESULT(int, hipOccupancyMaxActiveBlocksPerMultiprocessor, rotate_in_grid, 64, shared);
  DeviceArray<int> ring(rotated(places, 0));
  int *address = ring, steps = 1;
  void* arguments[] = {&address, &steps};
  auto launch = [&](int blocks, unsigned shared, hipStream_t stream = nullptr) {
    return hipLaunchCooperativeKernel(rotate_in_grid, blocks, 64, arguments, shared, stream);
  };
  SEE(launch(places, shared), hipSuccess);
  SEE(ring.read() == rotated(places, 1), true);

  SEE(launch(places + 1, shared), hipErrorCooperativeLaunchTooLarge);
  SEE(launch(1, 1 << 20), hipErrorCooperativeLaunchTooLarge);
  hipStream_t destroyed = new_stream();
  CHECK(hipStreamDestroy(destroyed));
  SEE(launch(1, 0, destroyed), hipErrorInvalidHandle);
}

CASE(cooperative_launches_keep_their_place_in_each_stream) {
  const int places = 3;
  in_threads(3, [&](int) {
    hipStream_t stream = new_stream();
    int *ring = host_array(places), steps = 1;
    void* arguments[] = {&ring, &steps};
    for (int value : {1, 2}) {
      store<<<1, 1, 0, stream>>>(ring, value);
      CHECK(hipLaunchCooperativeKernel(rotate_in_grid, places, 1, arguments, 0, stream));
    }
    store<<<1, 1, 0, stream>>>(ring, 3);
    CHECK(hipStreamSynchronize(stream));
    SEE(Ints(ring, ring + places), Ints{3, 1, 2});
  });
  not_on_amd("it crashes as the process exits");
}

// B24
CASE_ON("gfx1100+gfx942", a_grid_is_measured_against_the_device_of_its_stream) {
  CHECK(hipSetDevice(1));
  hipStream_t on_the_larger = new_stream();
  CHECK(hipSetDevice(0));
  const int places = 2 * properties(0).multiProcessorCount + 1;
  int *ring = host_array(places), steps = 0;
  void* arguments[] = {&ring, &steps};
  auto launch = [&](hipStream_t stream) {
    return hipLaunchCooperativeKernel(rotate_in_grid, places, 1, arguments, 65536, stream);
  };
  SEE(launch(nullptr), hipErrorCooperativeLaunchTooLarge);
  SEE(launch(on_the_larger), ours_or_amds(hipSuccess, hipErrorInvalidHandle));
  SEE(hipStreamSynchronize(on_the_larger), hipSuccess);
}

// ---- Several devices

std::vector<hipStream_t> a_stream_on_each_device() {
  return tabulate(2, [](int device) {
    CHECK(hipSetDevice(device));
    return new_stream();
  });
}

// B26
CASE_ON("*+*", grids_on_two_devices_wait_for_each_other) {
  SEE(properties().cooperativeMultiDeviceLaunch, 1);
  const auto streams = a_stream_on_each_device();
  for (bool by_handle : {false, true}) {
    int *ring = host_array(6), steps = 2, *ranks[] = {host_array(5), host_array(5)};
    for (int place = 0; place < 6; place++) ring[place] = place;
    void* arguments[][3] = {{&ring, &steps, &ranks[0]}, {&ring, &steps, &ranks[1]}};
    if (by_handle) {
      auto launches = tabulate(2, [&](int device) {
        CHECK(hipSetDevice(device));
        hipFunction_t function = RESULT(hipFunction_t, hipGetFuncBySymbol, ADDRESS(rotate_in_grids));
        return hipFunctionLaunchParams{function, 3, 1, 1, 40, 1, 1, 0, streams[device], arguments[device]};
      });
      SEE(hipModuleLaunchCooperativeKernelMultiDevice(launches.data(), 2, 0), hipSuccess);
    } else {
      auto launches = tabulate(2, [&](int device) {
        return hipLaunchParams{(void*)rotate_in_grids, 3, 40, arguments[device], 0, streams[device]};
      });
      SEE(hipLaunchCooperativeKernelMultiDevice(launches.data(), 2, 0), hipSuccess);
    }
    for (hipStream_t stream : streams) CHECK(hipStreamSynchronize(stream));
    SEE(Ints(ring, ring + 6), rotated(6, 2));
    SEE(Ints(ranks[0], ranks[0] + 5), Ints{1, 0, 2, 0, 240});
    SEE(Ints(ranks[1], ranks[1] + 5), Ints{1, 1, 2, 120, 240});
  }
}

using LaunchOnEach = hipError_t (*)(hipLaunchParams*, int, unsigned);
const LaunchOnEach both_forms[] = {hipExtLaunchMultiKernelMultiDevice, hipLaunchCooperativeKernelMultiDevice};

// Two launches of `store`, each to a word of its own.
struct Stores {
  int value = 1, *words[2] = {host_array(), host_array()};
  void* arguments[2][2] = {{&words[0], &value}, {&words[1], &value}};
  std::vector<hipLaunchParams> launches;

  explicit Stores(const std::vector<hipStream_t>& streams)
      : launches(tabulate(2, [&](int device) {
          return hipLaunchParams{(void*)store, 1, 1, arguments[device], 0, streams[device]};
        })) {}
  int word(int device) const { return __atomic_load_n(words[device], __ATOMIC_ACQUIRE); }
};

// B27
CASE_ON("*+*", a_launch_on_each_device_waits_for_every_stream_unless_told_not_to) {
  const auto streams = a_stream_on_each_device();
  const unsigned no_pre = hipCooperativeLaunchMultiDeviceNoPreSync;
  const unsigned no_post = hipCooperativeLaunchMultiDeviceNoPostSync;
  for (LaunchOnEach launch : both_forms) {
    for (unsigned flags : {0u, no_pre, no_post, no_pre | no_post}) {
      std::printf("flags %u\n", flags);
      Stores stores(streams);
      int* after = host_array();
      CHECK(hipSetDevice(1));
      Gate on_second(streams[1]);
      std::thread launcher([&] {
        SEE(launch(stores.launches.data(), 2, flags), hipSuccess);
        store<<<1, 1, 0, streams[0]>>>(after, 1);
        CHECK(hipStreamSynchronize(streams[0]));
      });
      // What must not wait is awaited, so that a slow machine cannot change the result.
      if (flags & no_pre) while (!stores.word(0)) usleep(1000);
      if (flags == (no_pre | no_post)) while (!__atomic_load_n(after, __ATOMIC_ACQUIRE)) usleep(1000);
      let_work_run();
      SEE(stores.word(0), flags & no_pre ? 1 : 0);
      SEE(*after, flags == (no_pre | no_post) ? 1 : 0);
      on_second.open();
      launcher.join();
      CHECK(hipStreamSynchronize(streams[1]));
      SEE((Ints{stores.word(0), stores.word(1), *after}), Ints{1, 1, 1});
    }
  }
}

// B28
CASE_ON("*+*", a_bad_list_of_launches_launches_nothing) {
  const auto streams = a_stream_on_each_device();
  for (LaunchOnEach launch : both_forms) {
    Stores stores(streams);
    auto with = [&](auto change) {
      auto launches = stores.launches;
      change(launches[1]);
      return launch(launches.data(), 2, 0);
    };
    SEE(launch(nullptr, 2, 0), hipErrorInvalidValue);
    SEE(launch(stores.launches.data(), 0, 0), hipErrorInvalidValue);
    SEE(launch(stores.launches.data(), 2, 4), hipErrorInvalidValue);
    SEE(with([&](auto& second) { second.stream = streams[0]; }), hipErrorInvalidDevice);
    SEE(with([](auto& second) { second.stream = nullptr; }), hipErrorInvalidHandle);
    SEE(with([](auto& second) { second.gridDim = 2; }), hipErrorInvalidValue);
    SEE(with([](auto& second) { second.blockDim = 2; }), hipErrorInvalidValue);
    SEE(with([](auto& second) { second.sharedMem = 4; }), hipErrorInvalidValue);
    for (hipStream_t stream : streams) CHECK(hipStreamSynchronize(stream));
    SEE(stores.word(0) + stores.word(1), 0);
  }
}

// Whether the GPU says that it can launch cooperatively, and a grid's fate bears that out.
void see_cooperation(bool is_possible) {
  SEE(bool(properties().cooperativeLaunch), is_possible);
  DeviceArray<int> ring(rotated(3, 0));
  int *address = ring, steps = 1;
  void* arguments[] = {&address, &steps};
  SEE(hipLaunchCooperativeKernel(rotate_in_grid, 3, 1, arguments, 0, nullptr),
      is_possible ? hipSuccess : hipErrorLaunchFailure);
  (void)hipGetLastError();
  SEE(ring.read(), rotated(3, is_possible ? 1 : 0));
}

// B24. Linux 6.12 gives gfx12 no GWS (Q23).
CASE_ON("gfx1201", a_barrier_of_atomics_needs_no_gws) { see_cooperation(!on_amd); }

// B24
CASE_ON("gfx1100,no-atomics", our_barrier_of_atomics_needs_pcie_atomics) { see_cooperation(on_amd); }
