//! Decoded instructions, kept by address.

use rustc_hash::FxHashMap;

use crate::execute::Step;
use crate::wave::{Mode, Wave};
use crate::{AccessKind, Arch, DecodeError, ErrorKind, Fault, Instruction, Memory};

/// The unit in which hardware fetches instructions.
const LINE: u64 = 64;

/// Bounds how far a run can overshoot its budget.
const MAX_BLOCK_INSTRUCTIONS: u64 = 256;

/// The instruction cache of one address space on one GPU. Like hardware's, it goes stale when
/// code is overwritten.
#[derive(Default)]
pub struct CodeCache {
    /// A block is decoded for one mode, which only its last instruction can change.
    blocks: FxHashMap<(u64, Mode), Block>,
}

/// Instructions that run one after another. Only the last may jump or stop the wave.
#[derive(Default)]
pub struct Block {
    /// Instructions that do nothing here are left out.
    pub entries: Vec<Entry>,
    pub instructions: u64,
    pub end: u64,
    pub register_ends: [u16; 2],
}

pub struct Entry {
    pub address: u64,
    /// Whether it counts as an operation of each active lane.
    pub is_vector: bool,
    pub step: Step,
}

impl CodeCache {
    /// Forgets all code. Workgroups in flight fetch theirs again.
    pub fn invalidate(&mut self) {
        self.blocks.clear();
    }

    #[inline(always)]
    pub(crate) fn block(&self, wave: &Wave) -> Option<&Block> {
        self.blocks.get(&(wave.pc, wave.mode))
    }

    #[cold]
    pub(crate) fn fill(
        &mut self,
        arch: Arch,
        wave: &Wave,
        memory: &mut dyn Memory,
    ) -> Result<(), ErrorKind> {
        self.blocks.insert((wave.pc, wave.mode), Block::decode(arch, wave.pc, wave.mode, memory)?);
        Ok(())
    }
}

impl Block {
    fn decode(
        arch: Arch,
        start: u64,
        mode: Mode,
        memory: &mut dyn Memory,
    ) -> Result<Self, ErrorKind> {
        let mut block = Self { end: start, ..Self::default() };
        let mut fetched = Vec::new();
        while block.instructions < MAX_BLOCK_INSTRUCTIONS {
            let decoded = next_instruction(arch, block.end, &mut fetched, memory)
                .and_then(|instruction| Ok((Step::of(&instruction, mode)?, instruction)));
            let (steps, instruction) = match decoded {
                Ok(decoded) => decoded,
                // A bad instruction fails only a wave that reaches it, at the start of a block.
                Err(error) if block.instructions == 0 => return Err(error),
                Err(_) => break,
            };
            let last = steps[0].as_ref().is_some_and(Step::ends_block);
            for (nth, step) in steps.into_iter().flatten().enumerate() {
                let is_vector = nth == 0 && step.is_vector();
                block.entries.push(Entry { address: block.end, is_vector, step });
            }
            block.instructions += 1;
            block.end = block.end.wrapping_add(instruction.size() as u64);
            block.register_ends =
                [0, 1].map(|file| block.register_ends[file].max(instruction.register_ends[file]));
            if last {
                break;
            }
        }
        Ok(block)
    }
}

/// Decodes at `address`. `fetched` holds what has already been fetched from there on.
fn next_instruction(
    arch: Arch,
    address: u64,
    fetched: &mut Vec<u8>,
    memory: &mut dyn Memory,
) -> Result<Instruction, ErrorKind> {
    loop {
        match Instruction::decode(arch, fetched) {
            Err(DecodeError::Truncated) => {}
            result => {
                let instruction = result?;
                fetched.drain(..instruction.size());
                return Ok(instruction);
            }
        }
        let have = fetched.len();
        let address = address.wrapping_add(have as u64);
        fetched.resize(have + (LINE - address % LINE) as usize, 0);
        let fault = |cause| ErrorKind::Fault(Fault { address, kind: AccessKind::Fetch, cause });
        memory.fetch(address, &mut fetched[have..]).map_err(fault)?;
    }
}
