//! What a queue's buffers must be like: for the driver to accept it, and for hardware to run it
//! (linux: kfd_queue.c).

use crate::Rule;
use crate::driver::{Answer, Call, refuse};
use crate::memory::{Buffer, PAGE};
use kfd::{Errno, uapi::*};

const EOP_BYTES: u64 = 4096;

/// Gives the ring's size as the driver takes it.
pub(super) fn check_properties(percentage: u32, priority: u32, ring_size: u32) -> Answer<u64> {
    if percentage & 0xff > KFD_MAX_QUEUE_PERCENTAGE || priority > KFD_MAX_QUEUE_PRIORITY {
        let why = format!("the percentage {percentage} or the priority {priority} is too high");
        return refuse(Rule::Q2, Errno::EINVAL, why);
    }
    if ring_size != 0 && !ring_size.is_power_of_two() {
        return refuse(Rule::Q1, Errno::EINVAL, format!("{ring_size} is not a power of two"));
    }
    Ok(ring_size.max(KFD_MIN_QUEUE_RING_SIZE).into())
}

impl Call<'_> {
    pub(super) fn buffer_at(&self, gpu: usize, address: u64) -> Option<&Buffer> {
        self.process.contexts[gpu].vm.get(address).map(|(_, mapping)| &*mapping.buffer)
    }

    /// linux: kfd_queue_buffer_get.
    pub(super) fn is_whole_mapping(&self, gpu: usize, address: u64, bytes: u64) -> bool {
        let start = address - address % PAGE;
        self.process.contexts[gpu].vm.get(address).is_some_and(|(range, _)| {
            range.start == start && (bytes < PAGE || range.end - start == bytes)
        })
    }

    fn require_mapping(
        &self,
        gpu: usize,
        rule: Rule,
        what: &str,
        address: u64,
        bytes: u64,
    ) -> Answer<u64> {
        if !self.is_whole_mapping(gpu, address, bytes) {
            let why = format!("{what} at {address:#x} is not a whole mapping of {bytes} bytes");
            return refuse(rule, Errno::EINVAL, why);
        }
        Ok(address)
    }

    pub(super) fn check_ring(
        &self,
        gpu: usize,
        args: &CreateQueueArgs,
        bytes: u64,
    ) -> Answer<Vec<u64>> {
        let write_pointer = args.write_pointer_address;
        let held = vec![
            self.require_mapping(gpu, Rule::Q1, "the ring", args.ring_base_address, bytes)?,
            self.require_mapping(gpu, Rule::Q1, "wptr's page", write_pointer, PAGE)?,
            self.require_mapping(gpu, Rule::Q1, "rptr's page", args.read_pointer_address, PAGE)?,
        ];
        if self.common.config.gpus[gpu].chip().has_mes()
            && self.buffer_at(gpu, write_pointer).is_some_and(|page| page.gpu != gpu)
        {
            return refuse(Rule::Q3, Errno::EINVAL, "wptr's page was allocated on another GPU");
        }
        Ok(held)
    }

    pub(super) fn check_compute_buffers(
        &self,
        gpu: usize,
        args: &CreateQueueArgs,
    ) -> Answer<Vec<u64>> {
        let (chip, mut held) = (self.common.config.gpus[gpu].chip(), Vec::new());
        if args.eop_buffer_address != 0 {
            let bytes = u64::from(args.eop_buffer_size as u32);
            if bytes < EOP_BYTES {
                return refuse(
                    Rule::Q4,
                    Errno::EINVAL,
                    format!("the EOP buffer has {bytes} bytes"),
                );
            }
            let (address, bytes) = (args.eop_buffer_address, bytes.next_multiple_of(PAGE));
            held.push(self.require_mapping(gpu, Rule::Q4, "the EOP buffer", address, bytes)?);
        }
        let (wanted, address) = (chip.save_area(), args.ctx_save_restore_address);
        let given = (args.ctl_stack_size, args.ctx_save_restore_size);
        if given.0 != wanted.control_stack || given.1 < wanted.size {
            let wanted = (wanted.control_stack, wanted.size);
            let why =
                format!("the control stack and save area have {given:?} bytes, not {wanted:?}");
            return refuse(Rule::Q5, Errno::EINVAL, why);
        }
        let per_xcc = u64::from(given.1) + u64::from(wanted.debug);
        let bytes = (per_xcc * u64::from(chip.xccs)).next_multiple_of(PAGE);
        let in_svm = self.common.config.driver_minor >= 11
            && self.process.svm.ranges.covers(address..address.saturating_add(bytes), |range| {
                range.admits(gpu) && range.flags & KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED != 0
            });
        if !in_svm {
            held.push(self.require_mapping(gpu, Rule::Q5, "the save area", address, bytes)?);
        }
        Ok(held)
    }

    /// Checks what the driver accepts but hardware or error reporting depends on.
    pub(super) fn check_prudence(&mut self, gpu: usize, args: &CreateQueueArgs, is_sdma: bool) {
        let (chip, process) = (self.common.config.gpus[gpu].chip(), &*self.process);
        let is =
            |address, test: fn(&Buffer) -> bool| self.buffer_at(gpu, address).is_some_and(test);
        let is_gtt = |buffer: &Buffer| buffer.has(KFD_IOC_ALLOC_MEM_FLAGS_GTT);
        let has_event = |kind| !process.events.of_kind(kind).is_empty();
        let needs_eop =
            !is_sdma && (chip.xccs == 1 || args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE);
        let checks = [
            (process.contexts[gpu].has_policy, Rule::K1, "SET_MEMORY_POLICY has not been called"),
            (
                process.runtime_enabled || self.common.config.driver_minor < 13,
                Rule::K8,
                "RUNTIME_ENABLE has not been called, so queue errors would be lost",
            ),
            (
                has_event(KFD_IOC_EVENT_MEMORY) && has_event(KFD_IOC_EVENT_HW_EXCEPTION),
                Rule::K12,
                "there are not yet events for both page faults and resets",
            ),
            (u64::from(args.ring_size) >= PAGE, Rule::Q1, "the ring is smaller than a page"),
            (is(args.ring_base_address, Buffer::is_coherent), Rule::Q2, "the ring is not coherent"),
            (args.queue_percentage & 0xff != 0, Rule::Q2, "a percentage of 0 never runs"),
            (
                !chip.has_mes() || is(args.write_pointer_address, is_gtt),
                Rule::Q3,
                "wptr is not in GTT",
            ),
            (
                !needs_eop || is(args.eop_buffer_address, Buffer::is_vram),
                Rule::Q4,
                "there is no EOP buffer in VRAM",
            ),
            (
                is_sdma || self.has_save_area_headers(gpu, args),
                Rule::Q6,
                "the save area's headers are not filled in",
            ),
        ];
        for (_, rule, why) in checks.into_iter().filter(|(kept, ..)| !kept) {
            self.imprudent(rule, format!("{}: {why}", CreateQueueArgs::NAME));
        }
    }

    fn has_save_area_headers(&self, gpu: usize, args: &CreateQueueArgs) -> bool {
        let (chip, size) = (self.common.config.gpus[gpu].chip(), args.ctx_save_restore_size);
        (0..chip.xccs).all(|xcc| {
            let address = args.ctx_save_restore_address + u64::from(xcc) * u64::from(size);
            self.client().get::<ContextSaveAreaHeader>(address).is_ok_and(|header| {
                header.debug_offset == (chip.xccs - xcc).wrapping_mul(size)
                    && header.debug_size == chip.save_area().debug * chip.xccs
                    && (self.common.config.driver_minor < 13
                        || header.err_payload_addr != 0
                            && self.process.events.is_signal(header.err_event_id))
            })
        })
    }
}
