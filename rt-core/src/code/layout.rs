//! Where a code object's bytes go in memory, and which of them depend on the address (C2).

use super::{
    Error, Result,
    elf::{File, Header},
    error::excerpt,
    limits, try_push,
};
use alloc::vec::Vec;
use amdgpu_pm4::GpuAddress;
use core::ops::Range;
use object::{
    LittleEndian as LE, SymbolIndex,
    elf::{self, Rela64},
    read::elf::{ProgramHeader, SectionHeader, Sym, SymbolTable},
};

/// Kernels' entry points need this much, whatever the segments say.
const MIN_ALIGNMENT: u64 = 256;

#[derive(Clone, Debug)]
struct Segment {
    file: Range<usize>,
    /// No shorter than `file`. The rest is zeros.
    memory: Range<usize>,
    executable: bool,
}

/// The part of an address that a relocation stores.
#[derive(Clone, Copy, Debug)]
enum Part {
    Low,
    High,
    Whole,
}

impl Part {
    fn bytes(self) -> Range<usize> {
        match self {
            Self::Low => 0..4,
            Self::High => 4..8,
            Self::Whole => 0..8,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Relocation {
    at: usize,
    part: Part,
    value: u64,
    /// Whether the load address is added to `value`.
    relative: bool,
}

/// A code object's memory. Offsets are the file's own addresses.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub size: usize,
    pub alignment: u64,
    segments: Vec<Segment>,
    relocations: Vec<Relocation>,
}

impl Layout {
    pub fn read(file: &File<'_>, symbols: &SymbolTable<'_, Header>) -> Result<Self> {
        let (segments, relocations) = (Vec::new(), Vec::new());
        let mut layout = Self { size: 0, alignment: MIN_ALIGNMENT, segments, relocations };
        for segment in file.segments.iter().filter(|s| s.p_type(LE) == elf::PT_LOAD) {
            layout.add_segment(segment)?;
        }
        if layout.size == 0 {
            return Err(Error::Malformed("it has nothing to load"));
        }
        // Relocations that are not loaded have been applied already, or belong to debug data.
        for section in file.sections.iter().filter(|s| s.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            match section.sh_type(LE) {
                elf::SHT_RELA => {
                    let entries: &[Rela64<LE>] = (section.data_as_array(LE, file.bytes))
                        .map_err(|_| Error::Malformed("a relocation table has the wrong size"))?;
                    file.charge(size_of_val(entries))?;
                    entries.iter().try_for_each(|entry| layout.add_relocation(entry, symbols))?;
                }
                elf::SHT_REL | elf::SHT_RELR => {
                    return Err(Error::Foreign("its relocations are packed, or have no addends"));
                }
                _ => {}
            }
        }
        Ok(layout)
    }

    fn add_segment(&mut self, segment: &super::elf::Segment) -> Result<()> {
        let (start, bytes) = (segment.p_vaddr(LE), segment.p_memsz(LE));
        let (offset, stored) = segment.file_range(LE);
        let end = limits::LOADED_BYTES.check(start.saturating_add(bytes))?;
        if (start as usize) < self.size || stored > bytes {
            return Err(Error::Malformed("its segments overlap or are out of order"));
        }
        let alignment = segment.p_align(LE).max(1);
        if !alignment.is_power_of_two() {
            return Err(Error::Malformed("a segment's alignment is not a power of two"));
        }
        limits::ALIGNMENT.check(alignment)?;
        limits::SEGMENTS.check_room(&self.segments)?;
        (self.size, self.alignment) = (end, self.alignment.max(alignment));
        self.segments.push(Segment {
            file: if stored == 0 { 0..0 } else { offset as usize..(offset + stored) as usize },
            memory: start as usize..end,
            executable: segment.p_flags(LE).contains(elf::PF_X),
        });
        Ok(())
    }

    fn add_relocation(
        &mut self,
        entry: &Rela64<LE>,
        symbols: &SymbolTable<'_, Header>,
    ) -> Result<()> {
        const NONE: u32 = 0;
        const ABS32_LO: u32 = 1;
        const ABS32_HI: u32 = 2;
        const ABS64: u32 = 3;
        const ABS32: u32 = 6;
        const RELATIVE64: u32 = 13;

        let kind = entry.r_type(LE, false).0;
        let part = match kind {
            NONE => return Ok(()),
            ABS32_LO | ABS32 => Part::Low,
            ABS32_HI => Part::High,
            ABS64 | RELATIVE64 => Part::Whole,
            _ => return Err(Error::UnsupportedRelocation(kind)),
        };
        let (symbol, relative) = match kind {
            RELATIVE64 => (0, true),
            _ => resolve(symbols, SymbolIndex(entry.r_sym(LE, false) as usize))?,
        };
        let at = entry.r_offset.get(LE);
        if !self.holds(at, part.bytes().len() as u64) {
            return Err(Error::Malformed("a relocation lies outside its segments"));
        }
        let value = symbol.wrapping_add_signed(entry.r_addend.get(LE));
        try_push(&mut self.relocations, Relocation { at: at as usize, part, value, relative })
    }

    fn segment_of(&self, offset: u64, bytes: u64) -> Option<&Segment> {
        let end = offset.checked_add(bytes)?;
        self.segments.iter().find(|s| s.memory.start as u64 <= offset && end <= s.memory.end as u64)
    }

    /// Whether the `bytes` at `offset` lie in a segment.
    pub fn holds(&self, offset: u64, bytes: u64) -> bool {
        self.segment_of(offset, bytes).is_some()
    }

    /// Whether there is an instruction at `offset`.
    pub fn has_code_at(&self, offset: u64) -> bool {
        self.segment_of(offset, 4).is_some_and(|segment| segment.executable)
    }

    /// The part of `file` that is loaded from `offset` to the end of its segment.
    pub fn contents<'a>(&self, file: &'a [u8], offset: u64) -> Option<&'a [u8]> {
        let segment = self.segment_of(offset, 1)?;
        file.get(segment.file.clone())?.get(offset as usize - segment.memory.start..)
    }

    pub fn write(&self, file: &[u8], memory: &mut [u8], base: GpuAddress) -> Result<()> {
        if memory.len() < self.size || !base.is_aligned(self.alignment) {
            return Err(Error::BadDestination { bytes: self.size, alignment: self.alignment });
        }
        for segment in &self.segments {
            let needed = segment.file.end;
            let bytes = file.get(segment.file.clone()).ok_or(Error::Truncated { needed })?;
            memory[segment.memory.start..][..bytes.len()].copy_from_slice(bytes);
        }
        for &Relocation { at, part, value, relative } in &self.relocations {
            let address = value.wrapping_add(if relative { base.get() } else { 0 }).to_le_bytes();
            let bytes = &address[part.bytes()];
            memory[at..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }
}

/// A symbol's value, and whether that moves with the code object.
fn resolve(symbols: &SymbolTable<'_, Header>, index: SymbolIndex) -> Result<(u64, bool)> {
    let symbol = symbols.symbol(index).map_err(|_| Error::Malformed("a symbol is missing"))?;
    if symbol.is_undefined(LE) {
        let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
        return Err(Error::UndefinedSymbol(excerpt(name)));
    }
    Ok((symbol.st_value(LE), !symbol.is_absolute(LE)))
}
