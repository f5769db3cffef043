// The order of work in streams: events, callbacks, values, priorities and CU masks.

#include "case.h"

#include <algorithm>
#include <set>

// Appends to a list whose first word counts the rest. Two that overlap lose an entry.
__global__ void append(int* list, int value) {
  const int length = list[0];
  __builtin_amdgcn_s_sleep(1);
  list[length + 1] = value;
  list[0] = length + 1;
}

int now(const int* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }

// Work on `second` waits for earlier work on `first`.
void see_ordered(hipStream_t first, hipStream_t second) {
  int* list = host_array(3);
  Gate gate(first);
  append<<<1, 1, 0, first>>>(list, 1);
  append<<<1, 1, 0, second>>>(list, 2);
  let_work_run();
  SEE(hipStreamQuery(second), hipErrorNotReady);
  gate.open();
  CHECK(hipStreamSynchronize(second));
  SEE(Ints(list, list + 3), Ints{2, 1, 2});
}

// Work on `second` finishes while `first` is held up. Otherwise this hangs.
void see_independent(hipStream_t first, hipStream_t second) {
  int* word = host_array();
  Gate gate(first);
  store<<<1, 1, 0, second>>>(word, 1);
  CHECK(hipStreamSynchronize(second));
  SEE(*word, 1);
  gate.open();
  CHECK(hipStreamSynchronize(first));
}

// ---- Streams

// B29
CASE(threads_that_share_a_stream_each_keep_their_order) {
  const int threads = 4, each = 100;
  DeviceArray<int> list(1 + threads * each);
  hipStream_t stream = new_stream(hipStreamDefault);
  in_threads(threads, [&](int thread) {
    for (int i = 0; i < each; i++) append<<<1, 1, 0, stream>>>(list, thread * each + i);
  });
  Ints all = list.read();
  SEE(all[0], threads * each);
  all.erase(all.begin());
  std::stable_sort(all.begin(), all.end(), [&](int a, int b) { return a / each < b / each; });
  SEE(all == tabulate(threads * each, [](int i) { return i; }), true);
}

// B30
CASE(the_null_stream_and_blocking_streams_wait_for_each_other) {
  hipStream_t blocking = new_stream(hipStreamDefault), independent = new_stream();
  see_ordered(nullptr, blocking);
  see_ordered(blocking, nullptr);
  see_ordered(blocking, hipStreamLegacy);
  see_independent(nullptr, independent);
  see_independent(independent, nullptr);
  see_independent(blocking, new_stream(hipStreamDefault));
}

// B30
CASE_ON("*+*", the_null_stream_ignores_other_devices) {
  Gate gate(new_stream(hipStreamDefault));
  CHECK(hipSetDevice(1));
  SEE(device_works(), true);
  gate.open();
}

// B30
CASE(the_null_stream_keeps_order_while_streams_come_and_go) {
  not_on_amd("it crashes in some runs");
  const int rounds = 15;
  in_threads(4, [&](int) {
    int* list = host_array(1 + 2 * rounds);
    for (int round = 0; round < rounds; round++) {
      hipStream_t stream = new_stream(hipStreamDefault);
      append<<<1, 1, 0, stream>>>(list, 2 * round);
      append<<<1, 1>>>(list, 2 * round + 1);
      CHECK(hipStreamDestroy(stream));
    }
    CHECK(hipStreamSynchronize(nullptr));
    SEE(Ints(list + 1, list + 1 + 2 * rounds) == tabulate(2 * rounds, [](int i) { return i; }), true);
  });
}

CASE(each_thread_has_a_stream_of_its_own) {
  see_ordered(hipStreamPerThread, nullptr);
  see_ordered(nullptr, hipStreamPerThread);
  int* word = host_array();
  Gate gate(hipStreamPerThread);
  SEE(hipStreamQuery_spt(nullptr), hipErrorNotReady);
  in_threads(1, [&](int) {
    store<<<1, 1, 0, hipStreamPerThread>>>(word, 1);
    SEE(hipStreamSynchronize(hipStreamPerThread), hipSuccess);
    SEE(*word, 1);
    gate.open();
  });
  SEE(hipStreamSynchronize(hipStreamPerThread), hipSuccess);
  SEE(hipStreamDestroy(hipStreamPerThread), hipErrorInvalidHandle);
  SEE(hipStreamDestroy(nullptr), hipErrorInvalidHandle);
}

CASE_ON("*+*", a_stream_tells_how_it_was_made) {
  int least, greatest;
  CHECK(hipDeviceGetStreamPriorityRange(&least, &greatest));
  SEE((Ints{least, greatest}), Ints{1, -1});
  CHECK(hipSetDevice(1));
  std::set<unsigned long long> ids;
  for (int priority : {-5, -1, 0, 1, 5}) {
    hipStream_t stream = RESULT(hipStream_t, hipStreamCreateWithPriority, hipStreamNonBlocking, priority);
    int got;
    unsigned flags;
    unsigned long long id;
    CHECK(hipStreamGetPriority(stream, &got));
    SEE(got, std::clamp(priority, greatest, least));
    CHECK(hipStreamGetFlags(stream, &flags));
    SEE(flags, hipStreamNonBlocking);
    CHECK(hipStreamGetDevice(stream, &got));
    SEE(got, 1);
    CHECK(hipStreamGetId(stream, &id));
    ids.insert(id);
    SEE(device_works(stream), true);
    CHECK(hipStreamDestroy(stream));
  }
  SEE(ids.size(), 5);
  hipStream_t stream;
  SEE(hipStreamCreateWithFlags(&stream, 0x10), hipErrorInvalidValue);
}

// ---- Events

// B31
CASE(an_event_covers_earlier_work_and_no_later) {
  hipStream_t stream = new_stream(), follower = new_stream();
  int *list = host_array(3), *flag = host_array();
  Gate before(stream);
  append<<<1, 1, 0, stream>>>(list, 1);
  hipEvent_t event = recorded(stream);
  Gate after(stream, flag);
  CHECK(hipStreamWaitEvent(follower, event, 0));
  append<<<1, 1, 0, follower>>>(list, 2);
  let_work_run();
  SEE(hipEventQuery(event), hipErrorNotReady);
  before.open();
  SEE(hipEventSynchronize(event), hipSuccess);
  SEE(hipStreamSynchronize(follower), hipSuccess);
  SEE(Ints(list, list + 3), Ints{2, 1, 2});
  SEE(hipStreamQuery(stream), hipErrorNotReady);
  after.open();
}

// B31
CASE(an_event_covers_its_own_thread_s_work_among_racing_threads) {
  hipStream_t stream = new_stream();
  in_threads(4, [&](int) {
    int* word = host_array();
    hipEvent_t event = RESULT(hipEvent_t, hipEventCreate);
    int missed = 0;
    for (int round = 1; round <= 20; round++) {
      store<<<1, 1, 0, stream>>>(word, round);
      CHECK(hipEventRecord(event, stream));
      CHECK(hipEventSynchronize(event));
      missed += now(word) != round;
    }
    SEE(missed, 0);
  });
}

// B31
CASE_ON("*+*", an_event_is_recorded_on_its_own_device_and_awaited_on_any) {
  hipStream_t first = new_stream();
  int* list = host_array(3);
  Gate gate(first);
  append<<<1, 1, 0, first>>>(list, 1);
  hipEvent_t event = recorded(first);
  CHECK(hipSetDevice(1));
  hipStream_t second = new_stream();
  SEE(hipEventRecord(event, second), hipErrorInvalidHandle);
  SEE(hipEventRecord(nullptr, second), hipErrorInvalidHandle);
  SEE(hipStreamWaitEvent(second, event, 0), hipSuccess);
  append<<<1, 1, 0, second>>>(list, 2);
  let_work_run();
  gate.open();
  CHECK(hipStreamSynchronize(second));
  SEE(Ints(list, list + 3), Ints{2, 1, 2});
}

CASE(events_are_timed_by_the_gpu) {
  hipStream_t stream = new_stream();
  SEE(device_works(stream), true);
  const auto began = std::chrono::steady_clock::now();
  hipEvent_t start = recorded(stream);
  CHECK(hipEventSynchronize(start));
  Gate gate(stream);
  hipEvent_t stop = recorded(stream);
  float ms;
  SEE(hipEventElapsedTime(&ms, start, stop), hipErrorNotReady);
  let_work_run();
  gate.open();
  CHECK(hipEventSynchronize(stop));
  const std::chrono::duration<float, std::milli> at_most = std::chrono::steady_clock::now() - began;
  // The host's clock runs on before it asks.
  let_work_run();
  SEE(hipEventElapsedTime(&ms, start, stop), hipSuccess);
  SEE(99 < ms && ms <= at_most.count(), true);

  hipEvent_t untimed = RESULT(hipEvent_t, hipEventCreateWithFlags, hipEventDisableTiming);
  SEE(hipEventQuery(untimed), hipSuccess);
  CHECK(hipEventRecord(untimed, stream));
  CHECK(hipEventSynchronize(untimed));
  SEE(hipEventElapsedTime(&ms, start, untimed), hipErrorInvalidHandle);
  SEE(hipEventElapsedTime(&ms, start, RESULT(hipEvent_t, hipEventCreate)), hipErrorInvalidHandle);
}

// ---- Callbacks and host functions

// Has the stream call `action`, as a callback or as a host function.
template <typename F>
void enqueue(hipStream_t stream, bool as_callback, F action) {
  static constexpr auto call = [](void* boxed) { (*std::unique_ptr<F>(static_cast<F*>(boxed)))(); };
  auto callback = [](hipStream_t, hipError_t, void* boxed) { call(boxed); };
  CHECK(as_callback ? hipStreamAddCallback(stream, callback, new F(action), 0)
                    : hipLaunchHostFunc(stream, call, new F(action)));
}

// B32
CASE(a_callback_runs_once_after_earlier_work) {
  for (hipStream_t stream : {new_stream(), hipStream_t(nullptr)}) {
    struct Call {
      int *word = host_array(), seen = 0, count = 0;
      hipStream_t stream;
      hipError_t status = hipErrorUnknown;
    } call;
    auto callback = [](hipStream_t stream, hipError_t status, void* data) {
      Call& call = *static_cast<Call*>(data);
      call.seen = *call.word, call.stream = stream, call.status = status, call.count++;
    };
    Gate gate(stream);
    store<<<1, 1, 0, stream>>>(call.word, 5);
    SEE(hipStreamAddCallback(stream, callback, &call, 0), hipSuccess);
    let_work_run();
    SEE(now(&call.count), 0);
    gate.open();
    CHECK(hipStreamSynchronize(stream));
    SEE((Ints{call.count, call.seen}), Ints{1, 5});
    SEE(call.status, hipSuccess);
    SEE(call.stream == stream, true);

    SEE(hipStreamAddCallback(stream, nullptr, &call, 0), hipErrorInvalidValue);
    SEE(hipStreamAddCallback(stream, callback, &call, 1), hipErrorInvalidValue);
    SEE(hipLaunchHostFunc(stream, nullptr, &call), hipErrorInvalidValue);
  }
}

// B33
CASE(later_work_and_waits_follow_a_callback_s_return) {
  for (bool as_callback : {true, false}) {
    hipStream_t stream = new_stream();
    int* list = host_array(4);
    auto slowly_append = [list] {
      let_work_run();
      list[++list[0]] = 1;
    };
    enqueue(stream, as_callback, slowly_append);
    append<<<1, 1, 0, stream>>>(list, 2);
    enqueue(stream, as_callback, slowly_append);
    CHECK(as_callback ? hipStreamSynchronize(stream) : hipDeviceSynchronize());
    SEE(Ints(list, list + 4), Ints{3, 1, 2, 1});
  }
}

// B33
CASE_ON("*+*", callbacks_keep_their_order_across_streams_gpus_and_threads) {
  const int rounds = 60;
  in_threads(6, [&](int thread) {
    CHECK(hipSetDevice(thread % 2));
    hipStream_t stream = new_stream();
    int* list = host_array(1 + rounds);
    for (int i = 0; i < rounds; i++) {
      if (i % 5 == 0) append<<<1, 1, 0, stream>>>(list, i);
      else enqueue(stream, i % 2, [=] { list[++list[0]] = i; });
    }
    CHECK(hipStreamSynchronize(stream));
    SEE(Ints(list + 1, list + 1 + rounds) == tabulate(rounds, [](int i) { return i; }), true);
  });
}

// ---- Values

CASE(a_stream_writes_values_in_order) {
  hipStream_t stream = new_stream(hipStreamDefault);
  DeviceArray<uint64_t> on_device(std::vector<uint64_t>(2, ~0ull));
  int* list = host_array(3);
  Gate gate(stream);
  SEE(hipStreamWriteValue32(stream, on_device, 0, 0), hipSuccess);
  SEE(hipStreamWriteValue64(stream, on_device + 1, 5ull << 32, 0), hipSuccess);
  SEE(hipStreamWriteValue32(stream, list, 1, 0), hipSuccess);
  append<<<1, 1, 0, stream>>>(list, 9);
  let_work_run();
  SEE(now(list), 0);
  gate.open();
  SEE(on_device.read(), std::vector<uint64_t>{~0ull << 32, 5ull << 32});
  SEE(Ints(list, list + 3), Ints{2, 0, 9});
  SEE(hipStreamWriteValue32(stream, nullptr, 1, 0), hipErrorInvalidValue);
}

template <typename T, typename Wait>
void wait_under_each_condition(Wait wait, T* word) {
  // The values lie in the top byte, so that the whole width counts.
  auto top = [](T byte) { return byte << (8 * sizeof(T) - 8); };
  const struct {
    unsigned condition;
    T value, mask, unmet, met;
  } waits[] = {
      {hipStreamWaitValueGte, top(5), ~T(0), top(4), top(6)},
      {hipStreamWaitValueEq, top(5), ~T(0), top(6), top(5)},
      {hipStreamWaitValueEq, top(5), top(0x0f), top(0x56), top(0x65)},
      {hipStreamWaitValueAnd, top(6), ~T(0), top(9), top(2)},
      {hipStreamWaitValueNor, ~top(3), ~T(0), top(3), top(1)},
  };
  hipStream_t stream = new_stream();
  for (const auto& [condition, value, mask, unmet, met] : waits) {
    __atomic_store_n(word, unmet, __ATOMIC_RELEASE);
    CHECK(wait(stream, word, value, condition, mask));
    usleep(20'000);
    SEE(hipStreamQuery(stream), hipErrorNotReady);
    __atomic_store_n(word, met, __ATOMIC_RELEASE);
    SEE(hipStreamSynchronize(stream), hipSuccess);
  }
  SEE(wait(stream, nullptr, 0, hipStreamWaitValueEq, 0), hipErrorInvalidValue);
  SEE(wait(stream, word, 0, 9, 0), hipErrorInvalidValue);
}

CASE(a_stream_waits_for_a_value) {
  SEE(RESULT(int, hipDeviceGetAttribute, hipDeviceAttributeCanUseStreamWaitValue, 0), 1);
  wait_under_each_condition(hipStreamWaitValue32, host_array<uint32_t>());
  void* signal = RESULT(void*, hipExtMallocWithFlags, 8, hipMallocSignalMemory);
  wait_under_each_condition(hipStreamWaitValue64, static_cast<uint64_t*>(signal));
}

// U13
CASE(any_stream_may_wait_for_a_value_that_another_writes_later) {
  not_on_amd("streams that share a hardware queue deadlock");
  int* flag = host_array();
  for (int leaked = 0; leaked < 40; leaked++) store<<<1, 1, 0, new_stream()>>>(flag, 0);
  CHECK(hipDeviceSynchronize());

  const auto streams = tabulate(8, [](int) { return new_stream(); });
  for (hipStream_t waiter : streams) {
    for (hipStream_t writer : streams) {
      if (waiter == writer) continue;
      const int next = now(flag) + 1;
      CHECK(hipStreamWaitValue32(waiter, flag, next, hipStreamWaitValueEq));
      CHECK(hipStreamWriteValue32(writer, flag, next, 0));
      CHECK(hipStreamSynchronize(waiter));
    }
  }
  SEE(now(flag), 8 * 7);
}

// ---- CU masks

using Mask = std::vector<uint32_t>;

hipError_t create_masked(hipStream_t* stream, const Mask& mask) {
  return hipExtStreamCreateWithCUMask(stream, mask.size(), mask.data());
}

// Each block counts itself, and stays until the flag is set.
__global__ void occupy(int* present, const int* flag) {
  atomicAdd_system(present, 1);
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
    __builtin_amdgcn_s_sleep(127);
}

// Blocks that take a CU's whole shared memory show how many CUs a stream has.
void see_cus(hipStream_t stream, int expected) {
  int *present = host_array(), *flag = host_array();
  occupy<<<expected + 4, 1, 65536, stream>>>(present, flag);
  for (int patience = 100; patience > 0 && now(present) < expected; patience--) let_work_run();
  let_work_run();
  SEE(now(present), expected);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(stream));
}

// U16. A bit stands for a multiprocessor, so on RDNA no mask can split a pair of CUs.
CASE(blocks_run_only_on_the_units_of_a_mask) {
  const int cus_per_bit = is_rdna() ? 2 : 1;
  for (const Mask& mask : {Mask{0xff, 0}, Mask{0x1ff00, 0xff}}) {
    hipStream_t stream = RESULT(hipStream_t, create_masked, mask);
    Mask read_back(16, 0);
    SEE(hipExtStreamGetCUMask(stream, read_back.size(), read_back.data()), hipSuccess);
    SEE((Mask{read_back[0], read_back[1]}), mask);
    see_cus(stream, cus_per_bit * (__builtin_popcount(mask[0]) + __builtin_popcount(mask[1])));
    CHECK(hipStreamDestroy(stream));
  }
  // A scheduling policy may confine a stream that has no mask of its own.
  if (getenv("BELLPULL_SCHEDULER")) return;
  see_cus(new_stream(), cus_per_bit * properties().multiProcessorCount);
}

// U16
CASE(a_mask_that_would_hang_is_refused) {
  hipStream_t stream;
  SEE(hipExtStreamCreateWithCUMask(&stream, 0, Mask{1}.data()), hipErrorInvalidValue);
  SEE(hipExtStreamCreateWithCUMask(&stream, 1, nullptr), hipErrorInvalidValue);
  Mask past_the_end(32);
  past_the_end.back() = ~0u;
  const hipError_t refused = ours_or_amds(hipErrorInvalidValue, hipSuccess);
  says({"mask"}, [&] { SEE(create_masked(&stream, past_the_end), refused); });

  Mask given(32), usual(32);
  CHECK(create_masked(&stream, {0, 0}));
  CHECK(hipExtStreamGetCUMask(stream, 32, given.data()));
  CHECK(hipExtStreamGetCUMask(nullptr, 32, usual.data()));
  SEE(given, usual);
}
