//! A program's kernels and their arguments, as LLVM reads them rather than our own loader.

use object::{Object, ObjectSection};
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use toolchain::{Llvm, Run};

pub type Kernels = HashMap<String, Vec<Argument>>;

#[derive(Default)]
pub struct Argument {
    pub offset: usize,
    pub size: usize,
    pub kind: String,
}

pub fn kernels(program: &Path, gpu: &str) -> Kernels {
    let folder = tempfile::tempdir().unwrap();
    let run = |tool, arguments: &[&str]| {
        Llvm::V22.tool(tool).unwrap().args(arguments).current_dir(&folder).read().unwrap()
    };
    let bytes = fs::read(program).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let bundle = elf.section_by_name(".hip_fatbin").unwrap().data().unwrap();
    fs::write(folder.path().join("bundle"), bundle).unwrap();
    let target = format!("--targets=hipv4-amdgcn-amd-amdhsa--{gpu}");
    run(
        "clang-offload-bundler",
        &["--unbundle", "--type=o", "--input=bundle", "--output=code", &target],
    );

    // YAML with sorted keys: an argument ends with its kind, and a kernel's symbol follows them.
    let (mut kernels, mut arguments, mut next) = (Kernels::new(), Vec::new(), Argument::default());
    for line in run("llvm-readelf", &["--notes", "code"]).lines() {
        let Some((key, value)) = line.split_once(':') else { continue };
        match (key.trim_start_matches([' ', '-']), value.trim()) {
            (".offset", offset) => next.offset = offset.parse().unwrap(),
            (".size", size) => next.size = size.parse().unwrap(),
            (".value_kind", kind) => arguments.push(Argument { kind: kind.into(), ..next }),
            (".symbol", symbol) => {
                kernels
                    .insert(symbol.trim_end_matches(".kd").into(), std::mem::take(&mut arguments));
            }
            _ => {}
        }
    }
    kernels
}
