//! Copies and fills.

use super::{
    hipArray_t, hipExtent, hipMemLocation, hipMemcpyKind, hipMemoryType, hipPitchedPtr, hipPos,
};
use core::ffi::{c_int, c_uint, c_void};

c_types! {
    /// A copy of a box. Each side is an array or a pointer. Along x, an array's position counts
    /// elements, and so does the extent if either side is one.
    struct hipMemcpy3DParms {
        srcArray: hipArray_t,
        srcPos: hipPos,
        srcPtr: hipPitchedPtr,
        dstArray: hipArray_t,
        dstPos: hipPos,
        dstPtr: hipPitchedPtr,
        extent: hipExtent,
        kind: hipMemcpyKind,
    }

    /// The driver's form of a copy of a box. The memory types say which fields count.
    struct HIP_MEMCPY3D {
        srcXInBytes: usize,
        srcY: usize,
        srcZ: usize,
        srcLOD: usize,
        srcMemoryType: hipMemoryType,
        srcHost: *const c_void,
        srcDevice: *mut c_void,
        srcArray: hipArray_t,
        srcPitch: usize,
        srcHeight: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstZ: usize,
        dstLOD: usize,
        dstMemoryType: hipMemoryType,
        dstHost: *mut c_void,
        dstDevice: *mut c_void,
        dstArray: hipArray_t,
        dstPitch: usize,
        dstHeight: usize,
        WidthInBytes: usize,
        Height: usize,
        Depth: usize,
    }

    /// The same for a rectangle.
    struct hip_Memcpy2D {
        srcXInBytes: usize,
        srcY: usize,
        srcMemoryType: hipMemoryType,
        srcHost: *const c_void,
        srcDevice: *mut c_void,
        srcArray: hipArray_t,
        srcPitch: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstMemoryType: hipMemoryType,
        dstHost: *mut c_void,
        dstDevice: *mut c_void,
        dstArray: hipArray_t,
        dstPitch: usize,
        WidthInBytes: usize,
        Height: usize,
    }

    /// A fill of a rectangle, whose width counts elements.
    struct hipMemsetParams {
        dst: *mut c_void,
        elementSize: c_uint,
        height: usize,
        pitch: usize,
        value: c_uint,
        width: usize,
    }
}

// HIP 6's headers lack the rest, so tests/behaviours/copies.hip holds it to HIP 7's instead.

/// [`hipMemcpy3DParms`] between two devices.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct hipMemcpy3DPeerParms {
    pub srcArray: hipArray_t,
    pub srcPos: hipPos,
    pub srcPtr: hipPitchedPtr,
    pub srcDevice: c_int,
    pub dstArray: hipArray_t,
    pub dstPos: hipPos,
    pub dstPtr: hipPitchedPtr,
    pub dstDevice: c_int,
    pub extent: hipExtent,
}

pub const hipMemcpyFlagPreferOverlapWithCompute: c_uint = 1;

pub const hipMemcpySrcAccessOrderStream: c_uint = 1;
pub const hipMemcpySrcAccessOrderDuringApiCall: c_uint = 2;
pub const hipMemcpySrcAccessOrderAny: c_uint = 3;

/// How some copies of a batch are to be done.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct hipMemcpyAttributes {
    pub srcAccessOrder: c_uint,
    pub srcLocHint: hipMemLocation,
    pub dstLocHint: hipMemLocation,
    pub flags: c_uint,
}

pub const hipMemcpyOperandTypePointer: c_uint = 1;
pub const hipMemcpyOperandTypeArray: c_uint = 2;

/// One side of a [`hipMemcpy3DBatchOp`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct hipMemcpy3DOperand {
    pub r#type: c_uint,
    /// A union: a pointer, its row length, its layer height and a hint; or an array, x, y and z.
    pub op: [usize; 4],
}

/// One copy of a batch. All sizes count elements, which are bytes if neither side is an array.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct hipMemcpy3DBatchOp {
    pub src: hipMemcpy3DOperand,
    pub dst: hipMemcpy3DOperand,
    pub extent: hipExtent,
    pub srcAccessOrder: c_uint,
    pub flags: c_uint,
}
