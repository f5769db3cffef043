//! Finding the library's sources where there is no checkout.

use std::path::Path;
use std::{fs, io};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARY_CRATES: [&str; 5] =
    ["amdgpu-pm4", "bellpull-allocator", "bellpull-core", "bellpull-hip", "bellpull-kfd"];

/// Makes `folder` a workspace for [`build`](crate::build), whose one dependency is the packaged
/// `bellpull-hip`. Cargo then fetches that from wherever it gets crates.
///
/// `package` is the folder of the crate that is being built. Its lock file chooses the versions.
pub fn write_workspace(folder: &Path, package: &Path) -> io::Result<()> {
    let mut manifest = format!(
        "package = {{ name = 'bellpull-library', edition = '2024' }}\n\
         lib.path = 'empty.rs'\n\
         dependencies.bellpull-hip = '={VERSION}'\n\
         workspace = {{}}\n"
    );
    // `cargo package` tries each crate out in target/package, before any is in a registry.
    if let Some(unpacked) = package.parent().filter(|parent| parent.ends_with("package")) {
        for name in LIBRARY_CRATES {
            let path = unpacked.join(format!("{name}-{VERSION}"));
            if path.exists() {
                manifest += &format!("patch.crates-io.{name}.path = {path:?}\n");
            }
        }
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("empty.rs"), "")?;
    match fs::read(package.join("Cargo.lock")) {
        Ok(lock) => fs::write(folder.join("Cargo.lock"), lock),
        // Distributions remove it.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
