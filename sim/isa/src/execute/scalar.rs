//! The scalar ALU.

use super::Core;
use crate::instruction::Scalar;
use crate::operand::{Operand, Type, sgpr};
use crate::semantics::{ScalarAction, ScalarInputs, SccEffect};
use crate::wave::Wave;
use crate::wiring::Uniform;

/// A scalar instruction whose sources are SGPRs or constants.
pub struct Arithmetic {
    action: ScalarAction,
    sources: [Uniform; 2],
    /// The width of the first source.
    bits: u32,
    /// The bits that the result has.
    width: u64,
    /// The destination's SGPR, and the bits of the pair there that are written.
    dst: u8,
    written: u64,
}

impl Arithmetic {
    /// `None` if an operand is known only once the instruction runs.
    pub fn new(scalar: &Scalar) -> Option<Self> {
        let is_relative = matches!(scalar.op.action, ScalarAction::MoveRelative { .. });
        if is_relative { None } else { Self::resolved(scalar) }
    }

    fn resolved(&Scalar { op, dst, sources, .. }: &Scalar) -> Option<Self> {
        let is_wide = |of: Option<&Type>| of.is_some_and(|of| of.is_64_bit());
        let source = |index: usize| Uniform::of(sources[index], is_wide(op.sources.get(index)));
        let width = if is_wide(op.result.as_ref()) { u64::MAX } else { u32::MAX.into() };
        let (dst, written) = if let Operand::Sgpr(index) = dst { (index, width) } else { (0, 0) };
        let bits = if is_wide(op.sources.first()) { 64 } else { 32 };
        Some(Self {
            action: op.action,
            sources: [source(0)?, source(1)?],
            bits,
            width,
            dst,
            written,
        })
    }

    #[inline(always)]
    pub fn run(&self, wave: &mut Wave) {
        let (a, b) = (self.sources[0].value(wave), self.sources[1].value(wave));
        let old = wave.sgpr_pair(self.dst);
        let inputs = ScalarInputs { a, b, old, scc: wave.scc, bits: self.bits };
        match self.action {
            ScalarAction::Compute(compute, effect) => {
                let uncut = compute(inputs);
                let result = uncut & self.width;
                self.write(wave, result);
                wave.scc = match effect {
                    SccEffect::Keep => inputs.scc,
                    SccEffect::NonZero => result != 0,
                    SccEffect::Carry => result != uncut,
                    SccEffect::Overflow => result as i32 as u64 != uncut,
                    SccEffect::TookFirst { on_tie } => result == a && (on_tie || a != b),
                };
            }
            ScalarAction::Compare { predicate, signed } => {
                let bias = u64::from(signed) << 31;
                wave.scc = predicate.holds(a ^ bias, b ^ bias);
            }
            ScalarAction::UpdateExec { compute, saves_old } => {
                let pair = wave.sgpr_pair(sgpr::EXEC);
                let old = pair & self.width;
                let new = compute(ScalarInputs { b: old, ..inputs }) & self.width;
                wave.set_sgpr_pair(sgpr::EXEC, pair & !self.width | new);
                self.write(wave, if saves_old { old } else { new });
                wave.scc = new != 0;
            }
            ScalarAction::MoveRelative { .. } => self.write(wave, a),
            ScalarAction::Control(_) => unreachable!("control instructions are steps of their own"),
        }
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, value: u64) {
        let kept = wave.sgpr_pair(self.dst) & !self.written;
        wave.set_sgpr_pair(self.dst, kept | value & self.written);
    }
}

impl Core<'_, '_> {
    /// An instruction that [`Arithmetic::new`] turned down.
    #[inline(never)]
    pub(super) fn scalar(&mut self, scalar: &Scalar) {
        let Scalar { mut dst, mut sources, .. } = *scalar;
        match scalar.op.action {
            ScalarAction::MoveRelative { source: true } => {
                sources[0] = sources[0].offset(self.m0())
            }
            ScalarAction::MoveRelative { source: false } => dst = dst.offset(self.m0()),
            _ => {}
        }
        let sources = sources.map(|source| Operand::Constant(self.read(source)));
        let arithmetic = Arithmetic::resolved(&Scalar { dst, sources, ..*scalar });
        arithmetic.expect("its sources are constants").run(self.wave);
    }
}
