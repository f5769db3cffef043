// A value for each struct that a call reads.
#pragma once

#include "arguments.h"

// A field that has one right value.
template <typename T>
void usually(T& field, uint64_t value) {
  if (chance(94)) field = T(value); else draw(field);
}

inline void offsets(size_t& x, size_t& y, size_t& z) { x = rarely(size()), y = rarely(size()), z = rarely(size()); }
inline size_t pitch() { return chance(50) ? one_of({64, 256}) : size(); }

// ---- Memory

DRAW(hipMemLocation, usually(it.type, hipMemLocationTypeDevice), draw(it.id));
DRAW(hipMemAccessDesc, draw(it.location), usually(it.flags, one_of({0, 1, 3, 3, 3})));
DRAW(hipMemAllocationProp, usually(it.type, 1), usually(it.requestedHandleType, below(2)), draw(it.location));
DRAW(hipMemPoolProps, usually(it.allocType, 1), usually(it.handleTypes, rarely(1)), draw(it.location),
     usually(it.maxSize, 0));

// ---- Copies and fills

DRAW(hipExtent, draw(it.width, it.height, it.depth));
DRAW(hipPos, offsets(it.x, it.y, it.z));
DRAW(hipPitchedPtr, draw(it.ptr), it.pitch = pitch(), it.xsize = it.pitch, it.ysize = chance(50) ? 16 : size());

inline void draw_side(hipArray_t& array, hipPos& position, hipPitchedPtr& pointer) {
  const size_t which = below(20);
  if (which < 6) draw(array);
  if (which > 4) draw(pointer);
  draw(position);
}

DRAW(hipMemcpy3DParms, draw_side(it.srcArray, it.srcPos, it.srcPtr), draw_side(it.dstArray, it.dstPos, it.dstPtr),
     draw(it.extent, it.kind));
DRAW(hipMemcpy3DPeerParms, draw_side(it.srcArray, it.srcPos, it.srcPtr), draw_side(it.dstArray, it.dstPos, it.dstPtr),
     draw(it.extent, it.srcDevice, it.dstDevice));

template <typename T>
void draw_plane(T& it) {
  size_t unused;
  draw(it.srcMemoryType, it.srcHost, it.srcDevice, it.srcArray, it.WidthInBytes, it.Height);
  draw(it.dstMemoryType, it.dstHost, it.dstDevice, it.dstArray);
  offsets(it.srcXInBytes, it.srcY, unused), offsets(it.dstXInBytes, it.dstY, unused);
  it.srcPitch = pitch(), it.dstPitch = pitch();
}

DRAW(hip_Memcpy2D, draw_plane(it));
DRAW(HIP_MEMCPY3D, draw_plane(it), draw(it.Depth), it.srcHeight = rarely(size()), it.dstHeight = rarely(size()),
     it.srcZ = rarely(size()), it.dstZ = rarely(size()), usually(it.srcLOD, 0));
DRAW(hipMemcpy3DOperand, {
  usually(it.type, one_of({1, 1, 2}));
  auto& [array, offset] = it.op.array;
  if (it.type == hipMemcpyOperandTypeArray) return draw(array), offsets(offset.x, offset.y, offset.z);
  draw(it.op.ptr.ptr), it.op.ptr.rowLength = rarely(size()), it.op.ptr.layerHeight = rarely(size());
});
DRAW(hipMemcpy3DBatchOp, draw(it.src, it.dst, it.extent), usually(it.srcAccessOrder, 1), usually(it.flags, 0));
DRAW(hipMemcpyAttributes, usually(it.srcAccessOrder, 1), draw(it.srcLocHint, it.dstLocHint, it.flags));
DRAW(hipMemsetParams, draw(it.dst, it.value, it.width), usually(it.elementSize, 1 << below(3)),
     it.height = chance(50) ? 1 : size(), it.pitch = pitch());

// A wait is for "at least zero", since no other would end.
DRAW(hipStreamBatchMemOpParams, {
  it.operation = hipStreamBatchMemOpType(one_of({1, 2, 2, 4, 5, 5, below(8)}));
  draw(it.writeValue.address);
});
DRAW(hipBatchMemOpNodeParams, it.ctx = any_handle<hipCtx_t>(), draw(it.paramArray), it.count = count(), usually(it.flags, 0));

// ---- Launches

DRAW(hipLaunchAttributeValue, draw(it.priority));
DRAW(hipLaunchAttribute, draw(it.id, it.val));
DRAW(hipLaunchConfig_t, draw(it.gridDim, it.blockDim, it.dynamicSmemBytes, it.stream, it.attrs), it.numAttrs = rarely(count()));
DRAW(hipLaunchParams, it.func = stub(), it.args = kernel_arguments(), draw(it.gridDim, it.blockDim, it.sharedMem, it.stream));
DRAW(hipKernelNodeParams, it.func = chance(70) ? stub() : any_handle<hipFunction_t>(), it.kernelParams = kernel_arguments(),
     it.extra = packed_arguments(), draw(it.gridDim, it.blockDim, it.sharedMemBytes));

template <typename T>
void draw_launch(T& it) {
  for (unsigned* side : {&it.gridDimX, &it.gridDimY, &it.gridDimZ, &it.blockDimX, &it.blockDimY, &it.blockDimZ}) {
    *side = dimension();
  }
  draw(it.sharedMemBytes, it.hStream);
}

DRAW(HIP_LAUNCH_CONFIG, draw_launch(it), draw(it.attrs), it.numAttrs = rarely(count()));
DRAW(hipFunctionLaunchParams, draw_launch(it), draw(it.function), it.kernelParams = kernel_arguments());

// ---- Graphs

DRAW(hipHostNodeParams, draw(it.fn));
DRAW(hipGraphEdgeData, usually(it.type, 0));
DRAW(hipGraphInstantiateParams, draw(it.flags, it.uploadStream));
DRAW(hipMemAllocNodeParams, {
  draw(it.poolProps, it.bytesize), it.accessDescs = array_of<hipMemAccessDesc>(), it.accessDescCount = rarely(count());
  current.on_success.push_back([&it] { if (it.dptr) graph_memory.push_back(it.dptr); });
});
DRAW(hipGraphNodeParams, {
  it.type = hipGraphNodeType(one_of({0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 99}));
  switch (it.type) {
    case hipGraphNodeTypeKernel: return draw(it.kernel);
    case hipGraphNodeTypeMemcpy: return draw(it.memcpy.copyParams);
    case hipGraphNodeTypeMemset: return draw(it.memset);
    case hipGraphNodeTypeHost: return draw(it.host);
    case hipGraphNodeTypeGraph: return draw(it.graph.graph);
    case hipGraphNodeTypeWaitEvent: return draw(it.eventWait.event);
    case hipGraphNodeTypeEventRecord: return draw(it.eventRecord.event);
    case hipGraphNodeTypeMemAlloc: return draw(it.alloc);
    case hipGraphNodeTypeMemFree: it.free.dptr = graph_memory.empty() ? nullptr : recent(graph_memory);
    default: return;
  }
});

// ---- Textures

DRAW(hipChannelFormatDesc, {
  const size_t width = 8 << below(3), channels = 1 << below(3);
  usually(it.x, width), usually(it.y, channels > 1 ? width : 0), it.z = it.w = channels > 2 ? width : 0;
  usually(it.f, below(3));
});
DRAW(HIP_ARRAY_DESCRIPTOR, draw(it.Width, it.Height, it.Format), usually(it.NumChannels, 1 << below(3)));
DRAW(HIP_ARRAY3D_DESCRIPTOR, draw(it.Width, it.Height, it.Depth, it.Format, it.Flags), usually(it.NumChannels, 1 << below(3)));
DRAW(hipResourceDesc, {
  usually(it.resType, below(4));
  auto& rows = it.res.pitch2D;
  if (it.resType == hipResourceTypeArray) return draw(it.res.array.array);
  if (it.resType == hipResourceTypeMipmappedArray) return draw(it.res.mipmap.mipmap);
  draw(rows.devPtr, rows.desc, rows.width, rows.height), rows.pitchInBytes = pitch();
});
DRAW(HIP_RESOURCE_DESC, {
  usually(it.resType, below(4));
  auto& rows = it.res.pitch2D;
  if (it.resType == HIP_RESOURCE_TYPE_ARRAY) return draw(it.res.array.hArray);
  if (it.resType == HIP_RESOURCE_TYPE_MIPMAPPED_ARRAY) return draw(it.res.mipmap.hMipmappedArray);
  draw(rows.devPtr, rows.format, rows.width, rows.height), rows.pitchInBytes = pitch();
  usually(rows.numChannels, 1 << below(3));
});

template <typename T>
void draw_sampling(T& it) {
  for (auto& mode : it.addressMode) usually(mode, below(4));
  usually(it.filterMode, rarely(1)), usually(it.mipmapFilterMode, rarely(1));
  draw(it.maxAnisotropy, it.mipmapLevelBias, it.minMipmapLevelClamp, it.maxMipmapLevelClamp, it.borderColor[0]);
}

DRAW(hipTextureDesc, draw_sampling(it), usually(it.readMode, rarely(1)), draw(it.sRGB, it.normalizedCoords));
DRAW(HIP_TEXTURE_DESC, draw_sampling(it), draw(it.flags));

template <typename T>
void draw_view(T& it) {
  draw(it.format, it.width, it.height, it.depth, it.firstMipmapLevel, it.lastMipmapLevel, it.firstLayer, it.lastLayer);
}

DRAW(hipResourceViewDesc, draw_view(it));
DRAW(HIP_RESOURCE_VIEW_DESC, draw_view(it));

template <typename T>
const T* view() {
  return chance(75) ? nullptr : array_of<T>();
}
