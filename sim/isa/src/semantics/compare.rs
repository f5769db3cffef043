//! `v_cmp_*`.

use std::num::FpCategory;

use super::kernel::{LaneOp, lanes};
use super::values::Argument;
use crate::float::{F16, Float};

/// A bit for each outcome for which a predicate holds: unordered, less, equal and greater.
#[derive(Clone, Copy)]
pub struct Predicate(u32);

impl Predicate {
    pub fn named(name: &str) -> Option<Self> {
        let outcomes = match name {
            "f" => "",
            "lt" => "<",
            "eq" => "=",
            "le" => "<=",
            "gt" => ">",
            "lg" | "ne" => "<>",
            "ge" => ">=",
            "o" => "<=>",
            "u" => "?",
            "nge" => "<?",
            "nlg" => "=?",
            "ngt" => "<=?",
            "nle" => ">?",
            "neq" => "<>?",
            "nlt" => ">=?",
            "t" | "tru" => "<=>?",
            _ => return None,
        };
        let holds = "?<=>".chars().map(|outcome| u32::from(outcomes.contains(outcome)));
        Some(Self(holds.zip(0..).map(|(holds, bit)| holds << bit).sum()))
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let outcome = u32::from(a <= b) + 3 * u32::from(a >= b) - 2 * u32::from(a == b);
        self.0 >> outcome & 1 == 1
    }
}

/// The operation of `v_cmp_{name}`.
pub fn named(name: &str) -> Option<LaneOp> {
    fn compare<T: Argument + PartialOrd>(predicate: Predicate) -> LaneOp {
        lanes(move |a: T, b: T| predicate.holds(a, b))
    }
    let (predicate, operands) = name.split_once('_')?;
    if predicate == "class" {
        let op = match operands {
            "f16" => lanes(|a: F16, classes: u16| in_classes(a, classes.into())),
            "f32" => lanes(in_classes::<f32>),
            "f64" => lanes(in_classes::<f64>),
            _ => return None,
        };
        return Some(op.keeping_denormals());
    }
    let predicate = Predicate::named(predicate)?;
    Some(match operands {
        "u16" => compare::<u16>(predicate),
        "i16" => compare::<i16>(predicate),
        "u32" => compare::<u32>(predicate),
        "i32" => compare::<i32>(predicate),
        "u64" => compare::<u64>(predicate),
        "i64" => compare::<i64>(predicate),
        "f32" => compare::<f32>(predicate),
        "f64" => compare::<f64>(predicate),
        "f16" => lanes(move |a: F16, b: F16| predicate.holds(a.wide(), b.wide())),
        _ => return None,
    })
}

/// The classes are the two kinds of NaN, then from negative infinity up to positive.
#[inline(always)]
fn in_classes<T: Float>(value: T, classes: u32) -> bool {
    let from_zero = match value.category() {
        FpCategory::Nan => return classes >> u32::from(!value.signalling()) & 1 == 1,
        FpCategory::Zero => 0,
        FpCategory::Subnormal => 1,
        FpCategory::Normal => 2,
        FpCategory::Infinite => 3,
    };
    let class = if value.negative() { 5 - from_zero } else { 6 + from_zero };
    classes >> class & 1 == 1
}
