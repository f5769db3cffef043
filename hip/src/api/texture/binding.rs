//! Binding a texture reference to memory (B55), and asking what it is bound to.

use super::{
    reference::{Host, Reference},
    since_7,
};
use crate::{Out, Result, boundary::given, types::*};
use core::{
    ffi::{c_int, c_uint},
    mem::MaybeUninit,
};
use rt_core::{
    Device, GpuAddress,
    texture::{Format, Source},
};

/// The size that `hipBindTexture` is given by default, for all that follows the pointer.
const REST_OF_ALLOCATION: usize = c_uint::MAX as usize;

/// A reference, and where its kernels read it.
struct Target<'a>(Host<'a>, (Device, GpuAddress));

impl<'a> Target<'a> {
    fn new(reference: Reference<'a>) -> Result<Self> {
        let host = Host::new(reference)?;
        Ok(Self(host, host.locate()?))
    }

    /// The driver API has another code for an unknown reference.
    fn of_driver(reference: Reference<'a>) -> Result<Self> {
        Self::new(reference).map_err(|error| match error.code {
            hipErrorInvalidSymbol => error.with_code(hipErrorNotFound),
            _ => error,
        })
    }

    /// A texture starts at an aligned address, and the kernel adds `offset` to its coordinates.
    fn bind_memory(
        self,
        offset: Option<&mut MaybeUninit<usize>>,
        resType: hipResourceType,
        mut res: Resource<hipChannelFormatDesc>,
    ) -> Result {
        let (Self(host, place), element) = (self, res.format.parse()?.bytes());
        let (device, pointer) = (&place.0, res.handle);
        let lead = pointer % device.texture_limits()?.alignment;
        require!(
            lead == 0 || offset.is_some(),
            "{pointer:#x} is not aligned, so it needs an offset"
        );
        require!(lead.is_multiple_of(element), "{pointer:#x} is not the address of an element");
        if pointer == 0 {
            let error = hipErrorInvalidValue.because("the pointer is null");
            return Err(since_7(hipErrorNotFound)(error));
        }
        let is_linear = resType == hipResourceTypeLinear;
        if is_linear && res.width == REST_OF_ALLOCATION {
            let address = GpuAddress::new(pointer as u64);
            let found = device.runtime().find(address);
            let found = found.ok_or(rt_core::Error::NotAllocated(address))?;
            let most = device.texture_limits()?.linear_bytes - lead;
            res.width = most.min(found.bytes_from(address));
        }
        res.handle -= lead;
        res.width = res.width.saturating_add(if is_linear { lead } else { lead / element });
        let resource = hipResourceDesc { resType, res };
        host.bind(place, resource.parse()?, resource, lead)?;
        if let Some(offset) = offset {
            offset.write(lead);
        }
        Ok(())
    }

    /// With no format, the reference takes the array's.
    fn bind_array(self, resource: hipResourceDesc, format: Option<Format>) -> Result {
        let Self(host, place) = self;
        let Source::Array(array) = resource.parse()? else { unreachable!("it names an array") };
        let own = array.format();
        host.bind(place, array.with_format(format.unwrap_or(own))?.into(), resource, 0)?;
        if format.is_none() {
            let DriverFormat(format, channels) = own.into();
            host.0.update(|old| textureReference { format, numChannels: channels as c_int, ..old });
        }
        Ok(())
    }
}

fn bind_array(
    reference: Reference,
    resource: hipResourceDesc,
    channels: Option<&hipChannelFormatDesc>,
) -> Result {
    let format = given(channels.copied(), "the format")?.parse()?;
    Target::new(reference)?.bind_array(resource, Some(format))
}

fn set_array(reference: Reference, resource: hipResourceDesc, flags: c_uint) -> Result {
    require!(flags == HIP_TRSA_OVERRIDE_FORMAT, "the flags must be HIP_TRSA_OVERRIDE_FORMAT");
    Target::of_driver(reference)?.bind_array(resource, None)
}

/// The array or address that a reference is bound to, which must be of one of these kinds.
fn bound_to(reference: Reference, kinds: &[hipResourceType]) -> Result<usize> {
    let binding = Host::new(reference)?.binding()?;
    let unbound = || hipErrorInvalidValue.because("the texture reference is not bound");
    let hipResourceDesc { resType, res } = binding.ok_or_else(unbound)?.object.resource;
    require!(kinds.contains(&resType), "the texture reference is bound to a {resType:?}");
    Ok(res.handle)
}

export!(
    /// Binds a reference to linear memory.
    fn hipBindTexture(
        offset: Option<&mut MaybeUninit<usize>>,
        reference: Reference,
        pointer: usize,
        channels: Option<&hipChannelFormatDesc>,
        bytes: usize,
    ) -> Result {
        let target = Target::new(reference).map_err(since_7(hipErrorInvalidSymbol))?;
        let format = given(channels.copied(), "the format")?;
        let memory = Resource { handle: pointer, format, width: bytes, height: 0, pitch: 0 };
        target.bind_memory(offset, hipResourceTypeLinear, memory)
    }

    /// [`hipBindTexture`], with the reference's own format.
    fn hipTexRefSetAddress(
        offset: Option<&mut MaybeUninit<usize>>,
        reference: Reference,
        pointer: usize,
        bytes: usize,
    ) -> Result {
        let target = Target::of_driver(reference)?;
        let textureReference { format, numChannels, .. } = target.0.0.get();
        let format = DriverFormat(format, numChannels as c_uint).parse()?.into();
        let memory = Resource { handle: pointer, format, width: bytes, height: 0, pitch: 0 };
        target.bind_memory(offset, hipResourceTypeLinear, memory)
    }

    /// Binds a reference to pitched memory.
    fn hipBindTexture2D(
        offset: Option<&mut MaybeUninit<usize>>,
        reference: Reference,
        pointer: usize,
        channels: Option<&hipChannelFormatDesc>,
        width: usize,
        height: usize,
        pitch: usize,
    ) -> Result {
        let target = Target::new(reference).map_err(since_7(hipErrorUnknown))?;
        let format = given(channels.copied(), "the format")?;
        let memory = Resource { handle: pointer, format, width, height, pitch };
        target.bind_memory(offset, hipResourceTypePitch2D, memory)
    }

    /// [`hipBindTexture2D`], at an aligned address.
    fn hipTexRefSetAddress2D(
        reference: Reference,
        descriptor: Option<&HIP_ARRAY_DESCRIPTOR>,
        pointer: usize,
        pitch: usize,
    ) -> Result {
        let HIP_ARRAY_DESCRIPTOR { Width: width, Height: height, Format, NumChannels } =
            given(descriptor.copied(), "the descriptor")?;
        let format = DriverFormat(Format, NumChannels).parse()?.into();
        let memory = Resource { handle: pointer, format, width, height, pitch };
        Target::of_driver(reference)?.bind_memory(None, hipResourceTypePitch2D, memory)
    }

    /// Binds a reference to an array, whose elements it reads in a format of their size.
    fn hipBindTextureToArray(
        reference: Reference,
        array: hipArray_t,
        channels: Option<&hipChannelFormatDesc>,
    ) -> Result {
        bind_array(reference, hipResourceDesc::new(hipResourceTypeArray, array.0), channels)
    }

    /// [`hipBindTextureToArray`], with the array's format.
    fn hipTexRefSetArray(reference: Reference, array: hipArray_t, flags: c_uint) -> Result {
        set_array(reference, hipResourceDesc::new(hipResourceTypeArray, array.0), flags)
    }

    /// [`hipBindTextureToArray`], for a mipmapped array.
    fn hipBindTextureToMipmappedArray(
        reference: Reference,
        mipmap: hipMipmappedArray_t,
        channels: Option<&hipChannelFormatDesc>,
    ) -> Result {
        let resource = hipResourceDesc::new(hipResourceTypeMipmappedArray, mipmap.0);
        bind_array(reference, resource, channels)
    }

    /// [`hipTexRefSetArray`], for a mipmapped array.
    fn hipTexRefSetMipmappedArray(
        reference: Reference,
        mipmap: hipMipmappedArray_t,
        flags: c_uint,
    ) -> Result {
        set_array(reference, hipResourceDesc::new(hipResourceTypeMipmappedArray, mipmap.0), flags)
    }

    /// Ends a reference's binding, if it has one, after the work that may be using it.
    fn hipUnbindTexture(reference: Reference) -> Result {
        Host::new(reference)?.unbind()
    }

    /// The offset that binding the reference gave.
    fn hipGetTextureAlignmentOffset(offset: Out<usize>, reference: Reference) -> Result {
        let host = Host::new(reference).map_err(since_7(hipErrorInvalidTexture))?;
        offset.set(host.binding()?.map_or(0, |binding| binding.offset))
    }

    /// The start of the memory that a reference is bound to.
    fn hipTexRefGetAddress(pointer: Out<usize>, reference: Reference) -> Result {
        pointer.set(bound_to(reference, &[hipResourceTypeLinear, hipResourceTypePitch2D])?)
    }

    /// The array that a reference is bound to.
    fn hipTexRefGetArray(array: Out<hipArray_t>, reference: Reference) -> Result {
        array.set(hipArray_t(bound_to(reference, &[hipResourceTypeArray])?))
    }

    /// The mipmapped array that a reference is bound to.
    fn hipTexRefGetMipMappedArray(
        mipmap: Out<hipMipmappedArray_t>,
        reference: Reference,
    ) -> Result {
        mipmap.set(hipMipmappedArray_t(bound_to(reference, &[hipResourceTypeMipmappedArray])?))
    }
);
