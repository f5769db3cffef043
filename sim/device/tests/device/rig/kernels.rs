//! The rig's kernels: loading them, and the packets that run them.

use super::{AQL, HOST, Queue, Rig, VRAM, gpu, peek, poke};
use amdgpu_pm4::aql::{Fences, KernelDispatch, Pm4Indirect};
use amdgpu_pm4::{GpuAddress, descriptor::KernelDescriptor, pm4::AcquireMem};
use rt_core::code::{self, CodeObject};

pub const TEST_KERNELS: &[u8] = include_bytes!("../../../../../rt-core/tests/kernels/tests.hipfb");
pub const BUILTIN_KERNELS: &[u8] = include_bytes!("../../../../../rt-core/kernels/builtin.hipfb");

pub struct Kernels {
    object: CodeObject,
    base: u64,
}

impl Kernels {
    pub fn descriptor(&self, name: &str) -> u64 {
        self.base + self.object.kernel(name).unwrap().descriptor_offset
    }

    pub fn entry(&self, name: &str) -> u64 {
        let address = self.descriptor(name);
        peek::<KernelDescriptor>(address).entry(gpu(address)).get()
    }
}

impl Rig {
    /// Loads kernels, and leaves the instruction cache as it is.
    pub fn upload(&self, bundle: &[u8]) -> Kernels {
        let target = self.config.gpus[0].arch.name().parse().unwrap();
        let elf = code::select(bundle, target).unwrap();
        let object = CodeObject::parse(&elf).unwrap();
        let mut image = vec![0; object.load_size()];
        let base = self
            .buffer(image.len() as u64, if self.config.gpus[0].small_bar { HOST } else { VRAM });
        object.load(&elf, &mut image, gpu(base)).unwrap();
        poke(base, &*image);
        Kernels { object, base }
    }

    /// A vendor packet that runs PM4.
    pub fn vendor_packet(&self, words: &[u32], signal: GpuAddress) -> Pm4Indirect {
        Pm4Indirect::new(Fences::NONE, gpu(self.holding(words)), words.len() as u32, signal)
            .unwrap()
    }

    pub fn invalidate_code(&self) -> Vec<u32> {
        let acquire =
            AcquireMem::invalidate_code(self.family(), GpuAddress::NULL, AcquireMem::EVERYTHING);
        acquire.encode().unwrap().to_vec()
    }

    /// An AQL queue, and kernels that are ready to run on it.
    pub fn ready(&self, bundle: &[u8]) -> (Queue, Kernels) {
        let (queue, kernels) = (self.queue(AQL), self.upload(bundle));
        queue.push(self.vendor_packet(&self.invalidate_code(), GpuAddress::NULL));
        self.host.settle();
        (queue, kernels)
    }

    /// A dispatch of one work-item. Each argument takes eight bytes.
    pub fn dispatch(&self, kernels: &Kernels, name: &str, arguments: &[u64]) -> KernelDispatch {
        let object = kernels.descriptor(name);
        let descriptor: KernelDescriptor = peek(object);
        KernelDispatch {
            kernarg_address: gpu(self.holding(arguments)),
            private_segment_size: descriptor.private_segment_fixed_size,
            group_segment_size: descriptor.group_segment_fixed_size,
            ..KernelDispatch::new(Fences::SYSTEM, gpu(object))
        }
    }
}
