//! Failures: the code that C gets, and the cause that the user is told.

use crate::{abi::Abi, handles::lock, report, types::*};
use core::fmt::Display;
use rt_core::{Cause, LaunchError, code};
use std::{
    collections::{BTreeSet, TryReserveError},
    sync::{LazyLock, Mutex},
};

/// Why a call failed.
#[derive(Debug)]
pub struct Error {
    pub(crate) code: hipError_t,
    /// None where the code is an answer rather than a mistake, as from a query.
    #[allow(clippy::box_collection, reason = "a result then fits in two registers")]
    cause: Option<Box<String>>,
}

impl hipError_t {
    /// This code, with the cause to print.
    #[cold]
    pub(crate) fn because(self, cause: impl Display) -> Error {
        Error { code: self, cause: Some(Box::new(cause.to_string())) }
    }
}

/// Fails with `hipErrorInvalidValue` unless the condition holds.
macro_rules! require {
    ($condition:expr, $($cause:tt)+) => {
        if !$condition {
            return Err($crate::types::hipErrorInvalidValue.because(format_args!($($cause)+)));
        }
    };
}

impl Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match &self.cause {
            Some(cause) => f.write_str(cause),
            None => write!(f, "{:?}", self.code),
        }
    }
}

impl From<hipError_t> for Error {
    fn from(code: hipError_t) -> Self {
        Self { code, cause: None }
    }
}

impl From<TryReserveError> for Error {
    #[cold]
    fn from(error: TryReserveError) -> Self {
        rt_core::Error::from(error).into()
    }
}

impl From<rt_core::Error> for Error {
    #[cold]
    fn from(error: rt_core::Error) -> Self {
        use rt_core::Error::*;
        let code = match &error {
            NotReady => return hipErrorNotReady.into(),
            NoDevice(_) => hipErrorNoDevice,
            NoSuchDevice { .. } => hipErrorInvalidDevice,
            Setting(_) | SecondRuntime(_) | Topology(_) => hipErrorNotInitialized,
            OutOfMemory { .. } | OutOfHostMemory => hipErrorOutOfMemory,
            Driver(error) if error.errno == kfd::Errno::ENOMEM => hipErrorOutOfMemory,
            Driver(_) | NoThread => hipErrorOperatingSystem,
            Code(error) => match **error {
                code::Error::NoCodeForGpu { .. } | code::Error::Spirv { .. } => {
                    Abi::current().no_code_for_device
                }
                code::Error::OutOfMemory => hipErrorOutOfMemory,
                _ => hipErrorInvalidImage,
            },
            AlreadyPinned(_) => hipErrorHostMemoryAlreadyRegistered,
            NotFound { .. } => hipErrorNotFound,
            Unsupported(_) => hipErrorNotSupported,
            NoPeerAccess { .. } => hipErrorInvalidDevice,
            Abandoned => hipErrorLaunchFailure,
            Pitch { .. } => hipErrorInvalidPitchValue,
            Capturing => hipErrorStreamCaptureUnsupported,
            CapturingImplicitly => hipErrorStreamCaptureImplicit,
            Launch { problem, .. } => match problem {
                LaunchError::LaunchBounds { .. } => hipErrorLaunchFailure,
                LaunchError::Grid { .. } => hipErrorInvalidConfiguration,
                LaunchError::Scratch { .. }
                | LaunchError::ArgumentsTooLarge { .. }
                | LaunchError::ArgumentBytes { expected: 0, .. } => hipErrorLaunchOutOfResources,
                LaunchError::WrongDevice { .. } => hipErrorInvalidDevice,
                LaunchError::NoAtomics => hipErrorNotSupported,
                LaunchError::NotCooperative => hipErrorLaunchFailure,
                LaunchError::NotResident { .. } => hipErrorCooperativeLaunchTooLarge,
                _ => hipErrorInvalidValue,
            },
            Failed(failure) => match failure.cause {
                Cause::PageFault { .. } | Cause::MemoryViolation => hipErrorIllegalAddress,
                Cause::Ecc => hipErrorECCNotCorrectable,
                _ => hipErrorLaunchFailure,
            },
            _ => hipErrorInvalidValue,
        };
        code.because(error)
    }
}

/// `AMD_LOG_LEVEL`. Unset, each cause is printed once; at 0, never; above that, every time.
static LOG_LEVEL: LazyLock<Option<u64>> =
    LazyLock::new(|| crate::variables::number("AMD_LOG_LEVEL"));

/// A program that probes with bad calls should not flood its own output.
const MAX_CAUSES: usize = 50;

impl Error {
    pub(crate) const UNKNOWN: Self = Self { code: hipErrorUnknown, cause: None };

    /// A lack of memory keeps its own.
    pub(crate) fn with_code(self, code: hipError_t) -> Self {
        if self.code == hipErrorOutOfMemory { self } else { Self { code, ..self } }
    }

    /// For a code that is more likely an answer than a mistake: only `AMD_LOG_LEVEL` shows its cause.
    pub(crate) fn quiet(self) -> Self {
        if LOG_LEVEL.is_some() { self } else { self.code.into() }
    }

    /// Prints the cause, and makes the code the thread's last result.
    #[cold]
    #[inline(never)]
    pub(crate) fn deliver(self, function: &str) -> hipError_t {
        crate::thread::record(self.code);
        static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let Some(cause) = self.cause else { return self.code };
        match *LOG_LEVEL {
            Some(0) => {}
            Some(_) => report(format_args!("{function}: {cause}")),
            // A forked child may have been copied while another thread held the lock.
            None if crate::process::is_forked() => report(format_args!("{function}: {cause}")),
            None => {
                let mut printed = lock(&PRINTED);
                // A failed GPU is worth a line whatever came before it.
                let is_fatal = [hipErrorIllegalAddress, hipErrorLaunchFailure].contains(&self.code);
                if (printed.len() < MAX_CAUSES || is_fatal) && printed.insert(cause.to_string()) {
                    report(format_args!("{function}: {cause}"));
                    if printed.len() == MAX_CAUSES {
                        report("further errors are not shown; AMD_LOG_LEVEL=1 shows them all");
                    }
                }
            }
        }
        self.code
    }
}
