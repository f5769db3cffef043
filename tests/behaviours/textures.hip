// Arrays, textures and surfaces (B51 to B55, and B60 for arrays).

#include "textures.h"

constexpr hipError_t invalid = hipErrorInvalidValue;
constexpr auto point = hipFilterModePoint, blend = hipFilterModeLinear;

static hipError_t allocating(hipExtent extent, unsigned flags = 0,
                             hipChannelFormatDesc format = floats) {
  hipArray_t array = nullptr;
  const hipError_t result = hipMalloc3DArray(&array, &format, extent, flags);
  EXPECT((result == hipSuccess) == (array != nullptr));
  return result;
}

// ---- Arrays.

CASE(an_elements_size_comes_from_its_bits_and_channels) {
  for (int bits : {8, 16, 32}) {
    for (int channels : {1, 2, 4}) {
      const int y = channels > 1 ? bits : 0, z = channels > 2 ? bits : 0;
      const auto array = new_array({5, 3, 0}, 0, {bits, y, z, z, hipChannelFormatKindUnsigned});
      const size_t row = 5 * bits / 8 * channels;
      const auto bytes = tabulate(3 * row, [](int i) { return uint8_t(scramble(i)); });
      std::vector<uint8_t> back(bytes.size());
      CHECK(hipMemcpy2DToArray(array, 0, 0, bytes.data(), row, row, 3, hipMemcpyHostToDevice));
      CHECK(hipMemcpy2DFromArray(back.data(), row, array, 0, 0, row, 3, hipMemcpyDeviceToHost));
      SEE(back == bytes, true);
      SEE(hipMemcpy2DToArray(array, 0, 0, bytes.data(), 2 * row, 2 * row, 1, hipMemcpyHostToDevice),
          invalid);
      const auto format = RESULT(hipChannelFormatDesc, hipGetChannelDesc, array);
      SEE((Ints{format.x, format.y, format.z, format.w}), Ints{bits, y, z, z});
      SEE(int(RESULT(HIP_ARRAY_DESCRIPTOR, hipArrayGetDescriptor, array).NumChannels), channels);
    }
  }
  says({"1, 2 or 4"},
       [] { SEE(allocating({4, 0, 0}, 0, {8, 8, 8, 0, hipChannelFormatKindSigned}), invalid); });
  SEE(allocating({4, 0, 0}, 0, {8, 16, 0, 0, hipChannelFormatKindSigned}), invalid);
  SEE(allocating({4, 0, 0}, 0, {8, 0, 8, 0, hipChannelFormatKindSigned}), invalid);
  SEE(allocating({4, 0, 0}, 0, {8, 0, 0, 0, hipChannelFormatKindFloat}), invalid);
  SEE(allocating({4, 0, 0}, 0, {4, 0, 0, 0, hipChannelFormatKindUnsigned}), invalid);
  SEE(allocating({4, 0, 0}, 0, {32, 0, 0, 0, hipChannelFormatKindNone}), invalid);
}

CASE(arrays_of_every_shape_hold_their_elements) {
  const auto holds_them = [](hipExtent extent, unsigned flags) {
    const Picture picture(extent);
    const hipArray_t array = picture.array(flags);
    const auto descriptor = RESULT(HIP_ARRAY3D_DESCRIPTOR, hipArray3DGetDescriptor, array);
    SEE(sizes({descriptor.Width, descriptor.Height, descriptor.Depth}), sizes(extent));
    SEE(descriptor.Flags, flags);
    SEE(contents(array) == picture.values, true);
    CHECK(hipFreeArray(array));
  };
  holds_them({70, 0, 0}, 0);
  holds_them({70, 3, 0}, hipArrayTextureGather | hipArraySurfaceLoadStore);
  holds_them({70, 3, 2}, 0);
  holds_them({70, 0, 4}, hipArrayLayered);
  holds_them({70, 3, 4}, hipArrayLayered);
  SEE(allocating({3, 3, 6}, hipArrayCubemap), ours_or_amds(hipSuccess, invalid));
  if (on_amd) return;
  holds_them({3, 3, 6}, hipArrayCubemap);
  holds_them({3, 3, 12}, hipArrayCubemap | hipArrayLayered);
}

CASE(bad_arrays_are_refused) {
  const hipDeviceProp_t gpu = properties();
  const size_t side = gpu.maxTexture2D[0], slices = gpu.maxTexture3D[2];
  SEE(RESULT(int, hipDeviceGetAttribute, hipDeviceAttributeImageSupport, 0), 1);
  SEE((Ints{gpu.maxTexture1D, gpu.maxTexture2D[1], gpu.maxTexture3D[2]}), Ints{16384, 16384, 8192});
  SEE(allocating({side, 1, 0}), hipSuccess);
  says({"16385", "16384"}, [&] { SEE(allocating({side + 1, 1, 0}), invalid); });
  SEE(allocating({1, side + 1, 0}), invalid);
  SEE(allocating({1, 1, slices + 1}), invalid);
  SEE(allocating({SIZE_MAX, SIZE_MAX, SIZE_MAX}), invalid);
  SEE(allocating({0, 4, 0}), invalid);
  SEE(allocating({4, 0, 4}), invalid);
  SEE(allocating({4, 4, 0}, hipArrayLayered), invalid);
  SEE(allocating({4, 4, 4}, hipArrayTextureGather), invalid);
  SEE(allocating({4, 4, 0}, 0x100), invalid);
  says({"square"}, [] { SEE(allocating({4, 5, 6}, hipArrayCubemap), invalid); });
  SEE(allocating({4, 4, 12}, hipArrayCubemap), invalid);
  SEE(allocating({4, 4, 8}, hipArrayCubemap | hipArrayLayered), invalid);
  SEE(hipMallocArray(nullptr, &floats, 4), invalid);

  hipArray_t array = new_array({4, 0, 0});
  hipExtent extent;
  SEE(hipMallocArray(&array, nullptr, 4), invalid);
  SEE(hipFreeArray(nullptr), invalid);
  SEE(hipFreeArray(array), hipSuccess);
  says({"destroyed"}, [&] { SEE(hipFreeArray(array), hipErrorContextIsDestroyed); });
  SEE(hipArrayGetInfo(nullptr, &extent, nullptr, array), hipErrorInvalidHandle);
  not_on_amd("it reads the freed array");
  SEE(creating(resource(array)), invalid);
  SEE(hipMemcpyHtoA(array, 0, &extent, 4), invalid);
  SEE(allocating({side, side, slices}), hipErrorOutOfMemory);
}

CASE_ON("gfx942", a_gpu_with_no_image_hardware_refuses) {
  DeviceArray<float> memory(64);
  hipMipmappedArray_t mipmap;
  hipSurfaceObject_t surface;
  const hipResourceDesc none = resource(hipArray_t());
  SEE(RESULT(int, hipDeviceGetAttribute, hipDeviceAttributeImageSupport, 0), 0);
  says({"no image hardware"}, [] { SEE(allocating({4, 4, 0}), hipErrorNotSupported); });
  SEE(hipMallocMipmappedArray(&mipmap, &floats, {4, 4, 0}, 2), hipErrorNotSupported);
  SEE(creating(linear(memory, 256)), hipErrorNotSupported);
  SEE(hipCreateSurfaceObject(&surface, &none), hipErrorNotSupported);
  SEE(device_works(), true);
}

CASE(a_3d_copy_counts_elements_in_arrays_and_bytes_elsewhere) {
  const Picture from({6, 5, 4}, 1), under({7, 6, 5}, 2);
  const auto expected = tabulate(under.values.size(), [&](int i) {
    const int x = i % 7 - 2, y = i / 7 % 6 - 1, z = i / 42 - 3;
    const bool is_copied = x >= 0 && x < 3 && y >= 0 && y < 2 && z >= 0;
    return is_copied ? from.at(x + 1, y + 2, z + 1) : under.values[i];
  });
  const hipPitchedPtr host = packed(from.values, from.extent);
  const hipMemcpy3DParms upload = {{},        {4, 2, 1}, host,      under.array(),
                                   {2, 1, 3}, {},        {3, 2, 2}, hipMemcpyHostToDevice};
  const hipMemcpy3DParms between = {from.array(), {1, 2, 1}, {},        under.array(),
                                    {2, 1, 3},    {},        {3, 2, 2}, hipMemcpyDeviceToDevice};
  CHECK(hipMemcpy3D(&upload));
  CHECK(hipMemcpy3D(&between));

  const auto changed = [](hipMemcpy3DParms copy, auto change) {
    change(copy);
    return hipMemcpy3D(&copy);
  };
  const hipArray_t shorts = new_array({7, 6, 5}, 0, hipCreateChannelDesc<short>());
  SEE(changed(between, [&](auto& copy) { copy.srcPtr = host; }), invalid);
  SEE(changed(between, [&](auto& copy) { copy.srcArray = nullptr; }), invalid);
  SEE(changed(between, [&](auto& copy) { copy.dstArray = shorts; }), invalid);
  SEE(changed(between, [&](auto& copy) { copy.dstPos.x = 5; }), invalid);
  SEE(changed(upload, [&](auto& copy) { copy.srcPtr.xsize = copy.srcPtr.pitch + 1; }),
      hipErrorInvalidPitchValue);
  SEE(contents(upload.dstArray) == expected, true);
  SEE(contents(between.dstArray) == expected, true);
}

// Whether `release` returns only after work that a gate held back.
template <typename F>
static bool waits(F release) {
  const hipStream_t stream = new_stream();
  int* done = host_array();
  const Gate gate(stream);
  store<<<1, 1, 0, stream>>>(done, 1);
  std::thread opener([&] { let_work_run(), gate.open(); });
  CHECK(release());
  const bool waited = __atomic_load_n(done, __ATOMIC_ACQUIRE);
  opener.join();
  return waited;
}

CASE(freeing_waits_and_a_texture_outlives_its_array) {
  const Picture picture({9, 4, 0});
  const hipArray_t array = picture.array();
  const auto texture = new_texture(resource(array));
  SEE(waits([&] { return hipFreeArray(array); }), true);
  Picture({9, 4, 0}, 1).array();
  SEE(READ(Points{float4(8, 3, 0, 0)}, tex2D<float>(texture, p.x, p.y)), Floats{picture.at(8, 3)});
  SEE(waits([&] { return hipDestroyTextureObject(texture); }), true);
}

// ---- Texture objects.

// How many samples are wrong, of a picture with as many axes as its extent.
static int wrong_samples(const Picture& picture, hipResourceDesc resource, hipTextureDesc how) {
  const int axes = 1 + !!picture.extent.height + !!picture.extent.depth;
  const auto texture = new_texture(resource, how);
  const Points points = picture.points(how.normalizedCoords);
  const Floats values = READ(points, axes == 1   ? tex1D<float>(texture, p.x)
                                     : axes == 2 ? tex2D<float>(texture, p.x, p.y)
                                                 : tex3D<float>(texture, p.x, p.y, p.z));
  CHECK(hipDestroyTextureObject(texture));
  return wrong(values, points, [&](float4 p) { return picture.sample(how, p, axes); });
}

CASE(arrays_sample_with_every_filter_and_address_mode) {
  for (const hipExtent extent : {hipExtent{11, 0, 0}, {67, 5, 0}, {6, 5, 3}}) {
    const Picture picture(extent);
    const hipResourceDesc array = resource(picture.array());
    for (const auto filter : {point, blend}) {
      if (extent.depth && filter == blend && !is_rdna()) {
        says({"gfx90a"}, [&] { SEE(creating(array, sampling(blend)), hipErrorNotSupported); });
        continue;
      }
      for (const auto mode : {hipAddressModeClamp, hipAddressModeBorder})
        SEE(wrong_samples(picture, array, sampling(filter, false, mode)), 0);
      // Each axis has each mode in turn.
      for (int first = 0; first < 4; first++) {
        hipTextureDesc how = sampling(filter, true);
        for (int axis = 0; axis < 3; axis++)
          how.addressMode[axis] = hipTextureAddressMode((first + axis) % 4);
        SEE(wrong_samples(picture, array, how), 0);
      }
    }
  }
}

CASE(coordinates_that_count_elements_clamp_and_a_border_has_its_colour) {
  const Picture picture({4, 0, 0});
  const hipResourceDesc array = resource(picture.array());
  const Points beyond = {float4(5.5, 0, 0, 0)};
  const auto wrapped = new_texture(array, sampling(point, false, hipAddressModeWrap));
  SEE(READ(beyond, tex1D<float>(wrapped, p.x)), Floats{picture.at(3)});

  hipTextureDesc how = sampling(point, false, hipAddressModeBorder);
  std::fill_n(how.borderColor, 4, 1.f);
  const auto white = new_texture(array, how);
  SEE(READ(beyond, tex1D<float>(white, p.x)), Floats{ours_or_amds(1.f, 0.f)});
  how.borderColor[1] = 0.5;
  says({"border"},
       [&] { SEE(creating(array, how), ours_or_amds(hipErrorNotSupported, hipSuccess)); });
}

CASE(each_layer_samples_by_itself) {
  const Picture rows({9, 0, 4}, 1), sheets({9, 5, 4}, 2);
  const hipTextureDesc how = sampling(is_rdna() ? blend : point, true, hipAddressModeMirror);
  const hipResourceDesc array = resource(sheets.array(hipArrayLayered));
  const auto of_rows = new_texture(resource(rows.array(hipArrayLayered)), how),
             of_sheets = new_texture(array, how);
  const Points points = sheets.points(true);
  SEE(wrong(READ(points, tex1DLayered<float>(of_rows, p.x, p.w)), points,
            [&](float4 p) { return rows.sample(how, p, 1, p.w); }),
      0);
  SEE(wrong(READ(points, tex2DLayered<float>(of_sheets, p.x, p.y, p.w)), points,
            [&](float4 p) { return sheets.sample(how, p, 2, p.w); }),
      0);

  not_on_amd("it ignores a view's layers");
  hipResourceViewDesc view = {hipResViewFormatNone, 9, 5, 2, 0, 0, 1, 2};
  const auto of_two = new_texture(array, how, &view);
  SEE(wrong(READ(points, tex2DLayered<float>(of_two, p.x, p.y, int(p.w) % 2)), points,
            [&](float4 p) { return sheets.sample(how, p, 2, 1 + int(p.w) % 2); }),
      0);
  view.lastLayer = 4;
  SEE(creating(array, how, &view), invalid);
}

CASE_ON("gfx1100", a_direction_chooses_a_cubemaps_face) {
  not_on_amd("it has no cubemaps");
  const Picture cube({4, 4, 6}, 1), cubes({4, 4, 18}, 2);
  const hipTextureDesc how = sampling(point, true);
  const auto one = new_texture(resource(cube.array(hipArrayCubemap)), how);
  const auto three = new_texture(resource(cubes.array(hipArrayCubemap | hipArrayLayered)), how);
  // Towards the element at (3, 1) of each face, by the table in CUDA's programming guide.
  const float s = 0.75, t = -0.25;
  const Points points = {float4(1, -t, -s, 0), float4(-1, -t, s, 1), float4(s, 1, t, 2),
                         float4(s, -1, -t, 3), float4(s, -t, 1, 4),  float4(-s, -t, -1, 5)};
  // The device library divides by the signed major axis, which turns the negative faces half round.
  const auto reached = [](const Picture& faces, int first) {
    return tabulate(6, [&](int face) {
      return face % 2 ? faces.at(0, 2, first + face) : faces.at(3, 1, first + face);
    });
  };
  SEE(READ(points, texCubemap<float>(one, p.x, p.y, p.z)), reached(cube, 0));
  SEE(READ(points, texCubemapLayered<float>(three, p.x, p.y, p.z, 2)), reached(cubes, 12));
}

CASE_ON("gfx1100+gfx1201", a_mipmap_samples_within_and_between_its_levels) {
  hipMipmappedArray_t mipmap;
  SEE(hipMallocMipmappedArray(&mipmap, &floats, {80, 8, 0}, 8),
      ours_or_amds(invalid, hipErrorNotSupported));
  not_on_amd("it has no mipmaps on Linux");
  for (int device : {0, 1}) {
    CHECK(hipSetDevice(device));
    CHECK(hipMallocMipmappedArray(&mipmap, &floats, {80, 8, 0}, 4));
    std::vector<Picture> levels;
    hipArray_t level;
    for (size_t i = 0; i < 4; i++) {
      CHECK(hipGetMipmappedArrayLevel(&level, mipmap, i));
      levels.emplace_back(hipExtent{80u >> i, 8u >> i, 0}, i);
      SEE(sizes(extent_of(level)), sizes(levels[i].extent));
      filled(level, levels[i].values);
      SEE(wrong_samples(levels[i], resource(level), sampling(blend, true)), 0);
    }
    SEE(RESULT(hipArray_t, hipGetMipmappedArrayLevel, mipmap, 3) == level, true);
    SEE(hipGetMipmappedArrayLevel(&level, mipmap, 4), invalid);
    SEE(mipmap->max_mipmap_level, 3);
    SEE(creating(resource(mipmap), sampling(blend, false)), invalid);

    Points points = levels[0].points(true);
    for (size_t i = 0; i < points.size(); i++) points[i].w = i % 13 / 4.f;
    hipTextureDesc how = sampling(blend, true, hipAddressModeWrap);
    how.mipmapFilterMode = blend;
    const auto wrong_with = [&](auto lod, const hipResourceViewDesc* view = nullptr) {
      const auto texture = new_texture(resource(mipmap), how, view);
      return wrong(READ_WITH(WITH_LEVELS, points, tex2DLod<float>(texture, p.x, p.y, p.w)), points,
                   [&](float4 p) {
                     const int below = lod(p.w);
                     const float fraction = lod(p.w) - below;
                     return (1 - fraction) * levels[below].sample(how, p, 2) +
                            fraction * levels[std::min(below + 1, 3)].sample(how, p, 2);
                   });
    };
    SEE(wrong_with([](float lod) { return lod; }), 0);
    const hipResourceViewDesc middle = {hipResViewFormatNone, 80, 8, 0, 1, 2};
    SEE(wrong_with([](float lod) { return std::min(1 + lod, 2.f); }, &middle), 0);
    how.mipmapLevelBias = -0.5, how.minMipmapLevelClamp = 0.25, how.maxMipmapLevelClamp = 2;
    SEE(wrong_with([](float lod) { return std::clamp(lod - 0.5f, 0.25f, 2.f); }), 0);

    SEE(hipFreeMipmappedArray(mipmap), hipSuccess);
    SEE(hipFreeMipmappedArray(mipmap), hipErrorContextIsDestroyed);
    SEE(hipFreeArray(level), hipErrorContextIsDestroyed);
  }
}

CASE_ON("gfx1100", a_mipmap_of_one_level_needs_no_normalized_coordinates) {
  not_on_amd("it has no mipmaps on Linux");
  const Picture picture(hipExtent{80, 8, 0}, 0);
  hipMipmappedArray_t mipmap;
  CHECK(hipMallocMipmappedArray(&mipmap, &floats, picture.extent, 1));
  filled(RESULT(hipArray_t, hipGetMipmappedArrayLevel, mipmap, 0), picture.values);
  SEE(wrong_samples(picture, resource(mipmap), sampling(blend, false)), 0);
}

// The channels that a texture of one element gives, as `Read`.
template <typename Read, typename T>
static Floats channels_of(T element, hipChannelFormatDesc format, hipTextureDesc how,
                          const hipResourceViewDesc* view = nullptr) {
  const auto texture = new_texture(
      resource(filled(new_array({1, 1, 0}, 0, format), std::vector{element})), how, view);
  const Points channels =
      tabulate(sizeof(Read) / sizeof(Read().x), [](int i) { return float4(i); });
  return READ(channels, [&] {
    const Read value = tex2D<Read>(texture, 0, 0);
    return (&value.x)[int(p.x)];
  }());
}

CASE(elements_are_read_as_themselves_or_as_fractions) {
  const auto thousandths = [](const Floats& values) {
    return tabulate(values.size(), [&](int i) { return int(std::lround(1000 * values[i])); });
  };
  const hipChannelFormatDesc bytes = hipCreateChannelDesc<uchar4>(),
                             shorts = hipCreateChannelDesc<short2>();
  hipTextureDesc how = sampling();
  SEE(channels_of<uchar4>(uchar4(0, 51, 128, 255), bytes, how), Floats{0, 51, 128, 255});
  SEE(channels_of<short2>(short2(-300, 7), shorts, how), Floats{-300, 7});
  SEE(channels_of<float1>(uint16_t(0xc100), hipCreateChannelDescHalf(), how), Floats{-2.5});
  const hipResourceViewDesc as_bytes = {hipResViewFormatUnsignedChar4, 1, 1};
  SEE(channels_of<uchar4>(0x04030201, hipCreateChannelDesc<int>(), how, &as_bytes),
      Floats{1, 2, 3, 4});

  how.readMode = hipReadModeNormalizedFloat;
  SEE(thousandths(channels_of<float4>(uchar4(0, 51, 128, 255), bytes, how)),
      Ints{0, 200, 502, 1000});
  SEE(thousandths(channels_of<float2>(short2(-32768, 8192), shorts, how)), Ints{-1000, 250});
  SEE(channels_of<int1>(-9, hipCreateChannelDesc<int>(), how), Floats{-9});
  how.sRGB = 1;
  SEE(thousandths(channels_of<float4>(uchar4(0, 128, 255, 128), bytes, how)),
      Ints{0, 216, 1000, 502});

  DeviceArray<float> memory(64);
  hipResourceDesc row = linear(memory, 256);
  row.res.linear.desc = bytes;
  hipTextureObject_t texture;
  SEE(hipCreateTextureObject(&texture, &row, &how, nullptr), hipErrorInvalidValue);
}

CASE(linear_and_pitched_memory_can_be_sampled) {
  const Picture picture({128, 6, 0});
  DeviceArray<float> memory(picture.values);
  const auto texture = new_texture(linear(memory + 64, 100 * sizeof(float)));
  const Points ends = {float4(0), float4(99), float4(100)};
  // AMD's descriptor counts bytes where the hardware counts elements.
  SEE(READ(ends, tex1Dfetch<float>(texture, p.x)),
      Floats{picture.values[64], picture.values[163], ours_or_amds(0.f, picture.values[164])});

  for (const size_t width : {100, 9}) {
    Picture part({width, 6, 0});
    part.values = tabulate(width * 6, [&](int i) { return picture.at(i % width, i / width); });
    SEE(wrong_samples(part, pitched(memory, width, 6, 512), sampling(blend)), 0);
  }

  const auto no_elements = new_texture(linear(memory, 0));
  const auto no_rows = new_texture(pitched(memory, 4, 0, 256));
  not_on_amd("it does not say what an empty texture reads");
  SEE(READ(ends, tex1Dfetch<float>(no_elements, p.x) + tex2D<float>(no_rows, p.x, 0)), Floats(3));
}

CASE(bad_textures_are_refused) {
  // HIP 6 gives hipErrorInvalidValue for these too.
  const hipError_t unfit = hipErrorInvalidChannelDescriptor;
  DeviceArray<float> memory(1024);
  const hipResourceDesc array = resource(new_array({4, 4, 0}));
  const hipResourceViewDesc view = {hipResViewFormatFloat1}, wider = {hipResViewFormatFloat4};
  hipTextureDesc how = sampling();
  hipTextureObject_t texture;
  SEE(hipCreateTextureObject(nullptr, &array, &how, nullptr), unfit);
  SEE(hipCreateTextureObject(&texture, nullptr, &how, nullptr), unfit);
  SEE(hipCreateTextureObject(&texture, &array, nullptr, nullptr), unfit);
  SEE(creating(resource(hipArray_t())), invalid);
  SEE(creating(linear(nullptr, 256)), unfit);
  says({"256"}, [&] { SEE(creating(linear(memory + 32, 256)), unfit); });
  SEE(creating(linear(memory, SIZE_MAX)), unfit);
  SEE(creating(linear(memory, 256), how, &view), hipErrorUnknown);
  SEE(creating(pitched(memory + 32, 4, 4, 256)), invalid);
  says({"pitch"}, [&] { SEE(creating(pitched(memory, 4, 4, 128)), invalid); });
  SEE(creating(pitched(memory, SIZE_MAX, 4, 256)), invalid);
  how.maxAnisotropy = 4;
  SEE(creating(array, how), hipErrorNotSupported);
  SEE(hipDestroyTextureObject(nullptr), hipSuccess);

  not_on_amd("it checks none of these");
  alignas(256) static float ordinary[64];
  says({"overrun"}, [&] { SEE(creating(linear(memory, 4100)), unfit); });
  SEE(creating(linear(ordinary, 256)), unfit);
  SEE(creating(pitched(memory, 64, 16, 256)), hipSuccess);
  SEE(creating(pitched(memory, 64, 17, 256)), invalid);
  SEE(creating(pitched(memory, 65, 2, 256)), invalid);
  SEE(creating(pitched(memory, 4, 4, SIZE_MAX - 255)), invalid);
  SEE(creating(array, sampling(), &wider), invalid);
  SEE(creating(array, sampling(point, true, hipTextureAddressMode(-1))), invalid);
  texture = new_texture(array);
  SEE(hipDestroySurfaceObject(hipSurfaceObject_t(texture)), invalid);
  SEE(hipDestroyTextureObject(texture), hipSuccess);
  SEE(hipDestroyTextureObject(texture), invalid);
  SEE(hipGetTextureObjectTextureDesc(&how, texture), invalid);
  SEE(device_works(), true);
}

CASE(the_driver_api_makes_the_same_textures) {
  const Picture picture({64, 3, 0});
  DeviceArray<float> memory(picture.values);
  HIP_RESOURCE_DESC rows = {HIP_RESOURCE_TYPE_PITCH2D};
  rows.res.pitch2D = {memory, HIP_AD_FORMAT_FLOAT, 1, 64, 3, 256};
  const HIP_TEXTURE_DESC wanted = {{HIP_TR_ADDRESS_MODE_MIRROR, HIP_TR_ADDRESS_MODE_MIRROR},
                                   HIP_TR_FILTER_MODE_LINEAR,
                                   HIP_TRSF_NORMALIZED_COORDINATES};
  const auto texture = RESULT(hipTextureObject_t, hipTexObjectCreate, &rows, &wanted, nullptr);
  const Points points = picture.points(true);
  SEE(wrong(READ(points, tex2D<float>(texture, p.x, p.y)), points,
            [&](float4 p) {
              return picture.sample(sampling(blend, true, hipAddressModeMirror), p, 2);
            }),
      0);

  const auto how = RESULT(hipTextureDesc, hipGetTextureObjectTextureDesc, texture);
  SEE((Ints{how.addressMode[1], how.filterMode, how.readMode, how.normalizedCoords}),
      Ints{hipAddressModeMirror, blend, hipReadModeNormalizedFloat, 1});
  SEE(RESULT(HIP_TEXTURE_DESC, hipTexObjectGetTextureDesc, texture).flags, wanted.flags);
  const auto ours = RESULT(hipResourceDesc, hipGetTextureObjectResourceDesc, texture).res.pitch2D;
  SEE((Ints{ours.devPtr == memory, ours.desc.x, int(ours.height), int(ours.pitchInBytes)}),
      Ints{1, 32, 3, 256});
  const auto drivers = RESULT(HIP_RESOURCE_DESC, hipTexObjectGetResourceDesc, texture).res.pitch2D;
  SEE(std::memcmp(&drivers, &rows.res.pitch2D, sizeof drivers), 0);
  SEE(hipTexObjectDestroy(texture), hipSuccess);

  const hipResourceViewDesc view = {hipResViewFormatSignedInt1, 4, 2};
  const auto viewed = new_texture(resource(new_array({4, 2, 0})), sampling(), &view);
  SEE(RESULT(hipResourceViewDesc, hipGetTextureObjectResourceViewDesc, viewed).height, 2);
  SEE(int(RESULT(HIP_RESOURCE_VIEW_DESC, hipTexObjectGetResourceViewDesc, viewed).format),
      int(HIP_RES_VIEW_FORMAT_SINT_1X32));
}

// ---- Surfaces.

// Swaps the channels of each element of a 2D or 3D array. x counts bytes.
__global__ void swap_channels(hipSurfaceObject_t surface) {
  WITH_IMAGES(
      const int x = threadIdx.x * sizeof(ushort2), y = threadIdx.y, z = threadIdx.z; ushort2 old;
      blockDim.z > 1 ? surf3Dread(&old, surface, x, y, z) : surf2Dread(&old, surface, x, y);
      const ushort2 swapped(old.y, old.x); blockDim.z > 1 ? surf3Dwrite(swapped, surface, x, y, z)
                                                          : surf2Dwrite(swapped, surface, x, y);)
}

CASE(kernels_read_and_write_surfaces) {
  for (const hipExtent extent : {hipExtent{70, 3, 0}, {7, 3, 5}}) {
    const auto values = tabulate(volume(extent), [](int i) { return scramble(i); });
    const hipArray_t array = filled(
        new_array(extent, hipArraySurfaceLoadStore, hipCreateChannelDesc<ushort2>()), values);
    const hipResourceDesc of_array = resource(array);
    const auto surface = RESULT(hipSurfaceObject_t, hipCreateSurfaceObject, &of_array);
    swap_channels<<<1, dim3(extent.width, extent.height, solid(extent).depth)>>>(surface);
    CHECK(hipDestroySurfaceObject(surface));
    SEE(contents<uint32_t>(array) ==
            tabulate(values.size(), [&](int i) { return values[i] << 16 | values[i] >> 16; }),
        true);
  }
  DeviceArray<float> memory(64);
  hipSurfaceObject_t surface;
  for (const auto unfit : {linear(memory, 256), resource(new_array({4, 4, 2}, hipArrayLayered))})
    SEE(hipCreateSurfaceObject(&surface, &unfit), invalid);
}

// ---- Texture references.

texture<float, 1> line;
texture<float, 2> sheet;
texture<float, 3> block;

extern "C" __global__ void read_sheet(float* out, float x, float y) {
  WITH_IMAGES(*out = tex2D(sheet, x, y);)
}

static float sheet_at(float x, float y) {
  return READ(Points{float4(x, y, 0, 0)}, tex2D(sheet, p.x, p.y))[0];
}

CASE(a_binding_replaces_the_one_before) {
  const Picture first({5, 3, 0}, 1), second({64, 7, 0}, 2), cube({3, 4, 5}, 3);
  const hipArray_t array = first.array();
  DeviceArray<float> memory(second.values);
  CHECK(hipBindTextureToArray(sheet, array));
  SEE(sheet_at(99, 99), first.at(4, 2));
  SEE(RESULT(hipArray_t, hipTexRefGetArray, &sheet) == array, true);
  CHECK(hipBindTexture2D(nullptr, sheet, memory, 64, 7, 256));
  SEE(sheet_at(99, 99), second.at(63, 6));
  SEE(RESULT(hipDeviceptr_t, hipTexRefGetAddress, &sheet) == memory, true);
  sheet.filterMode = blend;
  CHECK(hipBindTextureToArray(sheet, array));
  SEE(sheet_at(1, 0.5), (first.at(0) + first.at(1)) / 2);
  CHECK(hipBindTextureToArray(block, cube.array()));
  SEE(READ(Points{float4(2, 1, 4, 0)}, tex3D(block, p.x, p.y, p.z)), Floats{cube.at(2, 1, 4)});

  textureReference stranger = sheet;
  SEE(hipBindTextureToArray(&stranger, array, &floats), hipErrorInvalidSymbol);
  SEE(hipBindTextureToArray(&sheet, nullptr, &floats), invalid);
  not_on_amd("a failed binding destroys the old one");
  SEE(hipBindTexture2D(nullptr, sheet, memory, 64, 8, 256), invalid);
  SEE(sheet_at(99, 99), first.at(4, 2));
  hipArray_t bound;
  SEE(hipUnbindTexture(sheet), hipSuccess);
  says({"not bound"}, [&] { SEE(hipTexRefGetArray(&bound, &sheet), invalid); });
  SEE(hipUnbindTexture(sheet), hipSuccess);
}

CASE(binding_an_unaligned_pointer_gives_an_offset) {
  const Picture picture({200, 0, 0});
  DeviceArray<float> memory(picture.values);
  size_t offset = 1;
  CHECK(hipBindTexture(&offset, line, memory, memory.bytes()));
  SEE(offset, 0);
  SEE(READ(Points{float4(199)}, tex1Dfetch(line, p.x)), Floats{picture.at(199)});
  SEE(hipBindTexture(&offset, nullptr, memory, &floats), hipErrorInvalidSymbol);
  SEE(hipBindTexture(&offset, line, nullptr), hipErrorNotFound);
  SEE(hipGetTextureAlignmentOffset(&offset, nullptr), hipErrorInvalidTexture);
  not_on_amd("it rounds the pointer the wrong way");
  SEE(hipBindTexture(nullptr, line, memory + 70, 40), invalid);
  // With no size, it is bound to the end of the allocation.
  CHECK(hipBindTexture(&offset, line, memory + 70));
  SEE(offset, 24);
  SEE(RESULT(size_t, hipGetTextureAlignmentOffset, &line), 24);
  SEE(READ((Points{float4(0), float4(129), float4(130)}), tex1Dfetch(line, p.x + offset / 4)),
      Floats{picture.at(70), picture.at(199), 0});
}

CASE_ON("gfx1100+gfx90a", each_device_has_its_own_binding_until_it_is_reset) {
  not_on_amd("binding on one device destroys the other's binding");
  const Picture pictures[] = {Picture({5, 3, 0}, 1), Picture({5, 3, 0}, 2)};
  hipArray_t array;
  for (int device : {0, 1}) {
    CHECK(hipSetDevice(device));
    CHECK(hipBindTextureToArray(sheet, array = pictures[device].array()));
  }
  SEE(sheet_at(4, 2), pictures[1].at(4, 2));
  const auto texture = new_texture(resource(array));
  CHECK(hipDeviceReset());
  SEE(hipDestroyTextureObject(texture), invalid);
  SEE(hipFreeArray(array), hipErrorContextIsDestroyed);
  SEE(hipTexRefGetArray(&array, &sheet), invalid);
  CHECK(hipBindTextureToArray(sheet, pictures[0].array()));
  SEE(sheet_at(1, 1), pictures[0].at(1, 1));
  CHECK(hipSetDevice(0));
  SEE(sheet_at(4, 2), pictures[0].at(4, 2));
}

CASE_ON("gfx1100+gfx1100", a_texture_over_a_peers_array_goes_when_the_peer_is_reset) {
  not_on_amd("its textures outlive a reset");
  const Picture picture({5, 3, 0});
  CHECK(hipSetDevice(1));
  const hipArray_t array = picture.array();
  CHECK(hipSetDevice(0));
  CHECK(hipBindTextureToArray(sheet, array));
  SEE(sheet_at(4, 2), picture.at(4, 2));
  CHECK(hipSetDevice(1));
  CHECK(hipDeviceReset());
  const hipArray_t successor = picture.array();
  CHECK(hipSetDevice(0));
  SEE(hipDestroyTextureObject(sheet.textureObject), invalid);
  CHECK(hipUnbindTexture(sheet));
  SEE(contents(successor) == picture.values, true);
}

// This program's own GPU code, as a module.
static hipModule_t own_module(const char* program) {
  static const std::vector<char> file = read_file(program);
  const std::string magic = std::string("__CLANG_") + "OFFLOAD_BUNDLE__";
  return RESULT(hipModule_t, hipModuleLoadData,
                &*std::search(file.begin(), file.end(), magic.begin(), magic.end()));
}

CASE(a_modules_texture_is_set_through_the_driver_api) {
  const hipModule_t module = own_module(program_invocation_name);
  const auto kernel = RESULT(hipFunction_t, hipModuleGetFunction, module, "read_sheet");
  float* out = host_array<float>();
  const auto at = [&](float x, float y) {
    void* arguments[] = {&out, &x, &y};
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(hipDeviceSynchronize());
    return *out;
  };
  textureReference* reference;
  SEE(hipModuleGetTexRef(&reference, module, "shee"), hipErrorNotFound);
  CHECK(hipModuleGetTexRef(&reference, module, "sheet"));
  const Picture picture({64, 4, 0});
  const hipArray_t array = picture.array();
  SEE(hipTexRefSetArray(reference, nullptr, HIP_TRSA_OVERRIDE_FORMAT), invalid);
  SEE(hipTexRefSetArray(reference, array, 0), invalid);
  CHECK(hipTexRefSetFlags(reference, HIP_TRSF_NORMALIZED_COORDINATES));
  for (int axis : {0, 1}) CHECK(hipTexRefSetAddressMode(reference, axis, hipAddressModeWrap));
  CHECK(hipTexRefSetArray(reference, array, HIP_TRSA_OVERRIDE_FORMAT));
  SEE(at(1.5, 1.25), picture.at(32, 1));
  SEE(RESULT(unsigned, hipTexRefGetFlags, reference), HIP_TRSF_NORMALIZED_COORDINATES);
  SEE(int(RESULT(hipTextureAddressMode, hipTexRefGetAddressMode, reference, 1)),
      int(hipAddressModeWrap));
  SEE(hipTexRefSetAddressMode(reference, 3, hipAddressModeWrap), invalid);
  // AMD's runtime ignores a change until the next binding.
  CHECK(hipTexRefSetAddressMode(reference, 0, hipAddressModeClamp));
  SEE(at(1.5, 1.25), picture.at(ours_or_amds(63, 32), 1));

  const Picture other({64, 4, 0}, 1);
  DeviceArray<float> memory(other.values);
  const HIP_ARRAY_DESCRIPTOR rows = {64, 4, HIP_AD_FORMAT_FLOAT, 1};
  CHECK(hipTexRefSetAddress2D(reference, &rows, memory, 256));
  SEE(at(0.5, 0.75), other.at(32, 3));

  not_on_amd("it fails to give these back");
  float colour[] = {0, 0, 0, 1}, back[4], low, high;
  CHECK(hipTexRefSetBorderColor(reference, colour));
  CHECK(hipTexRefGetBorderColor(back, reference));
  CHECK(hipTexRefSetMipmapLevelClamp(reference, 1, 2));
  CHECK(hipTexRefGetMipmapLevelClamp(&low, &high, reference));
  CHECK(hipTexRefSetMipmapLevelBias(reference, 3));
  SEE((Floats{back[3], low, high, RESULT(float, hipTexRefGetMipmapLevelBias, reference)}),
      Floats{1, 1, 2, 3});
  const hipTextureObject_t object = reference->textureObject;
  SEE(RESULT(hipResourceDesc, hipGetTextureObjectResourceDesc, object).res.pitch2D.width, 64);
  CHECK(hipModuleUnload(module));
  SEE(hipDestroyTextureObject(object), invalid);
}
