//! Mipmapped arrays.

use super::{
    ByAddress,
    array::{ARRAYS, Array, code_for_freeing},
    image_device,
};
use crate::{
    Out, Result, api::graph::capture, boundary::given, handles::lock, process::process, types::*,
};
use core::{ffi::c_uint, ptr};
use std::sync::{Arc, Mutex};

pub(super) struct Mipmap {
    /// HIP's header defines this struct, so the handle points to one.
    public: hipMipmappedArray,
    pub whole: Array,
    /// Handles, by level, or zero until one is asked for: asking twice gives the same one.
    levels: Mutex<Vec<usize>>,
}

impl Drop for Mipmap {
    fn drop(&mut self) {
        // The program may have freed some itself.
        for &handle in lock(&self.levels).iter().filter(|&&handle| handle != 0) {
            _ = ARRAYS.remove(handle);
        }
    }
}

pub(super) static MIPMAPS: ByAddress<Mipmap> = ByAddress::new("mipmapped array");

fn create(
    out: Out<hipMipmappedArray_t>,
    descriptor: HIP_ARRAY3D_DESCRIPTOR,
    levels: c_uint,
) -> Result {
    capture::forbid()?;
    let (device, out) = (image_device()?, out.required()?);
    let (format, extent) = descriptor.parse()?;
    let array = device.mipmapped_array(format, extent, levels)?;
    let mipmap = Arc::new(Mipmap {
        public: hipMipmappedArray {
            data: 0,
            desc: format.into(),
            r#type: 0,
            width: descriptor.Width as c_uint,
            height: descriptor.Height as c_uint,
            depth: descriptor.Depth as c_uint,
            min_mipmap_level: 0,
            max_mipmap_level: levels - 1,
            flags: descriptor.Flags,
            format: descriptor.Format,
            num_channels: descriptor.NumChannels,
        },
        whole: Array { array, flags: descriptor.Flags },
        levels: Mutex::new(vec![0; levels as usize]),
    });
    let address = ptr::from_ref(&mipmap.public).expose_provenance();
    MIPMAPS.insert(address, mipmap);
    out.write(hipMipmappedArray_t(address));
    Ok(())
}

fn free(handle: hipMipmappedArray_t) -> Result {
    capture::forbid()?;
    process()?;
    Ok(MIPMAPS.remove(handle.0, code_for_freeing(handle.0))?.whole.array.device().synchronize()?)
}

fn get_level(out: Out<hipArray_t>, handle: hipMipmappedArray_t, level: c_uint) -> Result {
    process()?;
    let (out, mipmap) = (out.required()?, MIPMAPS.get(handle.0, hipErrorInvalidHandle)?);
    let array = Array { array: mipmap.whole.array.level(level)?, flags: mipmap.whole.flags };
    let handle = &mut lock(&mipmap.levels)[level as usize];
    if ARRAYS.find(*handle).is_none() {
        *handle = ARRAYS.insert(array)?;
    }
    out.write(hipArray_t(*handle));
    Ok(())
}

export!(
    /// [`hipMalloc3DArray`](super::hipMalloc3DArray), with levels that each halve the one before.
    fn hipMallocMipmappedArray(
        mipmap: Out<hipMipmappedArray_t>,
        channels: Option<&hipChannelFormatDesc>,
        extent: hipExtent,
        levels: c_uint,
        flags: c_uint,
    ) -> Result {
        let format = given(channels.copied(), "the format")?.parse()?;
        create(mipmap, HIP_ARRAY3D_DESCRIPTOR::new(format, extent, flags), levels)
    }

    /// [`hipMallocMipmappedArray`].
    fn hipMipmappedArrayCreate(
        mipmap: Out<hipMipmappedArray_t>,
        descriptor: Option<&HIP_ARRAY3D_DESCRIPTOR>,
        levels: c_uint,
    ) -> Result {
        create(mipmap, given(descriptor.copied(), "the descriptor")?, levels)
    }

    /// Frees a mipmapped array and its levels, after its device's work so far.
    fn hipFreeMipmappedArray(mipmap: hipMipmappedArray_t) -> Result {
        free(mipmap)
    }

    /// [`hipFreeMipmappedArray`].
    fn hipMipmappedArrayDestroy(mipmap: hipMipmappedArray_t) -> Result {
        free(mipmap)
    }

    /// One level, as an array that shares its memory. It need not be freed.
    fn hipGetMipmappedArrayLevel(
        array: Out<hipArray_t>,
        mipmap: hipMipmappedArray_t,
        level: c_uint,
    ) -> Result {
        get_level(array, mipmap, level)
    }

    /// [`hipGetMipmappedArrayLevel`].
    fn hipMipmappedArrayGetLevel(
        array: Out<hipArray_t>,
        mipmap: hipMipmappedArray_t,
        level: c_uint,
    ) -> Result {
        get_level(array, mipmap, level)
    }
);
