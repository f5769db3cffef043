//! The comparisons that PM4 and SDMA waits make.

/// How a masked word in memory is compared, unsigned, with a reference.
///
/// The values are those of `MEC_WAIT_REG_MEM_function_enum` in kfdtest's `pm4_pkt_struct_ci.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Compare {
    Always,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

impl Compare {
    pub(crate) const ALL: &[Self] = &[
        Self::Always,
        Self::Less,
        Self::LessOrEqual,
        Self::Equal,
        Self::NotEqual,
        Self::GreaterOrEqual,
        Self::Greater,
    ];

    /// Whether a wait for `reference` ends on seeing `value`.
    pub const fn holds(self, value: u32, reference: u32) -> bool {
        match self {
            Self::Always => true,
            Self::Less => value < reference,
            Self::LessOrEqual => value <= reference,
            Self::Equal => value == reference,
            Self::NotEqual => value != reference,
            Self::GreaterOrEqual => value >= reference,
            Self::Greater => value > reference,
        }
    }
}
