//! Installs and finds the compilers, headers and peers that the full test suite needs.
//!
//! Each function installs its subject on first use and is cheap afterwards. Compilers and tools
//! are packages of the system, which is Debian 12. All else goes to `~/.cache/bellpull`, which any
//! number of threads, processes and checkouts may use at once.

mod cache;
mod compile;
pub mod conda;
pub mod debian;
mod members;
mod process;
pub mod python;
pub mod tinygrad;

pub use cache::cached;
pub use compile::{HipSource, Opt};
pub use members::{Member, members};
pub use process::{Run, time_limited, wrapped};

use anyhow::Result;
use debian::Suite;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The checkout that this crate was built from.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is xtask/toolchain")
}

/// Installs everything that the functions of this module find.
pub fn install_all() -> Result<()> {
    Llvm::V19.tool("clang")?;
    Llvm::V22.tool("clang")?;
    valgrind()?;
    strace()?;
    cmake()?;
    pkg_config()?;
    bwrap()?;
    linux_uapi()?;
    device_libs()?;
    for hip in Hip::ALL {
        hip.headers()?;
        hip.amd_runtime()?;
    }
    Ok(())
}

/// A release of LLVM, with clang and lld.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Llvm {
    /// The release that ROCm 6.4 is based on. It lacks gfx950.
    V19 = 19,
    /// Knows every target, and builds the committed code objects.
    V22 = 22,
}

impl Llvm {
    /// A command that runs `name`: `clang`, `clang++`, `llvm-mc`, `llvm-objdump` and so on.
    pub fn tool(self, name: &str) -> Result<Command> {
        let release = self as u32;
        let bin = PathBuf::from(format!("/usr/lib/llvm-{release}/bin"));
        let needed = ["clang", "clang-offload-bundler", "ld.lld", "llvm-mc"];
        if !needed.iter().all(|tool| bin.join(tool).exists()) {
            debian::install(
                ["clang", "clang-tools", "lld", "llvm"].map(|name| format!("{name}-{release}")),
            )?;
        }
        Ok(Command::new(bin.join(name)))
    }
}

/// A command that runs valgrind.
pub fn valgrind() -> Result<Command> {
    system_tool("valgrind", &["valgrind"])
}

/// A command that runs strace.
pub fn strace() -> Result<Command> {
    system_tool("strace", &["strace"])
}

/// A command that runs CMake.
pub fn cmake() -> Result<Command> {
    system_tool("cmake", &["cmake", "make"])
}

/// A command that runs pkg-config.
pub fn pkg_config() -> Result<Command> {
    system_tool("pkg-config", &["pkgconf"])
}

/// A command that runs bubblewrap.
pub fn bwrap() -> Result<Command> {
    system_tool("bwrap", &["bubblewrap"])
}

fn system_tool(name: &str, packages: &[&str]) -> Result<Command> {
    let path = Path::new("/usr/bin").join(name);
    if !path.exists() {
        debian::install(packages)?;
    }
    Ok(Command::new(path))
}

/// Linux 6.12's uapi headers: pass this to `cc -I`, and include `<linux/kfd_ioctl.h>` or
/// `<drm/amdgpu_drm.h>`.
pub fn linux_uapi() -> Result<PathBuf> {
    Ok(Suite::Trixie.unpack(&["linux-libc-dev"])?.join("usr/include"))
}

/// The folder of AMD's device libraries, for `--rocm-device-lib-path`.
pub fn device_libs() -> Result<PathBuf> {
    Ok(conda::unpack(&["rocm-device-libs=6.4.3"])?.join("lib/amdgcn/bitcode"))
}

/// A major version of HIP's interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hip {
    /// Headers of 6.4, and AMD's runtime 6.3.3.
    V6 = 6,
    /// Headers and AMD's runtime of 7.2.
    V7 = 7,
}

impl Hip {
    /// Both versions.
    pub const ALL: [Self; 2] = [Self::V6, Self::V7];

    /// `libamdhip64.so.6` or `libamdhip64.so.7`.
    pub fn soname(self) -> String {
        format!("libamdhip64.so.{}", self as u32)
    }

    /// The prefix of AMD's headers, for `--rocm-path`. It holds `include/hip`.
    pub fn headers(self) -> Result<PathBuf> {
        let (suite, package) = match self {
            Self::V6 => (Suite::Forky, "libamdhip64-dev=6.*"),
            Self::V7 => (Suite::Experimental, "libamdhip64-dev=7.*"),
        };
        Ok(suite.unpack(&[package])?.join("usr"))
    }

    /// AMD's own runtime, with its ROCr.
    pub fn amd_runtime(self) -> Result<Libraries> {
        match self {
            Self::V6 => {
                Ok(Libraries::native(conda::install(&["hip-runtime-amd=6.3.3"])?.join("lib")))
            }
            Self::V7 => Ok(Libraries::of_root(
                &Suite::Experimental.unpack_with_dependencies(&["libamdhip64-7"])?,
            )),
        }
    }
}

/// Shared libraries outside the system, and a dynamic loader that suits them.
#[derive(Clone, Debug)]
pub struct Libraries {
    /// The folders that hold the libraries, in the order of search.
    pub folders: Vec<PathBuf>,
    loader: PathBuf,
}

impl Libraries {
    /// Libraries that work with the system's libc.
    pub fn native(folder: PathBuf) -> Self {
        Self { folders: vec![folder], loader: "/lib64/ld-linux-x86-64.so.2".into() }
    }

    /// The libraries of [`Suite::unpack_with_dependencies`], which bring a libc of their own.
    pub fn of_root(root: &Path) -> Self {
        let folder = root.join("usr/lib/x86_64-linux-gnu");
        Self { loader: folder.join("ld-linux-x86-64.so.2"), folders: vec![folder] }
    }

    /// A command that runs `program` on these libraries. It sets no variable, so that it can be
    /// [`wrapped`] in a command that must not load them.
    pub fn command(&self, program: &Path) -> Command {
        let path = std::env::join_paths(&self.folders).expect("no folder's name holds a colon");
        let mut command = Command::new(&self.loader);
        command.arg("--library-path").arg(path).arg(program);
        command
    }
}
