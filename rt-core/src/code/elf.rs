//! The outside of an ELF file: whose it is, how long it is, and where its tables are.

use super::{Error, Result, Target, image::Source};
use core::cell::Cell;
use object::{
    LittleEndian as LE,
    elf::{self, FileHeader64, ProgramHeader64, SectionHeader64},
    read::elf::{FileHeader, SectionHeader, SectionTable},
};

pub(super) type Header = FileHeader64<LE>;
pub(super) type Section = SectionHeader64<LE>;
pub(super) type Segment = ProgramHeader64<LE>;

/// `ELFOSABI_AMDGPU_HSA`.
const OSABI_HSA: u8 = 64;
const BAD_TABLES: Error = Error::Malformed("its ELF tables are invalid");

fn header<'a>(source: Source<'a, '_>) -> Result<&'a Header> {
    // A 32-bit file has a shorter header, so this comes before reading all of it.
    if source.read(0, 6)? != b"\x7fELF\x02\x01" {
        return Err(Error::Foreign("it is not a 64-bit, little-endian ELF file"));
    }
    Header::parse(source.read(0, size_of::<Header>() as u64)?).map_err(|_| BAD_TABLES)
}

pub(super) fn is_for_gpu(file: &[u8]) -> bool {
    let header = header(Source(&|len| file.get(..len)));
    header.is_ok_and(|header| header.e_machine(LE) == elf::EM_AMDGPU)
}

/// The header of a code object, and not of any other ELF file.
fn gpu_header<'a>(source: Source<'a, '_>) -> Result<&'a Header> {
    let header = header(source)?;
    if header.e_machine(LE) != elf::EM_AMDGPU {
        return Err(Error::Foreign("it is an ELF file for another kind of processor"));
    }
    Ok(header)
}

/// A code object's target and version (C1).
pub(super) fn identify(file: &[u8]) -> Result<(Target, u32)> {
    let header = gpu_header(Source(&|len| file.get(..len)))?;
    if header.e_ident.os_abi.0 != OSABI_HSA {
        return Err(Error::Foreign("it was not compiled for amdgcn-amd-amdhsa"));
    }
    let version = u32::from(header.e_ident.abi_version) + 2;
    if !(4..=6).contains(&version) {
        return Err(Error::UnsupportedVersion(version));
    }
    if header.e_type(LE) != elf::ET_DYN {
        return Err(Error::Foreign("it has not been linked as a shared object"));
    }
    Ok((Target::from_elf_flags(header.e_flags(LE).0)?, version))
}

fn table<'a, T: object::Pod>(source: Source<'a, '_>, offset: u64, count: u16) -> Result<&'a [T]> {
    // The offset of an empty table means nothing, and may lie past the end.
    let offset = if count == 0 { 0 } else { offset };
    let bytes = source.read(offset, u64::from(count) * size_of::<T>() as u64)?;
    object::slice_from_all_bytes(bytes).map_err(|()| BAD_TABLES)
}

/// Where the last of a code object's tables, segments and sections ends.
pub(super) fn length(source: Source<'_, '_>) -> Result<u64> {
    let header = gpu_header(source)?;
    let (phoff, shoff) = (header.e_phoff(LE), header.e_shoff(LE));
    let segments: &[Segment] = table(source, phoff, header.e_phnum(LE))?;
    let sections: &[Section] = table(source, shoff, header.e_shnum(LE))?;
    let tables = [(phoff, size_of_val(segments) as u64), (shoff, size_of_val(sections) as u64)];
    let parts = (segments.iter().map(|s| (s.p_offset.get(LE), s.p_filesz.get(LE))))
        .chain(sections.iter().filter_map(|section| section.file_range(LE)))
        .chain(tables);
    let ends = parts.filter(|&(_, size)| size != 0).map(|(at, size)| at.saturating_add(size));
    Ok(ends.fold(size_of::<Header>() as u64, u64::max))
}

/// The contents of a host file's `.hip_fatbin` section.
pub(super) fn fat_binary(file: &[u8]) -> Result<&[u8]> {
    let source = Source(&|len| file.get(..len));
    let header = header(source)?;
    table::<Section>(source, header.e_shoff(LE), header.e_shnum(LE))?;
    let names = header.section_strings_index(LE, file).map_err(|_| Error::NoFatBinary)?;
    let sections = header.section_headers(LE, file).map_err(|_| BAD_TABLES)?;
    let names = sections.get(names.0).and_then(|names| names.data(LE, file).ok());
    let names = names.ok_or(BAD_TABLES)?;
    let is_wanted = |section: &&Section| {
        let name = names.get(section.sh_name(LE) as usize..);
        name.is_some_and(|name| name.starts_with(b".hip_fatbin\0"))
    };
    let range = sections.iter().find(is_wanted).and_then(|section| section.file_range(LE));
    let (offset, size) = range.ok_or(Error::NoFatBinary)?;
    source.read(offset, size)
}

/// A code object, all of whose segments and sections lie within its bytes.
pub(super) struct File<'a> {
    pub bytes: &'a [u8],
    pub segments: &'a [Segment],
    pub sections: SectionTable<'a, Header>,
    /// Sections and names can be made to overlap, so that a small file describes a great deal of
    /// work. Those of a real file do not, and reading each once stays within this many bytes.
    allowance: Cell<usize>,
}

impl<'a> File<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let source = Source(&|len| bytes.get(..len));
        source.read(0, length(source)?)?;
        let header = header(source)?;
        Ok(Self {
            bytes,
            segments: table(source, header.e_phoff(LE), header.e_phnum(LE))?,
            sections: header.sections(LE, bytes).map_err(|_| BAD_TABLES)?,
            allowance: Cell::new(2 * bytes.len()),
        })
    }

    /// Accounts for reading `bytes` of the file.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        let left = self.allowance.get().checked_sub(bytes);
        self.allowance.set(left.ok_or(Error::Malformed("its sections or names overlap"))?);
        Ok(())
    }
}
