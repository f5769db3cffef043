//! Code that is loaded on a GPU.

mod builtin;
mod hidden;
mod managed;
mod occupancy;
mod plan;

pub(crate) use builtin::Builtins;
pub(crate) use hidden::Hidden;
pub(crate) use plan::{Field, Plan};

use crate::{
    Device, Error, MemoryClass, MemoryKind, Origin, RawArguments, Result, Shape, Stream,
    code::{self, CodeObject, KernelKind},
    copy::store_through_bar,
    memory::Contents,
};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::GpuAddress;
use kfd::Placement;

/// Up to here the CPU stores code itself, if the BAR lets it (ROCr: `RegionMemory::Freeze`). That
/// spares a program's start the staging, the copy engine's queue and our own kernels.
const STORED_CODE_BYTES: usize = 1 << 20;

/// A code object on one device. It is unloaded, after the device's work so far, when it and all
/// its kernels have been dropped. A clone is the same module.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    device: Device,
    object: Arc<CodeObject>,
    base: GpuAddress,
    managed: managed::Variables,
    /// Whether its constructors have run, so that its destructors must.
    constructed: bool,
}

/// A kernel of a [`Module`], ready for [`Stream::launch`].
pub struct Kernel {
    pub(crate) plan: Plan,
    module: Module,
}

/// A global variable of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Where it is, for as long as the module is loaded.
    pub address: GpuAddress,
    /// Its size.
    pub bytes: usize,
}

impl Device {
    /// Loads the code for this GPU from a code object or an offload bundle, compressed or not, and
    /// runs its constructors.
    ///
    /// # Safety
    ///
    /// The constructors and destructors are kernels, which can write to any memory that the GPU maps.
    pub unsafe fn load(&self, image: &[u8]) -> Result<Module> {
        // SAFETY: passed on to the caller.
        unsafe { self.load_sharing(image, &|_| None) }
    }

    /// [`load`](Self::load), with some `__managed__` variables in memory that the caller has.
    /// `storage` is given each one's name; the module allocates and initialises the others itself.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load), and this GPU maps the storage for as long as the module lives.
    pub unsafe fn load_sharing(
        &self,
        image: &[u8],
        storage: &dyn Fn(&str) -> Option<GpuAddress>,
    ) -> Result<Module> {
        self.runtime().check()?;
        let placement = self.local_placement()?;
        let (object, buffer, mut contents) = self.place(image, placement)?;
        let (base, stream) = (buffer.address(), self.own_stream());
        let managed = managed::bind(self, &object, &mut contents, storage)?;
        self.register_code(buffer, &object);
        let mut loaded = Loaded { device: self.clone(), object, base, managed, constructed: false };
        // SAFETY: the buffer is as long as the contents, and is not freed while work is queued.
        unsafe {
            match (placement, contents.len()) {
                (Placement::VisibleVram, 1..=STORED_CODE_BYTES) => {
                    store_through_bar(base, &contents)
                }
                _ => stream.upload_pageable(base, &contents)?,
            }
        }
        stream.invalidate_code(base, contents.len())?;
        loaded.run_all(&stream, KernelKind::Init)?;
        loaded.constructed = true;
        Ok(Module(Arc::new(loaded)))
    }

    /// Allocates memory for the code in `image`, and works out what it must hold (C2).
    fn place(
        &self,
        image: &[u8],
        placement: Placement,
    ) -> Result<(Arc<CodeObject>, kfd::Buffer, Vec<u8>)> {
        let elf = code::select(image, self.target())?;
        let object = CodeObject::parse(&elf)?;
        let bytes = object.load_size();
        // A buffer of a large page or more is aligned to one.
        let is_page_aligned = object.load_alignment() <= kfd::PAGE_SIZE as u64;
        let len = if is_page_aligned { bytes } else { bytes.max(kfd::LARGE_PAGE_SIZE) };
        let buffer = self.allocate_buffer(placement.executable(), len)?;
        let zeroed = <u8 as zerocopy::FromZeros>::new_vec_zeroed(bytes);
        let mut contents = zeroed.map_err(|_| Error::OutOfMemory { bytes })?;
        object.load(&elf, &mut contents, buffer.address())?;
        Ok((Arc::new(object), buffer, contents))
    }

    fn register_code(&self, buffer: kfd::Buffer, object: &Arc<CodeObject>) {
        let class = MemoryClass { kind: MemoryKind::Device, device: self.index(), tag: 0 };
        self.runtime().0.memory.lock().insert(
            Arc::new(buffer),
            class,
            Origin::Module,
            Contents::Code(object.clone()),
        );
    }
}

impl Loaded {
    /// Runs the constructors or the destructors, and waits for the stream (C8).
    fn run_all(&self, stream: &Stream, kind: KernelKind) -> Result<()> {
        for (index, _) in
            self.object.kernels().iter().enumerate().filter(|(_, kernel)| kernel.kind == kind)
        {
            let plan = Plan::new(&self.device, &self.object, self.base, index)?;
            // SAFETY: whoever loaded the module vouches for its kernels.
            unsafe { stream.dispatch_plain(&plan, &Shape::new(1, 1), RawArguments::Values(&[])) }?;
        }
        stream.synchronize()
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let unload = || {
            self.device.synchronize()?;
            if self.constructed {
                // Destructors that cannot be launched are no reason to keep the memory.
                let stream = self.device.own_stream();
                self.run_all(&stream, KernelKind::Fini).or_else(|_| stream.synchronize())?;
            }
            Ok::<_, Error>(self.device.runtime().0.memory.lock().remove(self.base.get()))
        };
        // After a failure the memory stays until the runtime goes.
        drop(unload());
    }
}

impl Module {
    /// The device that it is loaded on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Whether dropping this would unload it.
    pub(crate) fn is_last(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Its kernels, variables and target.
    pub fn code(&self) -> &CodeObject {
        &self.0.object
    }

    /// The kernel with exactly this name, which is mangled unless it is `extern "C"`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Loaded { device, object, base, .. } = &*self.0;
        let index = object
            .kernel_index(name)
            .ok_or_else(|| Error::NotFound { what: "kernel", name: name.into() })?;
        Ok(Kernel { plan: Plan::new(device, object, *base, index)?, module: self.clone() })
    }

    /// The global variable with exactly this name.
    pub fn variable(&self, name: &str) -> Result<Variable> {
        if let Some((variable, _)) = self.0.managed.get(name) {
            return Ok(*variable);
        }
        let variable = self
            .code()
            .variable(name)
            .ok_or_else(|| Error::NotFound { what: "variable", name: name.into() })?;
        Ok(Variable { address: self.0.base + variable.offset, bytes: variable.size as usize })
    }
}

impl Kernel {
    /// The module that holds it.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Its name, arguments and resources.
    pub fn metadata(&self) -> &code::Kernel {
        self.plan.metadata()
    }
}
