//! Decoded instructions, kept by address.

use rustc_hash::FxHashMap;

use crate::execute::Step;
use crate::wave::{Mode, Wave};
use crate::{AccessKind, Arch, DecodeError, ErrorKind, Fault, Instruction, Memory};

/// The unit in which hardware fetches instructions.
const LINE: u64 = 64;

/// Bounds how far a run can overshoot its budget.
const MAX_BLOCK_INSTRUCTIONS: u64 = 256;

const RECENT_BLOCKS: usize = 1024;

/// The instruction cache of one address space on one GPU. Like hardware's, it goes stale when
/// code is overwritten.
#[derive(Default)]
pub struct CodeCache {
    blocks: Vec<Block>,
    indices: FxHashMap<Key, usize>,
    /// By the low bits of its address, the block that last ran there. It saves most hashing.
    recent: Vec<u32>,
}

/// Where a block starts, and the mode that it is decoded for. Only its end can change the mode.
type Key = (u64, Mode);

/// Instructions that run one after another. Only the last may jump or stop the wave.
#[derive(Default)]
pub struct Block {
    key: Key,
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
        self.indices.clear();
    }

    /// The block that `wave` runs next.
    #[inline(always)]
    pub(crate) fn block(
        &mut self,
        arch: Arch,
        wave: &Wave,
        memory: &mut dyn Memory,
    ) -> Result<&Block, ErrorKind> {
        let (key, place) = ((wave.pc, wave.mode), (wave.pc / 4) as usize % RECENT_BLOCKS);
        let mut index = self.recent.get(place).map_or(0, |&index| index as usize);
        if self.blocks.get(index).is_none_or(|block| block.key != key) {
            index = self.find(arch, key, memory)?;
            self.recent.resize(RECENT_BLOCKS, 0);
            self.recent[place] = index as u32;
        }
        Ok(&self.blocks[index])
    }

    #[cold]
    fn find(&mut self, arch: Arch, key: Key, memory: &mut dyn Memory) -> Result<usize, ErrorKind> {
        if let Some(&index) = self.indices.get(&key) {
            return Ok(index);
        }
        self.blocks.push(Block::decode(arch, key, memory)?);
        self.indices.insert(key, self.blocks.len() - 1);
        Ok(self.blocks.len() - 1)
    }
}

impl Block {
    fn decode(arch: Arch, key: Key, memory: &mut dyn Memory) -> Result<Self, ErrorKind> {
        let (start, mode) = key;
        let mut block = Self { key, end: start, ..Self::default() };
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
