//! The vector ALU: gathers a pass's sources, calls its kernel, and writes the result under EXEC.

use super::pass::{Destination, Field, Pass, Select, Source};
use super::{Core, Latches, read};
use crate::Dispatch;
use crate::float::{Format, Rounding};
use crate::instruction::Rest;
use crate::lanes::{LANES, Row, vectorised};
use crate::operand::{Operand, Type, sgpr};
use crate::semantics::{Inputs, Outputs};
use crate::wave::{Mode, Wave, active_halves};

static ZEROS: Row = Row([0; LANES]);

impl Core<'_, '_> {
    #[inline(always)]
    pub(super) fn alu(&mut self, passes: &[Pass]) {
        if passes[0].relative.is_some() || self.wave.mode.0 & Mode::INDEXES_VGPRS != 0 {
            return self.indexed_alu(passes);
        }
        self.run_passes(passes);
    }

    /// `v_movrel`, or any instruction under gfx9's `s_set_gpr_idx_on`.
    #[cold]
    fn indexed_alu(&mut self, passes: &[Pass]) {
        let (index, indexed) = match passes[0].relative {
            Some((source, dst)) => (self.m0(), u32::from(source) | u32::from(dst) << 3),
            None => (self.m0() & 0xff, self.m0() >> 12),
        };
        let mut passes = passes.to_vec();
        for Pass { sources: [a, b, c, _], dst, .. } in &mut passes {
            let sources = [a, b, c].map(|source| (&mut source.operand, source.of.dwords()));
            let operands = sources.into_iter().chain([(&mut dst.operand, 1 + u8::from(dst.wide))]);
            for (position, (operand, dwords)) in operands.enumerate() {
                if let (Operand::Vgpr(register), 1) = (operand, indexed >> position & 1) {
                    *register += index.min(1024) as u16;
                    if !self.wave.vgprs.has_range(*register, dwords) {
                        // Out of range, hardware reads v0 and writes nothing.
                        if position == 3 {
                            return;
                        }
                        *register = 0;
                    }
                }
            }
        }
        self.run_passes(&passes);
    }

    #[inline(always)]
    fn run_passes(&mut self, passes: &[Pass]) {
        let first = &passes[0];
        let active = match first.dpp {
            _ if first.uniform => 1,
            Some(dpp) => self.permute(dpp, &first.sources[0]),
            None => self.wave.exec(),
        };
        let mut mask = 0;
        for (half, lanes) in active_halves(active) {
            for (slot, pass) in passes.iter().enumerate() {
                compute(pass, half, self.wave, self.dispatch, self.latches, slot);
            }
            for (pass, outputs) in passes.iter().zip(&mut self.latches.outputs) {
                commit(&pass.dst, outputs, self.wave, half, lanes);
            }
            mask |= u64::from(self.latches.outputs[0].mask & lanes) << (32 * half);
        }
        if first.op.writes_mask {
            match first.mask_dst {
                Operand::Sgpr(index) => self.wave.set_mask(index, mask),
                _ if first.uniform => self.wave.scc = mask != 0,
                _ => {}
            }
            if first.writes_exec {
                self.wave.set_mask(sgpr::EXEC, mask);
            }
        }
    }
}

#[inline(always)]
fn compute(
    pass: &Pass,
    half: usize,
    wave: &Wave,
    dispatch: &Dispatch,
    latches: &mut Latches,
    slot: usize,
) {
    let Latches { sources, permuted, outputs, .. } = latches;
    let outputs = &mut outputs[slot];
    let unusual_mode = !wave.mode.is_plain();
    let flushes = unusual_mode && pass.op.obeys_denormal_mode;
    let mut inputs: Inputs = [[&ZEROS; 2]; 4];
    let used = &pass.sources[..pass.op.sources.len()];
    for (i, (source, latch)) in used.iter().zip(sources).enumerate() {
        let wide = source.of.is_64_bit();
        let flush =
            flushes && source.of.float_format().is_some_and(|f| wave.mode.flushes_inputs(f));
        let modified = flush || !source.unmodified;
        if let Operand::Vgpr(register) = source.operand {
            let rows = match pass.dpp {
                Some(_) if i == 0 => permuted[half].each_ref(),
                _ => [register, register + u16::from(wide)].map(|r| wave.vgprs.row(half, r)),
            };
            if !modified {
                inputs[i] = rows;
                continue;
            }
            *latch = rows.map(|row| *row);
        } else {
            let value = match source.of {
                Type::Mask => read(wave, dispatch, source.operand) >> (32 * half),
                Type::LaneId => 32 * half as u64,
                _ => read(wave, dispatch, source.operand),
            };
            latch[0] = Row::splat(value as u32);
            if wide {
                latch[1] = Row::splat((value >> 32) as u32);
            }
        }
        if modified {
            modify(source, latch, flush);
        }
        inputs[i] = latch.each_ref();
    }
    (pass.kernel)(&inputs, outputs);
    if unusual_mode || pass.scaling.is_some() {
        finish(pass, &inputs, outputs, wave.mode);
    }
}

#[inline(never)]
fn modify(source: &Source, rows: &mut [Row; 2], flush: bool) {
    vectorised(
        #[inline(always)]
        || {
            match source.select {
                Select::Whole => {}
                Select::Field { field: Field { shift, bits }, signed: true } => {
                    rows[0]
                        .update(|_, v| ((v << (32 - bits - shift)) as i32 >> (32 - bits)) as u32);
                }
                Select::Field { field, signed: false } => {
                    rows[0].update(|_, v| (v & field.mask()) >> field.shift);
                }
                Select::Widen(shift) => {
                    rows[0]
                        .update(|_, v| (Format::F16.decode((v >> shift).into()) as f32).to_bits());
                }
                Select::Halves([low, high]) => {
                    rows[0].update(|_, v| v >> low & 0xffff | v >> high << 16);
                }
            }
            let top = usize::from(source.of.is_64_bit());
            rows[top].update(|_, v| v & !source.clear ^ source.flip);
            if let (true, Some(format)) = (flush, source.of.float_format()) {
                flush_denormals(rows, format);
            }
        },
    );
}

#[inline(always)]
fn flush_denormals([low, high]: &mut [Row; 2], format: Format) {
    let top_dword = |mask: u64| (mask >> if format.width() == 64 { 32 } else { 0 }) as u32;
    let (exponent, sign) = (top_dword(format.exponent_mask()), top_dword(format.sign_bit()));
    let flush = |_, top: u32| if top & exponent == 0 { top & sign } else { top };
    if format.width() == 64 {
        low.update(|lane, v| if high[lane] & exponent == 0 { 0 } else { v });
        high.update(flush);
    } else {
        low.update(flush);
    }
}

/// Applies the rounding mode, the output modifiers and the denormal mode to a float result.
#[inline(never)]
fn finish(pass: &Pass, inputs: &Inputs, outputs: &mut Outputs, mode: Mode) {
    let Some(format) = pass.op.result.and_then(Type::float_format) else { return };
    let rows = &mut outputs.rows;
    let mut update = |new: &dyn Fn(usize, f64) -> f64| {
        let [low, high] = &mut *rows;
        for (lane, (low, high)) in low.iter_mut().zip(&mut high.0).enumerate() {
            let bits =
                format.encode(new(lane, format.decode(u64::from(*high) << 32 | u64::from(*low))));
            (*low, *high) = (bits as u32, (bits >> 32) as u32);
        }
    };
    let rounding = mode.rounding(format);
    if let (Some(terms), true) = (&pass.op.terms, rounding != Rounding::NearestEven) {
        update(&|lane, _| format.fused(terms(inputs, lane), 0, rounding));
    }
    if let Some((factor, clamp)) = pass.scaling {
        update(&|_, value| match value * f64::from(factor) {
            scaled if !clamp => scaled,
            scaled if scaled > 0.0 => scaled.min(1.0),
            _ => 0.0,
        });
    }
    if pass.op.obeys_denormal_mode && mode.flushes_outputs(format) {
        vectorised(
            #[inline(always)]
            || flush_denormals(rows, format),
        );
    }
}

#[inline(always)]
fn commit(dst: &Destination, outputs: &mut Outputs, wave: &mut Wave, half: usize, active: u32) {
    let [low, high] = &mut outputs.rows;
    match dst.operand {
        Operand::Vgpr(register) if dst.field == Field::WHOLE => {
            wave.vgprs.row_mut(half, register).merge(low, active, u32::MAX);
            if dst.wide {
                wave.vgprs.row_mut(half, register + 1).merge(high, active, u32::MAX);
            }
        }
        Operand::Vgpr(register) => {
            let Field { shift, bits } = dst.field;
            match dst.rest {
                Rest::SignExtend => {
                    low.update(|_, v| (((v << (32 - bits)) as i32 >> (32 - bits)) << shift) as u32);
                }
                _ => low.update(|_, v| v << shift & dst.field.mask()),
            }
            let written = if dst.rest == Rest::Preserve { dst.field.mask() } else { u32::MAX };
            wave.vgprs.row_mut(half, register).merge(low, active, written);
        }
        Operand::Sgpr(index) => wave.set_sgpr(index, low[0]),
        _ => {}
    }
}
