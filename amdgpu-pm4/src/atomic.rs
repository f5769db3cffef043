//! The atomic operations that PM4 and SDMA packets can ask L2 for.

/// A `TC_OP` of `vega10_enum.h` in Linux's amdgpu, which later families call `GL2_OP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AtomicOp(pub u8);

#[allow(missing_docs)]
impl AtomicOp {
    pub const SWAP_32: Self = Self(0x07);
    pub const COMPARE_SWAP_32: Self = Self(0x08);
    pub const ADD_32: Self = Self(0x0F);
    pub const SWAP_64: Self = Self(0x27);
    pub const COMPARE_SWAP_64: Self = Self(0x28);
    pub const ADD_64: Self = Self(0x2F);

    /// The size of the word that is changed: 4 or 8.
    pub const fn bytes(self) -> u32 {
        if self.0 & 0x20 == 0 { 4 } else { 8 }
    }

    /// Each operation has a twin that returns nothing. This gives the one that the constants name.
    pub const fn returning(self) -> Self {
        Self(self.0 & !0x40)
    }
}
