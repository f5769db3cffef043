//! Clang's offload bundles: a table of entries, each with an id and a range of the file.

use super::{
    Error, Format, Result, Target, compressed, elf, error::excerpt, image::Source, limits, try_push,
};
use alloc::{borrow::Cow, string::ToString, vec::Vec};
use core::ops::Range;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// A plain or compressed bundle, opened.
#[derive(Debug)]
pub struct Bundle<'a> {
    bytes: Cow<'a, [u8]>,
    /// Each entry's id and contents.
    table: Vec<[Range<usize>; 2]>,
}

/// One part of a [`Bundle`].
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub id: &'a [u8],
    /// Its contents.
    pub bytes: &'a [u8],
}

/// What an [`Entry`] holds, going by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind<'a> {
    /// A code object.
    Gpu(Target),
    /// A code object for a GPU whose name, given here, is not known.
    UnknownGpu(&'a [u8]),
    /// SPIR-V, which must be compiled for a GPU.
    Spirv,
    /// The host's part, which is empty, or something else that HIP does not load.
    Other,
}

impl<'a> Entry<'a> {
    /// What the entry holds.
    pub fn kind(&self) -> EntryKind<'a> {
        let triple = self.id.strip_prefix(b"hipv4-").or_else(|| self.id.strip_prefix(b"hip-"));
        let triple = triple.unwrap_or_default();
        if triple.starts_with(b"spirv64-") {
            return EntryKind::Spirv;
        }
        let Some(rest) = triple.strip_prefix(b"amdgcn-amd-amdhsa-") else {
            return EntryKind::Other;
        };
        // Compilers have written the triple's environment as nothing, empty and "unknown".
        let id = rest.strip_prefix(b"-").or_else(|| rest.strip_prefix(b"unknown-")).unwrap_or(rest);
        Target::parse(id).map_or(EntryKind::UnknownGpu(id), EntryKind::Gpu)
    }
}

/// Reads the table, calls `visit` with each entry's ranges, and returns the bundle's length.
fn walk(
    source: Source<'_, '_>,
    visit: &mut dyn FnMut([Range<usize>; 2]) -> Result<()>,
) -> Result<u64> {
    let count = limits::ENTRIES.check(source.number(MAGIC.len() as u64, 8)?)?;
    let (mut at, mut end) = (MAGIC.len() as u64 + 8, 0);
    for _ in 0..count {
        let (offset, size) = (source.number(at, 8)?, source.number(at + 8, 8)?);
        let (id, id_size) = (at + 24, source.number(at + 16, 8)?);
        limits::ID_BYTES.check(id_size)?;
        let contents = if size == 0 { 0..0 } else { offset..offset.saturating_add(size) };
        (at, end) = (id + id_size, contents.end.max(end));
        visit([id as usize..at as usize, contents.start as usize..contents.end as usize])?;
    }
    Ok(end.max(at))
}

pub(super) fn length(source: Source<'_, '_>) -> Result<u64> {
    walk(source, &mut |_| Ok(()))
}

impl<'a> Bundle<'a> {
    /// Reads a bundle's table, after decompressing it if need be.
    pub fn open(image: &'a [u8]) -> Result<Self> {
        let bytes = match Format::of(image)? {
            Format::CompressedBundle => Cow::Owned(compressed::decompress(image)?),
            _ => Cow::Borrowed(image),
        };
        if !bytes.starts_with(MAGIC) {
            return Err(Error::Malformed("it does not hold a plain offload bundle"));
        }
        let (source, mut table) = (Source(&|len| bytes.get(..len)), Vec::new());
        let whole = source.read(0, walk(source, &mut |entry| try_push(&mut table, entry))?)?;
        if table.iter().map(|[_, contents]| contents.len()).sum::<usize>() > whole.len() {
            return Err(Error::Malformed("its entries overlap"));
        }
        Ok(Self { bytes, table })
    }

    /// The entries, in the order of the table.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let part = |range: &Range<usize>| &self.bytes[range.clone()];
        self.table.iter().map(move |[id, contents]| Entry { id: part(id), bytes: part(contents) })
    }

    /// Takes out the entry that suits `gpu` best, and of equals the first.
    fn into_best(self, gpu: Target) -> Result<Cow<'a, [u8]>> {
        let mut best: Option<(Target, &Range<usize>)> = None;
        for (entry, [_, contents]) in self.entries().zip(&self.table) {
            if let EntryKind::Gpu(target) = entry.kind()
                && target.runs_on(gpu)
                && best.is_none_or(|(best, _)| target.rank() > best.rank())
            {
                best = Some((target, contents));
            }
        }
        let contents = best.ok_or_else(|| self.no_code_for(gpu))?.1.clone();
        Ok(match self.bytes {
            Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[contents]),
            Cow::Owned(mut bytes) => {
                bytes.truncate(contents.end);
                bytes.drain(..contents.start);
                bytes.shrink_to_fit();
                Cow::Owned(bytes)
            }
        })
    }

    fn no_code_for(&self, gpu: Target) -> Error {
        let (mut present, mut spirv) = (Vec::new(), false);
        for entry in self.entries() {
            match entry.kind() {
                EntryKind::Gpu(target) => present.push(target.to_string()),
                EntryKind::UnknownGpu(name) => present.push(excerpt(name).into()),
                EntryKind::Spirv => spirv = true,
                EntryKind::Other => {}
            }
        }
        Error::NoCodeForGpu { gpu, present, spirv }
    }
}

/// The code object in `image` that suits `gpu` best. It is borrowed unless it was compressed.
pub fn select(image: &[u8], gpu: Target) -> Result<Cow<'_, [u8]>> {
    let code = match Format::of(image)? {
        Format::Elf => Cow::Borrowed(image),
        Format::Bundle | Format::CompressedBundle => Bundle::open(image)?.into_best(gpu)?,
    };
    // An entry's id is only a label, and hardware checks nothing.
    let (target, _) = elf::identify(&code)?;
    if !target.runs_on(gpu) {
        return Err(Error::NoCodeForGpu {
            gpu,
            present: [target.to_string()].into(),
            spirv: false,
        });
    }
    Ok(code)
}
