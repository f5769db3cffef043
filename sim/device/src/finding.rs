//! What the simulator has to say against a client.

use crate::ConfigError;
use std::{fmt, str::FromStr};

macro_rules! rules {
    ($($rule:ident)*) => {
        /// A rule of `docs/driver-contract.md`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs)]
        pub enum Rule { $($rule),* }

        impl Rule {
            /// Every rule, whether or not a device can observe its breach.
            pub const ALL: &[Self] = &[$(Self::$rule),*];
        }
    };
}

rules! {
    K1 K2 K3 K4 K5 K6 K7 K8 K9 K10 K11 K12 K13 K14 K15
    Q1 Q2 Q3 Q4 Q5 Q6 Q7 Q8 Q9 Q10 Q11 Q12 Q13 Q14 Q15 Q16 Q17 Q18 Q19 Q20 Q21 Q22 Q23
    M1 M2 M3 M4 M5 M6 M7 M8 M9 M10 M11 M12 M13 M14
    S1 S2 S3 S4 S5 S6 S7
    C1 C2 C3 C4 C5 C6 C7 C8
    H1 H2 H3 H4 H5 H6 H7 H8
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Rule {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let rule = Self::ALL.iter().find(|r| r.to_string().eq_ignore_ascii_case(text.trim()));
        rule.copied().ok_or_else(|| ConfigError::Rule(text.into()))
    }
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// The kernel or firmware enforces this rule, and the client got the real error or fault.
    Refused(Rule),
    /// Hardware may let this pass, or may hang or corrupt memory. The simulator carried on.
    Imprudent(Rule),
    /// A kernel faulted or trapped. That is the program's own affair, and the driver told it.
    KernelFault,
    /// The client needs an ioctl, packet or instruction that the simulator lacks.
    Unsupported,
}

/// A broken rule, a faulting kernel or a gap in the simulator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What kind it is.
    pub verdict: Verdict,
    /// The ioctl, or the queue, packet and kernel; and what is wrong.
    pub message: String,
    /// Whether [`Config::waivers`](crate::Config::waivers) lists the rule.
    pub waived: bool,
}

impl Finding {
    /// The rule that was broken.
    pub fn rule(&self) -> Option<Rule> {
        match self.verdict {
            Verdict::Refused(rule) | Verdict::Imprudent(rule) => Some(rule),
            Verdict::KernelFault | Verdict::Unsupported => None,
        }
    }

    /// Whether this fails the run or test.
    pub fn fails(&self) -> bool {
        !self.waived && self.verdict != Verdict::KernelFault
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule() {
            Some(rule) if self.waived => write!(f, "rule {rule} broken (waived)"),
            Some(rule) => write!(f, "rule {rule} broken"),
            None if self.verdict == Verdict::KernelFault => f.write_str("kernel fault"),
            None => f.write_str("not simulated"),
        }?;
        write!(f, ": {}", self.message)
    }
}
