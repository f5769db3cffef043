//! From HIP's descriptions of a texture to the core's, and between HIP's two forms of them.

use super::{array, mipmap::MIPMAPS};
use crate::{Result, types::*};
use core::ffi::c_uint;
use rt_core::{
    GpuAddress,
    texture::{AddressMode, Array, Border, Channel, Filter, Format, Reading, Sampling, Source},
};
use zerocopy::FromZeros;

impl hipResourceDesc {
    /// The members that only memory has are zero.
    pub(super) fn new(resType: hipResourceType, handle: usize) -> Self {
        Self { resType, res: Resource { handle, ..FromZeros::new_zeroed() } }
    }

    pub(super) fn parse(self) -> Result<Source> {
        let Resource { handle, format, width, height, pitch } = self.res;
        let address = GpuAddress::new(handle as u64);
        Ok(match self.resType {
            hipResourceTypeArray => array::resource(hipArray_t(handle))?.array.clone().into(),
            hipResourceTypeMipmappedArray => {
                MIPMAPS.get(handle, hipErrorInvalidValue)?.whole.array.clone().into()
            }
            hipResourceTypeLinear => {
                Source::Linear { address, format: format.parse()?, bytes: width }
            }
            hipResourceTypePitch2D => {
                Source::Pitched { address, format: format.parse()?, width, height, pitch }
            }
            other => return Err(unknown(other)),
        })
    }

    fn has_format(self) -> bool {
        [hipResourceTypeLinear, hipResourceTypePitch2D].contains(&self.resType)
    }

    pub(super) fn for_driver(self) -> Result<HIP_RESOURCE_DESC> {
        let Resource { handle, format, width, height, pitch } = self.res;
        let mut driver = HIP_RESOURCE_DESC { resType: self.resType, ..FromZeros::new_zeroed() };
        driver.res.0.handle = handle;
        if self.has_format() {
            let format = format.parse()?.into();
            driver.res.0 = Resource { handle, format, width, height, pitch };
        }
        Ok(driver)
    }
}

impl HIP_RESOURCE_DESC {
    pub(super) fn for_runtime(self) -> Result<hipResourceDesc> {
        let Resource { handle, format, width, height, pitch } = self.res.0;
        let mut resource = hipResourceDesc::new(self.resType, handle);
        if resource.has_format() {
            let format = format.parse()?.into();
            resource.res = Resource { handle, format, width, height, pitch };
        }
        Ok(resource)
    }
}

impl hipResourceViewDesc {
    /// AMD's runtime reads only the format, so its programs leave the rest zero or wrong. The sizes
    /// are therefore ignored, and a range from 0 to 0 is everything.
    pub(super) fn apply(self, mut array: Array) -> Result<Array> {
        if let Some(format) = self.format.parse()? {
            array = array.with_format(format)?;
        }
        if (self.firstMipmapLevel, self.lastMipmapLevel) != (0, 0) {
            array = array.with_levels(self.firstMipmapLevel..=self.lastMipmapLevel)?;
        }
        if (self.firstLayer, self.lastLayer) != (0, 0) {
            array = array.with_layers(self.firstLayer as usize..=self.lastLayer as usize)?;
        }
        Ok(array)
    }
}

fn unknown(value: impl core::fmt::Debug) -> crate::Error {
    hipErrorInvalidValue.because(format_args!("there is no {value:?}"))
}

impl hipTextureAddressMode {
    pub(super) fn parse(self) -> Result<AddressMode> {
        match self {
            hipAddressModeWrap => Ok(AddressMode::Wrap),
            hipAddressModeClamp => Ok(AddressMode::Clamp),
            hipAddressModeMirror => Ok(AddressMode::Mirror),
            hipAddressModeBorder => Ok(AddressMode::Border),
            _ => Err(unknown(self)),
        }
    }
}

impl hipTextureFilterMode {
    pub(super) fn parse(self) -> Result<Filter> {
        match self {
            hipFilterModePoint => Ok(Filter::Point),
            hipFilterModeLinear => Ok(Filter::Linear),
            _ => Err(unknown(self)),
        }
    }
}

/// Other colours need a table whose address is in a register that only the driver can set.
fn border(color: [Float; 4]) -> Result<Border> {
    match color.map(|channel| channel.0) {
        [0., 0., 0., 0.] => Ok(Border::TransparentBlack),
        [0., 0., 0., 1.] => Ok(Border::OpaqueBlack),
        [1., 1., 1., 1.] => Ok(Border::OpaqueWhite),
        color => Err(hipErrorNotSupported.because(format_args!(
            "a border can be [0, 0, 0, 0], [0, 0, 0, 1] or [1, 1, 1, 1], not {color:?}"
        ))),
    }
}

impl hipTextureDesc {
    fn reading(self, format: Format) -> Result<Reading> {
        let is_small_integer = format.channel().bytes() < 4 && format.channel() != Channel::F16;
        Ok(match self.readMode {
            hipReadModeNormalizedFloat if self.sRGB != 0 && format.channel() == Channel::U8 => {
                Reading::Srgb
            }
            hipReadModeNormalizedFloat if is_small_integer => Reading::Normalized,
            hipReadModeElementType | hipReadModeNormalizedFloat => Reading::Element,
            other => return Err(unknown(other)),
        })
    }

    pub(super) fn parse(self, source: &Source) -> Result<Sampling> {
        let mut sampling = Sampling { reading: self.reading(source.format())?, ..<_>::default() };
        if matches!(source, Source::Linear { .. }) {
            return Ok(sampling);
        }
        if self.maxAnisotropy > 1 {
            return Err(hipErrorNotSupported.because("anisotropic filtering is not supported"));
        }
        sampling.filter = self.filterMode.parse()?;
        sampling.normalized_coordinates = self.normalizedCoords != 0;
        for (mode, wanted) in sampling.address_modes.iter_mut().zip(self.addressMode) {
            // HIP clamps where coordinates that count elements would have to repeat.
            let wanted = wanted.parse()?;
            if self.normalizedCoords != 0 || wanted == AddressMode::Border {
                *mode = wanted;
            }
        }
        if sampling.address_modes.contains(&AddressMode::Border) {
            sampling.border = border(self.borderColor)?;
        }
        if matches!(source, Source::Array(array) if array.levels() > 1) {
            sampling.level_filter = self.mipmapFilterMode.parse()?;
            sampling.level_bias = self.mipmapLevelBias.0;
            // AMD's runtime ignores these, so its programs leave both zero.
            let clamp = self.minMipmapLevelClamp.0..=self.maxMipmapLevelClamp.0;
            if clamp != (0.0..=0.0) {
                sampling.level_clamp = clamp;
            }
        }
        Ok(sampling)
    }

    /// The driver API's way to give three of the fields.
    pub(super) fn flags(self) -> c_uint {
        let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
        flag(self.readMode == hipReadModeElementType, HIP_TRSF_READ_AS_INTEGER)
            | flag(self.normalizedCoords != 0, HIP_TRSF_NORMALIZED_COORDINATES)
            | flag(self.sRGB != 0, HIP_TRSF_SRGB)
    }

    /// The other fields are zero.
    pub(super) fn of_flags(flags: c_uint) -> Result<Self> {
        const KNOWN: c_uint =
            HIP_TRSF_READ_AS_INTEGER | HIP_TRSF_NORMALIZED_COORDINATES | HIP_TRSF_SRGB;
        require!(flags & !KNOWN == 0, "{flags:#x} is not a set of texture flags");
        let has = |flag| flags & flag != 0;
        let as_integer = has(HIP_TRSF_READ_AS_INTEGER);
        Ok(Self {
            readMode: if as_integer { hipReadModeElementType } else { hipReadModeNormalizedFloat },
            normalizedCoords: has(HIP_TRSF_NORMALIZED_COORDINATES).into(),
            sRGB: has(HIP_TRSF_SRGB).into(),
            ..FromZeros::new_zeroed()
        })
    }
}

/// Makes one description of sampling from another, with the fields that all three have in common.
macro_rules! with_sampling_of {
    ($from:ident, $type:ident { $($rest:tt)* }) => {
        $type {
            addressMode: $from.addressMode,
            filterMode: $from.filterMode,
            maxAnisotropy: $from.maxAnisotropy,
            mipmapFilterMode: $from.mipmapFilterMode,
            mipmapLevelBias: $from.mipmapLevelBias,
            minMipmapLevelClamp: $from.minMipmapLevelClamp,
            maxMipmapLevelClamp: $from.maxMipmapLevelClamp,
            $($rest)*
        }
    };
}

impl hipTextureDesc {
    pub(super) fn for_driver(self) -> HIP_TEXTURE_DESC {
        let (flags, borderColor) = (self.flags(), self.borderColor);
        with_sampling_of!(self, HIP_TEXTURE_DESC { flags, borderColor, reserved: [0; 12] })
    }
}

impl HIP_TEXTURE_DESC {
    pub(super) fn for_runtime(self) -> Result<hipTextureDesc> {
        let (flags, borderColor) = (hipTextureDesc::of_flags(self.flags)?, self.borderColor);
        Ok(with_sampling_of!(self, hipTextureDesc { borderColor, ..flags }))
    }
}

impl textureReference {
    pub(super) fn description(self, borderColor: [Float; 4]) -> hipTextureDesc {
        let Self { readMode, sRGB, normalized: normalizedCoords, .. } = self;
        with_sampling_of!(self, hipTextureDesc { readMode, sRGB, normalizedCoords, borderColor })
    }
}
