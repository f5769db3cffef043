//! Decodes the image, sampler and texel-buffer descriptors in a wave's SGPRs.

use std::sync::Arc;

use amdgpu_pm4::DecodeError;
use amdgpu_pm4::image::{Image, Sampler, TexelBuffer};

use super::{Core, Result};
use crate::ErrorKind;
use crate::texture::{Codec, Surface};
use crate::wave::Wave;

/// What the last few descriptors of each kind decoded to, since that costs more than a sample.
#[derive(Default)]
pub struct Descriptors {
    surfaces: Recent<8, Arc<Surface>>,
    samplers: Recent<4, Sampler>,
    buffers: Recent<4, Codec>,
}

struct Recent<const N: usize, T>([Option<([u32; N], T)>; 4]);

impl<const N: usize, T> Default for Recent<N, T> {
    fn default() -> Self {
        Self([const { None }; 4])
    }
}

impl<const N: usize, T: Clone> Recent<N, T> {
    fn get(&mut self, wave: &Wave, first: u8, decode: impl Fn([u32; N]) -> Result<T>) -> Result<T> {
        let words = std::array::from_fn(|index| wave.sgpr(first + index as u8));
        if let Some((_, known)) = self.0.iter().flatten().find(|entry| entry.0 == words) {
            return Ok(known.clone());
        }
        let decoded = decode(words)?;
        self.0.rotate_right(1);
        self.0[0] = Some((words, decoded.clone()));
        Ok(decoded)
    }
}

/// For a descriptor with a format or mode that the simulator lacks.
fn unknown(what: &'static str) -> impl Fn(DecodeError) -> ErrorKind {
    move |error| ErrorKind::UnknownInstruction(format!("{what} in which {error}"))
}

impl Core<'_, '_> {
    pub(super) fn surface(&mut self, first: u8) -> Result<Arc<Surface>> {
        let family = self.dispatch.arch.family();
        self.latches.descriptors.surfaces.get(self.wave, first, |words| {
            let image = Image::decode(words, family).map_err(unknown("an image descriptor"))?;
            let surface = Surface::new(image, family).map(Arc::new);
            surface.map_err(|error| ErrorKind::IllegalInstruction(error.to_string()))
        })
    }

    pub(super) fn sampler(&mut self, first: u8) -> Result<Sampler> {
        let family = self.dispatch.arch.family();
        let decode = |words| Sampler::decode(words, family).map_err(unknown("a sampler"));
        self.latches.descriptors.samplers.get(self.wave, first, decode)
    }

    pub(super) fn buffer_codec(&mut self, first: u8) -> Result<Codec> {
        let family = self.dispatch.arch.family();
        self.latches.descriptors.buffers.get(self.wave, first, |words| {
            let buffer = TexelBuffer::decode(words, family).map_err(unknown("a typed buffer"))?;
            Ok(Codec { format: buffer.format, swizzle: buffer.swizzle })
        })
    }
}
