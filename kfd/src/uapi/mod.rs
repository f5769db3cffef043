//! What amdkfd and amdgpu exchange with user space, as in Linux 6.12 on x86-64.
//!
//! Fields and constants keep their upstream names. Each ioctl has an argument type of its own,
//! which knows its request number:
//!
//! ```
//! use kfd::uapi::{GetVersionArgs, Ioctl};
//!
//! assert_eq!(GetVersionArgs::REQUEST, 0x8008_4b01);
//! ```

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

#[macro_use]
mod declare;

mod amdgpu;
mod drm;
mod event;
mod memory;
mod process;
mod queue;
mod sysfs;

pub use {amdgpu::*, drm::*, event::*, memory::*, process::*, queue::*, sysfs::*};

/// The argument of one ioctl.
pub trait Ioctl: FromBytes + IntoBytes + Immutable + KnownLayout + Copy {
    /// The upstream name of the request.
    const NAME: &'static str;
    /// The request's number among those of its driver. It stays the same when the argument grows,
    /// so drivers dispatch on it.
    const NUMBER: u8;
    /// The whole request, as `ioctl` takes it.
    const REQUEST: u32;
}

/// The parts of an ioctl request (linux: include/uapi/asm-generic/ioctl.h).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub u32);

impl Request {
    /// The [`kind`](Self::kind) of amdkfd's requests.
    pub const KFD: u8 = b'K';
    /// The [`kind`](Self::kind) of DRM's and amdgpu's requests.
    pub const DRM: u8 = b'd';

    const W: u32 = 1 << 30;
    const R: u32 = 1 << 31;
    const WR: u32 = Self::W | Self::R;

    const fn new(direction: u32, kind: u8, number: u8, size: usize) -> Self {
        Self(direction | (size as u32) << 16 | (kind as u32) << 8 | number as u32)
    }

    /// The request's number among those of its driver.
    pub const fn number(self) -> u8 {
        self.0 as u8
    }

    /// Which driver the request is for.
    pub const fn kind(self) -> u8 {
        (self.0 >> 8) as u8
    }

    /// The size of the argument, in bytes.
    pub const fn size(self) -> usize {
        (self.0 >> 16 & 0x3fff) as usize
    }

    /// Whether the driver reads the argument.
    pub const fn copies_in(self) -> bool {
        self.0 & Self::W != 0
    }

    /// Whether the driver writes the argument back.
    pub const fn copies_out(self) -> bool {
        self.0 & Self::R != 0
    }
}

/// Pairs of a C expression and the value that these declarations give it, for checking them
/// against the kernel's headers.
#[doc(hidden)]
pub const C_FACTS: &[&[(&str, u64)]] = &[
    amdgpu::FACTS,
    drm::FACTS,
    event::FACTS,
    memory::FACTS,
    process::FACTS,
    queue::FACTS,
    sysfs::FACTS,
];
