// The C API under faults, and for a long time. It runs on two simulated gfx1100s.
//
//   PROGRAM SAXPY sweep [PART OF "SCENARIO, FAULT"]
//   PROGRAM SAXPY waits reset|fault|trap
//   PROGRAM SAXPY soak CALLS THREADS SEED
//
// SAXPY is examples/kernels/saxpy.hipfb.

#include "soak.h"
#include "sweep.h"
#include "waits.h"

int main(int argc, char** argv) {
  EXPECT(argc >= 3);
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  std::ifstream file(code_object_path = argv[1]);
  code_object.assign(std::istreambuf_iterator<char>(file), {});
  const std::string mode = argv[2];
  const auto number = [&](int index) { return std::stoull(argv[index]); };
  start_exporter();
  try {
    if (mode == "sweep") return !sweep(argc > 3 ? argv[3] : "");
    if (mode == "waits" && argc == 4) return !end_waits(argv[3]);
    EXPECT(mode == "soak" && argc == 6);
    return !soak(number(3), number(4), number(5));
  } catch (const Refusal& refusal) {
    std::printf("%s: %s\n", refusal.call, hipGetErrorName(refusal.error));
    std::_Exit(1);
  }
}
