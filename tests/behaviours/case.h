// A program of cases. Usage: PROGRAM CASE [--amd]
//
// A case prints each thing that it observes, marks those that are not as expected, and ends with
// "CASE: ok" if none is. With --amd it expects what AMD's runtime does, where that differs.
#pragma once

// Deprecated calls are part of the interface.
#pragma clang diagnostic ignored "-Wdeprecated-declarations"

#include "files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <thread>

// ---- Declaring cases. cases.rs finds them by these macros, at the start of a line.

inline std::map<std::string, void (*)()> cases;

// Runs on one GPU of the generation under test, and in the programs about memory also on two.
#define CASE(name)                                                \
  static void name();                                             \
  static const auto name##_listed = cases.emplace(#name, name);   \
  static void name()
// Runs on this machine, as `bellpull sim --gpu` takes it. "*" is the generation under test.
#define CASE_ON(machine, name) CASE(name)
// Runs only as part of a test in shipped/behaviours.rs, which sets the stage or reads the trace.
#define SCENE(name) CASE(name)

// ---- Where the runtimes differ. docs/compatibility.md gives each reason.

inline bool on_amd;
// Observations that were not as expected.
inline std::atomic<int> surprises;

template <typename T>
T ours_or_amds(T ours, T amds) {
  return on_amd ? amds : ours;
}

// Ends the case here on AMD's runtime, which cannot survive the rest.
inline void not_on_amd(const char* because) {
  if (!on_amd) return;
  std::printf("Skipping: %s\n", because);
  std::_Exit(surprises != 0);
}

// ---- Observing.

inline std::string text(hipError_t error) { return hipGetErrorName(error); }
inline std::string text(bool truth) { return truth ? "true" : "false"; }
inline std::string text(const std::string& words) { return '"' + words + '"'; }
inline std::string text(const char* words) { return words ? text(std::string(words)) : "null"; }
template <typename T, typename = decltype(std::to_string(+T()))>
std::string text(T number) {
  return std::to_string(+number);
}
template <typename T>
std::string text(const std::vector<T>& values) {
  std::string all;
  for (const T& value : values) all += (all.empty() ? "" : ", ") + text(value);
  return '{' + all + '}';
}

inline void observe(int line, const std::string& what, const std::string& seen,
                    const std::string& expected) {
  if (seen == expected) {
    std::printf("  %s: %s\n", what.c_str(), seen.c_str());
  } else {
    std::printf("! line %d: %s: %s, not %s\n", line, what.c_str(), seen.c_str(), expected.c_str());
    surprises++;
  }
}

// Evaluates the expression before the value that is expected of it.
#define SEE(expression, ...)                                  \
  do {                                                        \
    const std::string seen = text(expression);                \
    observe(__LINE__, #expression, seen, text(__VA_ARGS__));  \
  } while (0)

using Ints = std::vector<int>;

// What a call stores through its first argument: RESULT(int, hipGetDevice).
#define RESULT(type, function, ...)          \
  [&] {                                      \
    type result{};                           \
    CHECK(function(&result, ##__VA_ARGS__)); \
    return result;                           \
  }()

// What is written to a stream while `action` runs.
template <typename F>
std::string written_to(std::FILE* stream, F action) {
  const int fd = fileno(stream), original = dup(fd), file = memfd_create("output", 0);
  dup2(file, fd);
  action();
  std::fflush(stream);
  dup2(original, fd);
  std::string output(lseek(file, 0, SEEK_END), 0);
  EXPECT_EQ(size_t(pread(file, output.data(), output.size(), 0)), output.size());
  close(file);
  close(original);
  return output;
}

inline bool holds(const std::string& whole, const std::string& part) {
  return whole.find(part) != whole.npos;
}

// Our runtime names the cause on stderr while `action` runs, with each of these words.
template <typename F>
void says(std::vector<std::string> words, F action, int line = __builtin_LINE()) {
  if (on_amd) return action();
  const std::string said = written_to(stderr, action);
  std::fputs(said.c_str(), stdout);
  for (const auto& word : words) observe(line, "names " + word, text(holds(said, word)), "true");
}

// ---- Things that many cases need.

#define ADDRESS(kernel) reinterpret_cast<const void*>(kernel)

inline hipDeviceProp_t properties(int device = 0) {
  return RESULT(hipDeviceProp_t, hipGetDeviceProperties, device);
}

// Such as "gfx942".
inline std::string target(int device = 0) {
  const std::string name = properties(device).gcnArchName;
  return name.substr(0, name.find(':'));
}

inline bool is_rdna() { return properties().major >= 10; }

// With two GPUs, the second is the one that a mistake would forget.
inline int use_last_device() {
  const int device = RESULT(int, hipGetDeviceCount) - 1;
  CHECK(hipSetDevice(device));
  return device;
}

inline size_t free_memory() {
  size_t total;
  return RESULT(size_t, hipMemGetInfo, &total);
}

inline hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  return RESULT(hipStream_t, hipStreamCreateWithFlags, flags);
}

inline hipEvent_t recorded(hipStream_t stream) {
  hipEvent_t event = RESULT(hipEvent_t, hipEventCreate);
  CHECK(hipEventRecord(event, stream));
  return event;
}

// Zeroed host memory that every GPU shares with the CPU. It is never freed, since that would wait.
template <typename T = int>
T* host_array(size_t n = 1) {
  const unsigned flags = hipHostMallocCoherent | hipHostMallocPortable;
  T* values = RESULT(T*, hipHostMalloc, n * sizeof(T), flags);
  std::fill_n(values, n, T());
  return values;
}

template <typename F>
void in_threads(int count, F work) {
  auto threads = tabulate(count, [&](int index) { return std::thread(work, index); });
  for (auto& thread : threads) thread.join();
}

// Long enough for work that nothing holds back to be seen to run.
inline void let_work_run() { usleep(100'000); }

__global__ void store(int* where, int value) { *where = value; }

__global__ void spin_until(const int* flag) {
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM))
    __builtin_amdgcn_s_sleep(127);
}

// Holds up a stream with a kernel that runs until the gate is opened.
class Gate {
 public:
  explicit Gate(hipStream_t stream, int* flag = host_array()) : flag_(flag) {
    spin_until<<<1, 1, 0, stream>>>(flag_);
  }
  void open() const { __atomic_store_n(flag_, 1, __ATOMIC_RELEASE); }

 private:
  int* flag_;
};

// Whether the current device runs a kernel, and its result comes back.
inline bool device_works(hipStream_t stream = nullptr) {
  (void)hipGetLastError();
  DeviceArray<int> word(1);
  store<<<1, 1, 0, stream>>>(word, 7);
  CHECK(hipStreamSynchronize(stream));
  return word.read()[0] == 7;
}

int main(int argc, char** argv) {
  EXPECT(argc > 1 && cases.count(argv[1]));
  on_amd = argc > 2 && std::string(argv[2]) == "--amd";
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  cases.at(argv[1])();
  if (surprises) return 1;
  std::printf("%s: ok\n", argv[1]);
}
