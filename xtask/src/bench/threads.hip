// Threads launch on streams of their own, one thread at a time, between lines in valgrind's log. All
// the streams are made by one thread, so that they lie as close together as they can.
// Prints the ranges of addresses that hold doorbells.

#include "check.h"

#include <pthread.h>
#include <semaphore.h>
#include <valgrind/valgrind.h>

#include <cstring>

constexpr int THREADS = 3, LAUNCHES = 50;

__global__ void store(int* word, int value) { *word = value; }

static int* word;
static hipFunction_t function;
static pthread_barrier_t all_arrived;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void launch(hipStream_t stream, int value) {
  void* arguments[] = {&word, &value};
  store<<<1, 1, 0, stream>>>(word, value);
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

static void* work(void* given) {
  const auto stream = static_cast<hipStream_t>(given);
  pthread_mutex_lock(&turn);
  launch(stream, 0);
  pthread_mutex_unlock(&turn);
  pthread_barrier_wait(&all_arrived);

  pthread_mutex_lock(&turn);
  VALGRIND_PRINTF("begin\n");
  for (int i = 0; i < LAUNCHES; i++) launch(stream, i);
  VALGRIND_PRINTF("end\n");
  pthread_mutex_unlock(&turn);
  // A thread that ends leaves its stack to be used again.
  pthread_barrier_wait(&all_arrived);
  return nullptr;
}

// A GPU's doorbells are one shared mapping of 8 KiB (Q9).
static void print_doorbells() {
  FILE* maps = std::fopen("/proc/self/maps", "r");
  size_t start, end;
  char access[5];
  while (std::fscanf(maps, "%zx-%zx %4s%*[^\n]", &start, &end, access) == 3) {
    if (end - start == 8192 && !std::strcmp(access, "rw-s")) std::printf("%zx %zx\n", start, end);
  }
}

int main() {
  CHECK(hipMalloc(&word, sizeof *word));
  CHECK(hipGetFuncBySymbol(&function, reinterpret_cast<void*>(store)));
  hipStream_t streams[THREADS];
  for (hipStream_t& stream : streams) CHECK(hipStreamCreate(&stream));

  // A stream keeps its queue only while it has work there, so each waits for the host.
  static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
  static sem_t entered;
  sem_init(&entered, 0, 0);
  const auto stay = [](void*) {
    sem_post(&entered);
    pthread_mutex_lock(&held);
    pthread_mutex_unlock(&held);
  };
  pthread_mutex_lock(&held);
  for (hipStream_t stream : streams) CHECK(hipLaunchHostFunc(stream, stay, nullptr));
  sem_wait(&entered);

  pthread_t threads[THREADS];
  pthread_barrier_init(&all_arrived, nullptr, THREADS);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], nullptr, work, streams[i]);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
  pthread_mutex_unlock(&held);
  CHECK(hipDeviceSynchronize());
  print_doorbells();
  std::puts("done");
}
