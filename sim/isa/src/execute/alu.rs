//! The vector ALU: gathers a pass's sources, calls its kernel, and writes the result under EXEC.

use super::pass::{Destination, Field, Pass, Route, Select, Source};
use super::{Core, Latches, read};
use crate::Dispatch;
use crate::float::{Format, Rounding};
use crate::instruction::Rest;
use crate::lanes::{LANES, Row, vectorised, vectorised_into};
use crate::operand::{Operand, Type, sgpr};
use crate::semantics::{Inputs, Outputs};
use crate::wave::{Mode, Wave, active_halves};

static ZEROS: Row = Row([0; LANES]);

impl Core<'_, '_> {
    #[inline(always)]
    pub(super) fn alu<const N: usize>(&mut self, passes: &[Pass; N]) {
        if passes[0].relative.is_some() || self.wave.mode.0 & Mode::INDEXES_VGPRS != 0 {
            return self.indexed_alu(passes);
        }
        self.run_passes(passes);
    }

    /// `v_movrel`, or any instruction under gfx9's `s_set_gpr_idx_on`.
    #[cold]
    fn indexed_alu<const N: usize>(&mut self, passes: &[Pass; N]) {
        let (index, indexed) = match passes[0].relative {
            Some((source, dst)) => (self.m0(), u32::from(source) | u32::from(dst) << 3),
            None => (self.m0() & 0xff, self.m0() >> 12),
        };
        let mut passes = passes.clone();
        // Out of range, hardware reads v0 and writes nothing.
        let moved = |operand, position: usize, dwords| match operand {
            Operand::Vgpr(register) if indexed >> position & 1 == 1 => {
                let register = register + index.min(1024) as u16;
                self.wave.vgprs.has_range(register, dwords).then_some(Operand::Vgpr(register))
            }
            _ => Some(operand),
        };
        for Pass { sources, dst, .. } in &mut passes {
            for (position, source) in sources.iter_mut().enumerate() {
                let operand = moved(source.operand, position, source.of.dwords());
                (source.operand, source.route) =
                    (operand.unwrap_or(Operand::Vgpr(0)), Route::Latched);
            }
            dst.operand = moved(dst.operand, 3, 1 + u8::from(dst.wide)).unwrap_or(Operand::Null);
        }
        self.run_passes(&passes);
    }

    #[inline(always)]
    fn run_passes<const N: usize>(&mut self, passes: &[Pass; N]) {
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
    let unusual_mode = pass.obeys_mode && !wave.mode.is_plain();
    let flushes = unusual_mode && pass.op.obeys_denormal_mode;
    let mut inputs: Inputs = [[&ZEROS; 2]; 4];
    let mut permuted = pass.dpp.is_some().then_some(&permuted[half]);
    for ((source, latch), input) in pass.sources.iter().zip(sources).zip(&mut inputs) {
        *input = match &source.route {
            Route::Registers([low, high]) if !flushes => {
                [wave.vgprs.row(half, *low), wave.vgprs.row(half, *high)]
            }
            Route::Constant(rows) if !flushes => [&rows[0], &rows[1]],
            _ => {
                vectorised_into(
                    latch,
                    #[inline(always)]
                    |latch| {
                        fetch(source, half, permuted, wave, dispatch, latch);
                        modify(source, latch, flushes.then_some(wave.mode));
                    },
                );
                [&latch[0], &latch[1]]
            }
        };
        permuted = None;
    }
    (pass.kernel)(&inputs, outputs);
    if unusual_mode || pass.scaling.is_some() {
        finish(pass, &inputs, outputs, wave.mode);
    }
}

#[inline(always)]
fn fetch(
    source: &Source,
    half: usize,
    permuted: Option<&[Row; 2]>,
    wave: &Wave,
    dispatch: &Dispatch,
    latch: &mut [Row; 2],
) {
    match (permuted, source.operand) {
        (Some(rows), _) => *latch = *rows,
        (_, Operand::Vgpr(register)) => {
            latch[0] = *wave.vgprs.row(half, register);
            if source.of.is_64_bit() {
                latch[1] = *wave.vgprs.row(half, register + 1);
            }
        }
        (_, operand) => {
            let value = match source.of {
                Type::Mask => read(wave, dispatch, operand) >> (32 * half),
                Type::LaneId => 32 * half as u64,
                _ => read(wave, dispatch, operand),
            };
            *latch = [Row::splat(value as u32), Row::splat((value >> 32) as u32)];
        }
    }
}

#[inline(always)]
fn modify(source: &Source, rows: &mut [Row; 2], mode: Option<Mode>) {
    match source.select {
        Select::Whole => {}
        Select::Field { field: Field { shift, bits }, signed: true } => {
            rows[0].update(|_, v| ((v << (32 - bits - shift)) as i32 >> (32 - bits)) as u32);
        }
        Select::Field { field, signed: false } => {
            rows[0].update(|_, v| (v & field.mask()) >> field.shift)
        }
        Select::Widen(shift) => {
            rows[0].update(|_, v| (Format::F16.decode((v >> shift).into()) as f32).to_bits());
        }
        Select::Halves([low, high]) => rows[0].update(|_, v| v >> low & 0xffff | v >> high << 16),
    }
    if source.clear | source.flip != 0 {
        rows[usize::from(source.of.is_64_bit())].update(|_, v| v & !source.clear ^ source.flip);
    }
    if let (Some(mode), Some(format)) = (mode, source.of.float_format())
        && mode.flushes_inputs(format)
    {
        flush_denormals(rows, format);
    }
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
        let factor = if mode.allows_omod(format) { factor } else { 1.0 };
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
