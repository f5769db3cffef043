// Copies and fills between pageable, pinned and device memory, at odd sizes and alignments.

#include "test.h"

#include <cstring>

enum Place { pageable, pinned, device };

// Memory in one of the three places, with a copy of what it should hold.
struct Buffer {
  Place place;
  std::vector<uint8_t> expected;
  uint8_t* data;

  Buffer(Place place, size_t size, uint32_t seed)
      : place(place), expected(tabulate(size, [&](int i) { return uint8_t(scramble(seed + i)); })) {
    if (place == pageable) data = new uint8_t[size];
    if (place == pinned) CHECK(hipHostMalloc(&data, size));
    if (place == device) CHECK(hipMalloc(&data, size));
    CHECK(hipMemcpy(data, expected.data(), size, hipMemcpyDefault));
  }

  ~Buffer() {
    if (place == pageable) delete[] data;
    if (place == pinned) CHECK(hipHostFree(data));
    if (place == device) CHECK(hipFree(data));
  }

  // Looks at every byte, so that writing too many shows.
  void verify() const {
    std::vector<uint8_t> got(expected.size());
    if (place == device) {
      CHECK(hipMemcpyDtoH(got.data(), data, got.size()));
    } else {
      std::memcpy(got.data(), data, got.size());
    }
    EXPECT_EQ(got, expected);
  }
};

hipMemcpyKind direction(Place from, Place to) {
  if (from == device) return to == device ? hipMemcpyDeviceToDevice : hipMemcpyDeviceToHost;
  return to == device ? hipMemcpyHostToDevice : hipMemcpyHostToHost;
}

void copies(Place from, Place to, hipStream_t stream) {
  const Buffer source(from, 70000, 1 << 20);
  Buffer target(to, 70000, 2 << 20);
  const struct {
    size_t from, to, size;
  } cases[] = {{5, 9, 0},     {3, 1, 1},      {0, 16, 3},      {1, 34, 255},
               {64, 512, 64}, {7, 1031, 4097}, {4096, 8192, 16384}, {2, 30001, 39998}};
  bool asynchronous = false;
  for (auto [from_offset, to_offset, size] : cases) {
    const uint8_t* in = source.data + from_offset;
    uint8_t* out = target.data + to_offset;
    if ((asynchronous = !asynchronous)) {
      CHECK(hipMemcpyAsync(out, in, size, hipMemcpyDefault, stream));
    } else {
      CHECK(hipMemcpy(out, in, size, direction(from, to)));
    }
    std::memcpy(&target.expected[to_offset], &source.expected[from_offset], size);
  }
  CHECK(hipDeviceSynchronize());
  target.verify();
}

void fills(Place place, hipStream_t stream) {
  Buffer target(place, 40000, 3 << 20);
  auto expect = [&](size_t offset, auto value, size_t count) {
    for (size_t i = 0; i < count; i++) {
      std::memcpy(&target.expected[offset + i * sizeof value], &value, sizeof value);
    }
    return target.data + offset;
  };
  // Only the low byte of the value counts.
  CHECK(hipMemset(expect(1, uint8_t(0xa5), 1), 0x7a5, 1));
  CHECK(hipMemset(expect(3, uint8_t(0), 1021), 0, 1021));
  CHECK(hipMemsetAsync(expect(2048, uint8_t(0xff), 16384), -1, 16384, stream));
  CHECK(hipMemsetD8(expect(19001, uint8_t(7), 30), 7, 30));
  CHECK(hipMemsetD16(expect(20002, uint16_t(0x1234), 333), 0x1234, 333));
  CHECK(hipMemsetD32(expect(21004, uint32_t(0x0badcafe), 1001), 0x0badcafe, 1001));
  CHECK(hipMemsetD32Async(expect(39996, uint32_t(0x01020304), 1), 0x01020304, 1, stream));
  CHECK(hipDeviceSynchronize());
  target.verify();
}

int main() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  for (Place from : {pageable, pinned, device}) {
    for (Place to : {pageable, pinned, device}) copies(from, to, stream);
  }
  fills(device, stream);
  fills(pinned, stream);
  // More than one packet of the copy engine can move.
  Buffer(device, (5 << 20) + 3, 0).verify();
  CHECK(hipStreamDestroy(stream));
  std::printf("copies: ok\n");
}
