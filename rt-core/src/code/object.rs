//! Code objects: the ELF shared objects that hold kernels and variables for one target.

use super::{
    Error, Kernel, Name, Result, Target,
    elf::{self, File, Header},
    error::excerpt,
    layout::Layout,
    metadata::{Checked, Metadata},
    sort::{sort_by_key, sorted},
    try_push,
};
use alloc::vec::Vec;
use amdgpu_pm4::{GpuAddress, descriptor::KernelDescriptor};
use object::{
    LittleEndian as LE,
    elf::{SHT_DYNSYM, STT_OBJECT},
    read::elf::{SectionHeader, Sym, SymbolTable},
};
use zerocopy::FromBytes;

/// `NT_AMDGPU_METADATA`.
const METADATA_NOTE: u32 = 32;

/// A code object of version 4, 5 or 6, read and checked. It does not borrow the file.
#[derive(Clone, Debug)]
pub struct CodeObject {
    target: Target,
    version: u32,
    layout: Layout,
    /// With its kernels sorted by name, and its formats by hash.
    metadata: Metadata,
    /// Sorted by name.
    variables: Vec<Variable>,
}

/// A global variable. It lies within its code object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    name: Name,
    /// From the load address.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u64,
}

impl Variable {
    /// The variable's name, which is mangled if it is in a namespace.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }
}

/// The exported symbols that name data, sorted by name.
struct Exports<'a> {
    /// The name and offset of each kernel descriptor.
    descriptors: Vec<(&'a [u8], u64)>,
    variables: Vec<Variable>,
}

impl CodeObject {
    /// Reads a bare code object, such as [`select`](super::select) returns.
    pub fn parse(elf: &[u8]) -> Result<Self> {
        let (target, version) = elf::identify(elf)?;
        let file = File::open(elf)?;
        let symbols = (file.sections.symbols(LE, elf, SHT_DYNSYM))
            .map_err(|_| Error::Malformed("its symbol table is invalid"))?;
        let layout = Layout::read(&file, &symbols)?;
        let Exports { descriptors, variables } = read_exports(&file, &symbols, &layout)?;
        let mut metadata = read_metadata(&file, &layout, &descriptors)?;
        sort_by_key(&mut metadata.kernels, |kernel| kernel.name().as_bytes())?;
        sort_by_key(&mut metadata.printf_formats, |format| &format.hash)?;
        // Each part that was linked describes its own copy of a weak kernel, and the first is kept.
        metadata
            .kernels
            .dedup_by(|a, b| a.name == b.name && a.descriptor_offset == b.descriptor_offset);
        if let Some([twin, _]) = metadata.kernels.array_windows().find(|[a, b]| a.name == b.name) {
            let name = excerpt(twin.name().as_bytes());
            return Err(Error::BadKernel { name, problem: "another has the same name" });
        }
        Ok(Self { target, version, layout, metadata, variables })
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The code object version: 4, 5 or 6.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The bytes of executable GPU memory that it takes.
    pub fn load_size(&self) -> usize {
        self.layout.size
    }

    /// What its address must be a multiple of: a power of two, and usually a page.
    pub fn load_alignment(&self) -> u64 {
        self.layout.alignment
    }

    /// Writes the code object as it must stand at `base`. `elf` is what it was parsed from.
    ///
    /// `memory` must be zeroed. It is only written, never read, so it may be write-combined.
    pub fn load(&self, elf: &[u8], memory: &mut [u8], base: GpuAddress) -> Result<()> {
        self.layout.write(elf, memory, base)
    }

    /// The kernels, sorted by name.
    pub fn kernels(&self) -> &[Kernel] {
        &self.metadata.kernels
    }

    /// The place in [`kernels`](Self::kernels) of the one with exactly this name.
    pub fn kernel_index(&self, name: &str) -> Option<usize> {
        self.kernels().binary_search_by_key(&name, Kernel::name).ok()
    }

    /// The kernel with exactly this name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernel_index(name).map(|index| &self.kernels()[index])
    }

    /// The variables, sorted by name.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The variable with exactly this name.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        let index = self.variables.binary_search_by_key(&name, Variable::name).ok()?;
        Some(&self.variables[index])
    }

    /// The entries of `amdhsa.printf`, in any order. Each gives a format and its hash (H5).
    pub fn printf_formats(&self) -> impl Iterator<Item = &[u8]> {
        self.metadata.printf_formats.iter().map(|format| &*format.entry)
    }

    /// The format that a record of buffered `printf` names by this hash.
    pub fn printf_format(&self, hash: u64) -> Option<&[u8]> {
        let formats = &self.metadata.printf_formats;
        let index = formats.binary_search_by_key(&hash.to_le_bytes(), |format| format.hash).ok()?;
        formats[index].format()
    }
}

fn read_exports<'a>(
    file: &File<'a>,
    symbols: &SymbolTable<'a, Header>,
    layout: &Layout,
) -> Result<Exports<'a>> {
    let (mut descriptors, mut variables) = (Vec::new(), Vec::new());
    for symbol in symbols.iter() {
        if symbol.st_type() != STT_OBJECT || symbol.is_undefined(LE) || symbol.is_absolute(LE) {
            continue;
        }
        let name = (symbols.symbol_name(LE, symbol))
            .map_err(|_| Error::Malformed("a symbol's name is invalid"))?;
        file.charge(name.len())?;
        let (offset, size) = (symbol.st_value(LE), symbol.st_size(LE));
        if name.ends_with(b".kd") {
            try_push(&mut descriptors, (name, offset))?;
        } else if layout.holds(offset, size) {
            try_push(&mut variables, Variable { name: Name::new(name)?, offset, size })?;
        } else {
            return Err(Error::Malformed("a variable lies outside its segments"));
        }
    }
    // Each of these is given memory of its own.
    let managed = variables.iter().filter(|variable| variable.name().ends_with(".managed"));
    if managed.fold(0, |sum, variable| variable.size.saturating_add(sum)) > layout.size as u64 {
        return Err(Error::Malformed("its managed variables overlap"));
    }
    sort_by_key(&mut variables, |variable| variable.name().as_bytes())?;
    Ok(Exports { descriptors: sorted(descriptors), variables })
}

fn read_metadata(file: &File<'_>, layout: &Layout, symbols: &[(&[u8], u64)]) -> Result<Metadata> {
    let descriptors = |symbol: &[u8]| {
        let index = symbols.binary_search_by_key(&symbol, |&(name, _)| name);
        let Ok((_, offset)) = index.map(|index| symbols[index]) else { return Ok(None) };
        Ok(Some((offset, read_descriptor(file, layout, offset)?)))
    };
    let invalid = |_| Error::Malformed("a note is invalid");
    let (mut metadata, mut found) = (Metadata::default(), false);
    for section in file.sections.iter() {
        let Some(mut notes) = section.notes(LE, file.bytes).map_err(invalid)? else { continue };
        file.charge(section.sh_size(LE) as usize)?;
        while let Some(note) = notes.next().map_err(invalid)? {
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE {
                metadata.read(note.desc(), &descriptors)?;
                found = true;
            }
        }
    }
    if found { Ok(metadata) } else { Err(Error::Malformed("it has no metadata")) }
}

fn read_descriptor(file: &File<'_>, layout: &Layout, offset: u64) -> Checked<KernelDescriptor> {
    let bytes = layout.contents(file.bytes, offset).unwrap_or_default();
    let (descriptor, _) = KernelDescriptor::read_from_prefix(bytes)
        .map_err(|_| "its descriptor lies outside its segments")?;
    let entry = descriptor.entry(GpuAddress::new(offset));
    if !offset.is_multiple_of(KernelDescriptor::ALIGNMENT) {
        Err("its descriptor is misaligned")
    } else if !entry.is_aligned(KernelDescriptor::ENTRY_ALIGNMENT) {
        Err("its entry point is misaligned")
    } else if !layout.has_code_at(entry.get()) {
        Err("its entry point lies outside its code")
    } else {
        Ok(descriptor)
    }
}
