// Fails each driver call, descriptor, thread and large allocation of each scenario, in turn.
#pragma once

#include "large.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <optional>

struct Injected {
  bool happened;
  // Whether it stopped something from being given back.
  bool may_leak = false;
};

struct Fault {
  const char* name;
  hipError_t error;
  // Lets this many requests succeed first.
  void (*begin)(uint64_t after);
  Injected (*end)(bool was_refused);
};

inline Injected mend_driver(bool) {
  const Control answer = control(Control::mend);
  return {answer.failures > 0, answer.failed_releases > 0};
}

inline void limit_descriptors(rlim_t limit) {
  rlimit limits;
  EXPECT(getrlimit(RLIMIT_NOFILE, &limits) == 0);
  limits.rlim_cur = std::min(limit, limits.rlim_max);
  EXPECT(setrlimit(RLIMIT_NOFILE, &limits) == 0);
}

inline void leave_descriptors(uint64_t count) {
  int limit = 0;
  for (; fcntl(limit, F_GETFD) >= 0 || count-- > 0; limit++) {}
  limit_descriptors(limit);
}

inline const Fault faults[] = {
    {"one driver call", hipErrorOutOfMemory, [](uint64_t after) { control(Control::fail_one, ENOMEM, after); }, mend_driver},
    {"all driver calls", hipErrorOutOfMemory, [](uint64_t after) { control(Control::fail_all, ENOMEM, after); }, mend_driver},
    {"descriptors", hipErrorOperatingSystem, leave_descriptors,
     [](bool was_refused) { return limit_descriptors(1024), Injected{was_refused}; }},
    {"a thread", hipErrorOperatingSystem, [](uint64_t after) { thread_fuse = {true, false, after}; },
     [](bool) { return Injected{std::exchange(thread_fuse, {}).has_blown}; }},
    {"a large allocation", hipErrorOutOfMemory, [](uint64_t after) { heap_fuse = {true, false, after}; },
     [](bool) { return Injected{std::exchange(heap_fuse, {}).has_blown}; }},
};
inline const Fault &lasting_fault = faults[1], &heap_fault = faults[4];

class Sweep {
 public:
  Sweep(const Scenario& scenario, const Fault& fault) : scenario_(scenario), fault_(fault) {}

  // Returns how many faults there were.
  uint64_t run() {
    // What the first use makes is kept, so a fault at the same place may then find another step.
    for (uint64_t after = 0; attempt(after).happened; after++) attempt(after);
    scenario_.run(size);
    for (uint64_t after = 0; leaves_nothing(after); after++) {}
    return count_;
  }

 private:
  static constexpr int size = 2;
  // A bounded cache may grow on one try, but not on this many in a row.
  static constexpr int tries = 12;

  Injected attempt(uint64_t after) {
    std::optional<Refusal> refusal;
    fault_.begin(after);
    try {
      scenario_.run(size);
    } catch (const Refusal& caught) {
      refusal = caught;
    }
    const Injected injected = fault_.end(refusal.has_value());
    if (refusal && !(injected.happened && refusal->error == fault_.error))
      fail(after, refusal->call, hipGetErrorName(refusal->error));
    count_ += injected.happened;
    return injected;
  }

  // Returns false if the scenario has no such request.
  bool leaves_nothing(uint64_t after) {
    std::array<bool, std::size(measures)> always_rose;
    always_rose.fill(true);
    const uint64_t count = count_ + 1;
    for (int nth = 0; nth < tries; nth++) {
      const Holdings before = holdings();
      const Injected injected = attempt(after);
      if (!injected.happened) return nth > 0;
      count_ = count;
      scenario_.run(size);
      const Holdings now = holdings();
      for (size_t index = 0; index < now.size(); index++) always_rose[index] &= now[index] > before[index];
      if (injected.may_leak || always_rose == decltype(always_rose){}) return true;
    }
    fail(after, measures[std::find(always_rose.begin(), always_rose.end(), true) - always_rose.begin()].name, "leaked");
  }

  [[noreturn]] void fail(uint64_t after, const char* what, const char* problem) const {
    std::printf("after %lu requests: %s: %s\n", after, what, problem);
    std::_Exit(1);
  }

  const Scenario& scenario_;
  const Fault& fault_;
  uint64_t count_ = 0;
};

// Each sweep has a new process, so that it meets the start and all that is made on first use.
inline bool sweep(const std::string& only) {
  auto& counts = *static_cast<std::array<uint64_t, std::size(faults)>*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  bool passed = true;
  const auto in_child = [&](const Scenario& scenario, const Fault& fault, bool needs_graph) {
    if ((std::string(scenario.name) + ", " + fault.name).find(only) == only.npos) return;
    const pid_t child = fork();
    if (child == 0) {
      alarm(100);
      control(Control::count);
      make_timeline();
      if (needs_graph) wide = new WideGraph;
      counts[&fault - faults] += Sweep(scenario, fault).run();
      std::exit(0);
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child);
    if (status != 0) std::printf("%s, failing %s: status %#x\n", scenario.name, fault.name, status);
    passed &= status == 0;
  };
  for (const Scenario& scenario : scenarios)
    for (const Fault& fault : faults)
      // A semaphore's step is tried until the driver has memory, and nothing here would give it any.
      if (scenario.play != semaphores || &fault != &lasting_fault) in_child(scenario, fault, false);
  for (const Scenario& scenario : large_scenarios)
    in_child(scenario, heap_fault, scenario.play != large_lists && scenario.play != large_images);

  for (const Fault& fault : faults) std::printf("%6lu faults of %s\n", counts[&fault - faults], fault.name);
  return passed && (!only.empty() || !std::count(counts.begin(), counts.end(), 0));
}
