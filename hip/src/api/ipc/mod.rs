//! Sharing memory, events and pools between processes.

unsupported! {
    crate::types::hipError_t = crate::types::hipErrorNotSupported;
    hipDestroyExternalMemory
    hipExternalMemoryGetMappedBuffer
    hipImportExternalMemory
    hipIpcCloseMemHandle
    hipIpcGetEventHandle
    hipIpcGetMemHandle
    hipIpcOpenEventHandle
    hipIpcOpenMemHandle
    hipMemGetHandleForAddressRange
    hipMemPoolExportPointer
    hipMemPoolExportToShareableHandle
    hipMemPoolImportFromShareableHandle
    hipMemPoolImportPointer
}
