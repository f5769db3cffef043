// Clients of one GPU, each a thread with a stream. docs/study.md runs them under each scheduler.
//
//   clients normal|high FRAMES   A critical client on stream 1, of that priority, makes one request
//                                in each frame. A batch client keeps stream 2 busy.
//   clients critical|batch FRAMES   Either of those alone.
//   clients share FRAMES         Three batch clients, whose kernels differ in length.

#include "check.h"

#include <chrono>
#include <random>
#include <string>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::chrono::microseconds frame(4000);
constexpr int kernels_per_request = 3;
constexpr int batch_depth = 8;

__host__ __device__ unsigned next(unsigned value) { return value * 1664525 + 1013904223; }

__global__ void advance(unsigned* values) {
  unsigned& value = values[blockIdx.x * blockDim.x + threadIdx.x];
  value = next(value);
}

class Client {
 public:
  Client(int priority, int blocks, int threads) : blocks_(blocks), threads_(threads) {
    CHECK(hipStreamCreateWithPriority(&stream_, hipStreamNonBlocking, priority));
    CHECK(hipMalloc(&values_, bytes()));
    CHECK(hipMemcpy(values_, std::vector<char>(bytes()).data(), bytes(), hipMemcpyHostToDevice));
    for (hipEvent_t& event : events_) CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    run(1);
  }

  // Returns when so many kernels have run, one after another.
  void run(int kernels) {
    while (kernels--) launch();
    CHECK(hipStreamSynchronize(stream_));
  }

  // Keeps the stream full, and returns how many kernels ended in time.
  int keep_busy(Clock::time_point end) {
    for (int sent = 0;; sent++) {
      hipEvent_t event = events_[sent % batch_depth];
      if (sent >= batch_depth) {
        CHECK(hipEventSynchronize(event));
        if (Clock::now() > end) return sent - batch_depth;
      }
      launch();
      CHECK(hipEventRecord(event, stream_));
    }
  }

  // Ends the program unless each value has been advanced once by each kernel.
  void verify() {
    std::vector<unsigned> values(blocks_ * threads_);
    CHECK(hipStreamSynchronize(stream_));
    CHECK(hipMemcpy(values.data(), values_, bytes(), hipMemcpyDeviceToHost));
    if (values != std::vector<unsigned>(values.size(), expected_)) {
      std::printf("clients: wrong results\n");
      std::exit(1);
    }
  }

 private:
  size_t bytes() const { return sizeof(unsigned) * blocks_ * threads_; }

  void launch() {
    advance<<<blocks_, threads_, 0, stream_>>>(values_);
    CHECK(hipGetLastError());
    expected_ = next(expected_);
  }

  int blocks_, threads_;
  hipStream_t stream_;
  hipEvent_t events_[batch_depth];
  unsigned* values_;
  unsigned expected_ = 0;
};

// A request arrives at a random time in the first half of its frame. Its latency counts from then,
// even if the one before is still being served.
void serve_requests(Client& client, Clock::time_point start, int frames) {
  std::minstd_rand random;
  for (int i = 0; i < frames; i++) {
    auto arrival = start + i * frame + std::chrono::microseconds(random() % (frame.count() / 2));
    std::this_thread::sleep_until(arrival);
    client.run(kernels_per_request);
    std::printf("latency %.0f\n", Microseconds(Clock::now() - arrival).count());
  }
}

void compete(const std::string& mode, int frames) {
  int normal = 0, least, greatest;
  CHECK(hipDeviceGetStreamPriorityRange(&least, &greatest));
  Client critical(mode == "high" ? greatest : normal, 48, 128), batch(normal, 1152, 256);

  const auto start = Clock::now();
  std::thread batch_thread([&] {
    int kernels = mode == "critical" ? 0 : batch.keep_busy(start + frames * frame);
    std::printf("throughput %.1f\n", kernels / std::chrono::duration<double>(frames * frame).count());
  });
  if (mode != "batch") serve_requests(critical, start, frames);
  batch_thread.join();
  critical.verify();
  batch.verify();
}

// A client's work is its kernels, each counted as the time that one takes on an idle GPU.
void share(int frames) {
  Client clients[] = {{0, 1152, 256}, {0, 384, 256}, {0, 768, 256}};
  std::vector<double> work;
  for (Client& client : clients) {
    const auto start = Clock::now();
    client.run(batch_depth);
    work.push_back(Microseconds(Clock::now() - start).count() / batch_depth);
  }

  const auto end = Clock::now() + frames * frame;
  std::vector<std::thread> threads;
  for (size_t i = 0; i < work.size(); i++)
    threads.emplace_back([&, i] { work[i] *= clients[i].keep_busy(end); });
  for (size_t i = 0; i < work.size(); i++) {
    threads[i].join();
    clients[i].verify();
    std::printf("work %.0f\n", work[i]);
  }
}

int main(int argc, char** argv) {
  const std::string mode = argc == 3 ? argv[1] : "";
  const int frames = argc == 3 ? std::atoi(argv[2]) : 0;
  if (frames > 0 && mode == "share") {
    share(frames);
  } else if (frames > 0 && (mode == "normal" || mode == "high" || mode == "critical" || mode == "batch")) {
    compete(mode, frames);
  } else {
    std::fprintf(stderr, "usage: clients normal|high|critical|batch|share FRAMES\n");
    return 2;
  }
}
