//! The scalar ALU.

use super::Core;
use crate::instruction::Scalar;
use crate::operand::{Operand, Type, sgpr};
use crate::semantics::{ScalarAction, ScalarInputs, SccEffect};

impl Core<'_, '_> {
    #[inline(always)]
    pub(super) fn scalar(&mut self, scalar: &Scalar) {
        let Scalar { op, dst, sources, .. } = *scalar;
        let is_wide = |of: Option<&Type>| of.is_some_and(|of| of.is_64_bit());
        let cut = |value: u64, wide: bool| if wide { value } else { value & 0xffff_ffff };
        let (wide_a, wide) = (is_wide(op.sources.first()), is_wide(op.result.as_ref()));
        let inputs = ScalarInputs {
            a: cut(self.read(sources[0]), wide_a),
            b: cut(self.read(sources[1]), is_wide(op.sources.get(1))),
            old: self.read(dst),
            scc: self.wave.scc,
            bits: if wide_a { 64 } else { 32 },
        };
        let ScalarInputs { a, b, .. } = inputs;
        match op.action {
            ScalarAction::Compute(compute, effect) => {
                let uncut = compute(inputs);
                let result = cut(uncut, wide);
                self.write(dst, result, wide);
                self.wave.scc = match effect {
                    SccEffect::Keep => inputs.scc,
                    SccEffect::NonZero => result != 0,
                    SccEffect::Carry => result != uncut,
                    SccEffect::Overflow => result as i32 as u64 != uncut,
                    SccEffect::TookFirst { on_tie } => result == a && (on_tie || a != b),
                };
            }
            ScalarAction::Compare { predicate, signed } => {
                let bias = u64::from(signed) << 31;
                self.wave.scc = predicate.holds(a ^ bias, b ^ bias);
            }
            ScalarAction::UpdateExec { compute, saves_old } => {
                let old = cut(self.wave.sgpr_pair(sgpr::EXEC), wide);
                let new = cut(compute(ScalarInputs { b: old, ..inputs }), wide);
                self.write(Operand::Sgpr(sgpr::EXEC), new, wide);
                self.write(dst, if saves_old { old } else { new }, wide);
                self.wave.scc = new != 0;
            }
            ScalarAction::MoveRelative { source: true } => {
                self.write(dst, self.read(sources[0].offset(self.m0())), wide);
            }
            ScalarAction::MoveRelative { source: false } => {
                self.write(dst.offset(self.m0()), a, wide)
            }
            ScalarAction::Control(_) => unreachable!("control instructions are steps of their own"),
        }
    }
}
