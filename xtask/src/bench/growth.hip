// Measures calls among few streams and events, and again among many. Each of them has been used.

#include "measure.h"

#include <atomic>
#include <thread>
#include <vector>

__global__ void nothing() {}

// A device's synchronisation visits every queue, and their number would depend on the GPU's progress.
void make_every_queue() {
  static std::atomic<bool> released;
  const auto hold = [](void*) {
    while (!released) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  hipStream_t streams[16];
  for (hipStream_t& stream : streams) {
    CHECK(hipStreamCreate(&stream));
    CHECK(hipLaunchHostFunc(stream, hold, nullptr));
  }
  released = true;
  CHECK(hipDeviceSynchronize());
  for (hipStream_t stream : streams) CHECK(hipStreamDestroy(stream));
}

void among_streams(const char* size, size_t count, std::vector<hipStream_t>& streams) {
  while (streams.size() < count) {
    CHECK(hipStreamCreate(&streams.emplace_back()));
    nothing<<<1, 1, 0, streams.back()>>>();
  }
  CHECK(hipDeviceSynchronize());
  const std::string suffix = std::string("-") + size;
  const hipStream_t last = streams.back();
  size_t next = 0;
  CALLGRIND_START_INSTRUMENTATION;
  measure("launch" + suffix, {5, 100, last}, [&] { nothing<<<1, 1, 0, last>>>(); });
  measure("null-launch" + suffix, {5, 100, nullptr}, [] { nothing<<<1, 1>>>(); });
  measure("launch-in-turn" + suffix, {5, 100}, [&] {
    nothing<<<1, 1, 0, streams[next++ % count]>>>();
  });
  measure("device-synchronize" + suffix, {5, 10}, [] { CHECK(hipDeviceSynchronize()); });
  measure("stream" + suffix, {5, 10}, [] {
    hipStream_t brief;
    CHECK(hipStreamCreate(&brief));
    CHECK(hipStreamDestroy(brief));
  });
  CALLGRIND_STOP_INSTRUMENTATION;
}

void among_events(const char* size, size_t count, std::vector<hipEvent_t>& events,
                  hipStream_t stream) {
  while (events.size() < count) {
    CHECK(hipEventCreate(&events.emplace_back()));
    CHECK(hipEventRecord(events.back(), stream));
  }
  CHECK(hipDeviceSynchronize());
  const std::string suffix = std::string("-") + size;
  size_t next = 0;
  const auto another = [&] { return events[next++ % count]; };
  CALLGRIND_START_INSTRUMENTATION;
  measure("record" + suffix, {20, 20, stream}, [&] { CHECK(hipEventRecord(another(), stream)); });
  measure("wait" + suffix, {20, 20}, [&] { CHECK(hipStreamWaitEvent(stream, another(), 0)); });
  measure("event" + suffix, {5, 10}, [] {
    hipEvent_t brief;
    CHECK(hipEventCreate(&brief));
    CHECK(hipEventDestroy(brief));
  });
  CALLGRIND_STOP_INSTRUMENTATION;
}

int main() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  std::vector<hipEvent_t> events;
  among_events("few", 100, events, stream);
  among_events("many", 100'000, events, stream);
  make_every_queue();
  std::vector<hipStream_t> streams;
  among_streams("few", 100, streams);
  among_streams("many", 10'000, streams);
  std::puts("done");
}
