//! The MessagePack note in which the compiler describes kernels, as LLVM's `AMDGPUUsage` defines it.
//!
//! Keys that are not known are stepped over, since new ones appear within a version.

use super::{
    Argument, ArgumentKind, Error, Hidden, HiddenArgument, Kernel, KernelKind, Name, Result,
    error::excerpt, limits, msgpack::Reader, try_push,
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
    pub printf_formats: Vec<PrintfFormat>,
}

/// An entry of `amdhsa.printf`. HIP's are `0:0:HASH,FORMAT` (LLVM: AMDGPUEmitPrintf.cpp).
#[derive(Clone, Debug)]
pub(super) struct PrintfFormat {
    pub entry: Vec<u8>,
    /// Zero if it has none.
    pub hash: [u8; 8],
}

impl PrintfFormat {
    fn new(text: &[u8]) -> Result<Self> {
        let digits = text.get("0:0:".len()..).unwrap_or_default().iter();
        let digits = digits.map_while(|&digit| char::from(digit).to_digit(16));
        let hash = digits.fold(0u64, |hash, digit| hash << 4 | u64::from(digit));
        let mut entry = Vec::new();
        entry.try_reserve_exact(text.len())?;
        entry.extend_from_slice(text);
        Ok(Self { entry, hash: hash.to_le_bytes() })
    }

    pub fn format(&self) -> Option<&[u8]> {
        self.entry.get(self.entry.iter().position(|&byte| byte == b',')? + 1..)
    }
}

impl Metadata {
    /// Adds one note's contents. A code object has a note for each part that was linked into it.
    pub fn read(&mut self, note: &[u8], descriptors: Descriptors<'_>) -> Result<()> {
        Reader(note).map(|reader, key| match key {
            b"amdhsa.kernels" => reader.array(|reader| {
                limits::KERNELS.check_room(&self.kernels)?;
                let kernel = read_kernel(reader, descriptors)?;
                kernel.map_or(Ok(()), |kernel| try_push(&mut self.kernels, kernel))
            }),
            b"amdhsa.printf" => reader.array(|reader| {
                try_push(&mut self.printf_formats, PrintfFormat::new(reader.string()?)?)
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
            b".kernarg_segment_size" => {
                kernel.kernarg_size = kernel.kernarg_size.max(reader.number()?)
            }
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
    if kernel.name().is_empty() {
        Err("it has no name")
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
    let Some(end) = offset.checked_add(size) else {
        return Err(Error::Malformed("an argument ends past 4 GiB"));
    };
    // AMD's runtime loads a kernel whose segment is shorter than its arguments.
    kernel.kernarg_size = kernel.kernarg_size.max(end);
    if let Some(kind) = ArgumentKind::named(name) {
        limits::ARGUMENTS.check_room(&kernel.arguments)?;
        try_push(&mut kernel.arguments, Argument { offset, size, kind })
    } else if let Some(kind) = Hidden::named(name) {
        if size != kind.size() {
            return Err(Error::Malformed("a hidden argument has the wrong size"));
        }
        limits::HIDDEN_ARGUMENTS.check_room(&kernel.hidden_arguments)?;
        try_push(&mut kernel.hidden_arguments, HiddenArgument { offset, kind })
    } else if name == b"hidden_none" {
        Ok(())
    } else {
        Err(Error::UnknownArgumentKind(excerpt(name)))
    }
}
