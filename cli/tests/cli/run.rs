//! `bellpull run` gets its library under programs that ask for another.

use crate::{Expect, bellpull};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const OTHER_LIBRARY: &str = "
    #[unsafe(no_mangle)]
    extern fn hipRuntimeGetVersion(version: &mut i32) -> i32 { *version = 0; 0 }";

/// Prints the major version of the library that it was linked to, or of each that it is given.
const PROGRAM: &str = r#"
    type GetVersion = unsafe extern "C" fn(&mut i32) -> i32;
    extern "C" {
        fn hipRuntimeGetVersion(version: &mut i32) -> i32;
        fn dlopen(name: *const u8, flags: i32) -> usize;
        fn dlsym(library: usize, name: *const u8) -> GetVersion;
    }
    fn major(get: GetVersion) -> i32 {
        let mut version = -1;
        unsafe { get(&mut version) };
        version / 10_000_000
    }
    fn main() {
        #[cfg(linked)]
        println!("{}", major(hipRuntimeGetVersion));
        for name in std::env::args().skip(1) {
            match unsafe { dlopen(format!("{name}\0").as_ptr(), 2) } {
                0 => println!("refused"),
                library => println!("{}", major(unsafe { dlsym(library, b"hipRuntimeGetVersion\0".as_ptr()) })),
            }
        }
    }"#;

/// A folder that stands for a ROCm install, whose library calls itself version 0.
struct Rocm(TempDir);

impl Rocm {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn compile(&self, source: &str, name: &str, options: &[String]) -> PathBuf {
        let [input, output] = ["source.rs", name].map(|name| self.0.path().join(name));
        std::fs::write(&input, source).unwrap();
        let mut rustc = Command::new("rustc");
        rustc
            .args(["--edition=2021", "-Awarnings"])
            .args(options)
            .arg(input)
            .arg("-o")
            .arg(&output);
        rustc.prints();
        output
    }

    fn library(&self, major: u32) -> PathBuf {
        let name = format!("libamdhip64.so.{major}");
        let options = ["--crate-type=cdylib".into(), format!("-Clink-arg=-Wl,-soname,{name}")];
        self.compile(OTHER_LIBRARY, &name, &options)
    }

    /// With an RPATH, which comes before `LD_LIBRARY_PATH`.
    fn program_linked_to(&self, library: &Path) -> PathBuf {
        let rpath =
            format!("-Clink-arg=-Wl,--disable-new-dtags,-rpath,{}", self.0.path().display());
        let options = ["--cfg=linked".into(), format!("-Clink-arg={}", library.display()), rpath];
        self.compile(PROGRAM, "program", &options)
    }
}

#[test]
fn an_rpath_is_overruled_with_the_same_major_version() {
    for major in [6, 7] {
        let rocm = Rocm::new();
        let program = rocm.program_linked_to(&rocm.library(major));
        assert_eq!(Command::new(&program).prints(), "0\n");
        // A bare name then means the library that the process already has.
        let out = bellpull(&["run"]).arg(&program).arg("libamdhip64.so").prints();
        assert_eq!(out, format!("{major}\n{major}\n"));
    }
}

#[test]
fn dlopen_finds_ours_by_any_name() {
    let rocm = Rocm::new();
    let [five, six] = [5, 6].map(|major| rocm.library(major));
    let program = rocm.compile(PROGRAM, "program", &[]);
    assert_eq!(Command::new(&program).args([&five, &six]).prints(), "0\n0\n");

    let opens = |name: &Path| bellpull(&["run", "env"]).arg(&program).arg(name).ends_with(0).0;
    assert_eq!(opens(&six), "6\n");
    assert_eq!(opens("/opt/rocm/lib/libamdhip64.so.6.3.42134".as_ref()), "6\n");
    assert_eq!(opens("libamdhip64.so.7".as_ref()), "7\n");
    assert_eq!(opens("libamdhip64.so".as_ref()), "7\n");
    assert_eq!(opens(&five), "refused\n");
}

#[test]
fn the_users_library_path_is_kept() {
    let path = |before| {
        bellpull(&["run", "printenv", "LD_LIBRARY_PATH"]).env("LD_LIBRARY_PATH", before).prints()
    };
    assert!(path("/mine").ends_with(":/mine\n"));
    assert!(!path("").contains(':'));
}

#[test]
fn bad_input_is_named() {
    bellpull(&["run"]).fails_with(2, "<PROGRAM>");
    bellpull(&["run", "--sim", "./saxpy", "x"]).fails_with(2, "unknown GPU \"./saxpy\"");
    bellpull(&["run", "no-such-program"]).fails_with(127, "cannot run \"no-such-program\"");
    let folder = tempfile::Builder::new().prefix("a:b").tempdir().unwrap();
    bellpull(&["run", "true"]).env("TMPDIR", folder.path()).fails_with(1, "TMPDIR");
}
