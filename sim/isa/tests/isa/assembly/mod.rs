//! What compilers seldom emit, or what has no counterpart on a CPU, in a few lines of assembly each.

mod control;
mod memory;
mod registers;

use object::{Object, ObjectSection};
use sim_isa::{Arch, Dispatch, ErrorKind, Scratch, WaveSize};

use crate::disassembler::{assemble, native_wave_size};
use crate::gpu::Gpu;

/// One wave, which starts with its lane number in v0 and the address of `DATA_BYTES` in s[0:1].
pub struct Program {
    pub gpu: Gpu,
    pub dispatch: Dispatch,
    pub data: u64,
}

const DATA_BYTES: usize = 1 << 16;

fn place(gpu: &mut Gpu, wave_size: WaveSize, source: &str) -> u64 {
    let object = std::fs::read(assemble(gpu.arch, wave_size, &source.replace(';', "\n"))).unwrap();
    let object = object::File::parse(&*object).unwrap();
    gpu.upload(object.section_by_name(".text").unwrap().data().unwrap())
}

impl Program {
    /// Semicolons part the lines of `source`. At its end, each lane stores v1 in the data.
    pub fn new(arch: Arch, wave_size: WaveSize, source: &str) -> Self {
        let mut gpu = Gpu::new(arch);
        let all_lanes = format!(
            "s_mov_b{} exec{}, -1",
            wave_size.lanes(),
            if wave_size == WaveSize::Wave32 { "_lo" } else { "" }
        );
        let store = "v_lshlrev_b32 v0, 2, v0; global_store_dword v0, v1, s[0:1] offset:-256";
        let entry =
            place(&mut gpu, wave_size, &format!("{source}; {all_lanes}; {store}; s_endpgm"));
        let scratch = Scratch { base: gpu.allocate(4096), wave_bytes: 4096 };
        let data = gpu.allocate(256 + DATA_BYTES) + 256;
        let mut dispatch =
            Dispatch { rsrc2: 2 << 1 | 1, scratch, ..gpu.bare_dispatch(entry, wave_size) };
        dispatch.user_sgprs[..2].copy_from_slice(&[data as u32, (data >> 32) as u32]);
        Self { gpu, dispatch, data }
    }

    pub fn native(arch: Arch, source: &str) -> Self {
        Self::new(arch, native_wave_size(arch), source)
    }

    pub fn run(&mut self) -> Result<Vec<u32>, ErrorKind> {
        self.gpu.run(&self.dispatch).map_err(|error| error.kind)?;
        Ok(self.gpu.download(self.data - 256, self.dispatch.wave_size.lanes()))
    }

    #[track_caller]
    pub fn gives(mut self, expected: impl Fn(u32) -> u32) {
        let lanes = 0..self.dispatch.wave_size.lanes() as u32;
        assert_eq!(self.run(), Ok(lanes.map(expected).collect()));
    }
}

#[track_caller]
pub fn rdna(source: &str, expected: impl Fn(u32) -> u32) {
    for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
        Program::new(Arch::Gfx1100, wave_size, source).gives(&expected);
    }
}

#[track_caller]
pub fn cdna(source: &str, expected: impl Fn(u32) -> u32) {
    Program::native(Arch::Gfx942, source).gives(expected);
}
