//! Addresses in a GPU's virtual address space.

use core::{fmt, ops};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// An address as a GPU sees it. The CPU may have nothing mapped there.
///
/// `+` and `-` treat overflow as integers do. Use [`checked_add`](Self::checked_add) on input.
#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct GpuAddress(u64);

impl GpuAddress {
    /// Address zero, which packets use for "none".
    pub const NULL: Self = Self(0);

    /// The address with this number.
    pub const fn new(address: u64) -> Self {
        Self(address)
    }

    /// Joins the two words in which packets carry an address.
    pub const fn from_words(low: u32, high: u32) -> Self {
        Self(crate::field::join(low, high))
    }

    /// The address as a number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// Bits 0 to 31.
    pub const fn low(self) -> u32 {
        self.0 as u32
    }

    /// Bits 32 to 63.
    pub const fn high(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Whether this is [`NULL`](Self::NULL).
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Whether the address is a multiple of `alignment`.
    pub const fn is_aligned(self, alignment: u64) -> bool {
        self.0.is_multiple_of(alignment)
    }

    /// The address `bytes` further on, unless that overflows.
    pub const fn checked_add(self, bytes: u64) -> Option<Self> {
        match self.0.checked_add(bytes) {
            Some(address) => Some(Self(address)),
            None => None,
        }
    }

    /// The address `bytes` away in either direction, wrapping as the hardware does.
    pub const fn wrapping_offset(self, bytes: i64) -> Self {
        Self(self.0.wrapping_add_signed(bytes))
    }

    /// How far past `base` this address lies, unless it is below `base`.
    pub const fn offset_from(self, base: Self) -> Option<u64> {
        self.0.checked_sub(base.0)
    }
}

impl ops::Add<u64> for GpuAddress {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

impl ops::AddAssign<u64> for GpuAddress {
    #[inline]
    fn add_assign(&mut self, bytes: u64) {
        self.0 += bytes;
    }
}

impl ops::Sub for GpuAddress {
    type Output = u64;

    #[inline]
    fn sub(self, base: Self) -> u64 {
        self.0 - base.0
    }
}

impl fmt::Display for GpuAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for GpuAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
