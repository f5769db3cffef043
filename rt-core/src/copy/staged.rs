//! Copies through staging, in pieces: one piece goes in while the one before it comes out.

use super::{
    Mover, SMALL_BYTES, Transfer, cpu,
    staging::{STAGE_BYTES, Stage},
};
use crate::{Event, Result, Stream};
use amdgpu_pm4::GpuAddress;

impl Stream {
    /// Copies ordinary host memory to memory that this GPU maps.
    ///
    /// # Safety
    ///
    /// This GPU maps the destination until the copy is over.
    pub(crate) unsafe fn upload_pageable(&self, dst: GpuAddress, src: &[u8]) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.upload_staged(&Transfer::copy(dst, cpu::address(src.as_ptr()), src.len())) }
    }

    /// Returns once the source has been read, which needs no wait if the staging holds it all.
    ///
    /// # Safety
    ///
    /// The source is the CPU's, and this GPU maps the destination until the copy is over.
    pub(super) unsafe fn upload_staged(&self, copy: &Transfer) -> Result<()> {
        if copy.bytes() <= SMALL_BYTES {
            let [_, unpack] = copy.through(GpuAddress::NULL);
            // SAFETY: the room is as long as the copy, and the caller vouches for both ends.
            return unsafe {
                self.upload_by_kernel(&unpack, |room| {
                    cpu::run(&copy.through(cpu::address(room))[0])
                })
            };
        }
        copy.pieces(STAGE_BYTES).try_for_each(|piece| {
            let stage = Stage::for_cpu(self)?;
            let [pack, unpack] = piece.through(stage.address());
            // SAFETY: the stage is this call's own, and the caller vouches for both ends.
            unsafe {
                cpu::run(&pack);
                self.move_mapped(&unpack, Mover::upload(&unpack))
            }
        })
    }

    /// Returns once the destination has been written.
    ///
    /// # Safety
    ///
    /// The destination is the CPU's, and this GPU maps the source.
    pub(super) unsafe fn download_staged<'a>(&'a self, copy: &Transfer) -> Result<()> {
        let (mut pieces, runtime) = (copy.pieces(STAGE_BYTES), self.device().runtime());
        let mut fetch = |stage: Option<Stage<'a>>| -> Result<Option<_>> {
            let Some(piece) = pieces.next() else { return Ok(None) };
            let stage = match stage {
                Some(stage) => stage,
                None => Stage::for_cpu(self)?,
            };
            let [pack, unpack] = piece.through(stage.address());
            // SAFETY: the stage is this call's own, and the caller vouches for the source.
            unsafe { self.move_mapped(&pack, Mover::download(&pack)) }?;
            Ok(Some((stage, unpack, self.tail()?)))
        };
        let (mut first, mut second) = (fetch(None)?, fetch(None)?);
        while let Some((stage, unpack, arrival)) = first {
            arrival.map_or(Ok(()), |event| runtime.wait_for(&event.marker().signal))?;
            // SAFETY: the piece has arrived, and the caller vouches for the destination.
            unsafe { cpu::run(&unpack) };
            (first, second) = (second, fetch(Some(stage))?);
        }
        Ok(())
    }

    /// Copies between two GPUs, each of which maps only its own end. They pass the pieces on by
    /// events, so the caller does not wait.
    ///
    /// # Safety
    ///
    /// Those GPUs map their ends until the copy is over.
    pub(super) unsafe fn relay(&self, copy: &Transfer, reader: usize, writer: usize) -> Result<()> {
        let pass_on = |reader: &Stream, writer: &Stream, piece: Transfer| {
            let mut stage = Stage::borrow(self, |marker| {
                reader.wait(&Event::new(self.device().clone(), marker.clone()))
            })?;
            let [pack, unpack] = piece.through(stage.address());
            stage.user = reader;
            // SAFETY: the stage is this call's own, and the caller vouches for the source.
            unsafe { reader.move_mapped(&pack, Mover::download(&pack)) }?;
            reader.tail()?.map_or(Ok(()), |packed| writer.wait(&packed))?;
            stage.user = writer;
            // SAFETY: the same, for the destination.
            unsafe { writer.move_mapped(&unpack, Mover::upload(&unpack)) }
        };
        self.with_deputy(reader, |reader| {
            self.with_deputy(writer, |writer| {
                copy.pieces(STAGE_BYTES).try_for_each(|piece| pass_on(reader, writer, piece))
            })
        })
    }
}
