//! The vector ALU: gathers a pass's sources, calls its kernel, and writes the result under EXEC.

use super::pass::{Destination, Field, Indexing, Pass, Select, Source};
use super::{Core, read};
use crate::Dispatch;
use crate::float::{F16, Format, Rounding};
use crate::instruction::Rest;
use crate::lanes::{Row, vectorised};
use crate::operand::{Operand, Type, sgpr};
use crate::semantics::Kernel;
use crate::wave::{Wave, active_halves};
use crate::wiring::{Rows, Slot, Wiring};

/// A pass that needs no latch, as most are.
pub struct Direct {
    kernel: &'static Kernel,
    wiring: Wiring,
}

/// Where a pass's lane mask goes.
#[derive(Clone, Copy)]
pub struct MaskDestination {
    sgpr: Option<u8>,
    exec: bool,
}

impl Direct {
    pub fn new(pass: &Pass) -> Self {
        Self { kernel: pass.kernel, wiring: pass.wiring }
    }

    /// Returns the lane mask.
    #[inline(always)]
    pub fn run(&self, wave: &mut Wave, exec: u64) -> u64 {
        let mut mask = 0;
        if exec as u32 != 0 {
            mask = (self.kernel)(&self.wiring, wave, 0, exec as u32).into();
        }
        if exec >> 32 != 0 {
            mask |= u64::from((self.kernel)(&self.wiring, wave, 1, (exec >> 32) as u32)) << 32;
        }
        mask & exec
    }
}

impl MaskDestination {
    pub fn new(pass: &Pass) -> Self {
        let sgpr = if let Operand::Sgpr(index) = pass.mask_dst { Some(index) } else { None };
        Self { sgpr, exec: pass.writes_exec }
    }

    #[inline(always)]
    pub fn write(self, wave: &mut Wave, mask: u64) {
        if let Some(index) = self.sgpr {
            wave.set_mask(index, mask);
        }
        if self.exec {
            wave.set_mask(sgpr::EXEC, mask);
        }
    }
}

impl Core<'_, '_> {
    /// Runs one pass, or two that both read before either writes.
    pub(super) fn alu(&mut self, passes: &[Pass]) {
        match passes[0].indexing {
            Some(indexing) => self.run_passes(&self.indexed(passes, indexing)),
            None => self.run_passes(passes),
        }
    }

    #[cold]
    fn indexed(&self, passes: &[Pass], indexing: Indexing) -> Vec<Pass> {
        let (index, indexed) = match indexing {
            Indexing::Relative { source, dst } => {
                (self.m0(), u32::from(source) | u32::from(dst) << 3)
            }
            Indexing::ByMode => (self.m0() & 0xff, self.m0() >> 12),
        };
        let mut passes = passes.to_vec();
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
                source.operand = operand.unwrap_or(Operand::Vgpr(0));
            }
            dst.operand = moved(dst.operand, 3, 1 + u8::from(dst.wide)).unwrap_or(Operand::Null);
        }
        passes
    }

    #[inline(never)]
    fn run_passes(&mut self, passes: &[Pass]) {
        vectorised(
            #[inline(always)]
            || {
                let first = &passes[0];
                let active = match &first.permutation {
                    _ if first.uniform => 1,
                    Some(permutation) => self.permute(permutation, &first.sources[0]),
                    None => self.wave.exec(),
                };
                let mut mask = 0;
                for (half, lanes) in active_halves(active) {
                    for pass in passes {
                        mask |= u64::from(self.compute(pass, half, lanes) & lanes) << (32 * half);
                    }
                    for pass in passes.iter().filter(|pass| pass.defers) {
                        let result = *self.wave.vgprs.latch(half, pass.wiring.output.slot);
                        commit(&pass.dst, result, self.wave, half, lanes);
                    }
                }
                match first.mask_dst {
                    _ if !first.op.writes_mask => {}
                    Operand::Null if first.uniform => self.wave.scc = mask != 0,
                    _ => MaskDestination::new(first).write(self.wave, mask),
                }
            },
        );
    }

    #[inline(always)]
    fn compute(&mut self, pass: &Pass, half: usize, active: u32) -> u32 {
        for (position, source) in pass.sources.iter().enumerate() {
            if source.latched {
                let mut rows = match (&pass.permutation, source.operand) {
                    (Some(_), Operand::Vgpr(_)) if position == 0 => self.latches.permuted[half],
                    _ => fetch(source, half, self.wave, self.dispatch),
                };
                modify(source, &mut rows);
                *self.wave.vgprs.latch(half, Slot::source(position)) = rows;
            }
        }
        let lanes = if pass.defers { u32::MAX } else { active };
        let mask = (pass.kernel)(&pass.wiring, self.wave, half, lanes);
        if pass.finishes {
            finish(pass, self.wave, half);
        }
        mask
    }
}

#[inline(always)]
fn fetch(source: &Source, half: usize, wave: &Wave, dispatch: &Dispatch) -> Rows {
    if let Operand::Vgpr(register) = source.operand {
        let high = register + u16::from(source.of.is_64_bit());
        return [*wave.vgprs.row(half, register), *wave.vgprs.row(half, high)];
    }
    let skipped = if source.of == Type::Mask { 32 * half } else { 0 };
    let value = read(wave, dispatch, source.operand) >> skipped;
    [Row::splat(value as u32), Row::splat((value >> 32) as u32)]
}

#[inline(always)]
fn modify(source: &Source, rows: &mut Rows) {
    match source.select {
        Select::Whole => {}
        Select::Field { field: Field { shift, bits }, signed: true } => {
            rows[0].update(|_, v| ((v << (32 - bits - shift)) as i32 >> (32 - bits)) as u32);
        }
        Select::Field { field, signed: false } => {
            rows[0].update(|_, v| (v & field.mask()) >> field.shift)
        }
        Select::Widen(shift) => rows[0].update(|_, v| F16((v >> shift) as u16).to_f32().to_bits()),
        Select::Halves([low, high]) => rows[0].update(|_, v| v >> low & 0xffff | v >> high << 16),
    }
    if source.clear | source.flip != 0 {
        rows[usize::from(source.of.is_64_bit())].update(|_, v| v & !source.clear ^ source.flip);
    }
    if let (true, Some(format)) = (source.flushes, source.of.float_format()) {
        flush_denormals(rows, format);
    }
}

#[inline(always)]
fn flush_denormals([low, high]: &mut Rows, format: Format) {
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
#[inline(always)]
fn finish(pass: &Pass, wave: &mut Wave, half: usize) {
    let Some(format) = pass.op.result.and_then(Type::float_format) else { return };
    let (mode, slot) = (wave.mode, pass.wiring.output.slot);
    let mut rows = *wave.vgprs.latch(half, slot);
    let rounding = mode.rounding(format);
    if let (Some(terms), true) = (&pass.op.terms, rounding != Rounding::NearestEven) {
        update_floats(&mut rows, format, &|lane, _| {
            format.fused(terms(&pass.wiring, wave, half, lane), 0, rounding)
        });
    }
    if let Some((factor, clamp)) = pass.scaling {
        let factor = if mode.allows_omod(format) { factor } else { 1.0 };
        update_floats(&mut rows, format, &|_, value| match value * f64::from(factor) {
            scaled if !clamp => scaled,
            scaled if scaled > 0.0 => scaled.min(1.0),
            _ => 0.0,
        });
    }
    if pass.op.obeys_denormal_mode && mode.flushes_outputs(format) {
        flush_denormals(&mut rows, format);
    }
    *wave.vgprs.latch(half, slot) = rows;
}

#[inline(never)]
fn update_floats([low, high]: &mut Rows, format: Format, new: &dyn Fn(usize, f64) -> f64) {
    for (lane, (low, high)) in low.iter_mut().zip(&mut high.0).enumerate() {
        let old = format.decode(u64::from(*high) << 32 | u64::from(*low));
        let bits = format.encode(new(lane, old));
        (*low, *high) = (bits as u32, (bits >> 32) as u32);
    }
}

#[inline(always)]
fn commit(dst: &Destination, [mut low, high]: Rows, wave: &mut Wave, half: usize, active: u32) {
    match dst.operand {
        Operand::Vgpr(register) if dst.field == Field::WHOLE => {
            wave.vgprs.row_mut(half, register).merge(&low, active, u32::MAX);
            if dst.wide {
                wave.vgprs.row_mut(half, register + 1).merge(&high, active, u32::MAX);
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
            wave.vgprs.row_mut(half, register).merge(&low, active, dst.written());
        }
        Operand::Sgpr(index) => wave.set_sgpr(index, low[0]),
        _ => {}
    }
}
