//! The command processor's PM4 interpreter, for PM4 queues and for indirect buffers under AQL.

use super::dispatch::{blank_dispatch, describe};
use super::stream::{Calls, RingStream, Unit};
use super::{Port, Progress, Step, blame, hang, reject, unsupported};
use super::{launch::Launch, pipeline::Pipeline};
use crate::{Defect, Record, Rule, timing};
use amdgpu_pm4::descriptor::{Rsrc1, Rsrc2};
use amdgpu_pm4::pm4::reg::{self, DispatchInitiator};
use amdgpu_pm4::pm4::*;
use amdgpu_pm4::scratch::TmpringSize;
use kfd::uapi::EC_QUEUE_PACKET_UNSUPPORTED;
use sim_isa::{AccessKind, Arch, Dispatch, Fault, FaultCause, Scratch, WaveSize};
use std::collections::BTreeMap;
use zerocopy::IntoBytes;

const PACKETS_PER_STEP: usize = 64;
/// An indirect buffer may call one more.
const MOST_NESTED: usize = 2;
/// What an unset register holds: as an address, one that faults.
const LEFT_OVER: u32 = 0xffba_dbad;

pub(crate) struct Pm4Queue {
    pub(super) stream: RingStream,
    interpreter: Interpreter,
    pipeline: Pipeline,
}

impl Default for Pm4Queue {
    fn default() -> Self {
        let (interpreter, pipeline) = Default::default();
        Self { stream: RingStream::new(Unit::Dwords), interpreter, pipeline }
    }
}

impl Pm4Queue {
    pub(super) fn step(&mut self, port: &mut Port) -> Step<Progress> {
        self.interpreter.xcc = port.ring.xcc;
        let progress = self.interpreter.run(port, Some(&mut self.stream), &mut self.pipeline)?;
        self.stream.tell_read_pointer(port)?;
        Ok(progress.max(self.pipeline.run(port)?.0))
    }
}

#[derive(Default)]
pub(super) struct Interpreter {
    xcc: u32,
    calls: Calls,
    registers: BTreeMap<u32, u32>,
    /// What the last ATOMIC_MEM found.
    atomic_return: u64,
}

impl Interpreter {
    pub fn of_buffer(xcc: u32, buffer: IndirectBuffer) -> Self {
        let mut interpreter = Self { xcc, ..Self::default() };
        interpreter.calls.call(buffer.address.get(), buffer.dwords);
        interpreter
    }

    pub fn run(
        &mut self,
        port: &mut Port,
        mut ring: Option<&mut RingStream>,
        pipeline: &mut Pipeline,
    ) -> Step<Progress> {
        for done in 0..PACKETS_PER_STEP {
            let unless_worked = |progress| Ok(if done > 0 { Progress::Worked } else { progress });
            port.at.kernel = None;
            let measure = |words: &[u32]| Packet::decode(words).map(|(_, dwords)| dwords);
            let Some(words) = self.calls.peek(port, ring.as_deref(), measure)? else {
                return unless_worked(Progress::Idle);
            };
            let packet = match Packet::decode(&words) {
                Ok((packet, _)) => packet,
                Err(error) if packet_dwords(words[0]).is_ok() => return unsupported(error),
                Err(error) => return reject(Rule::Q16, EC_QUEUE_PACKET_UNSUPPORTED, error),
            };
            if port.is_busy() || !self.is_ready(port, &packet, pipeline)? {
                return unless_worked(Progress::Blocked);
            }
            self.calls.skip(ring.as_deref_mut(), words.len());
            if self.xcc == port.ring.xcc {
                let (queue, name) = (port.ring.queue, name(&packet));
                port.journal.record(|| Record::Pm4 { queue, name, words: words.clone() });
            }
            port.spend(timing::PACKET);
            self.execute(port, packet, ring.is_none(), pipeline)?;
        }
        Ok(Progress::Worked)
    }

    /// Does the part of a packet that may have to be tried again.
    fn is_ready(&mut self, port: &mut Port, packet: &Packet, pipeline: &Pipeline) -> Step<bool> {
        Ok(match *packet {
            Packet::DispatchDirect(_) | Packet::ReleaseMem(_) => !pipeline.is_full(),
            Packet::EventWrite(Event::CS_PARTIAL_FLUSH) => pipeline.is_empty(),
            Packet::WaitRegMem(wait) => match wait.target {
                WaitTarget::Memory(address) => {
                    let value = port.bus.get::<u32>(address.get());
                    let value = value.map_err(blame(Rule::M2, "WAIT_REG_MEM's address"))?;
                    wait.compare.holds(value & wait.mask, wait.reference)
                        || port.has(Defect::IgnoredWaits)
                }
                WaitTarget::Handshake { .. } => {
                    port.shaders.hdp_flushed = true;
                    true
                }
                WaitTarget::Register(register) => {
                    return unsupported(format!("a wait on register {register:#x}"));
                }
            },
            Packet::AtomicMem(AtomicMem { operation, repeat, address, value, compare }) => {
                let (old, swapped) = port.atomic(operation, address.get(), value, compare)?;
                self.atomic_return = old;
                swapped || !repeat
            }
            _ => true,
        })
    }

    fn execute(
        &mut self,
        port: &mut Port,
        packet: Packet,
        under_aql: bool,
        pipeline: &mut Pipeline,
    ) -> Step {
        match packet {
            Packet::Nop(_) | Packet::WaitRegMem(_) | Packet::AtomicMem(_) => {}
            Packet::EventWrite(Event::CS_PARTIAL_FLUSH) => port.release_to_agent(),
            Packet::EventWrite(event) => return unsupported(format!("{event:x?}")),
            Packet::AcquireMem(acquire) => {
                if matches!(acquire.control, AcquireControl::Coher(_)) != port.chip.is_cdna() {
                    return hang(Rule::C3, "ACQUIRE_MEM has another generation's length");
                }
                port.act_on_caches(acquire.actions());
            }
            Packet::ReleaseMem(_) if port.ring.eop_buffer == 0 && !under_aql => {
                let fault =
                    Fault { address: 0, kind: AccessKind::Write, cause: FaultCause::NotMapped };
                return Err(blame(Rule::Q4, "the EOP buffer")(fault));
            }
            Packet::ReleaseMem(release) => pipeline.release(port, release)?,
            Packet::IndirectBuffer(buffer) => {
                if buffer.chain {
                    self.calls.leave();
                }
                if !buffer.valid || self.calls.depth() == MOST_NESTED {
                    return hang(Rule::Q20, "INDIRECT_BUFFER is not valid, or is nested too deep");
                }
                self.calls.call(buffer.address.get(), buffer.dwords);
            }
            Packet::PredExec(_) if self.calls.depth() == 0 => {
                return hang(Rule::Q20, "PRED_EXEC is outside an indirect buffer");
            }
            Packet::PredExec(PredExec { xcc_mask, dwords }) => {
                if u32::from(xcc_mask) >> self.xcc & 1 == 0 {
                    self.calls.skip(None, dwords as usize);
                }
            }
            Packet::SetRegisters(set) => {
                self.registers.extend((set.first..).zip(set.values.iter().copied()));
            }
            Packet::DispatchDirect(direct) => {
                if under_aql && port.chip.xccs > 1 {
                    port.imprudent(Rule::Q20, "each XCC runs this DISPATCH_DIRECT");
                }
                if direct.initiator.contains(DispatchInitiator::COMPUTE_SHADER_EN) {
                    pipeline.launch(self.launch(port, direct)?, None);
                }
            }
            Packet::WriteData(write) if write.increment => {
                store(port, write.dst_sel, write.dst.get(), write.data.as_bytes())?;
            }
            Packet::WriteData(WriteData { dst_sel, dst, data, .. }) => {
                data.iter()
                    .try_for_each(|word| store(port, dst_sel, dst.get(), word.as_bytes()))?;
            }
            Packet::CopyData(copy) => self.copy_data(port, copy)?,
            Packet::DmaData(dma) => dma_data(port, dma)?,
        }
        Ok(())
    }

    fn copy_data(&self, port: &mut Port, copy: CopyData) -> Step {
        let len = if copy.wide { 8 } else { 4 };
        let mut value = match copy.src_sel {
            select::SRC_IMMEDIATE | select::SRC_MEMORY | select::TC_L2 => copy.src.get(),
            select::SRC_ATOMIC_RETURN => self.atomic_return,
            select::SRC_GPU_CLOCK => port.ticks(),
            other => return unsupported(format!("COPY_DATA from source {other}")),
        };
        if matches!(copy.src_sel, select::SRC_MEMORY | select::TC_L2) {
            let read =
                port.bus.read(copy.src.get(), &mut value.as_mut_bytes()[..len], AccessKind::Read);
            read.map_err(blame(Rule::M2, "COPY_DATA's source"))?;
        }
        store(port, copy.dst_sel, copy.dst.get(), &value.as_bytes()[..len])
    }

    /// Registers keep what the last user of the hardware queue left, so each must be set (Q21).
    fn register(&self, port: &mut Port, register: u32) -> u32 {
        self.registers.get(&register).copied().unwrap_or_else(|| {
            port.imprudent(Rule::Q21, format!("the dispatch leaves register {register:#x} unset"));
            0
        })
    }

    /// An address that two registers hold, shifted right by 8.
    fn address(&self, port: &mut Port, low: u32) -> u64 {
        (u64::from(self.register(port, low + 1) & 0xff) << 32 | u64::from(self.register(port, low)))
            << 8
    }

    fn launch(&self, port: &mut Port, direct: DispatchDirect) -> Step<Launch> {
        let (chip, has) = (port.chip, |flag| direct.initiator.contains(flag));
        let entry = self.address(port, reg::COMPUTE_PGM_LO);
        port.at.kernel = Some(entry);
        port.check_code(entry, entry)?;
        let rsrc1 = Rsrc1(self.register(port, reg::COMPUTE_PGM_RSRC1));
        let rsrc2 = Rsrc2(self.register(port, reg::COMPUTE_PGM_RSRC2));
        if chip.arch == Arch::Gfx1100 && !rsrc1.privileged() {
            port.imprudent(Rule::Q21, "gfx11.0 needs RSRC1.PRIV");
        }
        let threads = [0, 1, 2].map(|axis| self.register(port, reg::COMPUTE_NUM_THREAD_X + axis));
        let first = match has(DispatchInitiator::FORCE_START_AT_000) {
            true => [0; 3],
            false => [0, 1, 2].map(|axis| self.register(port, reg::COMPUTE_START_X + axis)),
        };
        let grid_size = [0, 1, 2].map(|axis| {
            let (count, full, last) =
                (direct.dimensions[axis], threads[axis] & 0xffff, threads[axis] >> 16);
            let partial = has(DispatchInitiator::PARTIAL_TG_EN) && last != 0;
            match has(DispatchInitiator::USE_THREAD_DIMENSIONS) {
                true => count,
                false if partial => {
                    count.saturating_mul(full).saturating_sub(full.saturating_sub(last))
                }
                false => count.saturating_mul(full),
            }
        });
        let user_sgprs = std::array::from_fn(|index| match index as u32 {
            // For gfx11.0, compilers pad the count with registers that the kernel never reads.
            index if chip.arch == Arch::Gfx1100 => {
                *self.registers.get(&(reg::COMPUTE_USER_DATA_0 + index)).unwrap_or(&LEFT_OVER)
            }
            index if index < rsrc2.user_sgpr_count().min(16) => {
                self.register(port, reg::COMPUTE_USER_DATA_0 + index)
            }
            _ => 0,
        });
        let (mut scratch, mut slots) = (Scratch::default(), 0);
        if rsrc2.enable_private_segment() {
            let ring =
                TmpringSize::decode(self.register(port, reg::COMPUTE_TMPRING_SIZE), chip.packets());
            scratch.wave_bytes = ring.wave_bytes as u32;
            slots = ring.waves * chip.scratch_partitions();
            if chip.architected_scratch {
                scratch.base = self.address(port, reg::COMPUTE_DISPATCH_SCRATCH_BASE_LO);
            }
        }
        let dispatch = Dispatch {
            entry,
            rsrc1: rsrc1.0,
            rsrc2: rsrc2.0,
            rsrc3: self.register(port, reg::compute_pgm_rsrc3(chip.packets())),
            wave_size: match has(DispatchInitiator::CS_W32_EN) && !chip.is_cdna() {
                true => WaveSize::Wave32,
                false => WaveSize::Wave64,
            },
            user_sgprs,
            workgroup_size: threads.map(|threads| threads & 0xffff),
            grid_size,
            lds_bytes: rsrc2.granulated_lds_size() * chip.lds_unit,
            scratch,
            ..blank_dispatch(port)
        };
        if port.journal.tracing {
            let record = describe(port, &dispatch);
            port.journal.record(|| Record::Dispatch(Box::new(record)));
        }
        Launch::new(port, dispatch, first, slots)
    }
}

fn store(port: &mut Port, destination: u8, address: u64, bytes: &[u8]) -> Step {
    if !matches!(destination, select::DST_MEMORY | select::TC_L2) {
        return unsupported(format!("a PM4 write to destination {destination}"));
    }
    port.bus.put(address, bytes).map_err(blame(Rule::M2, "a PM4 write"))
}

fn dma_data(port: &mut Port, dma: DmaData) -> Step {
    let is_memory = |selector| matches!(selector, DmaData::MEMORY | DmaData::THROUGH_L2);
    if !is_memory(dma.dst_sel) || !(is_memory(dma.src_sel) || dma.src_sel == DmaData::DATA) {
        return unsupported(format!("DMA_DATA from {} to {}", dma.src_sel, dma.dst_sel));
    }
    let mut words = vec![dma.src.low(); dma.bytes.div_ceil(4) as usize];
    let (bytes, fault) =
        (&mut words.as_mut_bytes()[..dma.bytes as usize], blame(Rule::M2, "DMA_DATA"));
    if is_memory(dma.src_sel) {
        port.bus.read(dma.src.get(), bytes, AccessKind::Read).map_err(fault)?;
    }
    port.bus.put(dma.dst.get(), bytes).map_err(fault)
}

fn name(packet: &Packet) -> &'static str {
    match packet {
        Packet::Nop(_) => "NOP",
        Packet::AcquireMem(_) => "ACQUIRE_MEM",
        Packet::AtomicMem(_) => "ATOMIC_MEM",
        Packet::CopyData(_) => "COPY_DATA",
        Packet::DispatchDirect(_) => "DISPATCH_DIRECT",
        Packet::DmaData(_) => "DMA_DATA",
        Packet::EventWrite(_) => "EVENT_WRITE",
        Packet::IndirectBuffer(_) => "INDIRECT_BUFFER",
        Packet::PredExec(_) => "PRED_EXEC",
        Packet::ReleaseMem(_) => "RELEASE_MEM",
        Packet::SetRegisters(_) => "SET_REG",
        Packet::WaitRegMem(_) => "WAIT_REG_MEM",
        Packet::WriteData(_) => "WRITE_DATA",
    }
}
