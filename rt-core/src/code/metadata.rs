//! The MessagePack note in which the compiler describes kernels, as LLVM's `AMDGPUUsage` defines it.
//!
//! Keys that are not known are stepped over, since new ones appear within a version.

use super::{
    Argument, ArgumentKind, Error, Hidden, HiddenArgument, Kernel, KernelKind, Name, Result,
    error::excerpt, msgpack::Reader, try_push,
};
use alloc::vec::Vec;
use amdgpu_pm4::descriptor::KernelDescriptor;
use zerocopy::FromZeros;

/// Finds a descriptor and its offset by the name of its symbol, if that is exported.
pub(super) type Descriptors<'a> = &'a dyn Fn(&[u8]) -> Checked<Option<(u64, KernelDescriptor)>>;

/// A value, or what is wrong with a kernel.
pub(super) type Checked<T> = core::result::Result<T, &'static str>;

#[derive(Clone, Debug, Default)]
pub(super) struct Metadata {
    pub kernels: Vec<Kernel>,
    pub printf_formats: Vec<Vec<u8>>,
}

impl Metadata {
    /// Adds one note's contents. A code object has a note for each part that was linked into it.
    pub fn read(&mut self, note: &[u8], descriptors: Descriptors<'_>) -> Result<()> {
        Reader(note).map(|reader, key| match key {
            b"amdhsa.kernels" => reader.array(|reader| {
                let kernel = read_kernel(reader, descriptors)?;
                kernel.map_or(Ok(()), |kernel| try_push(&mut self.kernels, kernel))
            }),
            b"amdhsa.printf" => reader.array(|reader| {
                let (text, mut format) = (reader.string()?, Vec::new());
                format.try_reserve_exact(text.len())?;
                format.extend_from_slice(text);
                try_push(&mut self.printf_formats, format)
            }),
            _ => reader.skip(),
        })
    }
}

fn read_kernel(reader: &mut Reader<'_>, descriptors: Descriptors<'_>) -> Result<Option<Kernel>> {
    let mut kernel = Kernel {
        name: Name::default(),
        kind: KernelKind::Normal,
        descriptor_offset: 0,
        descriptor: KernelDescriptor::new_zeroed(),
        arguments: Vec::new(),
        hidden_arguments: Vec::new(),
        kernarg_size: 0,
        kernarg_alignment: 0,
        uses_dynamic_stack: false,
        uniform_workgroups: false,
        max_workgroup_size: 0,
        sgprs: 0,
        vgprs: 0,
        agprs: 0,
    };
    let (mut name, mut symbol): (&[u8], &[u8]) = (b"", b"");
    reader.map(|reader, key| {
        match key {
            b".name" => name = reader.string()?,
            b".symbol" => symbol = reader.string()?,
            b".args" => reader.array(|reader| read_argument(reader, &mut kernel))?,
            b".kind" => {
                kernel.kind = match reader.string()? {
                    b"normal" => KernelKind::Normal,
                    b"init" => KernelKind::Init,
                    b"fini" => KernelKind::Fini,
                    _ => return Err(Error::Malformed("a kernel is of an unknown kind")),
                }
            }
            b".kernarg_segment_size" => kernel.kernarg_size = reader.number()?,
            b".kernarg_segment_align" => kernel.kernarg_alignment = reader.number()?,
            b".uses_dynamic_stack" => kernel.uses_dynamic_stack = reader.flag()?,
            b".uniform_work_group_size" => kernel.uniform_workgroups = reader.flag()?,
            b".max_flat_workgroup_size" => kernel.max_workgroup_size = reader.number()?,
            b".sgpr_count" => kernel.sgprs = reader.number()?,
            b".vgpr_count" => kernel.vgprs = reader.number()?,
            b".agpr_count" => kernel.agprs = reader.number()?,
            _ => reader.skip()?,
        }
        Ok(())
    })?;

    let damaged = |problem| Error::BadKernel { name: excerpt(name), problem };
    (kernel.descriptor_offset, kernel.descriptor) = match descriptors(symbol).map_err(damaged)? {
        Some(found) => found,
        None if kernel.kind == KernelKind::Normal => {
            return Err(damaged("its descriptor has no symbol"));
        }
        // A translation unit's own constructor, which the exported init kernel calls.
        None => return Ok(None),
    };
    kernel.name = Name::new(name)?;
    kernel.kernarg_size = kernel.kernarg_size.max(kernel.descriptor.kernarg_size);
    kernel.kernarg_alignment = kernel.kernarg_alignment.max(16);
    kernel.uses_dynamic_stack |= kernel.descriptor.kernel_code_properties.uses_dynamic_stack();
    check(&kernel).map_err(damaged)?;
    Ok(Some(kernel))
}

fn check(kernel: &Kernel) -> Checked<()> {
    let explicit = kernel.arguments.iter().map(|argument| (argument.offset, argument.size));
    let hidden = kernel.hidden_arguments.iter().map(|hidden| (hidden.offset, hidden.kind.size()));
    let fits = |(offset, size): (u32, u32)| {
        offset.checked_add(size).is_some_and(|end| end <= kernel.kernarg_size)
    };
    if kernel.name().is_empty() {
        Err("it has no name")
    } else if !explicit.chain(hidden).all(fits) {
        Err("an argument lies outside its kernarg segment")
    } else if !kernel.kernarg_alignment.is_power_of_two() {
        Err("its arguments' alignment is not a power of two")
    } else if kernel.max_workgroup_size == 0 {
        Err("it has no largest workgroup size")
    } else {
        Ok(())
    }
}

fn read_argument(reader: &mut Reader<'_>, kernel: &mut Kernel) -> Result<()> {
    let (mut offset, mut size, mut kind) = (None, None, None);
    reader.map(|reader, key| {
        match key {
            b".offset" => offset = Some(reader.number()?),
            b".size" => size = Some(reader.number()?),
            b".value_kind" => kind = Some(reader.string()?),
            _ => reader.skip()?,
        }
        Ok(())
    })?;
    let (Some(offset), Some(size), Some(name)) = (offset, size, kind) else {
        return Err(Error::Malformed("an argument lacks its offset, size or kind"));
    };
    if let Some(kind) = ArgumentKind::named(name) {
        try_push(&mut kernel.arguments, Argument { offset, size, kind })
    } else if let Some(kind) = Hidden::named(name) {
        if size != kind.size() {
            return Err(Error::Malformed("a hidden argument has the wrong size"));
        }
        try_push(&mut kernel.hidden_arguments, HiddenArgument { offset, kind })
    } else if name == b"hidden_none" {
        Ok(())
    } else {
        Err(Error::UnknownArgumentKind(excerpt(name)))
    }
}
