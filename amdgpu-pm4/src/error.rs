//! Why a packet could not be encoded or decoded.

/// A value that its field cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The value is too large, or is zero where the field stores one less than a count.
    #[error("{field} cannot hold {value:#x}")]
    OutOfRange {
        /// The field's name.
        field: &'static str,
        /// The value that was refused.
        value: u64,
    },
    /// The hardware would ignore the value's low bits.
    #[error("{field} must be a multiple of {alignment}, and {value:#x} is not")]
    Misaligned {
        /// The field's name.
        field: &'static str,
        /// The value that was refused.
        value: u64,
        /// What it must be a multiple of.
        alignment: u32,
    },
}

/// Words that are not a packet known to this crate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The packet goes on past the words given. Decode again with at least `needed`.
    #[error("the packet needs at least {needed} dwords")]
    Truncated {
        /// The packet's length in dwords, as far as the words given show it.
        needed: usize,
    },
    /// The type, opcode or vendor format is not known.
    #[error("unknown packet with header {header:#010x}")]
    Unknown {
        /// The packet's first dword.
        header: u32,
    },
    /// A PM4 header gives a length that its opcode cannot have.
    #[error("the packet with header {header:#010x} has the wrong length for its opcode")]
    WrongLength {
        /// The packet's first dword.
        header: u32,
    },
    /// A field holds a value that has no meaning.
    #[error("{field} has the reserved value {value:#x}")]
    Reserved {
        /// The field's name.
        field: &'static str,
        /// What it holds.
        value: u32,
    },
}
