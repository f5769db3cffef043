//! The least device that can launch a kernel: one mapping, and the firmware's register set-up.

use std::ptr::NonNull;

use amdgpu_pm4::GpuAddress;
use rt_core::code::{self, CodeObject, Hidden, Kernel};
use sim_isa::{
    Access, Apertures, Arch, AtomicWidth, CacheOp, Clock, CodeCache, Counters, Dispatch, Error,
    FaultCause, GlobalWaveSync, Memory, Scratch, Status, WaveSize, Window, Workgroup,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const BASE: u64 = 0x7f00_0000_0000;
const APERTURES: Apertures = Apertures { shared: 1 << 48, private: 2 << 48 };
const DYNAMIC_STACK: u32 = 8192;
const DYNAMIC_LDS: u32 = 4096;

pub struct Gpu {
    pub arch: Arch,
    /// Whether to offer the fast path.
    pub opens_windows: bool,
    /// What came down the slow path.
    pub accesses: Vec<Access>,
    /// The address and length of each of those. Lanes with consecutive addresses come as one.
    pub requests: Vec<(u64, usize)>,
    pub cache_ops: Vec<CacheOp>,
    pub gws: Option<GlobalWaveSync>,
    words: Vec<u64>,
}

pub struct Module {
    object: CodeObject,
    base: u64,
}

impl Gpu {
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            opens_windows: true,
            accesses: vec![],
            requests: vec![],
            cache_ops: vec![],
            gws: None,
            words: vec![],
        }
    }

    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let address = BASE + self.words.as_bytes().len() as u64;
        self.words.resize(self.words.len() + bytes.max(1).next_multiple_of(4096) / 8, 0);
        address
    }

    pub fn upload<T: IntoBytes + Immutable>(&mut self, values: &[T]) -> u64 {
        let address = self.allocate(size_of_val(values));
        self.bytes(address, size_of_val(values)).unwrap().copy_from_slice(values.as_bytes());
        address
    }

    pub fn download<T: FromBytes>(&mut self, address: u64, count: usize) -> Vec<T> {
        let bytes = self.bytes(address, count * size_of::<T>()).unwrap();
        bytes.chunks(size_of::<T>()).map(|value| T::read_from_bytes(value).unwrap()).collect()
    }

    pub fn bytes(&mut self, address: u64, len: usize) -> Result<&mut [u8], FaultCause> {
        let rest = self.words.as_mut_bytes().get_mut(address.wrapping_sub(BASE) as usize..);
        rest.and_then(|rest| rest.get_mut(..len)).ok_or(FaultCause::NotMapped)
    }

    /// As [`Self::bytes`], for use while a workgroup runs: no reference may cover its window.
    pub fn pointer(&mut self, address: u64, len: usize) -> Result<*mut u8, FaultCause> {
        let start = address.wrapping_sub(BASE) as usize;
        let fits = start.saturating_add(len) <= 8 * self.words.len();
        let pointer = self.words.as_mut_ptr().cast::<u8>().wrapping_add(start);
        fits.then_some(pointer).ok_or(FaultCause::NotMapped)
    }

    pub fn load(&mut self, image: &[u8]) -> Module {
        let elf = code::select(image, self.arch.name().parse().unwrap()).unwrap();
        let object = CodeObject::parse(&elf).unwrap();
        let base = self.allocate(object.load_size());
        object
            .load(&elf, self.bytes(base, object.load_size()).unwrap(), GpuAddress::new(base))
            .unwrap();
        Module { object, base }
    }

    /// The registers for bare code: 128 VGPRs, denormals kept, and one wave's worth of work-items.
    pub fn bare_dispatch(&self, entry: u64, wave_size: WaveSize) -> Dispatch {
        let granule = if self.arch.has_wave32() && wave_size == WaveSize::Wave64 { 4 } else { 8 };
        let size = [wave_size.lanes() as u32, 1, 1];
        Dispatch {
            arch: self.arch,
            entry,
            rsrc1: 0xf0 << 12 | (128 / granule - 1),
            rsrc2: 0,
            rsrc3: 64 / 4 - 1,
            wave_size,
            user_sgprs: [0; 32],
            workgroup_size: size,
            grid_size: size,
            lds_bytes: DYNAMIC_LDS,
            scratch: Scratch::default(),
            apertures: APERTURES,
            trap_handler: None,
            doorbell_id: 0,
            packet_index: 0,
        }
    }

    /// The registers that AQL firmware would write. Each argument is cut to its size, and a
    /// structure takes several.
    pub fn dispatch(
        &mut self,
        module: &Module,
        name: &str,
        grid_size: [u32; 3],
        workgroup_size: [u32; 3],
        arguments: &[u64],
    ) -> Dispatch {
        let kernel = module.object.kernel(name).unwrap_or_else(|| panic!("no kernel {name}"));
        let descriptor = &kernel.descriptor;
        let wave_size =
            if descriptor.wave_size() == 32 { WaveSize::Wave32 } else { WaveSize::Wave64 };
        let entry = descriptor.entry(GpuAddress::new(module.base + kernel.descriptor_offset));
        let stack = if kernel.uses_dynamic_stack { DYNAMIC_STACK } else { 0 };
        let private = (descriptor.private_segment_fixed_size + stack).next_multiple_of(16);
        let mut dispatch = Dispatch {
            rsrc1: descriptor.compute_pgm_rsrc1.0,
            rsrc2: descriptor.compute_pgm_rsrc2.0,
            rsrc3: descriptor.compute_pgm_rsrc3.0,
            workgroup_size,
            grid_size,
            lds_bytes: descriptor.group_segment_fixed_size + DYNAMIC_LDS,
            ..self.bare_dispatch(entry.get(), wave_size)
        };
        let wave_bytes = private * descriptor.wave_size();
        let base = self.allocate((wave_bytes * dispatch.waves_per_workgroup()) as usize);
        dispatch.scratch = Scratch { base, wave_bytes };
        let kernargs = self.upload(&kernargs(kernel, &dispatch, arguments));
        let [x, y, z] = workgroup_size;
        let packet = self.upload(&[[0, x | y << 16, z], grid_size]);
        let queue = self.allocate(256);
        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        // Swizzled by lane, with no bounds that matter.
        let index_stride = if wave_size == WaveSize::Wave32 { 2 } else { 3 };
        let resource =
            [pair(base | 1 << 63), vec![u32::MAX, 2 << 28 | 1 << 23 | index_stride << 21]];
        let offered = [
            resource.concat(),
            pair(packet),
            pair(queue),
            pair(kernargs),
            pair(0),
            pair(base),
            vec![private],
        ];
        let enabled = (0..)
            .zip(offered)
            .filter(|(bit, _)| descriptor.kernel_code_properties.0 >> bit & 1 == 1);
        for (register, value) in
            dispatch.user_sgprs.iter_mut().zip(enabled.flat_map(|(_, words)| words))
        {
            *register = value;
        }
        dispatch
    }

    /// Runs each workgroup to its end, one after another.
    pub fn run(&mut self, dispatch: &Dispatch) -> Result<Counters, Error> {
        let (mut workgroup, mut code) = (Workgroup::new(dispatch).unwrap(), CodeCache::default());
        let [width, height, depth] = dispatch.workgroup_counts();
        for index in 0..width * height * depth {
            workgroup.start([index % width, index / width % height, index / width / height], 0);
            assert_eq!(workgroup.run(&mut code, self, 1 << 30)?, Status::Finished);
        }
        Ok(workgroup.counters())
    }
}

fn kernargs(kernel: &Kernel, dispatch: &Dispatch, arguments: &[u64]) -> Vec<u8> {
    let mut bytes = vec![0; kernel.kernarg_size as usize];
    let mut put = |offset: u32, size: u32, value: u64| {
        bytes[offset as usize..][..size as usize]
            .copy_from_slice(&value.to_le_bytes()[..size as usize]);
    };
    let mut values = arguments.iter();
    for argument in &kernel.arguments {
        for at in (0..argument.size).step_by(8) {
            put(argument.offset + at, (argument.size - at).min(8), *values.next().unwrap());
        }
    }
    assert_eq!(values.len(), 0);
    let (grid, group) = (dispatch.grid_size, dispatch.workgroup_size);
    for hidden in &kernel.hidden_arguments {
        let axis = |first: Hidden| hidden.kind as usize - first as usize;
        let value = match hidden.kind {
            Hidden::BlockCountX | Hidden::BlockCountY | Hidden::BlockCountZ => {
                grid[axis(Hidden::BlockCountX)] / group[axis(Hidden::BlockCountX)]
            }
            Hidden::GroupSizeX | Hidden::GroupSizeY | Hidden::GroupSizeZ => {
                group[axis(Hidden::GroupSizeX)]
            }
            Hidden::RemainderX | Hidden::RemainderY | Hidden::RemainderZ => {
                grid[axis(Hidden::RemainderX)] % group[axis(Hidden::RemainderX)]
            }
            _ => 0,
        };
        put(hidden.offset, hidden.kind.size(), value.into());
    }
    bytes
}

impl Memory for Gpu {
    fn window(&mut self, _: u64) -> Option<Window> {
        let host = NonNull::new(self.words.as_mut_ptr().cast()).filter(|_| self.opens_windows)?;
        // SAFETY: nothing resizes or borrows the words while a workgroup runs.
        Some(unsafe { Window::new(BASE, 8 * self.words.len() as u64, host, true) })
    }

    fn read(&mut self, address: u64, bytes: &mut [u8], access: Access) -> Result<(), FaultCause> {
        self.accesses.push(access);
        self.requests.push((address, bytes.len()));
        self.fetch(address, bytes)
    }

    fn write(&mut self, address: u64, bytes: &[u8], access: Access) -> Result<(), FaultCause> {
        self.accesses.push(access);
        self.requests.push((address, bytes.len()));
        // SAFETY: the pointer is to that many bytes of the words.
        unsafe { self.pointer(address, bytes.len())?.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn atomic(
        &mut self,
        address: u64,
        width: AtomicWidth,
        access: Access,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, FaultCause> {
        let (len, mut old) = (width.bytes(), 0u64);
        self.fetch(address, &mut old.as_mut_bytes()[..len])?;
        self.write(address, &update(old).to_le_bytes()[..len], access)?;
        Ok(old)
    }

    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultCause> {
        // SAFETY: the pointer is to that many bytes of the words.
        unsafe { self.pointer(address, bytes.len())?.copy_to(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn cache_op(&mut self, op: CacheOp) {
        self.cache_ops.push(op);
    }

    fn global_wave_sync(&mut self) -> Option<&mut GlobalWaveSync> {
        self.gws.as_mut()
    }

    fn clock(&mut self, clock: Clock) -> u64 {
        match clock {
            Clock::RealTime => 0x1234_5678_9abc,
            Clock::ShaderCycles => 0x7654_3210_fedc,
        }
    }
}
