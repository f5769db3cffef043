//! A copy or a fill, checked as far as it can be without looking at its memory.

use super::side::Side;
use crate::{
    Result,
    api::memory::{address_of, pointer_to},
    types::*,
};
use core::ffi::c_void;
use rt_core::{
    Device,
    copy::{Ends, Extent, Residence, Transfer},
};
use zerocopy::FromZeros;

/// What is to be done, and what a graph node reports of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub transfer: Transfer,
    pub parameters: Parameters,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Parameters {
    Copy(hipMemcpy3DParms),
    Fill(hipMemsetParams),
}

// SAFETY: the pointers are only numbers here.
unsafe impl Send for Parameters {}
// SAFETY: the same.
unsafe impl Sync for Parameters {}

impl hipMemcpyKind {
    /// Whether it says that the destination, and the source, is a device's memory.
    pub(super) fn on_device(self) -> Result<[bool; 2]> {
        match self {
            hipMemcpyHostToHost | hipMemcpyDefault => Ok([false, false]),
            hipMemcpyHostToDevice => Ok([true, false]),
            hipMemcpyDeviceToHost => Ok([false, true]),
            hipMemcpyDeviceToDevice | hipMemcpyDeviceToDeviceNoCU => Ok([true, true]),
            _ => Err(hipErrorInvalidMemcpyDirection
                .because(format_args!("{} is not a kind of copy", self.0))),
        }
    }
}

impl Request {
    /// A copy of a range.
    pub fn linear(
        dst: *mut c_void,
        src: *const c_void,
        bytes: usize,
        kind: hipMemcpyKind,
    ) -> Result<Self> {
        kind.on_device()?;
        require!(bytes == 0 || !dst.is_null(), "the destination is null");
        require!(bytes == 0 || !src.is_null(), "the source is null");
        let row = |ptr| hipPitchedPtr { ptr, pitch: bytes, xsize: bytes, ysize: 1 };
        let parameters = hipMemcpy3DParms {
            srcPtr: row(src.cast_mut()),
            dstPtr: row(dst),
            extent: hipExtent { width: bytes, height: 1, depth: 1 },
            kind,
            ..FromZeros::new_zeroed()
        };
        Ok(Self::of_copy(Transfer::copy(address_of(dst), address_of(src), bytes), parameters))
    }

    /// A copy of a box, whose width counts bytes.
    pub(super) fn between(
        dst: Side,
        src: Side,
        extent: Extent,
        kind: hipMemcpyKind,
    ) -> Result<Self> {
        kind.on_device()?;
        let transfer = match extent.is_empty() {
            true => Transfer::copy(address_of(core::ptr::null()), address_of(core::ptr::null()), 0),
            false => {
                let (to, from) = (dst.rows("destination", extent)?, src.rows("source", extent)?);
                Transfer::copy_box(to, from, extent)
                    .map_err(|error| crate::Error::from(error).with_code(hipErrorInvalidValue))?
            }
        };
        let Extent { width, height, depth } = extent;
        let width = width / dst.element_bytes().or(src.element_bytes()).unwrap_or(1);
        let ((dstArray, dstPos, dstPtr), (srcArray, srcPos, srcPtr)) =
            (dst.reported(extent), src.reported(extent));
        let extent = hipExtent { width, height, depth };
        let parameters =
            hipMemcpy3DParms { srcArray, srcPos, srcPtr, dstArray, dstPos, dstPtr, extent, kind };
        Ok(Self::of_copy(transfer, parameters))
    }

    fn of_copy(transfer: Transfer, parameters: hipMemcpy3DParms) -> Self {
        let transfer = match parameters.kind {
            hipMemcpyDeviceToDeviceNoCU => transfer.preferring_engine(),
            _ => transfer,
        };
        Self { transfer, parameters: Parameters::Copy(parameters) }
    }

    /// Checks its memory, as a stream of `device` would, and says where that lies.
    pub fn check(&self, device: &Device) -> Result<Option<Ends>> {
        let ends = device.check_transfer(&self.transfer)?;
        ends.map(|ends| self.check_kind(ends).map(|()| ends)).transpose()
    }

    /// The addresses say where the memory is. But an unknown address that is called a device's has
    /// most likely been freed, and the CPU must not touch it.
    pub(super) fn check_kind(&self, ends: Ends) -> Result {
        let (Parameters::Copy(parameters), Some(src), Some(from)) =
            (&self.parameters, ends.src, self.transfer.source())
        else {
            return Ok(());
        };
        let [to_device, from_device] = parameters.kind.on_device()?;
        let sides = [
            ("destination", self.transfer.destination(), ends.dst, to_device, src),
            ("source", from, src, from_device, ends.dst),
        ];
        for (name, address, end, on_device, other) in sides {
            // AMD's runtime forgives a program that names the opposite direction.
            let is_reversed = to_device != from_device && matches!(other, Residence::Device(_));
            require!(
                !on_device || end != Residence::Pageable || is_reversed,
                "the {name}, {:p}, is not in a live device allocation",
                pointer_to(address)
            );
        }
        Ok(())
    }
}
