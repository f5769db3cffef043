//! Between a texel's bytes and the values that a shader sees.

use amdgpu_pm4::image::{Border, Format, Number, Select, Swizzle};

use crate::float::Format as Float;

/// Four floats or four integers, as the format has it. Also a texel's bytes, as dwords.
pub type Texel = [u32; 4];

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

    /// The channels' values, in memory's order.
    pub fn unpack(self, bytes: Texel) -> Texel {
        let (bits, (max, signed_max)) = (self.format.bits(), self.maxima());
        let mut channels = [0, 0, 0, self.one()];
        for (index, channel) in (0..self.format.channels()).zip(&mut channels) {
            let raw = bytes[(index * bits / 32) as usize] >> (index * bits % 32) & max;
            let signed = (raw << (32 - bits)) as i32 >> (32 - bits);
            *channel = match self.format.number() {
                Number::Uint => raw,
                Number::Sint => signed as u32,
                Number::Float if bits == 32 => raw,
                Number::Float => (Float::F16.decode(raw.into()) as f32).to_bits(),
                Number::Srgb if index < 3 => from_srgb(f64::from(raw) / f64::from(max)).to_bits(),
                Number::Unorm | Number::Srgb => (raw as f32 / max as f32).to_bits(),
                Number::Snorm => (signed as f32 / signed_max as f32).max(-1.0).to_bits(),
                Number::Uscaled => (raw as f32).to_bits(),
                Number::Sscaled => (signed as f32).to_bits(),
            };
        }
        channels
    }

    /// The bytes of channels in memory's order. Values that do not fit saturate.
    pub fn pack(self, channels: Texel) -> Texel {
        let (bits, (max, signed_max)) = (self.format.bits(), self.maxima());
        let signed = |value: i32| value.clamp(-signed_max - 1, signed_max) as u32;
        let scaled = |value: f64, scale: u32| (value * f64::from(scale)).round_ties_even();
        let mut bytes = [0; 4];
        for (index, channel) in (0..self.format.channels()).zip(channels) {
            let float = f64::from(f32::from_bits(channel));
            let raw = match self.format.number() {
                Number::Uint => channel.min(max),
                Number::Sint => signed(channel as i32),
                Number::Float if bits == 32 => channel,
                Number::Float => Float::F16.encode(float) as u32,
                Number::Srgb if index < 3 => (scaled(to_srgb(float), max) as u32).min(max),
                Number::Unorm | Number::Srgb => (scaled(float, max) as u32).min(max),
                Number::Snorm => scaled(float.clamp(-1.0, 1.0), max >> 1) as i32 as u32,
                Number::Uscaled => (float as u32).min(max),
                Number::Sscaled => signed(float as i32),
            };
            bytes[(index * bits / 32) as usize] |= (raw & max) << (index * bits % 32);
        }
        bytes
    }

    /// What a shader sees of these channels.
    pub fn select(self, channels: Texel) -> Texel {
        self.swizzle.0.map(|select| match select.channel() {
            Some(index) => channels[index],
            None if select == Select::One => self.one(),
            None => 0,
        })
    }

    /// The channels from which a shader would read these components back.
    pub fn unselect(self, components: Texel) -> Texel {
        std::array::from_fn(|channel| {
            let reader = self.swizzle.0.iter().position(|select| select.channel() == Some(channel));
            reader.map_or(0, |component| components[component])
        })
    }

    /// A border's channels, in memory's order.
    pub fn border(self, border: Border) -> Texel {
        match border {
            Border::TransparentBlack => [0; 4],
            Border::OpaqueBlack => self.unselect([0, 0, 0, self.one()]),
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

/// The transfer functions of IEC 61966-2-1.
fn from_srgb(value: f64) -> f32 {
    (if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }) as f32
}

fn to_srgb(value: f64) -> f64 {
    if value <= 0.003_130_8 { value * 12.92 } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 }
}
