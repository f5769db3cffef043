//! Between a texel's bytes and the values that a shader sees.

use amdgpu_pm4::image::{Border, Format, Number, Select, Swizzle};

use crate::float::Format as Float;
use crate::lanes::Row;

/// Four floats or four integers for each lane, as the format has it. Also texels' bytes, as dwords.
pub type Texels = [Row; 4];

#[derive(Clone, Copy)]
pub struct Codec {
    pub format: Format,
    pub swizzle: Swizzle,
}

impl Codec {
    pub fn is_integer(self) -> bool {
        matches!(self.format.number(), Number::Uint | Number::Sint)
    }

    fn one(self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    /// The greatest unsigned and signed values of a channel.
    fn maxima(self) -> (u32, i32) {
        let unsigned = u32::MAX >> (32 - self.format.bits());
        (unsigned, (unsigned >> 1) as i32)
    }

    /// Turns bytes into the channels' values, in memory's order.
    pub fn unpack(self, texels: &mut Texels) {
        let (bits, (max, signed_max)) = (self.format.bits(), self.maxima());
        let signed = |raw: u32| (raw << (32 - bits)) as i32 >> (32 - bits);
        // Last first, so that no dword is overwritten before it is read.
        for index in (0..4).rev() {
            if index >= self.format.channels() {
                texels[index as usize] = Row::splat(if index == 3 { self.one() } else { 0 });
                continue;
            }
            let mut row = texels[(index * bits / 32) as usize];
            row.update(|_, dword| dword >> (index * bits % 32) & max);
            match self.format.number() {
                Number::Uint => {}
                Number::Sint => row.update(|_, raw| signed(raw) as u32),
                Number::Float if bits == 32 => {}
                Number::Float => to_floats(&mut row, |raw| Float::F16.decode(raw.into()) as f32),
                Number::Srgb if index < 3 => {
                    to_floats(&mut row, |raw| from_srgb(f64::from(raw) / f64::from(max)))
                }
                Number::Unorm | Number::Srgb => to_floats(&mut row, |raw| raw as f32 / max as f32),
                Number::Snorm => {
                    to_floats(&mut row, |raw| (signed(raw) as f32 / signed_max as f32).max(-1.0))
                }
                Number::Uscaled => to_floats(&mut row, |raw| raw as f32),
                Number::Sscaled => to_floats(&mut row, |raw| signed(raw) as f32),
            }
            texels[index as usize] = row;
        }
    }

    /// The bytes of channels in memory's order. Values that do not fit saturate.
    pub fn pack(self, channels: &Texels) -> Texels {
        let (bits, (max, signed_max)) = (self.format.bits(), self.maxima());
        let signed = |value: i32| value.clamp(-signed_max - 1, signed_max) as u32;
        let scaled = |value: f64, scale: u32| (value * f64::from(scale)).round_ties_even();
        let normalised = |value: f64| (scaled(value, max) as u32).min(max);
        let mut bytes = Texels::default();
        for (index, mut row) in (0..self.format.channels()).zip(*channels) {
            match self.format.number() {
                Number::Uint => row.update(|_, value| value.min(max)),
                Number::Sint => row.update(|_, value| signed(value as i32)),
                Number::Float if bits == 32 => {}
                Number::Float => from_floats(&mut row, |value| Float::F16.encode(value) as u32),
                Number::Srgb if index < 3 => from_floats(&mut row, |v| normalised(to_srgb(v))),
                Number::Unorm | Number::Srgb => from_floats(&mut row, normalised),
                Number::Snorm => {
                    from_floats(&mut row, |v| scaled(v.clamp(-1.0, 1.0), max >> 1) as i32 as u32)
                }
                Number::Uscaled => from_floats(&mut row, |value| (value as u32).min(max)),
                Number::Sscaled => from_floats(&mut row, |value| signed(value as i32)),
            }
            bytes[(index * bits / 32) as usize]
                .update(|lane, dword| dword | (row[lane] & max) << (index * bits % 32));
        }
        bytes
    }

    /// One component of what a shader sees of these channels.
    pub fn select(self, channels: &Texels, component: usize) -> Row {
        let select = self.swizzle.0[component];
        let constant = || Row::splat(if select == Select::One { self.one() } else { 0 });
        select.channel().map_or_else(constant, |index| channels[index])
    }

    /// The channels from which a shader would read these components back.
    pub fn unselect<T: Copy + Default>(self, components: &[T; 4]) -> [T; 4] {
        std::array::from_fn(|channel| {
            let reader = self.swizzle.0.iter().position(|select| select.channel() == Some(channel));
            reader.map_or_else(T::default, |component| components[component])
        })
    }

    /// A border's channels, in memory's order.
    pub fn border(self, border: Border) -> [u32; 4] {
        match border {
            Border::TransparentBlack => [0; 4],
            Border::OpaqueBlack => self.unselect(&[0, 0, 0, self.one()]),
            Border::OpaqueWhite => [self.one(); 4],
        }
    }

    /// A component as a `d16` instruction delivers it.
    pub fn narrow(self, component: u32) -> u16 {
        match self.is_integer() {
            true => component as u16,
            false => Float::F16.encode(f32::from_bits(component).into()) as u16,
        }
    }

    /// The component that a `d16` instruction's operand stands for.
    pub fn widen(self, operand: u16) -> u32 {
        match self.format.number() {
            Number::Uint => operand.into(),
            Number::Sint => operand as i16 as u32,
            _ => (Float::F16.decode(operand.into()) as f32).to_bits(),
        }
    }
}

fn to_floats(row: &mut Row, convert: impl Fn(u32) -> f32) {
    row.update(|_, raw| convert(raw).to_bits());
}

fn from_floats(row: &mut Row, convert: impl Fn(f64) -> u32) {
    row.update(|_, bits| convert(f32::from_bits(bits).into()));
}

/// The transfer functions of IEC 61966-2-1.
fn from_srgb(value: f64) -> f32 {
    (if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }) as f32
}

fn to_srgb(value: f64) -> f64 {
    if value <= 0.003_130_8 { value * 12.92 } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 }
}
