//! How the engines reach one process's memory from one GPU.

use super::cache::{LINE, Request};
use super::{Buffer, Caches, Place, ReadAhead, Svm, Vm};
use crate::{Client, Defect, GpuConfig};
use amdgpu_pm4::cache::CacheActions;
use kfd::{Errno, uapi::*};
use sim_isa::{
    Access, AccessKind, AtomicWidth, CacheOp, Clock, Fault, FaultCause, GlobalWaveSync, Memory,
    Scope, Window,
};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, fence};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) struct Bus<'a> {
    pub gpu: usize,
    pub config: &'a GpuConfig,
    pub client: &'a dyn Client,
    pub vm: &'a Vm,
    pub svm: &'a Svm,
    /// Present in harsh mode.
    pub caches: Option<&'a mut Caches>,
}

/// The result of translating an address.
struct Span {
    place: Place,
    /// How far the mapping goes on.
    len: u64,
    cached: bool,
}

impl<'a> Bus<'a> {
    pub fn buffer(&self, address: u64) -> Option<&'a Buffer> {
        self.vm.get(address).map(|(_, mapping)| &*mapping.buffer)
    }

    /// Whether an atomic on this address would have to cross a link that has none (M11).
    pub fn lacks_atomics(&self, address: u64) -> bool {
        let is_local = |buffer: &Buffer| buffer.is_vram() && buffer.gpu == self.gpu;
        self.config.no_atomics && !self.buffer(address).is_some_and(is_local)
    }

    fn translate(&self, address: u64, kind: AccessKind) -> Result<Span, FaultCause> {
        let (span, writable, executable) = if let Some((range, mapping)) = self.vm.get(address) {
            let (place, len) = (mapping.place(address), range.end - address);
            (Span { place, len, cached: mapping.cached }, mapping.writable, mapping.executable)
        } else {
            let (end, flags) =
                self.svm.translate(self.gpu, address).ok_or(FaultCause::NotMapped)?;
            let span = Span { place: Place::User(address), len: end - address, cached: false };
            (span, flags & KFD_IOCTL_SVM_FLAG_GPU_RO == 0, flags & KFD_IOCTL_SVM_FLAG_GPU_EXEC != 0)
        };
        match kind {
            AccessKind::Write | AccessKind::Atomic if !writable => Err(FaultCause::ReadOnly),
            AccessKind::Fetch if !executable => Err(FaultCause::NotExecutable),
            _ => Ok(span),
        }
    }

    /// Visits the pieces of an access that lie in one mapping and, with caches, in one line.
    fn pieces(
        &mut self,
        address: u64,
        len: usize,
        kind: AccessKind,
        mut visit: impl FnMut(&mut Self, Span, Range<usize>) -> Result<(), Errno>,
    ) -> Result<(), Fault> {
        let mut done = 0;
        while done < len {
            let address = address.wrapping_add(done as u64);
            let fault = |cause| Fault { address, kind, cause };
            let span = self.translate(address, kind).map_err(fault)?;
            let limit = match self.caches {
                Some(_) => LINE as u64 - address % LINE as u64,
                None => span.len,
            };
            let end = done + limit.min((len - done) as u64) as usize;
            visit(self, span, done..end).map_err(|_| fault(FaultCause::NotMapped))?;
            done = end;
        }
        Ok(())
    }

    /// A read by the command processor, which sees both memory and L2's pending stores.
    pub fn read(&mut self, address: u64, bytes: &mut [u8], kind: AccessKind) -> Result<(), Fault> {
        self.pieces(address, bytes.len(), kind, |bus, span, part| {
            span.place.read(bus.client, &mut bytes[part.clone()])?;
            if let Some(caches) = &mut bus.caches {
                caches.overlay(span.place, &mut bytes[part]);
            }
            Ok(())
        })
    }

    pub fn get<T: FromBytes + IntoBytes>(&mut self, address: u64) -> Result<T, Fault> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes(), AccessKind::Read).map(|()| value)
    }

    /// A write by the command processor, which goes through L2 to memory.
    pub fn put<T>(&mut self, address: u64, value: &T) -> Result<(), Fault>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let bytes = value.as_bytes();
        self.pieces(address, bytes.len(), AccessKind::Write, |bus, span, part| {
            bus.evict_line(span.place);
            span.place.write(bus.client, &bytes[part])
        })
    }

    /// An atomic in memory, which returns the old value.
    pub fn update(
        &mut self,
        address: u64,
        width: AtomicWidth,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        let fault = |cause| Fault { address, kind: AccessKind::Atomic, cause };
        let span = self.translate(address, AccessKind::Atomic).map_err(fault)?;
        self.evict_line(span.place);
        span.place.update(self.client, width, update).map_err(|_| fault(FaultCause::NotMapped))
    }

    fn evict_line(&mut self, place: Place) {
        if let Some(caches) = &mut self.caches {
            caches.evict_line(self.client, place);
        }
    }

    /// The bus as SDMA has it, behind the caches.
    pub fn uncached(&self) -> Bus<'a> {
        Bus { caches: None, ..*self }
    }

    /// A write by SDMA. Parts with several L2s map their own VRAM as MTYPE_RW and snooped, so the
    /// write takes clean lines out of L2 (linux: gmc_v9_0_get_coherence_flags).
    pub fn put_behind_caches(&mut self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.uncached().put(address, bytes)?;
        let is_local = self.buffer(address).is_some_and(|b| b.is_vram() && b.gpu == self.gpu);
        if !is_local || self.config.chip().xccs == 1 {
            return Ok(());
        }
        self.pieces(address, bytes.len(), AccessKind::Write, |bus, span, _| {
            bus.caches.iter_mut().for_each(|caches| caches.probe(span.place));
            Ok(())
        })
    }

    pub fn apply(&mut self, actions: CacheActions) {
        if let Some(caches) = &mut self.caches {
            caches.apply(self.client, actions);
        }
    }
}

/// The bus as one dispatch's waves have it.
pub(crate) struct ShaderBus<'a, 'b> {
    pub bus: &'b mut Bus<'a>,
    pub dispatch: u64,
    pub real_time: u64,
    pub shader_cycles: u64,
    /// Present if the queue has been given it.
    pub gws: Option<&'b mut GlobalWaveSync>,
    pub observed: Observed,
    /// Used where there are no caches.
    pub read_ahead: ReadAhead,
}

/// What waves have done that their engine must hear of.
#[derive(Default, PartialEq)]
pub(crate) struct Observed {
    /// The first load that got stale data.
    pub stale_read: Option<u64>,
    /// The first atomic that the link could not carry.
    pub lost_atomic: Option<u64>,
    pub invalidated_code: bool,
}

impl<'a> Request<'a> {
    fn new(client: &'a dyn Client, dispatch: u64, span: Span, access: Access) -> Self {
        Self { client, place: span.place, cached: span.cached, access, dispatch }
    }
}

impl ShaderBus<'_, '_> {
    fn is_late(&self, address: u64) -> bool {
        self.bus.config.has(Defect::LateMappings)
            && self.bus.vm.get(address).is_some_and(|(_, it)| self.dispatch < it.live_from)
    }
}

impl Memory for ShaderBus<'_, '_> {
    fn window(&mut self, address: u64) -> Option<Window> {
        if self.bus.caches.is_some() || self.bus.lacks_atomics(address) || self.is_late(address) {
            return None;
        }
        let (range, mapping) = self.bus.vm.get(address)?;
        let host = NonNull::new(mapping.place(range.start).pointer()?)?;
        // SAFETY: The page tables, which keep the buffer alive, are borrowed for the whole run.
        // Both addresses are page-aligned.
        Some(unsafe { Window::new(range.start, range.end - range.start, host, mapping.writable) })
    }

    fn read(&mut self, address: u64, bytes: &mut [u8], access: Access) -> Result<(), FaultCause> {
        if self.is_late(address) {
            bytes.fill(0);
            return Ok(());
        }
        let (dispatch, mut stale, ahead) = (self.dispatch, false, &mut self.read_ahead);
        let result = self.bus.pieces(address, bytes.len(), AccessKind::Read, |bus, span, part| {
            let request = Request::new(bus.client, dispatch, span, access);
            match &mut bus.caches {
                Some(caches) => caches.read(request, &mut bytes[part]).map(|old| stale |= old),
                None if access.scope == Scope::Workgroup => {
                    ahead.read(bus.client, request.place, &mut bytes[part])
                }
                None => {
                    ahead.clear();
                    request.place.read(bus.client, &mut bytes[part])
                }
            }
        });
        self.observed.stale_read = self.observed.stale_read.or(stale.then_some(address));
        result.map_err(|fault| fault.cause)
    }

    fn write(&mut self, address: u64, bytes: &[u8], access: Access) -> Result<(), FaultCause> {
        if self.is_late(address) {
            return Ok(());
        }
        let (dispatch, ahead) = (self.dispatch, &mut self.read_ahead);
        let result = self.bus.pieces(address, bytes.len(), AccessKind::Write, |bus, span, part| {
            let request = Request::new(bus.client, dispatch, span, access);
            match &mut bus.caches {
                Some(caches) => caches.write(request, &bytes[part]),
                None => ahead.write(bus.client, request.place, &bytes[part]),
            }
        });
        result.map_err(|fault| fault.cause)
    }

    fn atomic(
        &mut self,
        address: u64,
        width: AtomicWidth,
        access: Access,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, FaultCause> {
        let span = self.bus.translate(address, AccessKind::Atomic)?;
        self.read_ahead.clear();
        let request = Request::new(self.bus.client, self.dispatch, span, access);
        if !request.stays_in_l2() && self.bus.lacks_atomics(address) {
            self.observed.lost_atomic.get_or_insert(address);
        }
        let result = match &mut self.bus.caches {
            Some(caches) if request.stays_in_l2() => {
                let (len, mut old) = (width.bytes(), 0u64);
                caches
                    .read(request, &mut old.as_mut_bytes()[..len])
                    .and_then(|_| caches.write(request, &update(old).as_bytes()[..len]))
                    .map(|()| old)
            }
            caches => {
                caches.iter_mut().for_each(|caches| caches.make_coherent(request));
                request.place.update(request.client, width, update)
            }
        };
        result.map_err(|_| FaultCause::NotMapped)
    }

    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultCause> {
        self.bus.read(address, bytes, AccessKind::Fetch).map_err(|fault| fault.cause)
    }

    fn cache_op(&mut self, op: CacheOp) {
        // Other workgroups may be on other cores, where a load can pass an earlier store.
        fence(Ordering::SeqCst);
        self.observed.invalidated_code |= op == CacheOp::InvalidateInstructions;
        self.read_ahead.clear();
        self.bus.apply(match op {
            CacheOp::InvalidateVector(Scope::System) => {
                CacheActions::INVALIDATE_VECTOR | CacheActions::INVALIDATE_L2
            }
            CacheOp::InvalidateVector(_) => CacheActions::INVALIDATE_VECTOR,
            CacheOp::WriteBack(Scope::System) => CacheActions::WRITE_BACK_L2,
            CacheOp::InvalidateScalar => CacheActions::INVALIDATE_SCALAR,
            _ => CacheActions::empty(),
        });
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        match clock {
            Clock::RealTime => self.real_time,
            Clock::ShaderCycles => self.shader_cycles,
        }
    }

    fn global_wave_sync(&mut self) -> Option<&mut GlobalWaveSync> {
        self.gws.as_deref_mut()
    }
}
