//! `bellpull inspect`: the targets and kernels in a file.

use anyhow::{Context, Result, ensure};
use rt_core::code::{self, Argument, Bundle, CodeObject, EntryKind, Format, Kernel, KernelKind};
use std::fmt::{self, Write};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// List the GPU targets, kernels and variables in a file
#[derive(clap::Args)]
pub struct Inspect {
    /// A HIP program, library or object file, an offload bundle, or a code object
    file: PathBuf,
}

impl Inspect {
    pub fn execute(self) -> Result<ExitStatus> {
        let mut text = String::new();
        let listed = list(&mut text, &self.file).with_context(|| format!("{:?}", self.file));
        // What came before a damaged part is still worth having.
        let status = crate::print(&text)?;
        listed.map(|()| status)
    }
}

/// Looks at the start first, so that a huge or endless file of another kind is refused at once.
fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(64).read_to_end(&mut bytes)?;
    Format::of(&bytes)?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn list(out: &mut String, path: &Path) -> Result<()> {
    let file = read(path)?;
    let (mut images, mut unreadable) = (0, 0);
    for image in code::images(&file)? {
        let image = image?;
        images += 1;
        if Format::of(image)? == Format::Elf {
            write_object(out, &CodeObject::parse(image)?)?;
        } else {
            unreadable += write_bundle(out, images, image)?;
        }
    }
    ensure!(images > 0, "its .hip_fatbin section is empty");
    ensure!(unreadable == 0, "{unreadable} of its code objects cannot be read");
    Ok(())
}

/// Returns how many entries could not be read. Each is noted in its place.
fn write_bundle(out: &mut String, number: usize, image: &[u8]) -> Result<usize> {
    let bundle = Bundle::open(image).with_context(|| format!("bundle {number}"))?;
    let packing = if Format::of(image)? == Format::Bundle { "" } else { ", compressed" };
    writeln!(out, "bundle {number}: {} bytes{packing}", image.len())?;
    let mut unreadable = 0;
    for entry in bundle.entries() {
        let id = entry.id.escape_ascii();
        match entry.kind() {
            EntryKind::Gpu(target) => match CodeObject::parse(entry.bytes) {
                Ok(object) => write_object(out, &object)?,
                Err(error) => {
                    writeln!(out, "{target}: {error}")?;
                    unreadable += 1;
                }
            },
            EntryKind::UnknownGpu(name) => {
                writeln!(out, "{}: an unknown GPU", name.escape_ascii())?
            }
            EntryKind::Spirv => writeln!(out, "SPIR-V: {} bytes", entry.bytes.len())?,
            EntryKind::Other if entry.bytes.is_empty() => {}
            EntryKind::Other => writeln!(out, "{id}: not HIP code")?,
        }
    }
    Ok(unreadable)
}

fn write_object(out: &mut String, object: &CodeObject) -> fmt::Result {
    let (target, version, bytes) = (object.target(), object.version(), object.load_size());
    writeln!(out, "{target}: code object v{version}, {bytes} bytes when loaded")?;
    for kernel in object.kernels() {
        write_kernel(out, kernel)?;
    }
    // Clang gives each translation unit such a byte, which no program refers to.
    for variable in object.variables().iter().filter(|v| !v.name().starts_with("__hip_cuid_")) {
        writeln!(out, "  variable {}: size {}", variable.name().escape_debug(), variable.size)?;
    }
    Ok(())
}

fn write_kernel(out: &mut String, kernel: &Kernel) -> fmt::Result {
    let Kernel { descriptor, vgprs, agprs, sgprs, max_workgroup_size, .. } = kernel;
    let role = match kernel.kind {
        KernelKind::Normal => "kernel",
        KernelKind::Init => "constructor",
        KernelKind::Fini => "destructor",
    };
    writeln!(out, "  {role} {}", kernel.name().escape_debug())?;
    writeln!(
        out,
        "    threads:   wave{}, up to {max_workgroup_size} a block",
        descriptor.wave_size()
    )?;

    let accumulators = if *agprs > 0 { format!(" ({agprs} AGPR)") } else { String::new() };
    writeln!(out, "    registers: {vgprs} VGPR{accumulators}, {sgprs} SGPR")?;

    let (lds, scratch) =
        (descriptor.group_segment_fixed_size, descriptor.private_segment_fixed_size);
    let stack = if kernel.uses_dynamic_stack { " and a dynamic stack" } else { "" };
    writeln!(out, "    memory:    {lds} bytes of LDS, {scratch} bytes of scratch a thread{stack}")?;

    write!(out, "    arguments: {} bytes", kernel.kernarg_size)?;
    for Argument { offset, size, kind } in &kernel.arguments {
        write!(out, ", {} {offset}..{}", kind.name(), offset + size)?;
    }
    writeln!(out)?;
    if !kernel.hidden_arguments.is_empty() {
        let names = kernel.hidden_arguments.iter().map(|hidden| hidden.kind.name());
        let names: Vec<_> = names.map(|name| name.trim_start_matches("hidden_")).collect();
        writeln!(out, "    hidden:    {}", names.join(" "))?;
    }
    Ok(())
}
