//! What `inspect` prints. The fields are those of its JSON.

use rt_core::code::{self, CodeObject, KernelKind};
use serde::Serialize;
use std::fmt::{self, Display, Formatter};

#[derive(Serialize)]
pub struct Listing {
    pub images: Vec<Image>,
    /// Why the list is not whole.
    pub error: Option<String>,
}

/// The GPU code of one translation unit.
#[derive(Serialize)]
pub struct Image {
    pub packing: Packing,
    pub bytes: usize,
    pub entries: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Packing {
    None,
    Bundle,
    CompressedBundle,
}

#[derive(Serialize)]
pub struct Entry {
    pub target: String,
    pub bytes: usize,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Contents {
    Code { version: u32, loaded_bytes: usize, kernels: Vec<Kernel>, variables: Vec<Variable> },
    Damaged { error: String },
    UnknownGpu,
    Spirv,
    Other,
}

#[derive(Serialize)]
pub struct Kernel {
    name: String,
    role: &'static str,
    wave_size: u32,
    max_block_threads: u32,
    vgprs: u32,
    agprs: u32,
    sgprs: u32,
    lds_bytes: u32,
    scratch_bytes: u32,
    dynamic_stack: bool,
    argument_bytes: u32,
    arguments: Vec<Argument>,
    hidden_arguments: Vec<&'static str>,
}

#[derive(Serialize)]
struct Argument {
    kind: &'static str,
    offset: u32,
    bytes: u32,
}

#[derive(Serialize)]
pub struct Variable {
    name: String,
    bytes: u64,
}

impl Entry {
    pub fn of_code(object: &CodeObject, bytes: usize) -> Self {
        // Clang gives each translation unit such a byte, which no program refers to.
        let variables = object.variables().iter().filter(|v| !v.name().starts_with("__hip_cuid_"));
        let contents = Contents::Code {
            version: object.version(),
            loaded_bytes: object.load_size(),
            kernels: object.kernels().iter().map(Kernel::of).collect(),
            variables: variables
                .map(|v| Variable { name: v.name().into(), bytes: v.size })
                .collect(),
        };
        Self { target: object.target().to_string(), bytes, contents }
    }
}

impl Kernel {
    fn of(kernel: &code::Kernel) -> Self {
        let argument = |&code::Argument { kind, offset, size }: &code::Argument| Argument {
            kind: kind.name(),
            offset,
            bytes: size,
        };
        let hidden = kernel.hidden_arguments.iter().map(|hidden| hidden.kind.name());
        Self {
            name: kernel.name().into(),
            role: match kernel.kind {
                KernelKind::Normal => "kernel",
                KernelKind::Init => "constructor",
                KernelKind::Fini => "destructor",
            },
            wave_size: kernel.descriptor.wave_size(),
            max_block_threads: kernel.max_workgroup_size,
            vgprs: kernel.vgprs,
            agprs: kernel.agprs,
            sgprs: kernel.sgprs,
            lds_bytes: kernel.descriptor.group_segment_fixed_size,
            scratch_bytes: kernel.descriptor.private_segment_fixed_size,
            dynamic_stack: kernel.uses_dynamic_stack,
            argument_bytes: kernel.kernarg_size,
            arguments: kernel.arguments.iter().map(argument).collect(),
            hidden_arguments: hidden.map(|name| name.trim_start_matches("hidden_")).collect(),
        }
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (number, Image { packing, bytes, entries }) in (1..).zip(&self.images) {
            match packing {
                Packing::None => {}
                Packing::Bundle => writeln!(f, "bundle {number}: {bytes} bytes")?,
                Packing::CompressedBundle => {
                    writeln!(f, "bundle {number}: {bytes} bytes, compressed")?
                }
            }
            entries.iter().try_for_each(|entry| entry.fmt(f))?;
        }
        Ok(())
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}: ", self.target.escape_debug())?;
        match &self.contents {
            Contents::Code { version, loaded_bytes, kernels, variables } => {
                writeln!(f, "code object v{version}, {loaded_bytes} bytes when loaded")?;
                kernels.iter().try_for_each(|kernel| kernel.fmt(f))?;
                variables.iter().try_for_each(|Variable { name, bytes }| {
                    writeln!(f, "  variable {}: size {bytes}", name.escape_debug())
                })
            }
            Contents::Damaged { error } => writeln!(f, "{error}"),
            Contents::UnknownGpu => writeln!(f, "an unknown GPU"),
            Contents::Spirv => writeln!(f, "{} bytes", self.bytes),
            Contents::Other => writeln!(f, "not HIP code"),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { wave_size, max_block_threads, vgprs, agprs, sgprs, .. } = self;
        writeln!(f, "  {} {}", self.role, self.name.escape_debug())?;
        writeln!(f, "    threads:   wave{wave_size}, up to {max_block_threads} a block")?;

        let accumulators = if *agprs > 0 { format!(" ({agprs} AGPR)") } else { String::new() };
        writeln!(f, "    registers: {vgprs} VGPR{accumulators}, {sgprs} SGPR")?;

        let (lds, scratch) = (self.lds_bytes, self.scratch_bytes);
        let stack = if self.dynamic_stack { " and a dynamic stack" } else { "" };
        writeln!(
            f,
            "    memory:    {lds} bytes of LDS, {scratch} bytes of scratch a thread{stack}"
        )?;

        write!(f, "    arguments: {} bytes", self.argument_bytes)?;
        for Argument { kind, offset, bytes } in &self.arguments {
            write!(f, ", {kind} {offset}..{}", offset + bytes)?;
        }
        writeln!(f)?;
        if !self.hidden_arguments.is_empty() {
            writeln!(f, "    hidden:    {}", self.hidden_arguments.join(" "))?;
        }
        Ok(())
    }
}
