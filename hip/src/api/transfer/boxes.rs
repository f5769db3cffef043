//! Copies of rectangles and boxes, in the runtime's forms and the driver's (B53).

use super::{
    Mode, Request,
    ranges::check_peers,
    request::Parameters,
    side::{Side, check_pitch, shared_element_bytes},
    submit,
};
use crate::{Result, api::stream::resolve, boundary::given, types::*};
use core::ffi::c_void;
use rt_core::copy::Extent;

/// One side of a `hipMemcpy3DParms`.
fn side(name: &str, array: hipArray_t, position: hipPos, pointer: hipPitchedPtr) -> Result<Side> {
    require!(
        (array.0 == 0) != pointer.ptr.is_null(),
        "the {name} must be either an array or a pointer"
    );
    let side = if array.0 == 0 { Side::pitched(pointer) } else { Side::array(array)? };
    Ok(side.at_element(position))
}

/// The destination, the source and the extent in bytes.
fn parse(copy: &hipMemcpy3DParms) -> Result<(Side, Side, Extent)> {
    let dst = side("destination", copy.dstArray, copy.dstPos, copy.dstPtr)?;
    let src = side("source", copy.srcArray, copy.srcPos, copy.srcPtr)?;
    let element_bytes = shared_element_bytes(dst.element_bytes(), src.element_bytes())?;
    let hipExtent { width, height, depth } = copy.extent;
    Ok((dst, src, Extent::new(width.saturating_mul(element_bytes), height, depth)))
}

/// One side of a `HIP_MEMCPY3D`, and whether it is on a device, if its type tells.
fn driver_side(
    memory: hipMemoryType,
    (host, device, array): (*const c_void, *mut c_void, hipArray_t),
    (pitch, height): (usize, usize),
) -> Result<(Side, Option<bool>)> {
    Ok(match memory {
        hipMemoryTypeHost => (Side::pointer(host, pitch, height), Some(false)),
        hipMemoryTypeDevice => (Side::pointer(device, pitch, height), Some(true)),
        hipMemoryTypeArray => (Side::array(array)?, Some(true)),
        hipMemoryTypeUnified | hipMemoryTypeManaged => (Side::pointer(device, pitch, height), None),
        _ => {
            return Err(hipErrorInvalidValue
                .because(format_args!("{memory:?} is not a type of memory that can be copied")));
        }
    })
}

impl Request {
    /// A copy in the runtime's form.
    pub fn of_parms(copy: &hipMemcpy3DParms) -> Result<Self> {
        let (dst, src, extent) = parse(copy)?;
        for pointer in [copy.dstPtr, copy.srcPtr] {
            check_pitch(pointer.pitch, pointer.xsize)?;
        }
        // Only beside an array does a pitch of 0 mean packed rows.
        let has_pitches = copy.dstPtr.pitch != 0 && copy.srcPtr.pitch != 0;
        let has_array = copy.dstArray.0 != 0 || copy.srcArray.0 != 0;
        require!(has_pitches || has_array || extent.width == 0, "a pitch is 0");
        let request = Self::between(dst, src, extent, copy.kind)?;
        Ok(Self { parameters: Parameters::Copy(*copy), ..request })
    }

    /// A copy in the driver's form.
    pub fn of_driver(copy: &HIP_MEMCPY3D) -> Result<Self> {
        let extent = Extent::new(copy.WidthInBytes, copy.Height, copy.Depth);
        require!(copy.dstLOD == 0 && copy.srcLOD == 0, "a level of detail is not 0");
        let (dst, to_device) = driver_side(
            copy.dstMemoryType,
            (copy.dstHost, copy.dstDevice, copy.dstArray),
            (copy.dstPitch, copy.dstHeight),
        )?;
        let (src, from_device) = driver_side(
            copy.srcMemoryType,
            (copy.srcHost, copy.srcDevice, copy.srcArray),
            (copy.srcPitch, copy.srcHeight),
        )?;
        let kind = match from_device.zip(to_device) {
            Some((false, false)) => hipMemcpyHostToHost,
            Some((false, true)) => hipMemcpyHostToDevice,
            Some((true, false)) => hipMemcpyDeviceToHost,
            Some((true, true)) => hipMemcpyDeviceToDevice,
            None => hipMemcpyDefault,
        };
        let dst = dst.at(copy.dstXInBytes, copy.dstY, copy.dstZ);
        Self::between(dst, src.at(copy.srcXInBytes, copy.srcY, copy.srcZ), extent, kind)
    }

    fn of_driver_2d(copy: &hip_Memcpy2D) -> Result<Self> {
        macro_rules! widened {
            ($($field:ident)*) => {
                HIP_MEMCPY3D { $($field: copy.$field,)* Depth: 1, ..zerocopy::FromZeros::new_zeroed() }
            };
        }
        Self::of_driver(&widened! {
            srcXInBytes srcY srcMemoryType srcHost srcDevice srcArray srcPitch
            dstXInBytes dstY dstMemoryType dstHost dstDevice dstArray dstPitch WidthInBytes Height
        })
    }

    fn of_peer_parms(copy: &hipMemcpy3DPeerParms) -> Result<Self> {
        check_peers([copy.dstDevice, copy.srcDevice])?;
        let hipMemcpy3DPeerParms {
            srcArray, srcPos, srcPtr, dstArray, dstPos, dstPtr, extent, ..
        } = *copy;
        let kind = hipMemcpyDeviceToDevice;
        Self::of_parms(&hipMemcpy3DParms {
            srcArray,
            srcPos,
            srcPtr,
            dstArray,
            dstPos,
            dstPtr,
            extent,
            kind,
        })
    }
}

/// The same copy in the driver's form.
pub(crate) fn driver_form(copy: &hipMemcpy3DParms) -> Result<HIP_MEMCPY3D> {
    let ((dst, src, extent), [to_device, from_device]) = (parse(copy)?, copy.kind.on_device()?);
    let memory = |side: Side, on_device: bool| match side.element_bytes() {
        Some(_) => hipMemoryTypeArray,
        None if copy.kind == hipMemcpyDefault => hipMemoryTypeUnified,
        None if on_device => hipMemoryTypeDevice,
        None => hipMemoryTypeHost,
    };
    let in_bytes = |side: Side, x: usize| x.saturating_mul(side.element_bytes().unwrap_or(1));
    Ok(HIP_MEMCPY3D {
        srcXInBytes: in_bytes(src, copy.srcPos.x),
        srcY: copy.srcPos.y,
        srcZ: copy.srcPos.z,
        srcLOD: 0,
        srcMemoryType: memory(src, from_device),
        srcHost: copy.srcPtr.ptr,
        srcDevice: copy.srcPtr.ptr,
        srcArray: copy.srcArray,
        srcPitch: copy.srcPtr.pitch,
        srcHeight: copy.srcPtr.ysize,
        dstXInBytes: in_bytes(dst, copy.dstPos.x),
        dstY: copy.dstPos.y,
        dstZ: copy.dstPos.z,
        dstLOD: 0,
        dstMemoryType: memory(dst, to_device),
        dstHost: copy.dstPtr.ptr,
        dstDevice: copy.dstPtr.ptr,
        dstArray: copy.dstArray,
        dstPitch: copy.dstPtr.pitch,
        dstHeight: copy.dstPtr.ysize,
        WidthInBytes: extent.width,
        Height: extent.height,
        Depth: extent.depth,
    })
}

transfers! {
    /// Copies a rectangle between any two kinds of memory.
    fn hipMemcpy2D / hipMemcpy2D_spt, hipMemcpy2DAsync / hipMemcpy2DAsync_spt(
        dst: *mut c_void, dst_pitch: usize, src: *const c_void, src_pitch: usize,
        width: usize, height: usize, kind: hipMemcpyKind
    ) |_| {
        kind.on_device()?;
        if height != 0 {
            check_pitch(dst_pitch.min(src_pitch), width)?;
        }
        let (dst, src) = (Side::pointer(dst, dst_pitch, 0), Side::pointer(src, src_pitch, 0));
        Request::between(dst, src, Extent::new(width, height, 1), kind)
    }

    /// Copies a box between arrays or any kinds of memory.
    fn hipMemcpy3D / hipMemcpy3D_spt, hipMemcpy3DAsync / hipMemcpy3DAsync_spt
        (copy: Option<&hipMemcpy3DParms>) |_| {
        Request::of_parms(given(copy, "the parameters")?)
    }

    /// Copies a box, in the driver's form.
    fn hipDrvMemcpy3D, hipDrvMemcpy3DAsync(copy: Option<&HIP_MEMCPY3D>) |_| {
        Request::of_driver(given(copy, "the parameters")?)
    }

    /// Copies a rectangle, in the driver's form.
    fn hipMemcpyParam2D, hipMemcpyParam2DAsync(copy: Option<&hip_Memcpy2D>) |_| {
        Request::of_driver_2d(given(copy, "the parameters")?)
    }

    /// [`hipMemcpyParam2D`], which takes any alignment too.
    fn hipDrvMemcpy2DUnaligned, _(copy: Option<&hip_Memcpy2D>) |_| {
        Request::of_driver_2d(given(copy, "the parameters")?)
    }
}

export!(
    /// [`hipMemcpyPeer`](super::hipMemcpyPeer) for a box.
    fn hipMemcpy3DPeer(copy: Option<&hipMemcpy3DPeerParms>) -> Result {
        submit(
            &*resolve(hipStream_t::NULL)?,
            Mode::Peer,
            &Request::of_peer_parms(given(copy, "the parameters")?)?,
        )
    }

    /// Copies a box between two devices, on a stream of any.
    fn hipMemcpy3DPeerAsync(copy: Option<&hipMemcpy3DPeerParms>, stream: hipStream_t) -> Result {
        submit(
            &*resolve(stream)?,
            Mode::Async,
            &Request::of_peer_parms(given(copy, "the parameters")?)?,
        )
    }
);
