//! The driver API's way to set and get the fields of a texture reference.
//!
//! A change takes effect at once, even after binding, as it does in CUDA.

use super::reference::{Host, Reference};
use crate::{Out, Result, boundary::given, types::*};
use core::ffi::{c_int, c_uint};
use rt_core::texture::Source;

fn get(reference: Reference) -> Result<textureReference> {
    Ok(Host::new(reference)?.0.get())
}

fn set(reference: Reference, change: impl FnOnce(&mut textureReference)) -> Result {
    set_and_adjust(reference, change, |_, _| ())
}

fn set_and_adjust(
    reference: Reference,
    change: impl FnOnce(&mut textureReference),
    adjust: impl Fn(&mut Source, &mut hipResourceDesc),
) -> Result {
    let host = Host::new(reference)?;
    let mut fields = host.0.get();
    change(&mut fields);
    let old = host.0.replace(fields);
    if old == fields { Ok(()) } else { host.refresh(adjust).inspect_err(|_| host.0.set(old)) }
}

fn axis(index: c_int) -> Result<usize> {
    require!((0..3).contains(&index), "a texture has axes 0, 1 and 2, not {index}");
    Ok(index as usize)
}

export!(
    /// Sets what lies beyond the edges along one axis.
    fn hipTexRefSetAddressMode(
        reference: Reference,
        index: c_int,
        mode: hipTextureAddressMode,
    ) -> Result {
        let axis = mode.parse().and(axis(index))?;
        set(reference, |fields| fields.addressMode[axis] = mode)
    }

    /// What [`hipTexRefSetAddressMode`] sets.
    fn hipTexRefGetAddressMode(
        mode: Out<hipTextureAddressMode>,
        reference: Reference,
        index: c_int,
    ) -> Result {
        mode.set(get(reference)?.addressMode[axis(index)?])
    }

    /// Sets what lies between elements.
    fn hipTexRefSetFilterMode(reference: Reference, mode: hipTextureFilterMode) -> Result {
        mode.parse()?;
        set(reference, |fields| fields.filterMode = mode)
    }

    /// What [`hipTexRefSetFilterMode`] sets.
    fn hipTexRefGetFilterMode(mode: Out<hipTextureFilterMode>, reference: Reference) -> Result {
        mode.set(get(reference)?.filterMode)
    }

    /// Sets the read mode, the kind of coordinates, and sRGB.
    fn hipTexRefSetFlags(reference: Reference, flags: c_uint) -> Result {
        let hipTextureDesc { readMode, normalizedCoords: normalized, sRGB, .. } =
            hipTextureDesc::of_flags(flags)?;
        set(reference, |fields| {
            *fields = textureReference { readMode, normalized, sRGB, ..*fields }
        })
    }

    /// What [`hipTexRefSetFlags`] sets.
    fn hipTexRefGetFlags(flags: Out<c_uint>, reference: Reference) -> Result {
        flags.set(get(reference)?.description([Float(0.); 4]).flags())
    }

    /// Sets the format of linear memory. Arrays and pitched memory come with their own.
    fn hipTexRefSetFormat(reference: Reference, name: hipArray_Format, channels: c_int) -> Result {
        let new = DriverFormat(name, channels as c_uint).parse()?;
        set_and_adjust(
            reference,
            |fields| (fields.format, fields.numChannels) = (name, channels),
            |source, resource| {
                if let Source::Linear { format, .. } = source {
                    (*format, resource.res.format) = (new, new.into());
                }
            },
        )
    }

    /// What [`hipTexRefSetFormat`] sets.
    fn hipTexRefGetFormat(
        format: Out<hipArray_Format>,
        channels: Out<c_int>,
        reference: Reference,
    ) -> Result {
        let (format, channels, fields) =
            (format.required()?, channels.required()?, get(reference)?);
        format.write(fields.format);
        channels.write(fields.numChannels);
        Ok(())
    }

    /// Sets what `hipAddressModeBorder` reads.
    fn hipTexRefSetBorderColor(reference: Reference, color: Option<&[Float; 4]>) -> Result {
        let host = Host::new(reference)?;
        let old = host.border_color();
        host.set_border_color(given(color.copied(), "the colour")?);
        host.refresh(|_, _| ()).inspect_err(|_| host.set_border_color(old))
    }

    /// What [`hipTexRefSetBorderColor`] sets.
    fn hipTexRefGetBorderColor(color: Out<[Float; 4]>, reference: Reference) -> Result {
        color.set(Host::new(reference)?.border_color())
    }

    /// Sets the most anisotropy. Binding refuses more than 1.
    fn hipTexRefSetMaxAnisotropy(reference: Reference, most: c_uint) -> Result {
        set(reference, |fields| fields.maxAnisotropy = most)
    }

    /// What [`hipTexRefSetMaxAnisotropy`] sets.
    fn hipTexRefGetMaxAnisotropy(most: Out<c_uint>, reference: Reference) -> Result {
        most.set(get(reference)?.maxAnisotropy)
    }

    /// Sets what lies between levels.
    fn hipTexRefSetMipmapFilterMode(reference: Reference, mode: hipTextureFilterMode) -> Result {
        mode.parse()?;
        set(reference, |fields| fields.mipmapFilterMode = mode)
    }

    /// What [`hipTexRefSetMipmapFilterMode`] sets.
    fn hipTexRefGetMipmapFilterMode(
        mode: Out<hipTextureFilterMode>,
        reference: Reference,
    ) -> Result {
        mode.set(get(reference)?.mipmapFilterMode)
    }

    /// Sets what is added to the level that a kernel samples.
    fn hipTexRefSetMipmapLevelBias(reference: Reference, bias: Float) -> Result {
        set(reference, |fields| fields.mipmapLevelBias = bias)
    }

    /// What [`hipTexRefSetMipmapLevelBias`] sets.
    fn hipTexRefGetMipmapLevelBias(bias: Out<Float>, reference: Reference) -> Result {
        bias.set(get(reference)?.mipmapLevelBias)
    }

    /// Sets the first and last levels that a kernel can sample.
    fn hipTexRefSetMipmapLevelClamp(reference: Reference, min: Float, max: Float) -> Result {
        set(reference, |fields| {
            (fields.minMipmapLevelClamp, fields.maxMipmapLevelClamp) = (min, max);
        })
    }

    /// What [`hipTexRefSetMipmapLevelClamp`] sets.
    fn hipTexRefGetMipmapLevelClamp(
        min: Out<Float>,
        max: Out<Float>,
        reference: Reference,
    ) -> Result {
        let (min, max, fields) = (min.required()?, max.required()?, get(reference)?);
        min.write(fields.minMipmapLevelClamp);
        max.write(fields.maxMipmapLevelClamp);
        Ok(())
    }
);
