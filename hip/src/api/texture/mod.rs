//! Arrays, textures and surfaces.

unsupported! {
    crate::types::hipError_t = crate::types::hipErrorNotSupported;
    hipArray3DCreate
    hipArray3DGetDescriptor
    hipArrayCreate
    hipArrayDestroy
    hipArrayGetDescriptor
    hipArrayGetInfo
    hipBindTexture
    hipBindTexture2D
    hipBindTextureToArray
    hipBindTextureToMipmappedArray
    hipCreateSurfaceObject
    hipCreateTextureObject
    hipDestroySurfaceObject
    hipDestroyTextureObject
    hipDeviceGetTexture1DLinearMaxWidth
    hipFreeArray
    hipFreeMipmappedArray
    hipGetChannelDesc
    hipGetMipmappedArrayLevel
    hipGetTextureAlignmentOffset
    hipGetTextureObjectResourceDesc
    hipGetTextureObjectResourceViewDesc
    hipGetTextureObjectTextureDesc
    hipGetTextureReference
    hipMalloc3DArray
    hipMallocArray
    hipMallocMipmappedArray
    hipMipmappedArrayCreate
    hipMipmappedArrayDestroy
    hipMipmappedArrayGetLevel
    hipModuleGetTexRef
    hipTexObjectCreate
    hipTexObjectDestroy
    hipTexObjectGetResourceDesc
    hipTexObjectGetResourceViewDesc
    hipTexObjectGetTextureDesc
    hipTexRefGetAddress
    hipTexRefGetAddressMode
    hipTexRefGetArray
    hipTexRefGetBorderColor
    hipTexRefGetFilterMode
    hipTexRefGetFlags
    hipTexRefGetFormat
    hipTexRefGetMaxAnisotropy
    hipTexRefGetMipMappedArray
    hipTexRefGetMipmapFilterMode
    hipTexRefGetMipmapLevelBias
    hipTexRefGetMipmapLevelClamp
    hipTexRefSetAddress
    hipTexRefSetAddress2D
    hipTexRefSetAddressMode
    hipTexRefSetArray
    hipTexRefSetBorderColor
    hipTexRefSetFilterMode
    hipTexRefSetFlags
    hipTexRefSetFormat
    hipTexRefSetMaxAnisotropy
    hipTexRefSetMipmapFilterMode
    hipTexRefSetMipmapLevelBias
    hipTexRefSetMipmapLevelClamp
    hipTexRefSetMipmappedArray
    hipUnbindTexture
}

unsupported! {
    () = ();
    __hipRegisterSurface
    __hipRegisterTexture
}
