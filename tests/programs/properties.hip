// What the runtime says about the device and about pointers agrees with itself and with a kernel.

#include "test.h"

#include <cstring>

struct Seen {
  int warp_size;
  char target[16];
};

__global__ void __launch_bounds__(128) look(Seen* seen) {
  __shared__ volatile int padding[100];
  padding[threadIdx.x] = warpSize;
  seen->warp_size = padding[0];
#ifdef __HIP_DEVICE_COMPILE__
  const char target[] = __amdgcn_processor__;
  for (size_t i = 0; i < sizeof target; i++) seen->target[i] = target[i];
#endif
}

int attribute(hipDeviceAttribute_t which) {
  int value;
  CHECK(hipDeviceGetAttribute(&value, which, 0));
  return value;
}

void devices() {
  int count, current;
  CHECK(hipGetDeviceCount(&count));
  EXPECT(count >= 1);
  CHECK(hipSetDevice(0));
  EXPECT_EQ(hipSetDevice(count), hipErrorInvalidDevice);
  EXPECT_EQ(hipPeekAtLastError(), hipErrorInvalidDevice);
  EXPECT_EQ(hipGetLastError(), hipErrorInvalidDevice);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  CHECK(hipGetDevice(&current));
  EXPECT_EQ(current, 0);

  int version;
  CHECK(hipRuntimeGetVersion(&version));
  EXPECT_EQ(version / 10000000, HIP_VERSION_MAJOR);
}

void properties(const hipDeviceProp_t& device) {
  EXPECT_EQ(device.maxThreadsPerBlock, 1024);
  EXPECT_EQ(device.sharedMemPerBlock, 65536u);
  EXPECT(device.multiProcessorCount > 0 && device.clockRate > 0 && device.arch.hasDoubles);
  EXPECT_EQ(attribute(hipDeviceAttributeWarpSize), device.warpSize);
  EXPECT_EQ(attribute(hipDeviceAttributeMultiprocessorCount), device.multiProcessorCount);
  EXPECT_EQ(attribute(hipDeviceAttributeMaxBlockDimZ), device.maxThreadsDim[2]);
  EXPECT_EQ(attribute(hipDeviceAttributeMaxGridDimX), device.maxGridSize[0]);
  EXPECT_EQ(attribute(hipDeviceAttributeComputeCapabilityMajor), device.major);
  EXPECT_EQ(attribute(hipDeviceAttributePciBusId), device.pciBusID);

  char name[256];
  CHECK(hipDeviceGetName(name, sizeof name, 0));
  EXPECT(std::strcmp(name, device.name) == 0);
  size_t free, total;
  CHECK(hipDeviceTotalMem(&total, 0));
  EXPECT_EQ(total, device.totalGlobalMem);
  CHECK(hipMemGetInfo(&free, &total));
  EXPECT(0 < free && free <= total && total == device.totalGlobalMem);
}

void a_kernel_agrees(const hipDeviceProp_t& device) {
  Seen *seen, *seen_by_device;
  CHECK(hipHostMalloc(&seen, sizeof *seen, hipHostMallocMapped));
  CHECK(hipHostGetDevicePointer(reinterpret_cast<void**>(&seen_by_device), seen, 0));
  look<<<1, 1>>>(seen_by_device);
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
  EXPECT_EQ(seen->warp_size, device.warpSize);
  const std::string target = device.gcnArchName;
  EXPECT(target.substr(0, target.find(':')) == seen->target);
  CHECK(hipHostFree(seen));

  hipFuncAttributes kernel;
  CHECK(hipFuncGetAttributes(&kernel, reinterpret_cast<const void*>(look)));
  EXPECT_EQ(kernel.maxThreadsPerBlock, 128);
  EXPECT_EQ(kernel.sharedSizeBytes, 400u);
  EXPECT(kernel.numRegs > 0);
}

void pointers() {
  DeviceArray<char> on_device(1000);
  hipPointerAttribute_t found;
  CHECK(hipPointerGetAttributes(&found, on_device + 999));
  EXPECT(found.type == hipMemoryTypeDevice && found.device == 0);
  EXPECT(found.devicePointer == on_device + 999);

  hipDeviceptr_t base;
  size_t size;
  CHECK(hipMemGetAddressRange(&base, &size, on_device + 500));
  EXPECT(base == on_device && size == 1000);

  char* pinned;
  CHECK(hipHostMalloc(&pinned, 1000));
  CHECK(hipPointerGetAttributes(&found, pinned + 1));
  EXPECT(found.type == hipMemoryTypeHost && found.hostPointer == pinned + 1);
  CHECK(hipHostFree(pinned));

  void* nothing = &size;
  CHECK(hipMalloc(&nothing, 0));
  EXPECT(nothing == nullptr);
  CHECK(hipFree(nullptr));
}

int main() {
  devices();
  hipDeviceProp_t device;
  CHECK(hipGetDeviceProperties(&device, 0));
  properties(device);
  a_kernel_agrees(device);
  pointers();
  std::printf("properties: ok\n");
}
