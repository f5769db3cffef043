//! The simulated machine's parts of /dev and /sys, kept in a temporary folder so that listing and
//! reading them need no more interception.

use crate::{caller::Caller, errno, seccomp::Answer, syscall::Operation};
use kfd::Errno;
use rustix::fs::{Mode, OFlags};
use sim_device::Config;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{ffi::CString, fs, io};

/// All that lies at or below these paths is ours, so that real GPUs stay hidden.
const ROOTS: [&str; 5] =
    ["/dev/kfd", "/dev/dri", "/sys/class/drm", "/sys/devices/virtual/kfd", "/sys/module/amdgpu"];
const DRM_MAJOR: u32 = 226;
/// The kernel picks amdkfd's major number from those that are free.
const KFD_MAJOR: u32 = 241;

pub struct Tree(tempfile::TempDir);

/// An absolute path, with no `.` or `..`, that the [`Tree`] answers for.
#[derive(Debug, PartialEq)]
pub struct SimulatedPath(PathBuf);

impl SimulatedPath {
    pub fn new(absolute: &Path) -> Option<Self> {
        let mut path = PathBuf::new();
        for component in absolute.components() {
            match component {
                Component::ParentDir => _ = path.pop(),
                other => path.push(other),
            }
        }
        if let Ok(rest) = path.strip_prefix("/sys/class/kfd") {
            path = Path::new("/sys/devices/virtual/kfd").join(rest);
        }
        let is_drm_device = path.as_os_str().as_bytes().starts_with(b"/sys/dev/char/226:");
        (is_drm_device || ROOTS.iter().any(|root| path.starts_with(root))).then_some(Self(path))
    }

    pub fn kfd() -> Self {
        Self("/dev/kfd".into())
    }

    pub fn render_node(minor: u32) -> Self {
        Self(format!("/dev/dri/renderD{minor}").into())
    }

    /// The path, if it has the form of a device node's.
    pub fn as_device_node(&self) -> Option<&str> {
        self.device_number().and(self.0.to_str())
    }

    fn device_number(&self) -> Option<(u32, u32)> {
        match self.0.to_str()? {
            "/dev/kfd" => Some((KFD_MAJOR, 0)),
            path => Some((DRM_MAJOR, path.strip_prefix("/dev/dri/renderD")?.parse().ok()?)),
        }
    }
}

impl Tree {
    pub fn write(config: &Config) -> io::Result<Self> {
        let tree = Self(tempfile::Builder::new().prefix("bellpull-sim-").tempdir()?);
        let nodes = config.device_nodes().into_iter().map(|path| (path, String::new()));
        for (path, contents) in nodes.chain(config.sysfs()) {
            let path = tree.backing(path.as_ref());
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, contents)?;
        }
        Ok(tree)
    }

    fn backing(&self, path: &Path) -> PathBuf {
        self.0.path().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The simulated path that a caller means, if any.
    pub fn resolve(&self, caller: Caller, at: i32, path: &Path) -> Option<SimulatedPath> {
        if path.is_absolute() {
            return SimulatedPath::new(path);
        }
        // Few relative paths can lead here, and finding their folder would slow them all.
        let names = ["kfd", "dri", "drm", "amdgpu"].map(str::as_bytes);
        path.iter()
            .map(OsStrExt::as_bytes)
            .find(|p| names.contains(p) || p.starts_with(b"renderD"))?;
        let folder = caller.folder(at)?;
        let folder = folder.strip_prefix(self.0.path()).unwrap_or(&folder);
        SimulatedPath::new(&Path::new("/").join(folder).join(path))
    }

    /// Does anything but open a device node.
    pub fn answer(
        &self,
        caller: Caller,
        path: &SimulatedPath,
        operation: Operation,
    ) -> Result<Answer, Errno> {
        let backing = self.backing(&path.0);
        let is_folder = fs::metadata(&backing).map_err(errno)?.is_dir();
        let device = path.device_number();
        match operation {
            Operation::Open { flags } => {
                let flags = OFlags::from_bits_retain(flags as u32);
                if flags.intersects(OFlags::ACCMODE | OFlags::CREATE | OFlags::TRUNC) {
                    return Err(Errno::EACCES);
                }
                // The kernel does not pass on an O_PATH descriptor, but an open one does as well.
                let ours = flags & OFlags::DIRECTORY | OFlags::CLOEXEC;
                let file = rustix::fs::open(backing, ours, Mode::empty()).map_err(errno)?;
                return Ok(Answer::File { file, close_on_exec: flags.contains(OFlags::CLOEXEC) });
            }
            Operation::Stat { result } => caller.write(result, &stat(&backing, device)?)?,
            Operation::Statx { result } => caller.write(result, &statx(&backing, device)?)?,
            Operation::Access { mode } => {
                let allowed = match device {
                    Some(_) => libc::R_OK | libc::W_OK,
                    None if is_folder => libc::R_OK | libc::X_OK,
                    None => libc::R_OK,
                };
                if mode & !allowed != 0 {
                    return Err(Errno::EACCES);
                }
            }
            Operation::ReadLink => return Err(Errno::EINVAL),
            Operation::ReadAttributes => return Err(Errno::EOPNOTSUPP),
        }
        Ok(Answer::Return(Ok(0)))
    }
}

const DEVICE_MODE: u32 = libc::S_IFCHR | 0o666;

fn stat(file: &Path, device: Option<(u32, u32)>) -> Result<[u8; size_of::<libc::stat>()], Errno> {
    // SAFETY: the call takes a C string, and fills a buffer of this size.
    let mut stat =
        filled(file, |path, result| unsafe { libc::syscall(libc::SYS_stat, path, result) })?;
    if let Some((major, minor)) = device {
        put(&mut stat, offset_of!(libc::stat, st_mode), DEVICE_MODE.to_ne_bytes());
        put(&mut stat, offset_of!(libc::stat, st_rdev), libc::makedev(major, minor).to_ne_bytes());
    }
    Ok(stat)
}

fn statx(file: &Path, device: Option<(u32, u32)>) -> Result<[u8; size_of::<libc::statx>()], Errno> {
    // SAFETY: the call takes a C string, and fills a buffer of this size.
    let mut stat = filled(file, |path, result| unsafe {
        libc::syscall(libc::SYS_statx, libc::AT_FDCWD, path, 0, libc::STATX_BASIC_STATS, result)
    })?;
    if let Some((major, minor)) = device {
        put(&mut stat, offset_of!(libc::statx, stx_mode), (DEVICE_MODE as u16).to_ne_bytes());
        put(&mut stat, offset_of!(libc::statx, stx_rdev_major), major.to_ne_bytes());
        put(&mut stat, offset_of!(libc::statx, stx_rdev_minor), minor.to_ne_bytes());
    }
    Ok(stat)
}

fn filled<const N: usize>(
    file: &Path,
    syscall: impl FnOnce(*const libc::c_char, *mut u8) -> i64,
) -> Result<[u8; N], Errno> {
    let path = CString::new(file.as_os_str().as_bytes()).map_err(errno)?;
    let mut result = [0; N];
    match syscall(path.as_ptr(), result.as_mut_ptr()) {
        0 => Ok(result),
        _ => Err(errno(io::Error::last_os_error())),
    }
}

fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..][..N].copy_from_slice(&value);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn simulated(path: &str) -> Option<SimulatedPath> {
        SimulatedPath::new(path.as_ref())
    }

    #[test]
    fn every_spelling_of_a_node_is_found() {
        for path in ["/dev/kfd", "//dev/./kfd", "/dev/dri/../kfd", "/../dev/kfd"] {
            assert_eq!(simulated(path), Some(SimulatedPath::kfd()), "{path}");
        }
    }

    #[test]
    fn neighbours_and_ways_out_are_left_to_the_kernel() {
        for path in ["/dev/kfd2", "/dev/drive", "/dev/dri/../../etc/passwd", "/sys/dev/char/1:3"] {
            assert_eq!(simulated(path), None, "{path}");
        }
    }
}
