// Repeats an operation, and measures it in the way that BENCH_MEASURE names:
//   instructions  callgrind counts this thread's.
//   time          prints "NAME REPEATS NANOSECONDS", the CPU time of all threads. It is the default.
//   traffic       prints "NAME REPEATS 0", and leaves three marks in the simulator's record.
#pragma once

#include "check.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <string>

// Holds a stream in a callback, so that the GPU finishes nothing of a batch while it is measured.
// What the calls find is then the same on every run, whatever the machine's load.
class Hold {
 public:
  explicit Hold(hipStream_t stream) {
    sem_init(&entered, 0, 0);
    sem_init(&released, 0, 0);
    const auto stay = [](void* hold) {
      sem_post(&static_cast<Hold*>(hold)->entered);
      sem_wait(&static_cast<Hold*>(hold)->released);
    };
    CHECK(hipLaunchHostFunc(stream, stay, this));
    sem_wait(&entered);
  }
  ~Hold() {
    sem_post(&released);
    CHECK(hipDeviceSynchronize());
  }

 private:
  sem_t entered, released;
};

struct Batches {
  int count, size;
  // The stream that the operation adds work to, unless the operation waits for the GPU.
  std::optional<hipStream_t> stream = std::nullopt;

  // The GPU catches up after each batch, so that no figure includes a wait for room.
  template <typename Operation, typename Switch>
  void run(Operation operation, Switch start_or_stop) const {
    for (int round = 0; round < count; round++) {
      std::optional<Hold> hold;
      if (stream) hold.emplace(*stream);
      start_or_stop();
      for (int i = 0; i < size; i++) operation();
      start_or_stop();
      CHECK(hipGetLastError());
      if (!stream) CHECK(hipDeviceSynchronize());
    }
  }
};

inline long nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// This thread's time in the batches, and all of the other threads' time.
template <typename Operation>
long cpu_time(const Batches& batches, Operation operation) {
  const auto others = [] {
    const long own = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    return nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - own;
  };
  long own = 0, before = others();
  batches.run(operation, [&] { own = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - own; });
  return own + others() - before;
}

// No runtime asks for the driver's version after it has started.
inline void mark_record() {
  static const int driver = open("/dev/kfd", O_RDWR);
  uint32_t version[2];
  // AMDKFD_IOC_GET_VERSION (linux: kfd_ioctl.h).
  if (ioctl(driver, _IOR('K', 1, version), version) != 0) std::exit(1);
}

template <typename Operation>
void measure(const std::string& name, Batches batches, Operation operation) {
  const char* given = std::getenv("BENCH_MEASURE");
  const std::string what = given ? given : "time";
  const auto nothing = [] {};
  if (what == "time") batches = {10 * batches.count, batches.size};
  // These fill the runtime's pools.
  Batches{3, batches.size, batches.stream}.run(operation, nothing);

  const int repeats = batches.count * batches.size;
  if (what == "instructions") {
    batches.run(operation, [] { CALLGRIND_TOGGLE_COLLECT; });
    const std::string label = std::to_string(repeats) + " " + name;
    CALLGRIND_DUMP_STATS_AT(label.c_str());
  } else if (what == "traffic") {
    // What empty batches send is taken off.
    mark_record();
    batches.run(nothing, nothing);
    mark_record();
    batches.run(operation, nothing);
    mark_record();
    std::printf("%s %d 0\n", name.c_str(), repeats);
  } else {
    const long of_clocks = cpu_time(batches, nothing);
    const long time = std::max(cpu_time(batches, operation) - of_clocks, 0L);
    std::printf("%s %d %ld\n", name.c_str(), repeats, time);
  }
}
