//! Failures of the driver or the host.

use crate::Errno;

/// A call to the driver or the host that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{operation} failed: {errno}")]
pub struct Error {
    /// The ioctl's upstream name, or what the host was asked to do.
    pub operation: &'static str,
    /// The reason.
    pub errno: Errno,
}

/// The result of a call to the driver or the host.
pub type Result<T> = core::result::Result<T, Error>;

impl Error {
    pub(crate) fn during(operation: &'static str) -> impl Fn(Errno) -> Self {
        move |errno| Self { operation, errno }
    }
}
