//! Linking code, and finding the library's own functions.

c_types! {
    /// The inputs and results of a link.
    handle hipLinkState_t {}

    /// The options that are AMD's own.
    enum hipJitOption {
        hipJitOptionIRtoISAOptExt = 10000,
        hipJitOptionIRtoISAOptCountExt = 10001,
    }

    enum hipJitInputType {
        hipJitInputSpirv = 103,
    }

    enum hipDriverProcAddressQueryResult {
        HIP_GET_PROC_ADDRESS_SUCCESS = 0,
        HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND = 1,
    }

    // hipGetDriverEntryPoint
    flags u64 {
        hipEnableDefault = 0 since 7,
        hipEnableLegacyStream = 1 since 7,
        hipEnablePerThreadDefaultStream = 2 since 7,
    }
}
