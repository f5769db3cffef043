//! Stream-ordered allocation.

unsupported! {
    crate::types::hipError_t = crate::types::hipErrorNotSupported;
    hipDeviceGetDefaultMemPool
    hipDeviceGetMemPool
    hipDeviceSetMemPool
    hipFreeAsync
    hipMallocAsync
    hipMallocFromPoolAsync
    hipMemPoolCreate
    hipMemPoolDestroy
    hipMemPoolGetAccess
    hipMemPoolGetAttribute
    hipMemPoolSetAccess
    hipMemPoolSetAttribute
    hipMemPoolTrimTo
}
