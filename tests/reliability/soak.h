// Runs the scenarios at random from several threads, and watches what the process holds.
#pragma once

#include "scenarios.h"

#include <random>

constexpr int rounds = 20;

// Each round has new threads, and each of those leaves a stream of its own behind.
inline uint64_t soak_round(uint64_t calls, int threads, uint64_t seed, std::atomic<uint64_t>* runs) {
  std::vector<int> weights;
  for (const Scenario& scenario : scenarios) weights.push_back(scenario.weight);
  std::atomic<uint64_t> made = 0;
  const auto work = [&](int thread) {
    std::mt19937_64 random(seed * threads + thread);
    std::discrete_distribution<size_t> pick(weights.begin(), weights.end());
    try {
      TRY(hipStreamSynchronize(hipStreamPerThread));
      while (calls_made * threads < calls) {
        const size_t index = pick(random);
        scenarios[index].run(1 + random() % 64);
        runs[index]++;
      }
    } catch (const Refusal& refusal) {
      std::printf("%s: %s\n", refusal.call, hipGetErrorName(refusal.error));
      std::_Exit(1);
    }
    made += calls_made;
  };
  std::vector<std::thread> workers;
  for (int thread = 0; thread < threads; thread++) workers.emplace_back(work, thread);
  for (std::thread& worker : workers) worker.join();
  return made;
}

// A leak, however slow, grows in most rounds. A list that doubles grows seldom, but then by much.
inline bool is_flat(const std::vector<Holdings>& looks, size_t index) {
  int rises = 0;
  int64_t early = 0, late = 0;
  for (int round = 1; round < rounds; round++) {
    const int64_t held = looks[round][index];
    int64_t& most = round < rounds / 2 ? early : late;
    rises += round >= rounds / 2 && held > std::max(early, late) + measures[index].noise;
    most = std::max(most, held);
  }
  return rises <= rounds / 4 && late <= early + measures[index].slack;
}

inline bool soak(uint64_t calls, int threads, uint64_t seed) {
  // Queues are made as streams happen to overlap, and stay. With few, that is soon over.
  setenv("GPU_MAX_HW_QUEUES", "2", 0);
  make_timeline();
  std::atomic<uint64_t> runs[std::size(scenarios)] = {};
  std::vector<Holdings> looks(rounds);
  uint64_t made = 0;
  for (int round = 0; round < rounds; round++) {
    made += soak_round((calls + rounds - 1) / rounds, threads, seed * rounds + round, runs);
    looks[round] = holdings();
    std::fprintf(stderr, "%lu calls\n", made);
  }

  std::printf("%lu calls from %d threads, with seed %lu\n\n| Scenario | Runs |\n|---|--:|\n", made, threads, seed);
  for (const Scenario& scenario : scenarios)
    std::printf("| %s | %lu |\n", scenario.name, runs[&scenario - scenarios].load());
  std::printf("\n| Held after | 5%% | 25%% | 50%% | 75%% | 100%% | |\n|---|--:|--:|--:|--:|--:|---|\n");
  bool passed = !std::count(runs, std::end(runs), 0);
  for (size_t index = 0; index < std::size(measures); index++) {
    std::printf("| %s |", measures[index].name);
    for (int round : {1, rounds / 4, rounds / 2, 3 * rounds / 4, rounds}) std::printf(" %ld |", looks[round - 1][index]);
    std::printf(" %s |\n", is_flat(looks, index) ? "flat" : "GROWS");
    passed &= is_flat(looks, index);
  }
  return passed;
}
