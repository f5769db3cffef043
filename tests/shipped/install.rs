//! The tarball and `bellpull install`, and other people's builds against what they lay out.

use crate::dist;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{ffi::OsString, fs};
use tempfile::TempDir;
use toolchain::{Hip, Llvm, Run, workspace};

/// With every kind of character that `bellpull install` accepts.
const PREFIX: &str = "my prefix._-+=@~%&!^{}é";

/// An install that has been moved, and room to build beside it.
struct Installed {
    scratch: TempDir,
    prefix: PathBuf,
}

impl Installed {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let [first, prefix] =
            [&format!("{PREFIX} at first"), PREFIX].map(|it| scratch.path().join(it));
        Command::new(dist::path("bin/bellpull")).arg("install").arg(&first).read().unwrap();
        fs::rename(first, &prefix).unwrap();
        Self { scratch, prefix }
    }

    fn build_folder(&self) -> PathBuf {
        self.scratch.path().join("build")
    }

    /// CMake, with clang and the headers under `rocm`, as docs/install.md has it.
    fn cmake(&self, rocm: &Path) -> Command {
        let clang = Llvm::V19.tool("clang++").unwrap().get_program().to_owned();
        let mut cmake = toolchain::cmake().unwrap();
        cmake.env("ROCM_PATH", rocm).env("HIP_DEVICE_LIB_PATH", toolchain::device_libs().unwrap());
        cmake.env("CXX", &clang).env("HIPCXX", clang);
        cmake
    }

    fn configure(
        &self,
        rocm: &Path,
        project: &str,
        options: &[OsString],
    ) -> anyhow::Result<String> {
        let source = workspace().join("examples/cmake").join(project);
        self.cmake(rocm)
            .arg("-S")
            .arg(source)
            .arg("-B")
            .arg(self.build_folder())
            .args(options)
            .read()
    }

    fn build(&self, hip: Hip, project: &str, options: &[OsString]) {
        let rocm = hip.headers().unwrap();
        self.configure(&rocm, project, options).unwrap();
        self.cmake(&rocm).arg("--build").arg(self.build_folder()).read().unwrap();
    }

    fn option(&self, name: &str, path: &str) -> OsString {
        OsString::from_iter([name.as_ref(), self.prefix.join(path).as_os_str()])
    }

    /// What a built program prints, with only its own RPATH to find the library by.
    fn output_of(&self, program: &str, gpu: &str) -> String {
        let mut program = Command::new(self.build_folder().join(program));
        dist::bellpull(&["sim", "--gpu", gpu], program.env_remove("LD_LIBRARY_PATH"))
            .read()
            .unwrap()
    }
}

#[test]
fn the_tarball_runs_the_demo_wherever_it_is_unpacked_and_can_be_upgraded() {
    let folder = tempfile::tempdir().unwrap();
    let name = concat!("bellpull-", env!("CARGO_PKG_VERSION"), "-x86_64-linux");
    let mut tar = Command::new("tar");
    tar.env("PATH", "/usr/bin:/bin").arg("-xf").arg(dist::path(&format!("{name}.tar.gz")));
    tar.current_dir(&folder).read().unwrap();
    let prefix = folder.path().join(name);
    let bellpull = |arguments: &[&str]| {
        let mut command = Command::new(prefix.join("bin/bellpull"));
        toolchain::time_limited(120, command.args(arguments).current_dir(&prefix)).read().unwrap()
    };
    assert!(bellpull(&["demo"]).contains("all 100000 results are right"));
    assert!(bellpull(&["install", "."]).starts_with("Installed"));
    assert!(prefix.join("share/man/man1/bellpull-install.1").exists());
    for library in ["lib/libamdhip64.so", "lib/libamdhip64.so.6", "lib/libamdhip64.a"] {
        assert!(fs::read(prefix.join(library)).unwrap() == fs::read(dist::path(library)).unwrap());
    }
}

#[test]
fn the_static_library_that_the_command_carries_is_under_four_megabytes() {
    let bytes = fs::metadata(dist::path("lib/libamdhip64.a")).unwrap().len();
    assert!(bytes < 4_000_000, "it is {bytes} bytes");
}

#[test]
#[ignore = "needs clang, AMD's headers and CMake"]
fn a_project_with_hip_as_a_package_gets_the_library_of_its_headers() {
    let installed = Installed::new();
    let options = [installed.option("-DCMAKE_PREFIX_PATH=", ""), "-DGPU_TARGETS=gfx942".into()];
    installed.build(Hip::V6, "package", &options);
    let works = || {
        assert_eq!(
            installed.output_of("version", "gfx942"),
            "headers of HIP 6, library of HIP 6\n"
        );
        assert_eq!(installed.output_of("saxpy", "gfx942"), "saxpy: ok\n");
    };
    works();

    installed.build(Hip::V6, "package", &["-DHIP_USE_STATIC_LIBS=ON".into()]);
    fs::remove_dir_all(&installed.prefix).unwrap();
    works();
}

#[test]
#[ignore = "needs clang, AMD's headers and CMake"]
fn a_project_with_hip_as_a_language_builds_and_runs() {
    let installed = Installed::new();
    let toolchain = installed.option("--toolchain=", "lib/cmake/hip/toolchain.cmake");
    installed.build(Hip::V7, "language", &[toolchain]);
    assert_eq!(installed.output_of("saxpy", "gfx1100"), "saxpy: ok\n");
}

#[test]
#[ignore = "needs clang, AMD's headers and CMake"]
fn find_package_checks_the_version_of_the_headers() {
    let installed = Installed::new();
    let scratch = installed.scratch.path();
    let find = |request: &str, major: u32| {
        let defines = [("MAJOR", major), ("MINOR", 2), ("PATCH", 3)]
            .map(|(part, number)| format!("#define HIP_VERSION_{part} {number}\n"));
        fs::create_dir_all(scratch.join("include/hip")).unwrap();
        fs::write(scratch.join("include/hip/hip_version.h"), defines.concat()).unwrap();
        let project = format!(
            "cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\n\
             find_package(hip {request} REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)\n\
             find_package(hip REQUIRED)\nmessage(STATUS \"${{hip_VERSION}} for ${{GPU_TARGETS}}.\")"
        );
        fs::write(scratch.join("CMakeLists.txt"), project).unwrap();
        let mut cmake = installed.cmake(scratch);
        cmake.args(["--fresh", "-S.", "-Bbuild"]).arg(installed.option("-DCMAKE_PREFIX_PATH=", ""));
        let mut on_two_gpus =
            dist::bellpull(&["sim", "--gpu", "gfx942+gfx1201"], cmake.current_dir(scratch));
        on_two_gpus.read().unwrap_or_else(|error| error.to_string())
    };
    for (request, major, expected) in [
        ("7.1", 7, "7.2.3 for gfx942;gfx1201."),
        ("6...<8", 7, "7.2.3 for"),
        ("7.3", 7, "version: 7.2.3"),
        ("6", 7, "version: 7.2.3"),
        ("6", 5, "bellpull serves HIP 6 and 7"),
    ] {
        let said = find(request, major);
        assert!(said.contains(expected), "{request}: {said}");
    }
}

#[test]
#[ignore = "needs AMD's headers and pkg-config"]
fn pkg_config_links_shared_and_static_programs() {
    let installed = Installed::new();
    fs::create_dir(installed.build_folder()).unwrap();
    for (linking, query) in [("", ""), ("-static", "--static")] {
        let mut flags = toolchain::pkg_config().unwrap();
        flags.env("PKG_CONFIG_PATH", installed.prefix.join("lib/pkgconfig"));
        flags.args(["--cflags", "--libs", "amdhip64"]).args(query.split_terminator(' '));
        // They are quoted for a shell, byte by byte.
        let mut line = OsString::from(format!("cc {linking} \"$1\" -I\"$2/include\" -o version "));
        line.push(<OsString as std::os::unix::ffi::OsStringExt>::from_vec(
            flags.output().unwrap().stdout,
        ));
        let mut cc = Command::new("sh");
        cc.arg("-c").arg(line).arg("sh").arg(workspace().join("examples/cmake/package/version.c"));
        cc.arg(Hip::V7.headers().unwrap()).current_dir(installed.build_folder()).read().unwrap();
        let mut version = Command::new(installed.build_folder().join("version"));
        let printed = version.env("LD_LIBRARY_PATH", installed.prefix.join("lib")).read().unwrap();
        assert_eq!(printed, "headers of HIP 7, library of HIP 7\n");
    }
}
