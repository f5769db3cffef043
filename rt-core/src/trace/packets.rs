//! A log of every packet that is sent, decoded.

use crate::{
    Host, Runtime,
    schedule::{KernelInfo, Observer, QueueId, QueueKind, Work},
};
use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use amdgpu_pm4::{
    DecodeError, Family, GpuAddress,
    aql::{self, Scope, Slot},
    pm4, sdma,
};
use core::{
    fmt::{self, Write},
    time::Duration,
};
use kfd::Mutex;

type Print = dyn Fn(&str) + Send + Sync;

/// Writes a line for each AQL, PM4 and SDMA packet, just before the GPU is given it.
///
/// A line has the host's time in microseconds, the queue, the packet's place in the units of the
/// queue's write pointer, and the packet.
pub struct PacketLog {
    host: Arc<dyn Host>,
    /// Of each device.
    families: Vec<Family>,
    print: Box<Print>,
    /// That of the next AQL packet, if the runtime made it.
    kernel: Mutex<Option<KernelInfo>>,
}

impl PacketLog {
    /// Starts a log. It must come before any GPU is in use. `print` is given the whole lines of one
    /// submission, and must not call the runtime.
    pub fn attach(
        runtime: &Runtime,
        print: impl Fn(&str) + Send + Sync + 'static,
    ) -> crate::Result<()> {
        runtime.observe(Arc::new(Self {
            host: runtime.host().clone(),
            families: runtime.devices().map(|device| device.generation().family).collect(),
            print: Box::new(print),
            kernel: Mutex::new(runtime.host(), None),
        }))
    }

    /// Logs each packet of `words`, which are of that `kind`. `place` names the one at an offset in dwords.
    fn log(
        &self,
        queue: QueueId,
        kind: QueueKind,
        words: &[u32],
        place: &dyn Fn(&mut String, u64) -> fmt::Result,
    ) {
        let (now, mut text, mut rest) = (self.host.now(), String::new(), words);
        while !rest.is_empty() {
            _ = write!(
                text,
                "{}.{:03} {queue} ",
                now.as_micros() as u64,
                now.subsec_nanos() % 1000
            );
            _ = place(&mut text, (words.len() - rest.len()) as u64);
            text.push_str(": ");
            // Nothing says where the packet after an unknown one starts.
            let dwords =
                self.decode(QueueId { kind, ..queue }, rest, &mut text).unwrap_or_else(|error| {
                    _ = write!(text, "{error}: {rest:x?}");
                    rest.len()
                });
            text.push('\n');
            rest = rest.get(dwords.max(1)..).unwrap_or_default();
        }
        (self.print)(&text);
    }

    /// Describes the first packet, and gives its length.
    fn decode(&self, queue: QueueId, words: &[u32], to: &mut String) -> Result<usize, DecodeError> {
        match queue.kind {
            QueueKind::Aql => {
                let slot =
                    words.first_chunk().ok_or(DecodeError::WrongLength { header: words[0] })?;
                describe_aql(Slot(*slot), self.kernel.lock().take(), to).map(|()| slot.len())
            }
            QueueKind::Pm4 => {
                let (packet, dwords) = pm4::Packet::decode(words)?;
                match packet {
                    pm4::Packet::SetRegisters(set) => _ = describe_registers(set, to),
                    _ => describe(&packet, to),
                }
                Ok(dwords)
            }
            QueueKind::Sdma => {
                let family = self.families[queue.device as usize];
                let (packet, dwords) = sdma::Packet::decode(words, family)?;
                describe(&packet, to);
                Ok(dwords)
            }
        }
    }
}

/// As `Debug` has it, with `Fence(Fence { .. })` shortened to `Fence { .. }`.
fn describe(packet: &dyn fmt::Debug, to: &mut String) {
    let start = to.len();
    _ = write!(to, "{packet:?}");
    let parts = to[start..].split_once('(');
    if let Some((name, _)) = parts.filter(|(name, inner)| inner.starts_with(name)) {
        let end = start + name.len() + 1;
        to.drain(start..end);
        to.pop();
    }
}

/// Registers are known by their numbers in hexadecimal.
fn describe_registers(set: pm4::SetRegisters, to: &mut String) -> fmt::Result {
    write!(to, "SetRegisters {{ first: {:#x}, values: [", set.first)?;
    for (index, value) in set.values.iter().enumerate() {
        write!(to, "{}{value:#x}", if index == 0 { "" } else { ", " })?;
    }
    write!(to, "] }}")
}

fn describe_aql(
    slot: Slot,
    kernel: Option<KernelInfo>,
    to: &mut String,
) -> Result<(), DecodeError> {
    let (packet, fences) = (slot.decode()?, slot.header().fences()?);
    _ = match packet {
        aql::Packet::Invalid => write!(to, "Invalid {{ "),
        aql::Packet::KernelDispatch(dispatch) => {
            to.push_str("KernelDispatch { ");
            kernel.inspect(|kernel| _ = write!(to, "name: {:?}, ", kernel.name()));
            write!(
                to,
                "grid: {:?}, workgroup: {:?}, group_bytes: {}, private_bytes: {}, kernel: {}, arguments: {}, ",
                &dispatch.grid_size[..],
                &dispatch.workgroup_size.map(u32::from)[..],
                dispatch.group_segment_size,
                dispatch.private_segment_size,
                dispatch.kernel_object,
                dispatch.kernarg_address,
            )
        }
        aql::Packet::BarrierAnd(barrier) | aql::Packet::BarrierOr(barrier) => {
            let how = if matches!(packet, aql::Packet::BarrierOr(_)) { "Or" } else { "And" };
            let awaited =
                barrier.dep_signal.into_iter().filter(|&signal| signal != GpuAddress::NULL);
            write!(to, "Barrier{how} {{ awaits: {:?}, ", Vec::from_iter(awaited))
        }
        aql::Packet::BarrierValue(barrier) => {
            let (condition, aql::BarrierValue { signal, mask, value, .. }) =
                (barrier.condition()?, barrier);
            write!(to, "BarrierValue {{ awaits: {signal} & {mask:#x} {condition:?} {value}, ")
        }
        aql::Packet::Pm4Indirect(jump) => {
            write!(to, "Pm4Indirect {{ {:?}, ", jump.indirect_buffer()?)
        }
    };
    let [acquire, release] = [fences.acquire, fences.release].map(|scope| match scope {
        Scope::None => "none",
        Scope::Agent => "agent",
        Scope::System => "system",
    });
    let (barrier, signal) = (fences.barrier, slot.completion_signal());
    _ = write!(
        to,
        "barrier: {barrier}, acquire: {acquire}, release: {release}, signal: {signal} }}"
    );
    Ok(())
}

impl Observer for PacketLog {
    fn released(&self, work: &Work, _: Duration) {
        self.kernel.lock().clone_from(&work.kernel);
    }

    fn packets(&self, queue: QueueId, index: u64, words: &[u32]) {
        self.log(queue, queue.kind, words, &|to, dwords| {
            let offset = match queue.kind {
                QueueKind::Aql => dwords * 4 / aql::PACKET_BYTES as u64,
                QueueKind::Pm4 => dwords,
                QueueKind::Sdma => dwords * 4,
            };
            write!(to, "at {}", index + offset)
        });
    }

    fn indirect(&self, queue: QueueId, address: GpuAddress, words: &[u32]) {
        self.log(queue, QueueKind::Pm4, words, &|to, dwords| {
            write!(to, "in {}", address + 4 * dwords)
        });
    }
}
