//! Which packets each kind of queue takes.

use super::{Aql, Pm4, Sdma, Signal};
use crate::{Device, GpuAddress, Result, queue};
use alloc::vec::Vec;
use amdgpu_pm4::{
    aql::{self, Barrier, Fences, Scope, Slot},
    pm4, sdma,
};

/// One or more packets for a queue of kind `K`. Implement it for a packet that has no type here.
pub trait Packet<K> {
    /// Appends its words, as `device` reads them.
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()>;
}

/// Lets later packets see what the host, other GPUs and other queues have released.
#[derive(Clone, Copy, Debug)]
pub struct Acquire;

/// Completes a signal once earlier packets have finished and their writes are visible to all.
#[derive(Clone, Copy)]
pub struct Release<'a>(pub &'a Signal);

macro_rules! packets {
    ($kind:ident, |$packet:ident, $family:pat_param| $words:expr; $($type:ty),+) => {$(
        impl Packet<$kind> for $type {
            fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
                let ($packet, $family) = (self, device.generation().family);
                words.extend($words);
                Ok(())
            }
        }
    )+};
}

packets!(Aql, |slot, _| slot.0; Slot);
packets!(Aql, |packet, _| Slot::from(packet).0;
    aql::KernelDispatch, Barrier, aql::BarrierValue, aql::Pm4Indirect);

packets!(Pm4, |packet, _| packet.encode()?;
    pm4::Nop, pm4::AtomicMem, pm4::CopyData, pm4::DmaData, pm4::Event, pm4::IndirectBuffer,
    pm4::ReleaseMem, pm4::SetRegisters<'_>, pm4::WaitRegMem, pm4::WriteData<'_>);
packets!(Pm4, |packet, _| packet.encode(); pm4::DispatchDirect);
packets!(Pm4, |packet, _| packet.encode()?.iter(); pm4::AcquireMem);

packets!(Sdma, |packet, _| packet.encode()?;
    sdma::Nop, sdma::Atomic, sdma::CopyBroadcast, sdma::CopyLinear, sdma::Fence, sdma::Fill,
    sdma::Gcr, sdma::Indirect, sdma::Poll, sdma::Timestamp, sdma::Trap, sdma::Write<'_>);
packets!(Sdma, |packet, family| packet.encode(family)?; sdma::CopyRect);

impl Packet<Aql> for Acquire {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        Barrier::marker(Fences::SYSTEM, GpuAddress::NULL).encode_to(device, words)
    }
}

impl Packet<Aql> for Release<'_> {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        Barrier::marker(Fences::SYSTEM, self.0.handle()).encode_to(device, words)
    }
}

packets!(Pm4, |_acquire, family| queue::pm4::acquire(family, Scope::System).iter(); Acquire);

impl Packet<Pm4> for Release<'_> {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        pm4::Event::CS_PARTIAL_FLUSH.encode_to(device, words)?;
        queue::pm4::release(device.generation().family, self.0.value_address())
            .encode_to(device, words)
    }
}

impl Packet<Sdma> for Acquire {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        queue::sdma::encode_acquire(device, words)
    }
}

impl Packet<Sdma> for Release<'_> {
    fn encode_to(self, device: &Device, words: &mut Vec<u32>) -> Result<()> {
        queue::sdma::encode_release(device.generation().family, self.0.value_address(), words)
    }
}
