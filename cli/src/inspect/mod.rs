//! `bellpull inspect`: the targets and kernels in a file.

mod listing;

use crate::output::Format;
use anyhow::{Context, Result, ensure};
use listing::{Contents, Entry, Image, Listing, Packing};
use rt_core::code::{self, Bundle, CodeObject, EntryKind};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// List the GPU targets, kernels and variables in a file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bellpull inspect ./saxpy
  bellpull inspect --json libkernels.so | jq -r '.images[].entries[].target'")]
pub struct Inspect {
    /// A HIP program, library or object file, an offload bundle, or a code object
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let mut images = Vec::new();
        let listed = list(&mut images, &self.file);
        // What came before a damaged part is still worth having.
        let error = listed.as_ref().err().map(|error| format!("{error:#}"));
        self.format.print(&Listing { images, error })?;
        listed.with_context(|| format!("{:?}", self.file))
    }
}

/// Looks at the start first, so that a huge or endless file of another kind is refused at once.
fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(64).read_to_end(&mut bytes)?;
    code::Format::of(&bytes)?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn list(images: &mut Vec<Image>, path: &Path) -> Result<()> {
    for bytes in code::images(&read(path)?)? {
        images.push(open(bytes?, images.len() + 1)?);
    }
    ensure!(!images.is_empty(), "its .hip_fatbin section is empty");
    let entries = images.iter().flat_map(|image| &image.entries);
    let unreadable = entries.filter(|it| matches!(it.contents, Contents::Damaged { .. })).count();
    ensure!(unreadable == 0, "{unreadable} of its code objects cannot be read");
    Ok(())
}

fn open(image: &[u8], number: usize) -> Result<Image> {
    let bytes = image.len();
    let packing = match code::Format::of(image)? {
        code::Format::Elf => {
            let entries = vec![Entry::of_code(&CodeObject::parse(image)?, bytes)];
            return Ok(Image { packing: Packing::None, bytes, entries });
        }
        code::Format::Bundle => Packing::Bundle,
        _ => Packing::CompressedBundle,
    };
    let bundle = Bundle::open(image).with_context(|| format!("bundle {number}"))?;
    Ok(Image { packing, bytes, entries: bundle.entries().filter_map(describe).collect() })
}

/// None for the empty entry that stands for the host.
fn describe(entry: code::Entry) -> Option<Entry> {
    let (bytes, text) = (entry.bytes.len(), |name| String::from_utf8_lossy(name).into_owned());
    let (target, contents) = match entry.kind() {
        EntryKind::Gpu(target) => match CodeObject::parse(entry.bytes) {
            Ok(object) => return Some(Entry::of_code(&object, bytes)),
            Err(error) => (target.to_string(), Contents::Damaged { error: error.to_string() }),
        },
        EntryKind::UnknownGpu(name) => (text(name), Contents::UnknownGpu),
        EntryKind::Spirv => ("SPIR-V".into(), Contents::Spirv),
        EntryKind::Other if bytes == 0 => return None,
        EntryKind::Other => (text(entry.id), Contents::Other),
    };
    Some(Entry { target, bytes, contents })
}
