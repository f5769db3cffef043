// The functions that a sequence calls. `_` is an argument that is drawn by its type.
//
// Left out are those that take a path, a descriptor or another process's handle (see handles.hip),
// the linker, and HIP 7's libraries, which are modules by another name.
#pragma once

#define DIMENSIONS dimension(), dimension(), 1, dimension(), dimension(), 1

inline void** outputs() {
  void** const each = scratch<void*>();
  std::generate_n(each, LENGTH, [] { return chance(3) ? nullptr : scratch(); });
  return each;
}

inline size_t* lengths() { return std::fill_n(scratch<size_t>(), LENGTH, 4 * count()) - LENGTH; }
inline uint32_t* masks() { return std::fill_n(scratch<uint32_t>(), LENGTH, one_of({0, 3, ~0u, bits()})) - LENGTH; }

// A reset frees what graphs hold, so they are forgotten.
inline hipError_t reset(void* address) {
  if (!all_is_idle()) return hipErrorNotReady;
  memories.clear(), freed.clear(), graph_memory.clear(), all_handles.clear();
  live<hipGraph_t>.clear(), live<hipGraphNode_t>.clear(), live<hipGraphExec_t>.clear();
  return t_hipDeviceReset(address)();
}

inline struct {
  // How many sequences in a hundred have the family.
  unsigned percent;
  std::vector<Function> functions;
} families[] = {
  // What the others need. Every sequence starts with these.
  {100, {
    F(hipStreamCreateWithFlags) F(hipEventCreate) F(hipMalloc) F(hipHostMalloc) F(hipMallocManaged)
    F(hipMallocArray) F(hipModuleLoadData, _, image()) F(hipModuleGetFunction)
    F(hipGetFuncBySymbol, _, stub()) F(hipGraphCreate) F(hipDeviceGetDefaultMemPool) F(hipSetDevice)
  }},
  // Capture.
  {35, {
    F(hipStreamBeginCapture) F(hipStreamEndCapture) F(hipStreamGetCaptureInfo)
    F(hipStreamGetCaptureInfo_v2) F(hipStreamIsCapturing) F(hipThreadExchangeStreamCaptureMode)
    F(hipStreamBeginCaptureToGraph, _, _, _, nullptr, rarely(count()))
    F(hipStreamUpdateCaptureDependencies, _, _, count())
  }},
  // Executable graphs.
  {50, {
    F(hipDrvGraphExecMemcpyNodeSetParams) F(hipDrvGraphExecMemsetNodeSetParams)
    F(hipGraphExecBatchMemOpNodeSetParams) F(hipGraphExecChildGraphNodeSetParams)
    F(hipGraphExecEventRecordNodeSetEvent) F(hipGraphExecEventWaitNodeSetEvent)
    F(hipGraphExecGetFlags) F(hipGraphExecHostNodeSetParams) F(hipGraphExecKernelNodeSetParams)
    F(hipGraphExecMemcpyNodeSetParams) F(hipGraphExecMemcpyNodeSetParams1D)
    F(hipGraphExecMemsetNodeSetParams) F(hipGraphExecNodeSetParams) F(hipGraphExecUpdate)
    F(hipGraphInstantiateWithFlags) F(hipGraphInstantiateWithParams) F(hipGraphLaunch)
    F(hipGraphNodeGetEnabled) F(hipGraphNodeSetEnabled) F(hipGraphUpload)
    F(hipGraphExecDestroy, doomed<hipGraphExec_t>())
    F(hipGraphExecMemcpyNodeSetParamsFromSymbol, _, _, _, symbol())
    F(hipGraphExecMemcpyNodeSetParamsToSymbol, _, _, symbol())
    F(hipGraphInstantiate, _, _, _, _, count())
  }},
  // Making graphs.
  {50, {
    F(hipDrvGraphAddMemcpyNode) F(hipDrvGraphAddMemsetNode) F(hipGraphAddBatchMemOpNode)
    F(hipGraphAddChildGraphNode) F(hipGraphAddDependencies) F(hipGraphAddEmptyNode)
    F(hipGraphAddEventRecordNode) F(hipGraphAddEventWaitNode) F(hipGraphAddHostNode)
    F(hipGraphAddKernelNode) F(hipGraphAddMemAllocNode) F(hipGraphAddMemcpyNode)
    F(hipGraphAddMemcpyNode1D) F(hipGraphAddMemsetNode) F(hipGraphAddNode)
    F(hipDrvGraphAddMemFreeNode, _, _, _, _, doomed_pointer())
    F(hipGraphAddMemFreeNode, _, _, _, _, doomed_pointer())
    F(hipGraphAddMemcpyNodeFromSymbol, _, _, _, _, _, symbol())
    F(hipGraphAddMemcpyNodeToSymbol, _, _, _, _, symbol())
  }},
  // Reading and editing graphs.
  {35, {
    F(hipDeviceGraphMemTrim) F(hipDrvGraphMemcpyNodeGetParams) F(hipDrvGraphMemcpyNodeSetParams)
    F(hipGraphBatchMemOpNodeGetParams) F(hipGraphBatchMemOpNodeSetParams)
    F(hipGraphChildGraphNodeGetGraph) F(hipGraphClone) F(hipGraphEventRecordNodeGetEvent)
    F(hipGraphEventRecordNodeSetEvent) F(hipGraphEventWaitNodeGetEvent)
    F(hipGraphEventWaitNodeSetEvent) F(hipGraphGetEdges) F(hipGraphGetNodes) F(hipGraphGetRootNodes)
    F(hipGraphHostNodeGetParams) F(hipGraphHostNodeSetParams) F(hipGraphKernelNodeCopyAttributes)
    F(hipGraphKernelNodeGetAttribute) F(hipGraphKernelNodeGetParams)
    F(hipGraphKernelNodeSetAttribute) F(hipGraphKernelNodeSetParams)
    F(hipGraphMemAllocNodeGetParams) F(hipGraphMemcpyNodeGetParams) F(hipGraphMemcpyNodeSetParams)
    F(hipGraphMemcpyNodeSetParams1D) F(hipGraphMemsetNodeGetParams) F(hipGraphMemsetNodeSetParams)
    F(hipGraphNodeFindInClone) F(hipGraphNodeGetDependencies) F(hipGraphNodeGetDependentNodes)
    F(hipGraphNodeGetType) F(hipGraphNodeSetParams) F(hipGraphRemoveDependencies)
    F(hipDeviceGetGraphMemAttribute, _, _, scratch())
    F(hipDeviceSetGraphMemAttribute, _, _, array_of<uint64_t>())
    F(hipGraphDebugDotPrint, _, "/dev/null")
    F(hipGraphDestroy, doomed<hipGraph_t>())
    F(hipGraphDestroyNode, doomed<hipGraphNode_t>())
    F(hipGraphMemFreeNodeGetParams, _, scratch())
    F(hipGraphMemcpyNodeSetParamsFromSymbol, _, _, symbol())
    F(hipGraphMemcpyNodeSetParamsToSymbol, _, symbol())
    F(hipGraphReleaseUserObject, _, _, dimension())
    F(hipGraphRetainUserObject, _, _, dimension())
    F(hipUserObjectCreate, _, nullptr, _, count(), rarely(1) ^ 1)
    F(hipUserObjectRelease, _, dimension())
    F(hipUserObjectRetain, _, dimension())
  }},
  // Textures.
  {20, {
    F(hipBindTexture) F(hipBindTexture2D) F(hipBindTextureToArray) F(hipBindTextureToMipmappedArray)
    F(hipCreateSurfaceObject) F(hipDeviceGetTexture1DLinearMaxWidth) F(hipGetChannelDesc)
    F(hipGetTextureAlignmentOffset) F(hipGetTextureObjectResourceDesc)
    F(hipGetTextureObjectResourceViewDesc) F(hipGetTextureObjectTextureDesc) F(hipModuleGetTexRef)
    F(hipTexObjectGetResourceDesc) F(hipTexObjectGetResourceViewDesc) F(hipTexObjectGetTextureDesc)
    F(hipTexRefGetAddress) F(hipTexRefGetAddressMode) F(hipTexRefGetArray)
    F(hipTexRefGetBorderColor) F(hipTexRefGetFilterMode) F(hipTexRefGetFlags) F(hipTexRefGetFormat)
    F(hipTexRefGetMaxAnisotropy) F(hipTexRefGetMipMappedArray) F(hipTexRefGetMipmapFilterMode)
    F(hipTexRefGetMipmapLevelBias) F(hipTexRefGetMipmapLevelClamp) F(hipTexRefSetAddress)
    F(hipTexRefSetAddress2D) F(hipTexRefSetAddressMode) F(hipTexRefSetArray)
    F(hipTexRefSetBorderColor) F(hipTexRefSetFilterMode) F(hipTexRefSetFlags) F(hipTexRefSetFormat)
    F(hipTexRefSetMaxAnisotropy) F(hipTexRefSetMipmapFilterMode) F(hipTexRefSetMipmapLevelBias)
    F(hipTexRefSetMipmapLevelClamp) F(hipTexRefSetMipmappedArray) F(hipUnbindTexture)
    F(hipCreateTextureObject, _, _, _, view<hipResourceViewDesc>())
    F(hipDestroySurfaceObject, doomed<hipSurfaceObject_t>())
    F(hipDestroyTextureObject, doomed<hipTextureObject_t>())
    F(hipGetTextureReference, _, symbol())
    F(hipTexObjectCreate, _, _, _, view<HIP_RESOURCE_VIEW_DESC>())
    F(hipTexObjectDestroy, doomed<hipTextureObject_t>())
  }},
  // Copies and fills.
  {50, {
    F(hipDrvMemcpy2DUnaligned) F(hipDrvMemcpy3D) F(hipDrvMemcpy3DAsync) F(hipMemcpy) F(hipMemcpy2D)
    F(hipMemcpy2DArrayToArray) F(hipMemcpy2DAsync) F(hipMemcpy2DFromArray)
    F(hipMemcpy2DFromArrayAsync) F(hipMemcpy2DToArray) F(hipMemcpy2DToArrayAsync) F(hipMemcpy3D)
    F(hipMemcpy3DAsync) F(hipMemcpy3DPeer) F(hipMemcpy3DPeerAsync) F(hipMemcpyAsync)
    F(hipMemcpyAtoA) F(hipMemcpyAtoD) F(hipMemcpyAtoH) F(hipMemcpyAtoHAsync) F(hipMemcpyDtoA)
    F(hipMemcpyDtoD) F(hipMemcpyDtoDAsync) F(hipMemcpyDtoH) F(hipMemcpyDtoHAsync)
    F(hipMemcpyFromArray) F(hipMemcpyHtoA) F(hipMemcpyHtoAAsync) F(hipMemcpyHtoD)
    F(hipMemcpyHtoDAsync) F(hipMemcpyParam2D) F(hipMemcpyParam2DAsync) F(hipMemcpyPeer)
    F(hipMemcpyPeerAsync) F(hipMemcpyToArray) F(hipMemcpyWithStream) F(hipMemset) F(hipMemset2D)
    F(hipMemset2DAsync) F(hipMemset3D) F(hipMemset3DAsync) F(hipMemsetAsync) F(hipMemsetD16)
    F(hipMemsetD16Async) F(hipMemsetD2D16) F(hipMemsetD2D16Async) F(hipMemsetD2D32)
    F(hipMemsetD2D32Async) F(hipMemsetD2D8) F(hipMemsetD2D8Async) F(hipMemsetD32)
    F(hipMemsetD32Async) F(hipMemsetD8) F(hipMemsetD8Async)
    F(hipMemcpy3DBatchAsync, count())
    F(hipMemcpyBatchAsync, array_of<void*>(), array_of<void*>(), array_of<size_t>(), count(), _, scratch(), rarely(1))
    F(hipMemcpyFromSymbol, _, symbol())
    F(hipMemcpyFromSymbolAsync, _, symbol())
    F(hipMemcpyToSymbol, symbol())
    F(hipMemcpyToSymbolAsync, symbol())
  }},
  // Arrays.
  {30, {
    F(hipArray3DCreate) F(hipArray3DGetDescriptor) F(hipArrayCreate) F(hipArrayGetDescriptor)
    F(hipArrayGetInfo) F(hipGetMipmappedArrayLevel) F(hipMalloc3DArray) F(hipMallocMipmappedArray)
    F(hipMipmappedArrayCreate) F(hipMipmappedArrayGetLevel)
    F(hipArrayDestroy, doomed<hipArray_t>())
    F(hipFreeArray, doomed<hipArray_t>())
    F(hipFreeMipmappedArray, doomed<hipMipmappedArray_t>())
    F(hipMipmappedArrayDestroy, doomed<hipMipmappedArray_t>())
  }},
  // Pools.
  {30, {
    F(hipDeviceGetMemPool) F(hipDeviceSetMemPool) F(hipMallocAsync) F(hipMallocFromPoolAsync)
    F(hipMemPoolCreate) F(hipMemPoolExportPointer) F(hipMemPoolGetAccess) F(hipMemPoolTrimTo)
    F(hipFreeAsync, may_be_capturing && !graph_memory.empty() ? recent(graph_memory) : when_idle(doomed_pointer()))
    F(hipMemPoolDestroy, doomed<hipMemPool_t>())
    F(hipMemPoolExportToShareableHandle, scratch())
    F(hipMemPoolGetAttribute, _, _, scratch())
    F(hipMemPoolSetAccess, all_is_idle() && lent.empty() ? any_handle<hipMemPool_t>() : nullptr, _, count())
    F(hipMemPoolSetAttribute, _, _, array_of<uint64_t>())
  }},
  // Virtual memory.
  {25, {
    F(hipMemGetAllocationGranularity) F(hipMemGetAllocationPropertiesFromHandle) F(hipMemRelease)
    F(hipMemAddressFree, when_idle(doomed_pointer(Memory::reserved)), granules())
    F(hipMemAddressReserve, _, granules(), rarely(size()), nullptr, rarely(flags()))
    F(hipMemCreate, _, granules(), _, rarely(flags()))
    F(hipMemExportToShareableHandle, scratch())
    F(hipMemGetAccess, _, _, unlent(Memory::reserved))
    F(hipMemMap, unlent(Memory::reserved), granules(), rarely(granules()), _, rarely(flags()))
    F(hipMemRetainAllocationHandle, _, unlent(Memory::reserved))
    F(hipMemSetAccess, when_idle(unlent(Memory::reserved)), granules(), _, count())
    F(hipMemUnmap, when_idle(unlent(Memory::reserved)), granules())
  }},
  // Launches.
  {50, {
    F(hipConfigureCall) F(hipLaunchHostFunc)
    F(hipDrvLaunchKernelEx, _, _, kernel_arguments(), packed_arguments())
    F(hipExtLaunchKernel, stub(), _, _, kernel_arguments())
    F(hipExtLaunchMultiKernelMultiDevice, _, count())
    F(hipExtModuleLaunchKernel, _, DIMENSIONS, _, _, kernel_arguments(), packed_arguments())
    F(hipHccModuleLaunchKernel, _, DIMENSIONS, _, _, kernel_arguments(), packed_arguments())
    F(hipLaunchByPtr, stub())
    F(hipLaunchCooperativeKernel, stub(), _, _, kernel_arguments())
    F(hipLaunchCooperativeKernelMultiDevice, _, count())
    F(hipLaunchKernel, stub(), _, _, kernel_arguments())
    F(hipLaunchKernelExC, _, stub(), kernel_arguments())
    F(hipModuleLaunchCooperativeKernel, _, DIMENSIONS, _, _, kernel_arguments())
    F(hipModuleLaunchCooperativeKernelMultiDevice, _, count())
    F(hipModuleLaunchKernel, _, DIMENSIONS, _, _, kernel_arguments(), packed_arguments())
    F(hipSetupArgument, scratch(), one_of({4, 8, 12}), one_of({0, 8, edge(0, 64)}))
  }},
  // Modules and functions.
  {25, {
    F(hipFuncGetAttribute) F(hipModuleGetFunctionCount) F(hipModuleGetGlobal)
    F(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)
    F(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)
    F(hipModuleOccupancyMaxPotentialBlockSize) F(hipModuleOccupancyMaxPotentialBlockSizeWithFlags)
    F(hipFuncGetAttributes, _, stub())
    F(hipFuncSetAttribute, stub(), 8 + below(2))
    F(hipFuncSetCacheConfig, stub())
    F(hipFuncSetSharedMemConfig, stub())
    F(hipGetSymbolAddress, _, symbol())
    F(hipGetSymbolSize, _, symbol())
    F(hipModuleLoadDataEx, _, image(), 0, nullptr, nullptr)
    F(hipModuleLoadFatBinary, _, image())
    F(hipModuleUnload, doomed<hipModule_t>())
    F(hipOccupancyAvailableDynamicSMemPerBlock, _, stub())
    F(hipOccupancyMaxActiveBlocksPerMultiprocessor, _, stub())
    F(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, _, stub())
    F(hipOccupancyMaxPotentialBlockSize, _, _, stub())
  }},
  // Streams and events.
  {60, {
    F(hipEventCreateWithFlags) F(hipEventElapsedTime) F(hipEventQuery) F(hipEventRecord)
    F(hipEventRecordWithFlags) F(hipEventSynchronize) F(hipIpcGetEventHandle)
    F(hipStreamAddCallback) F(hipStreamAttachMemAsync) F(hipStreamCopyAttributes) F(hipStreamCreate)
    F(hipStreamCreateWithPriority) F(hipStreamGetAttribute) F(hipStreamGetDevice)
    F(hipStreamGetFlags) F(hipStreamGetId) F(hipStreamGetPriority) F(hipStreamQuery)
    F(hipStreamSetAttribute) F(hipStreamSynchronize) F(hipStreamWaitEvent) F(hipStreamWriteValue32)
    F(hipStreamWriteValue64)
    F(hipEventDestroy, doomed<hipEvent_t>())
    F(hipExtStreamCreateWithCUMask, _, count(), masks())
    F(hipExtStreamGetCUMask, _, 16 * count(), scratch())
    F(hipStreamBatchMemOp, _, count())
    F(hipStreamDestroy, doomed<hipStream_t>())
    F(hipStreamWaitValue32, _, _, 0, hipStreamWaitValueGte)
    F(hipStreamWaitValue64, _, _, 0, hipStreamWaitValueGte)
  }},
  // Memory.
  {40, {
    F(hipExtMallocWithFlags) F(hipHostAlloc) F(hipHostGetDevicePointer) F(hipHostGetFlags)
    F(hipIpcGetMemHandle) F(hipMalloc3D) F(hipMallocHost) F(hipMallocPitch) F(hipMemAdvise)
    F(hipMemAdvise_v2) F(hipMemAllocHost) F(hipMemAllocPitch) F(hipMemGetAddressRange)
    F(hipMemGetInfo) F(hipMemPrefetchAsync) F(hipMemPrefetchAsync_v2) F(hipMemPtrGetInfo)
    F(hipPointerGetAttributes)
    F(hipDrvPointerGetAttributes, count(), _, outputs())
    F(hipFree, doomed_pointer())
    F(hipFreeHost, doomed_pointer())
    F(hipHostFree, doomed_pointer())
    F(hipHostRegister, to_register())
    F(hipHostUnregister, doomed_pointer(Memory::registered))
    F(hipMemGetHandleForAddressRange, scratch())
    F(hipMemRangeGetAttribute, scratch(), 4 * count())
    F(hipMemRangeGetAttributes, outputs(), lengths(), _, count())
    F(hipPointerGetAttribute, scratch(), below(20))
    F(hipPointerSetAttribute, array_of<int>(), one_of({6, 6, 7}))
  }},
  // Devices and contexts.
  {20, {
    F(hipChooseDeviceR0600) F(hipCtxCreate) F(hipCtxDisablePeerAccess) F(hipCtxEnablePeerAccess)
    F(hipCtxGetApiVersion) F(hipCtxGetCacheConfig) F(hipCtxGetCurrent) F(hipCtxGetDevice)
    F(hipCtxGetFlags) F(hipCtxGetSharedMemConfig) F(hipCtxPopCurrent) F(hipCtxPushCurrent)
    F(hipCtxSetCacheConfig) F(hipCtxSetCurrent) F(hipCtxSetSharedMemConfig) F(hipCtxSynchronize)
    F(hipDeviceCanAccessPeer) F(hipDeviceComputeCapability) F(hipDeviceDisablePeerAccess)
    F(hipDeviceEnablePeerAccess) F(hipDeviceGet) F(hipDeviceGetAttribute) F(hipDeviceGetByPCIBusId)
    F(hipDeviceGetCacheConfig) F(hipDeviceGetLimit) F(hipDeviceGetName) F(hipDeviceGetP2PAttribute)
    F(hipDeviceGetPCIBusId) F(hipDeviceGetSharedMemConfig) F(hipDeviceGetStreamPriorityRange)
    F(hipDeviceGetUuid) F(hipDevicePrimaryCtxGetState) F(hipDevicePrimaryCtxRelease)
    F(hipDevicePrimaryCtxRetain) F(hipDevicePrimaryCtxSetFlags) F(hipDeviceSetCacheConfig)
    F(hipDeviceSetSharedMemConfig) F(hipDeviceSynchronize) F(hipDeviceTotalMem)
    F(hipDriverGetVersion) F(hipDrvGetErrorName) F(hipDrvGetErrorString) F(hipExtGetLastError)
    F(hipExtGetLinkTypeAndHopCount) F(hipGetDevice) F(hipGetDeviceCount) F(hipGetDeviceFlags)
    F(hipGetDevicePropertiesR0600) F(hipGetDriverEntryPoint) F(hipGetLastError) F(hipInit)
    F(hipPeekAtLastError) F(hipRuntimeGetVersion) F(hipSetDeviceFlags)
    F(hipGetProcAddress, _, _, one_of({0, 600, 700, 9999}))
    F(hipSetValidDevices, _, count())
    // A kernel that needs a stack would fault with none.
    F(hipDeviceSetLimit, _, size() ?: 16)
    {"hipDeviceReset", reset},
  }},
};
