//! HIP's three ways to name the format of an element.

use crate::{Result, types::*};
use core::ffi::{c_int, c_uint};
use rt_core::texture::{Channel, Format};

/// In the order of [`hipResourceViewFormat`].
const CHANNELS: [(Channel, hipArray_Format, hipChannelFormatKind); 8] = [
    (Channel::U8, HIP_AD_FORMAT_UNSIGNED_INT8, hipChannelFormatKindUnsigned),
    (Channel::I8, HIP_AD_FORMAT_SIGNED_INT8, hipChannelFormatKindSigned),
    (Channel::U16, HIP_AD_FORMAT_UNSIGNED_INT16, hipChannelFormatKindUnsigned),
    (Channel::I16, HIP_AD_FORMAT_SIGNED_INT16, hipChannelFormatKindSigned),
    (Channel::U32, HIP_AD_FORMAT_UNSIGNED_INT32, hipChannelFormatKindUnsigned),
    (Channel::I32, HIP_AD_FORMAT_SIGNED_INT32, hipChannelFormatKindSigned),
    (Channel::F16, HIP_AD_FORMAT_HALF, hipChannelFormatKindFloat),
    (Channel::F32, HIP_AD_FORMAT_FLOAT, hipChannelFormatKindFloat),
];

fn names(format: Format) -> (hipArray_Format, hipChannelFormatKind) {
    let row = CHANNELS.into_iter().find(|row| row.0 == format.channel());
    row.map(|(_, name, kind)| (name, kind)).expect("every channel has a row")
}

fn bits(channel: Channel) -> c_int {
    8 * channel.bytes() as c_int
}

impl From<Format> for hipChannelFormatDesc {
    fn from(format: Format) -> Self {
        let [x, y, z, w] =
            [0, 1, 2, 3].map(|at| if at < format.channels() { bits(format.channel()) } else { 0 });
        Self { x, y, z, w, f: names(format).1 }
    }
}

impl From<Format> for DriverFormat {
    fn from(format: Format) -> Self {
        Self(names(format).0, format.channels())
    }
}

impl hipChannelFormatDesc {
    /// Sizes are in bits (B51).
    pub(super) fn parse(self) -> Result<Format> {
        let Self { x, y, z, w, f } = self;
        let channels = [x, y, z, w].into_iter().filter(|&bits| bits != 0).count() as c_uint;
        CHANNELS
            .into_iter()
            .filter_map(|(channel, ..)| Format::new(channel, channels).ok())
            .find(|&format| Self::from(format) == self)
            .ok_or_else(|| {
                hipErrorInvalidValue.because(format_args!(
                    "{x}, {y}, {z} and {w} bits of {f:?} is not a format: an element has 1, 2 or 4 \
                     equal channels, of 8, 16 or 32 bits, and floats have 16 or 32"
                ))
            })
    }
}

impl DriverFormat {
    pub(super) fn parse(self) -> Result<Format> {
        let Self(name, channels) = self;
        let row = CHANNELS.into_iter().find(|row| row.1 == name);
        let unknown = || hipErrorInvalidValue.because(format_args!("{name:?} is not a format"));
        Ok(Format::new(row.ok_or_else(unknown)?.0, channels)?)
    }
}

impl hipResourceViewFormat {
    /// None keeps the array's own.
    pub(super) fn parse(self) -> Result<Option<Format>> {
        let Some(index) = self.0.checked_sub(hipResViewFormatUnsignedChar1.0) else {
            return Ok(None);
        };
        require!(self.0 <= hipResViewFormatUnsignedBlockCompressed7.0, "{self:?} is not a format");
        let (channel, ..) = CHANNELS.get(index as usize / 3).ok_or_else(|| {
            hipErrorNotSupported.because("block-compressed views are not supported")
        })?;
        Ok(Some(Format::new(*channel, 1 << (index % 3))?))
    }
}
