//! The four forms in which most copies and fills are exported.

/// Defines the blocking and the asynchronous form of a call, or `_` for one that HIP lacks, and
/// their per-thread forms if it has them. The asynchronous ones take a stream last. The body gives
/// the [`Request`](super::Request) for the stream's device.
macro_rules! transfers {
    ($(
        $(#[$doc:meta])*
        fn $blocking:ident $(/ $blocking_spt:ident)?, $async:tt $(/ $async_spt:ident)?
            ($($arguments:tt)*) |$device:pat_param| $body:block
    )*) => {$(
        transfers!(@one [$(#[$doc])*] $blocking ($($arguments)*) [] hipStream_t::NULL, Blocking, $device, $body);
        transfers!(@one [$(#[$doc])*] $async ($($arguments)*) [handle] handle, Async, $device, $body);
        transfers!(@one [] $($blocking_spt)? ($($arguments)*) [] hipStreamPerThread, Blocking, $device, $body);
        transfers!(@one [] $($async_spt)? ($($arguments)*) [handle] handle.or_per_thread(), Async, $device, $body);
    )*};
    (
        @one [$(#[$doc:meta])*] $name:ident($($argument:ident: $type:ty),*) [$($handle:ident)?]
        $which:expr, $mode:ident, $device:pat_param, $body:block
    ) => {
        export!(
            $(#[$doc])*
            fn $name($($argument: $type,)* $($handle: hipStream_t)?) -> Result {
                let stream = $crate::api::stream::resolve($which)?;
                let $device = stream.device();
                let request: Result<Request> = $body;
                super::submit(&stream, super::Mode::$mode, &request?)
            }
        );
    };
    (@one $doc:tt $(_)? ($($unused:tt)*) $($rest:tt)*) => {};
}
