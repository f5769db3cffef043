//! Reserved addresses, and memory that is mapped into them.

unsupported! {
    crate::types::hipError_t = crate::types::hipErrorNotSupported;
    hipMemAddressFree
    hipMemAddressReserve
    hipMemCreate
    hipMemExportToShareableHandle
    hipMemGetAccess
    hipMemGetAllocationGranularity
    hipMemGetAllocationPropertiesFromHandle
    hipMemImportFromShareableHandle
    hipMemMap
    hipMemRelease
    hipMemRetainAllocationHandle
    hipMemSetAccess
    hipMemUnmap
}
