//! What shows that a process ran on the runtime that was meant, and that the GPU did its work.
//! It comes from the dynamic loader and the simulator, not from the program or the runtime.

use super::suite::Runtime;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

const LOADER_LOG: &str = "loader";
const RECORD: &str = "record.jsonl";
/// Those of rt-core/kernels/builtin.hip. AMD's have a prefix.
const OUR_KERNELS: [&str; 7] =
    ["copy", "fill", "copy_box", "fill_box", "wait_value", "write_value", "gws_init"];

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Whether the libamdhip64 that `bellpull run` unpacks was loaded.
    pub has_ours: bool,
    /// The files of ROCr, and of any other libamdhip64, that were loaded.
    pub amd_libraries: BTreeSet<String>,
    /// Kernels that ran to their end, not counting the runtime's own.
    pub launches: u64,
    pub instructions: u64,
}

#[derive(Deserialize)]
struct DispatchDone {
    kernel: String,
    instructions: u64,
}

impl Evidence {
    /// Has `bellpull sim`, before its `--`, leave in `folder` what [`Self::gather`] reads.
    pub fn request(simulator: &mut Command, folder: &Path) {
        simulator.arg("--record").arg(folder.join(RECORD)).env("TMPDIR", folder);
        // Each process writes a file of its own, and lists even libraries that it soon unloads.
        simulator.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", folder.join(LOADER_LOG));
    }

    pub fn gather(folder: &Path) -> Result<Self> {
        let mut evidence = Self::default();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let lines = || Ok::<_, anyhow::Error>(BufReader::new(File::open(&path)?).lines());
            if path.ends_with(RECORD) {
                lines()?.map_while(Result::ok).for_each(|line| evidence.note_record(&line));
            } else if path.file_stem().is_some_and(|stem| stem == LOADER_LOG) {
                lines()?.map_while(Result::ok).for_each(|line| evidence.note_load(&line, folder));
            }
        }
        Ok(evidence)
    }

    /// On AMD's runtime this is the control: it shows that the check can see ROCr.
    pub fn is_of(&self, runtime: Runtime) -> bool {
        let has = |stem| self.amd_libraries.iter().any(|name| name.starts_with(stem));
        match runtime {
            Runtime::Ours => self.has_ours && self.amd_libraries.is_empty(),
            Runtime::Amd => !self.has_ours && has("libamdhip64") && has("libhsa-runtime"),
        }
    }

    fn note_load(&mut self, line: &str, unpacked_in: &Path) {
        let Some((_, path)) = line.split_once("calling init: ") else { return };
        let name = path.rsplit('/').next().unwrap_or(path);
        if name.starts_with("libamdhip64") && Path::new(path).starts_with(unpacked_in) {
            self.has_ours = true;
        } else if name.starts_with("libamdhip64") || name.starts_with("libhsa") {
            self.amd_libraries.insert(name.into());
        }
    }

    fn note_record(&mut self, line: &str) {
        // Most records are of other kinds, and long.
        if line.starts_with(r#"{"record":"dispatch_done""#)
            && let Ok(DispatchDone { kernel, instructions: count @ 1.. }) =
                serde_json::from_str(line)
            && !OUR_KERNELS.contains(&&*kernel)
            && !kernel.starts_with("__amd_rocclr_")
            // ROCr's own kernels have no symbol, so the simulator gives their address.
            && !kernel.starts_with("0x")
        {
            self.launches += 1;
            self.instructions += count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loaded(paths: &[&str]) -> [bool; 2] {
        let mut evidence = Evidence::default();
        for path in paths {
            evidence.note_load(&format!("  12:\tcalling init: {path}"), "/scratch".as_ref());
        }
        Runtime::BOTH.map(|runtime| evidence.is_of(runtime))
    }

    #[test]
    fn our_runs_load_our_library_and_none_of_amds() {
        let ours = "/scratch/bellpull-lib-1/libamdhip64.so.6";
        let (hip, rocr) = ("/usr/lib/libamdhip64.so.6", "/usr/lib/libhsa-runtime64.so.1");
        assert_eq!(loaded(&[ours, "/usr/lib/librocblas.so.4"]), [true, false]);
        assert_eq!(loaded(&[hip, rocr]), [false, true]);
        for mixed in [&[][..], &[ours, rocr], &[ours, hip], &[ours, "/lib/libhsakmt.so.1"], &[hip]]
        {
            assert_eq!(loaded(mixed), [false, false], "{mixed:?}");
        }
    }

    #[test]
    fn only_the_programs_own_kernels_count() {
        let mut evidence = Evidence::default();
        let kernels =
            [("gemm", 7), ("scan", 5), ("idle", 0), ("fill", 9), ("__amd_rocclr_copyBuffer", 9)];
        for (kernel, count) in kernels {
            evidence.note_record(&format!(
                r#"{{"record":"dispatch_done","queue":0,"kernel":"{kernel}","instructions":{count}}}"#
            ));
        }
        assert_eq!((evidence.launches, evidence.instructions), (2, 12));
    }
}
