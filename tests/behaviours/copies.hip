// Copies and fills: B38, the copies of B39, and B53.
#include "case.h"

#include <cstring>

using Bytes = std::vector<uint8_t>;
constexpr size_t KiB = 1024, MiB = KiB * KiB;
constexpr hipError_t ok = hipSuccess, invalid = hipErrorInvalidValue;
constexpr hipMemcpyKind to_device = hipMemcpyHostToDevice, to_host = hipMemcpyDeviceToHost,
                        on_device = hipMemcpyDeviceToDevice, any_way = hipMemcpyDefault,
                        no_kind = hipMemcpyKind(77);

static Bytes noise(size_t n, uint32_t seed = 1) {
  Bytes bytes(n);
  for (size_t i = 0; i < n; i += 4) {
    const uint32_t word = scramble(seed << 24 ^ i);
    std::memcpy(&bytes[i], &word, std::min<size_t>(4, n - i));
  }
  return bytes;
}

static int last_device() { return RESULT(int, hipGetDeviceCount) - 1; }

template <typename F>
auto on(int device, F action) {
  const int before = RESULT(int, hipGetDevice);
  CHECK(hipSetDevice(device));
  auto result = action();
  CHECK(hipSetDevice(before));
  return result;
}

// `Far` is on the last device, which on a machine of two is not the current one.
enum Kind { Pageable, Pinned, Near, Far };
constexpr Kind kinds[] = {Pageable, Pinned, Near, Far};

// Memory that is never freed, and what it should hold.
struct Block {
  Block(Kind kind, Bytes bytes) : model(std::move(bytes)) {
    const size_t n = model.size();
    const auto allocate = [&] { return RESULT(uint8_t*, hipMalloc, n); };
    start = kind == Pageable ? new uint8_t[n]
            : kind == Pinned ? host_array<uint8_t>(n)
                             : on(kind == Far ? last_device() : 0, allocate);
    CHECK(hipMemcpy(start, model.data(), n, any_way));
  }
  Block(Kind kind, size_t n, uint32_t seed) : Block(kind, noise(n, seed)) {}

  bool agrees() const {
    for (int device = 0; device <= last_device(); device++) CHECK(on(device, hipDeviceSynchronize));
    Bytes seen(model.size());
    CHECK(hipMemcpy(seen.data(), start, seen.size(), any_way));
    return seen == model;
  }

  uint8_t* start;
  Bytes model;
};

// A place in a model, in bytes.
struct Window {
  Bytes& bytes;
  size_t pitch, height;
  hipPos corner = {};

  uint8_t* row(size_t y, size_t z) const {
    return &bytes.at(corner.x + (corner.y + y + (corner.z + z) * height) * pitch);
  }
};

static void model_copy(Window to, Window from, hipExtent box) {
  for (size_t z = 0; z < box.depth; z++)
    for (size_t y = 0; y < box.height; y++) std::memcpy(to.row(y, z), from.row(y, z), box.width);
}

template <typename T>
void model_fill(Window to, T value, hipExtent box) {
  const std::vector<T> row(box.width, value);
  for (size_t z = 0; z < box.depth; z++)
    for (size_t y = 0; y < box.height; y++) std::memcpy(to.row(y, z), row.data(), sizeof(T) * box.width);
}

static hipMemcpy3DParms box_copy(hipPitchedPtr dst, hipPitchedPtr src, hipExtent extent) {
  hipMemcpy3DParms copy{};
  copy.dstPtr = dst, copy.srcPtr = src, copy.extent = extent, copy.kind = any_way;
  return copy;
}

// ---- Ranges.

static void copy_ranges_between_all_kinds(std::vector<size_t> sizes) {
  const hipStream_t stream = new_stream();
  const size_t room = sizes.back() + 32;
  const auto blocks = [&](uint32_t seed) {
    std::vector<Block> all;
    for (Kind kind : kinds) all.emplace_back(kind, room, seed + kind);
    return all;
  };
  auto targets = blocks(0), sources = blocks(4);
  uint32_t turn = 0;
  for (size_t size : sizes)
    for (Block& from : sources)
      for (Block& to : targets) {
        const size_t into = scramble(turn++) % 32, out_of = scramble(turn++) % 32;
        CHECK(hipMemcpyAsync(to.start + into, from.start + out_of, size, any_way, stream));
        std::memcpy(&to.model[into], &from.model[out_of], size);
        SEE(to.agrees(), true);
      }
}

CASE(ranges_go_between_all_kinds_of_memory_at_any_alignment) {
  copy_ranges_between_all_kinds({1, 61, 16 * KiB + 1});
}

CASE_ON("*,small-bar+*,small-bar", ranges_go_between_gpus_with_a_small_bar) {
  copy_ranges_between_all_kinds({7, 40 * KiB});
}

CASE(a_long_pageable_copy_arrives_and_may_be_overwritten_at_once) {
  const hipStream_t stream = new_stream();
  Block block(Far, Bytes(5 * MiB + 5));
  Bytes source = block.model = noise(block.model.size());
  SEE(hipMemcpyAsync(block.start, source.data(), source.size(), to_device, stream), ok);
  std::memset(source.data(), 0, source.size());
  SEE(block.agrees(), true);
}

CASE(a_copy_without_compute_units_runs) {
  Block to(Near, 5000, 1), from(Near, 5000, 2);
  SEE(hipMemcpy(to.start + 1, from.start + 2, 4990, hipMemcpyDeviceToDeviceNoCU), ok);
  std::memcpy(&to.model[1], &from.model[2], 4990);
  SEE(to.agrees(), true);
}

CASE(B38_a_copy_with_a_stream_blocks_unless_it_stays_on_the_device) {
  const hipStream_t stream = new_stream();
  DeviceArray<int> first(1), second(1);
  int* const flag = host_array();
  const Gate gate(stream, flag);
  store<<<1, 1, 0, stream>>>(first, 7);
  SEE(hipMemcpyWithStream(second, first, sizeof(int), on_device, stream), ok);
  SEE(hipStreamQuery(stream), hipErrorNotReady);
  int* const pinned = host_array();
  std::thread opener([&] { let_work_run(), gate.open(); });
  SEE(hipMemcpyWithStream(pinned, second, sizeof(int), to_host, stream), ok);
  SEE(*pinned, 7);
  opener.join();
}

CASE(B38_a_blocking_copy_reads_what_an_earlier_callback_wrote) {
  not_on_amd("it reads the source at once");
  const hipStream_t stream = new_stream();
  Block block(Far, 100, 1);
  const auto write = [](void* byte) { let_work_run(), *(uint8_t*)byte += 1; };
  CHECK(hipLaunchHostFunc(stream, write, block.model.data()));
  SEE(hipMemcpyWithStream(block.start, block.model.data(), 100, to_device, stream), ok);
  SEE(block.agrees(), true);
}

CASE(B38_threads_keep_their_order_on_one_stream) {
  const hipStream_t stream = new_stream();
  in_threads(4, [&](int thread) {
    const Bytes sent = noise(20 * KiB, thread);
    Bytes back(sent.size());
    const Block near(Near, back), far(Far, back);
    CHECK(hipMemcpyWithStream(near.start, sent.data(), sent.size(), to_device, stream));
    CHECK(hipMemcpyWithStream(far.start, near.start, sent.size(), on_device, stream));
    CHECK(hipMemcpyWithStream(back.data(), far.start, sent.size(), to_host, stream));
    SEE(back == sent, true);
  });
}

CASE(B38_bad_ranges_are_refused_and_write_nothing) {
  const hipStream_t stream = new_stream();
  const Block block(Far, 4096, 1), pinned(Pinned, 4096, 2);
  Bytes host(8192);
  SEE(hipMemcpyWithStream(nullptr, host.data(), 4, to_device, stream), invalid);
  SEE(hipMemcpyWithStream(host.data(), nullptr, 4, to_host, stream), invalid);
  SEE(hipMemcpyWithStream(nullptr, nullptr, 0, to_host, stream), ok);
  SEE(hipMemcpyWithStream(block.start, host.data(), 4, no_kind, stream), hipErrorInvalidMemcpyDirection);
  says({"4097 bytes", "4096"}, [&] {
    SEE(hipMemcpyWithStream(block.start, host.data(), 4097, to_device, stream), invalid);
  });
  SEE(hipMemcpy(pinned.start + 1, block.start, 4096, to_host), invalid);
  SEE(hipMemcpy(block.start + 1, host.data(), SIZE_MAX, to_device), invalid);
  SEE(hipMemcpy(host.data(), host.data() + 4, 4, to_device), invalid);
  SEE(hipMemset(host.data(), 0, 4), invalid);
  SEE(hipMemsetD32(block.start, 0, 1025), invalid);
  SEE(block.agrees() && pinned.agrees(), true);
  not_on_amd("its count of bytes overflows, and it follows a freed pointer");
  SEE(hipMemsetD32(block.start, 0, (SIZE_MAX >> 2) + 2), invalid);
  void* const freed = RESULT(void*, hipMalloc, 8 * MiB);
  CHECK(hipFree(freed));
  SEE(hipMemcpy(freed, pinned.start, 4, to_device), invalid);
  SEE(hipMemcpy(block.start, freed, 4, on_device), invalid);
  SEE(block.agrees(), true);
}

CASE(a_copy_that_names_the_opposite_direction_is_forgiven) {
  const Block block(Near, 100, 1);
  Bytes host(100);
  SEE(hipMemcpy(host.data(), block.start, 100, to_device), ok);
  SEE(host == block.model, true);
}

CASE(synchronous_memory_operations_make_a_blocking_call_wait) {
  const Block to(Near, 64, 1), from(Near, 64, 2);
  const int yes = 1;
  for (uint8_t* start : {to.start, from.start})
    CHECK(hipPointerSetAttribute(&yes, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, start));
  const auto waits = [](auto call) {
    const Gate gate(nullptr);
    std::atomic<bool> is_open = false;
    std::thread opener([&] { let_work_run(), is_open = true, gate.open(); });
    CHECK(call());
    const bool waited = is_open;
    opener.join();
    return waited;
  };
  SEE(waits([&] { return hipMemcpy(to.start, from.start, 64, on_device); }), true);
  SEE(waits([&] { return hipMemset(to.start, 0, 64); }), ours_or_amds(true, false));
}

// ---- Peers.

static void copy_between_peers_behind_a_gate() {
  const size_t n = 40 * KiB;
  Block near(Near, n, 1), far(Far, n, 2), back(Near, n, 3);
  // The first copy may set up queues, which AMD's does behind running kernels.
  CHECK(hipMemcpyPeer(far.start, 1, near.start, 0, n));
  const hipStream_t stream = new_stream();
  CHECK(hipDeviceSynchronize());
  const Gate gate(stream);
  SEE(hipMemsetAsync(near.start, 5, 100, stream), ok);
  SEE(hipMemcpyPeerAsync(far.start, 1, near.start, 0, n, stream), ok);
  SEE(hipMemsetAsync(far.start + 50, 6, 20 * KiB, stream), ok);
  SEE(hipMemcpyPeerAsync(back.start, 0, far.start, 1, n, stream), ok);
  SEE(hipStreamQuery(stream), hipErrorNotReady);
  gate.open();
  std::memset(&near.model[0], 5, 100);
  std::memset(&near.model[50], 6, 20 * KiB);
  back.model = near.model;
  SEE(back.agrees(), true);
}

CASE_ON("*+*", B39_peer_copies_do_not_hold_the_caller) {
  CHECK(hipDeviceEnablePeerAccess(1, 0));
  copy_between_peers_behind_a_gate();
}

CASE_ON("gfx1100,small-bar+gfx942,small-bar", B39_staged_peer_copies_do_not_hold_the_caller) {
  not_on_amd("its staged copies wait for the stream");
  copy_between_peers_behind_a_gate();
}

CASE_ON("*+*", B39_a_peer_copy_is_ordered_with_both_null_streams) {
  not_on_amd("it does not wait for the other device's null stream");
  const Block near(Near, Bytes(4)), far(Far, Bytes(8));
  int *const near_word = (int*)near.start, *const far_words = (int*)far.start, *const word = host_array();
  CHECK(hipSetDevice(1));
  const Gate gate(nullptr);
  store<<<1, 1>>>(far_words, 7);
  CHECK(hipSetDevice(0));
  SEE(hipMemcpyPeer(near_word, 0, far_words, 1, 4), ok);
  SEE(hipMemcpyPeer(far_words + 1, 1, near_word, 0, 4), ok);
  CHECK(hipSetDevice(1));
  CHECK(hipMemcpyAsync(word, far_words + 1, 4, to_host, nullptr));
  gate.open();
  CHECK(hipStreamSynchronize(nullptr));
  SEE(*word, 7);
}

CASE_ON("*+*", a_blocking_copy_follows_the_null_stream_of_the_memorys_device) {
  const Block far(Far, Bytes(4));
  CHECK(hipSetDevice(1));
  const Gate gate(nullptr);
  store<<<1, 1>>>((int*)far.start, 7);
  CHECK(hipSetDevice(0));
  std::thread opener([&] { let_work_run(), gate.open(); });
  int word = 0;
  SEE(hipMemcpy(&word, far.start, 4, to_host), ok);
  SEE(word, 7);
  opener.join();
}

CASE_ON("*+*", B39_mapped_ranges_take_the_peer_path) {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 1};
  const size_t n = 2 * MiB, used = 20 * KiB;
  void* const range = RESULT(void*, hipMemAddressReserve, n, 0, nullptr, 0);
  CHECK(hipMemMap(range, n, 0, RESULT(hipMemGenericAllocationHandle_t, hipMemCreate, n, &properties, 0), 0));
  const hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
  CHECK(hipMemSetAccess(range, n, &access, 1));
  not_on_amd("it faults unless the current device has access");
  Block from(Near, used, 1), back(Near, used, 2);
  SEE(hipMemcpyPeer(range, 1, from.start, 0, used), ok);
  SEE(hipMemcpyPeer(back.start, 0, range, 1, used), ok);
  back.model = from.model;
  SEE(back.agrees(), true);
}

CASE(B39_a_peer_copy_needs_real_devices) {
  const Block near(Near, 64, 1), far(Far, 64, 2);
  const int last = last_device();
  SEE(hipMemcpyPeer(far.start, last + 1, near.start, 0, 64), hipErrorInvalidDevice);
  SEE(hipMemcpyPeerAsync(far.start, last, near.start, -1, 64, nullptr), hipErrorInvalidDevice);
  SEE(hipMemcpyPeer(far.start, last, near.start, 0, 65), invalid);
  SEE(hipMemcpyPeer(nullptr, last, near.start, 0, 64), invalid);
  SEE(far.agrees(), true);
}

// ---- Rectangles and boxes.

CASE(rectangles_go_between_all_kinds_of_memory) {
  const hipStream_t stream = new_stream();
  for (Kind source : kinds)
    for (Kind target : kinds) {
      Block to(target, 32 * KiB, 1), from(source, 32 * KiB, 2);
      SEE(hipMemcpy2D(to.start + 3, 37, from.start + 1, 50, 33, 9, any_way), ok);
      model_copy({to.model, 37, 0, {3}}, {from.model, 50, 0, {1}}, {33, 9, 1});
      // A blocking copy within a device may still be running.
      CHECK(on(last_device(), hipDeviceSynchronize));
      CHECK(hipDeviceSynchronize());
      SEE(hipMemcpy2DAsync(to.start + 512, 256, from.start, 240, 200, 100, any_way, stream), ok);
      model_copy({to.model, 256, 0, {512}}, {from.model, 240, 0}, {200, 100, 1});
      SEE(to.agrees(), true);
    }
}

CASE(B53_boxes_go_between_all_kinds_of_memory_in_every_form) {
  const hipExtent extent{21, 5, 3};
  const hipPos into{3, 1, 2}, out_of{5, 2, 1};
  for (Kind source : kinds)
    for (Kind target : kinds)
      for (bool as_driver : {false, true}) {
        Block to(target, 32 * 7 * 5, 1), from(source, 27 * 8 * 5, 2);
        auto copy = box_copy({to.start, 32, 32, 7}, {from.start, 27, 27, 8}, extent);
        copy.dstPos = into, copy.srcPos = out_of;
        const auto type = [](Kind kind) { return kind >= Near ? hipMemoryTypeDevice : hipMemoryTypeHost; };
        const HIP_MEMCPY3D driver{out_of.x, out_of.y, out_of.z, 0, type(source), from.start, from.start, nullptr, 27, 8,
                                  into.x,   into.y,   into.z,   0, type(target), to.start,   to.start,   nullptr, 32, 7,
                                  extent.width, extent.height, extent.depth};
        SEE(as_driver ? hipDrvMemcpy3DAsync(&driver, nullptr) : hipMemcpy3D(&copy), ok);
        model_copy({to.model, 32, 7, into}, {from.model, 27, 8, out_of}, extent);
        SEE(to.agrees(), true);
      }
}

CASE(the_drivers_rectangles_take_offsets) {
  using Call = hipError_t (*)(const hip_Memcpy2D*);
  const Call async = [](const hip_Memcpy2D* copy) { return hipMemcpyParam2DAsync(copy, nullptr); };
  for (Call call : {Call(hipMemcpyParam2D), Call(hipDrvMemcpy2DUnaligned), async}) {
    Block to(Far, 1000, 1), from(Pageable, 1000, 2);
    hip_Memcpy2D copy{2, 3, hipMemoryTypeHost,   from.start, nullptr,  nullptr, 41,
                      7, 1, hipMemoryTypeDevice, nullptr,    to.start, nullptr, 53, 30, 11};
    SEE(call(&copy), ok);
    model_copy({to.model, 53, 0, {7, 1}}, {from.model, 41, 0, {2, 3}}, {30, 11, 1});
    copy.Height = 19;
    SEE(call(&copy), invalid);
    copy.Height = 2, copy.srcPitch = 29;
    SEE(call(&copy), invalid);
    SEE(to.agrees(), true);
  }
}

CASE(boxes_go_between_peers) {
  Block to(Far, 40 * 6 * 3, 1), from(Near, 32 * 5 * 3, 2);
  hipMemcpy3DPeerParms copy{nullptr, {1, 0, 1}, {from.start, 32, 32, 5}, 0,
                            nullptr, {2, 1, 0}, {to.start, 40, 40, 6},   last_device(), {30, 4, 2}};
  SEE(hipMemcpy3DPeer(&copy), ok);
  model_copy({to.model, 40, 6, copy.dstPos}, {from.model, 32, 5, copy.srcPos}, copy.extent);
  SEE(to.agrees(), true);
  copy.dstPos = {9, 2, 1};
  SEE(hipMemcpy3DPeerAsync(&copy, new_stream()), ok);
  model_copy({to.model, 40, 6, copy.dstPos}, {from.model, 32, 5, copy.srcPos}, copy.extent);
  copy.dstDevice++;
  SEE(hipMemcpy3DPeer(&copy), hipErrorInvalidDevice);
  SEE(to.agrees(), true);
}

CASE(B53_bad_boxes_are_refused_and_write_nothing) {
  const Block to(Far, 16 * 4 * 2, 1), from(Pinned, 16 * 4 * 2, 2);
  const auto with = [&](auto change) {
    auto copy = box_copy({to.start, 16, 16, 4}, {from.start, 16, 16, 4}, {16, 4, 2});
    change(copy);
    return hipMemcpy3D(&copy);
  };
  SEE(hipMemcpy3D(nullptr), invalid);
  SEE(with([](auto& copy) { copy.srcPtr.ptr = nullptr; }), invalid);
  SEE(with([](auto& copy) { copy.dstPtr.pitch = 15; }), hipErrorInvalidPitchValue);
  SEE(with([](auto& copy) { copy.dstPtr.pitch = INT32_MAX; }), invalid);
  SEE(with([](auto& copy) { copy.kind = no_kind; }), hipErrorInvalidMemcpyDirection);
  says({"overrun the source's pitch of 16"}, [&] { SEE(with([](auto& copy) { copy.srcPos.x = 1; }), invalid); });
  SEE(with([](auto& copy) { copy.dstPos.y = 1; }), invalid);
  SEE(with([](auto& copy) { copy.srcPos.z = 1; }), invalid);
  SEE(with([](auto& copy) { copy.extent.depth = 3; }), invalid);
  SEE(with([](auto& copy) { copy.extent.height = 0; }), ok);
  SEE(hipMemcpy2D(to.start, 15, from.start, 16, 16, 2, to_device), hipErrorInvalidPitchValue);
  SEE(hipMemcpy2D(to.start, 16, from.start, 16, 16, 9, to_device), invalid);
  SEE(hipMemcpy2D(to.start, 16, nullptr, 16, 16, 2, to_device), invalid);
  SEE(hipMemcpy2D(to.start, 16, from.start, 16, 0, 2, to_device), ok);
  SEE(to.agrees(), true);
  not_on_amd("its sizes overflow");
  SEE(with([](auto& copy) { copy.extent.depth = size_t(1) << 58 | 1; }), invalid);
  SEE(with([](auto& copy) { copy.dstPos.z = size_t(1) << 58; }), invalid);
  SEE(with([](auto& copy) { copy.dstPos.x = SIZE_MAX; }), invalid);
  SEE(hipMemcpy2D(to.start, 16, from.start, 16, 16, size_t(1) << 60 | 1, to_device), invalid);
  SEE(hipMemset2D(to.start, 16, 0, 16, size_t(1) << 60 | 1), invalid);
  SEE(hipMemsetD2D32(to.start, 16, 0, SIZE_MAX - 3, 1), invalid);
  SEE(to.agrees(), true);
}

CASE(a_position_cannot_take_a_box_out_of_its_allocation) {
  not_on_amd("the copy may reach whatever lies there");
  Bytes host(16);
  void* managed = RESULT(void*, hipMallocManaged, 16, hipMemAttachGlobal);
  void* reserved = RESULT(void*, hipMemAddressReserve, 2 * MiB, 0, nullptr, 0);
  const DeviceArray<char> first(256), neighbour(256);
  for (void* base : {managed, reserved, (void*)first, (void*)host_array<char>(16)}) {
    for (const size_t row : {size_t(16), size_t(256), size_t(1) << 24}) {
      auto copy = box_copy({base, 16, 16, 1}, {host.data(), 16, 16, 1}, {16, 1, 1});
      copy.dstPos.y = row;
      SEE(hipMemcpy3D(&copy), invalid);
    }
  }
}

// ---- Fills.

CASE(fills_take_every_element_and_rank) {
  for (Kind kind : {Pinned, Near, Far}) {
    Block block(kind, 8000, 1);
    uint8_t* const start = block.start;
    const auto at = [&](size_t x, size_t pitch = 0) { return Window{block.model, pitch, 6, {x}}; };
    SEE(hipMemset(start + 1, 0x1a5, 70), ok);
    model_fill<uint8_t>(at(1), 0xa5, {70, 1, 1});
    SEE(hipMemsetD16Async(start + 102, 0x1234, 41, nullptr), ok);
    model_fill<uint16_t>(at(102), 0x1234, {41, 1, 1});
    SEE(hipMemsetD32(start + 204, 0x01020304, 41), ok);
    model_fill<uint32_t>(at(204), 0x01020304, {41, 1, 1});
    SEE(hipMemset2D(start + 501, 43, 7, 39, 11), ok);
    model_fill<uint8_t>(at(501, 43), 7, {39, 11, 1});
    SEE(hipMemsetD2D8Async(start + 1003, 9, 8, 1, 50, nullptr), ok);
    model_fill<uint8_t>(at(1003, 9), 8, {1, 50, 1});
    SEE(hipMemset3DAsync({start + 4001, 48, 48, 6}, 9, {45, 4, 7}, nullptr), ok);
    model_fill<uint8_t>(at(4001, 48), 9, {45, 4, 7});
    SEE(block.agrees(), true);
  }
}

CASE(the_width_of_a_wide_fill_counts_bytes) {
  Block block(Near, 2000, 1);
  SEE(hipMemsetD2D16(block.start + 2, 70, 0xabcd, 64, 9), ok);
  model_fill<uint16_t>({block.model, 70, 0, {2}}, 0xabcd, {32, 9, 1});
  SEE(hipMemsetD2D32Async(block.start + 1004, 100, 0x89abcdef, 64, 9, nullptr), ok);
  model_fill<uint32_t>({block.model, 100, 0, {1004}}, 0x89abcdef, {16, 9, 1});
  SEE(block.agrees(), true);
  not_on_amd("it rounds the width up to 16 words");
  SEE(hipMemsetD2D16(block.start, 50, 0x1234, 42, 3), ok);
  model_fill<uint16_t>({block.model, 50, 0}, 0x1234, {21, 3, 1});
  SEE(hipMemsetD2D32(block.start, 100, 0, 23, 9), invalid);
  SEE(block.agrees(), true);
}

CASE(bad_fills_are_refused_and_write_nothing) {
  const Block block(Far, 64 * 4 * 2, 1);
  SEE(hipMemset2D(nullptr, 64, 0, 8, 2), invalid);
  SEE(hipMemset2D(block.start, 64, 0, 64, 9), invalid);
  SEE(hipMemset3D({block.start, 64, 64, 4}, 0, {64, 4, 3}), invalid);
  SEE(hipMemset3D({block.start, 64, 64, 4}, 0, {0, 4, 2}), ok);
  SEE(block.agrees(), true);
  not_on_amd("it checks only how many bytes are set, and writes past the end");
  SEE(hipMemset2D(block.start, 64, 0, 1, 9), invalid);
  SEE(hipMemset2D(block.start, 64, 0, 65, 2), invalid);
  SEE(hipMemset3D({block.start, 64, 64, 2}, 0, {64, 3, 2}), invalid);
  SEE(block.agrees(), true);
}

// ---- Arrays, which gfx942 lacks.

// An array of 32-bit elements, and what it should hold.
struct Array {
  Array(hipExtent size, uint32_t seed, unsigned flags = 0)
      : size{size.width, std::max<size_t>(size.height, 1), std::max<size_t>(size.depth, 1)},
        model(noise(4 * this->size.width * this->size.height * this->size.depth, seed)) {
    const hipChannelFormatDesc format = hipCreateChannelDesc<int>();
    handle = RESULT(hipArray_t, hipMalloc3DArray, &format, size, flags);
    auto copy = box_copy({}, packed(model), this->size);
    copy.dstArray = handle;
    CHECK(hipMemcpy3D(&copy));
  }

  hipPitchedPtr packed(Bytes& bytes) const { return {bytes.data(), 4 * size.width, size.width, size.height}; }
  Window at(hipPos corner) { return {model, 4 * size.width, size.height, corner}; }

  bool agrees() const {
    Bytes seen(model.size());
    auto copy = box_copy(packed(seen), {}, size);
    copy.srcArray = handle;
    CHECK(hipMemcpy3D(&copy));
    return seen == model;
  }

  hipArray_t handle;
  hipExtent size;
  Bytes model;
};

CASE_ON("gfx1100", B53_positions_and_widths_of_arrays_count_elements) {
  for (unsigned flags : {hipArrayDefault, hipArrayLayered}) {
    Array first({10, 6, 4}, 1, flags), second({7, 5, 3}, 2, flags);
    Block block(Near, 24 * 4 * 3, 3);
    hipMemcpy3DParms copy{first.handle, {2, 1, 1}, {}, second.handle, {1, 2, 0}, {}, {5, 3, 2}, on_device};
    SEE(hipMemcpy3D(&copy), ok);
    model_copy(second.at({4, 2, 0}), first.at({8, 1, 1}), {20, 3, 2});
    SEE(second.agrees(), true);
    copy.dstArray = nullptr, copy.dstPtr = {block.start, 24, 24, 4}, copy.dstPos = {4, 1, 1};
    SEE(hipMemcpy3DAsync(&copy, nullptr), ok);
    model_copy({block.model, 24, 4, copy.dstPos}, first.at({8, 1, 1}), {20, 3, 2});
    SEE(block.agrees(), true);
  }
  SEE(Array({9, 0, 5}, 1, hipArrayLayered).agrees(), true);
}

CASE_ON("gfx1100", B53_each_side_is_one_array_or_one_pointer) {
  const Array array({8, 4, 2}, 1), other({8, 4, 2}, 2);
  const hipChannelFormatDesc narrow = hipCreateChannelDesc<short>();
  const hipArray_t shorts = RESULT(hipArray_t, hipMalloc3DArray, &narrow, array.size, 0);
  Bytes host(1000);
  const auto with = [&](auto change) {
    hipMemcpy3DParms copy{other.handle, {}, {}, array.handle, {}, {}, {8, 4, 2}, on_device};
    change(copy);
    return hipMemcpy3D(&copy);
  };
  SEE(with([&](auto& copy) { copy.srcPtr = array.packed(host); }), invalid);
  SEE(with([](auto& copy) { copy.srcArray = nullptr; }), invalid);
  says({"4 and 2 bytes"}, [&] { SEE(with([&](auto& copy) { copy.srcArray = shorts; }), invalid); });
  SEE(with([](auto& copy) { copy.dstPos.x = 1; }), invalid);
  SEE(with([](auto& copy) { copy.srcPos.y = 1; }), invalid);
  SEE(with([](auto& copy) { copy.extent.depth = 3; }), invalid);
  SEE(array.agrees(), true);
  not_on_amd("it follows a freed array");
  CHECK(hipFreeArray(other.handle));
  SEE(with([](auto&) {}), invalid);
}

CASE_ON("gfx1100+gfx1100", rectangles_go_to_from_and_between_arrays) {
  for (Kind kind : kinds) {
    Array array({20, 9, 0}, 1), other({12, 7, 0}, 2);
    Block block(kind, 600, 3);
    SEE(hipMemcpy2DToArray(array.handle, 8, 2, block.start, 60, 44, 6, any_way), ok);
    model_copy(array.at({8, 2}), {block.model, 60, 0}, {44, 6, 1});
    SEE(hipMemcpy2DArrayToArray(other.handle, 4, 1, array.handle, 12, 3, 40, 5, on_device), ok);
    model_copy(other.at({4, 1}), array.at({12, 3}), {40, 5, 1});
    SEE(hipMemcpy2DFromArrayAsync(block.start, 52, other.handle, 0, 2, 48, 4, any_way, nullptr), ok);
    model_copy({block.model, 52, 0}, other.at({0, 2}), {48, 4, 1});

    SEE(hipMemcpy2DToArray(nullptr, 0, 0, block.start, 60, 44, 6, any_way), hipErrorInvalidHandle);
    SEE(hipMemcpy2DToArray(array.handle, 0, 0, block.start, 40, 44, 6, any_way), hipErrorInvalidPitchValue);
    SEE(hipMemcpy2DToArray(array.handle, 40, 0, block.start, 60, 44, 6, any_way), invalid);
    SEE(hipMemcpy2DFromArray(block.start, 60, array.handle, 0, 4, 44, 6, any_way), invalid);
    SEE(array.agrees() && other.agrees() && block.agrees(), true);
  }
}

CASE_ON("gfx1100", ranges_go_to_from_and_between_arrays) {
  Array array({50, 0, 0}, 1), other({40, 0, 0}, 2);
  Block host(Pageable, 200, 3), device(Near, 200, 4);
  SEE(hipMemcpyHtoA(array.handle, 8, host.start, 100), ok);
  std::memcpy(&array.model[8], &host.model[0], 100);
  SEE(hipMemcpyDtoA(array.handle, 100, device.start, 60), ok);
  std::memcpy(&array.model[100], &device.model[0], 60);
  SEE(hipMemcpyAtoA(other.handle, 4, array.handle, 40, 140), ok);
  std::memcpy(&other.model[4], &array.model[40], 140);
  SEE(hipMemcpyAtoD(device.start, other.handle, 12, 80), ok);
  std::memcpy(&device.model[0], &other.model[12], 80);
  SEE(hipMemcpyAtoHAsync(host.start, other.handle, 20, 120, nullptr), ok);
  std::memcpy(&host.model[0], &other.model[20], 120);
  SEE(hipMemcpyHtoA(other.handle, 8, host.start, 156), invalid);
  SEE(hipMemcpyAtoH(host.start, nullptr, 0, 4), invalid);
  SEE(array.agrees() && other.agrees() && host.agrees() && device.agrees(), true);
}

CASE_ON("gfx1100", a_range_runs_on_from_row_to_row_of_an_array) {
  Array array({10, 6, 0}, 1);
  Block host(Pageable, 240, 2);
  SEE(hipMemcpyToArray(array.handle, 0, 0, host.start, 240, to_device), ok);
  array.model = host.model;
  SEE(array.agrees(), true);
  not_on_amd("it copies only whole arrays");
  SEE(hipMemcpyToArray(array.handle, 12, 1, host.start, 120, to_device), ok);
  std::memcpy(&array.model[52], &host.model[0], 120);
  SEE(hipMemcpyFromArray(host.start, array.handle, 36, 2, 50, to_host), ok);
  std::memcpy(&host.model[0], &array.model[116], 50);
  SEE(hipMemcpyToArray(array.handle, 4, 3, host.start, 117, to_device), invalid);
  SEE(array.agrees() && host.agrees(), true);
}

// ---- Batches.

CASE(a_batch_copies_every_range_or_none) {
  Block to[] = {{Near, 300, 1}, {Pinned, 300, 2}, {Far, 300, 3}};
  const Block from[] = {{Pageable, 300, 4}, {Far, 300, 5}, {Near, 300, 6}};
  void *dsts[] = {to[0].start, to[1].start, to[2].start}, *srcs[] = {from[0].start, from[1].start, from[2].start};
  size_t sizes[] = {100, 200, 301}, starts[] = {0, 1}, failed = 0;
  hipMemcpyAttributes sets[] = {{hipMemcpySrcAccessOrderAny, {}, {}, 0},
                                {hipMemcpySrcAccessOrderStream, {}, {}, hipMemcpyFlagPreferOverlapWithCompute}};
  const hipStream_t stream = new_stream();
  const auto run = [&](size_t count, size_t set_count) {
    return hipMemcpyBatchAsync(dsts, srcs, sizes, count, set_count ? sets : nullptr,
                               set_count ? starts : nullptr, set_count, &failed, stream);
  };
  SEE(run(0, 0), invalid);
  SEE(run(2, 0), ok);
  for (int index : {0, 1}) std::memcpy(&to[index].model[0], &from[index].model[0], sizes[index]);
  SEE(to[0].agrees() && to[1].agrees(), true);

  not_on_amd("it takes no attributes");
  sizes[0] = 300;
  SEE(run(3, 2), invalid);
  SEE(failed, size_t(2));
  SEE(run(1, 2), invalid);
  SEE(failed, SIZE_MAX);
  SEE(to[0].agrees(), true);
  sizes[1] = sizes[2] = 300;
  sets[1].srcAccessOrder = hipMemcpySrcAccessOrderDuringApiCall;
  SEE(run(3, 2), ok);
  SEE(hipStreamQuery(stream), ok);
  for (int index : {0, 1, 2}) to[index].model = from[index].model;
  SEE(to[0].agrees() && to[1].agrees() && to[2].agrees(), true);
}

CASE_ON("gfx1100", a_batch_of_boxes_counts_elements) {
  Array array({10, 6, 4}, 1);
  Block to(Near, 1000, 2), from(Pinned, 1000, 3);
  const auto pointer = [](void* start, size_t row, size_t layer) {
    return hipMemcpy3DOperand{hipMemcpyOperandTypePointer, {{start, row, layer, {}}}};
  };
  hipMemcpy3DOperand corner{hipMemcpyOperandTypeArray};
  corner.op.array = {array.handle, {1, 2, 1}};
  hipMemcpy3DBatchOp copies[] = {
      {pointer(from.start, 0, 0), pointer(to.start, 20, 5), {17, 4, 3}, hipMemcpySrcAccessOrderStream, 0},
      {pointer(from.start, 9, 5), corner, {7, 3, 2}, hipMemcpySrcAccessOrderAny, 0}};
  const hipStream_t stream = new_stream();
  size_t failed = 0;
  SEE(hipMemcpy3DBatchAsync(2, copies, &failed, 1, stream), invalid);
  SEE(to.agrees(), true);
  SEE(hipMemcpy3DBatchAsync(2, copies, &failed, 0, stream), ok);
  model_copy({to.model, 20, 5}, {from.model, 17, 4}, {17, 4, 3});
  model_copy(array.at({4, 2, 1}), {from.model, 36, 5}, {28, 3, 2});
  SEE(to.agrees() && array.agrees(), true);

  not_on_amd("it checks no order of access");
  copies[0].extent.width = 3;
  copies[1].srcAccessOrder = hipMemcpySrcAccessOrderInvalid;
  SEE(hipMemcpy3DBatchAsync(2, copies, &failed, 0, stream), invalid);
  SEE(failed, size_t(1));
  SEE(to.agrees(), true);
}
