//! The file of a trace. It is valid JSON whenever the program stops, and any number of processes
//! can add to it.
//!
//! A process lengthens the file by a *window* of spaces, under a lock, and maps that. Each event
//! replaces some spaces, and starts with the comma that precedes it. So an event costs no system
//! call, and what has been written outlives a crash.

use core::ptr::NonNull;
use rt_core::trace::{HEAD, TAIL};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::{
    fs::File,
    io::{Error, Result},
    os::unix::fs::FileExt,
    path::Path,
};

/// Each window is twice the last, so a short trace has little padding and a long one few calls.
const FIRST_WINDOW_BYTES: usize = 8 << 10;
const MAX_WINDOW_BYTES: usize = 256 << 10;

/// The part of the file that this process is filling.
struct Window {
    mapping: NonNull<[u8]>,
    /// Where the spaces start in the mapping.
    used: usize,
    /// What precedes the next event: a comma, but for the file's first.
    separator: u8,
}

// SAFETY: the window owns its mapping.
unsafe impl Send for Window {}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: nothing else refers to the mapping.
        _ = unsafe { munmap(self.mapping.as_ptr().cast(), self.mapping.len()) };
    }
}

impl Window {
    /// No descriptor is kept, since programs close those that they do not know.
    fn reserve(path: &Path, bytes: usize) -> Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(Error::other("it is not a regular file"));
        }
        file.lock()?;
        let added = add_spaces(&file, bytes);
        // Closing would not do it: a mapping holds the lock too, as does a child forked meanwhile.
        file.unlock()?;
        let start = added?;

        let used = start as usize % kfd::PAGE_SIZE;
        let (len, access) = (used + bytes, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address.
        let address = unsafe {
            mmap(core::ptr::null_mut(), len, access, MapFlags::SHARED, &file, start - used as u64)
        }?;
        let address = NonNull::new(address.cast()).ok_or(Error::other("it was mapped at null"))?;
        let separator = if start == HEAD.len() as u64 { b' ' } else { b',' };
        Ok(Self { mapping: NonNull::slice_from_raw_parts(address, len), used, separator })
    }

    fn has_room(&self, event: &str) -> bool {
        self.used + 2 + event.len() <= self.mapping.len()
    }

    /// The comma comes last, so `bellpull run` can tell an event that the process died writing.
    fn push(&mut self, event: &str) {
        assert!(self.has_room(event));
        // SAFETY: the bytes lie in the mapping, and are this process's to write.
        unsafe {
            let line = self.mapping.cast::<u8>().add(self.used);
            line.write_volatile(b'\n');
            line.add(2).as_ptr().copy_from_nonoverlapping(event.as_ptr(), event.len());
            core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
            line.add(1).write_volatile(core::mem::replace(&mut self.separator, b','));
        }
        self.used += 2 + event.len();
    }
}

/// Puts spaces before the tail of a trace, or starts a trace with them, and gives their offset. They
/// are written, not left as a hole, so a full disk is an error here rather than a signal later.
fn add_spaces(file: &File, bytes: usize) -> Result<u64> {
    let len = file.metadata()?.len();
    let holds = |text: &str, offset: u64| {
        let mut found = vec![0; text.len()];
        file.read_exact_at(&mut found, offset).is_ok() && found == text.as_bytes()
    };
    let before_tail = len.saturating_sub(TAIL.len() as u64);
    let (offset, head) = match len {
        0 => (0, HEAD),
        _ if !holds(HEAD, 0) => return Err(Error::other("it holds something other than a trace")),
        _ if holds(TAIL, before_tail) => (before_tail, ""),
        // A process was killed while it added a window.
        _ => (len, ""),
    };
    let text = [head, &" ".repeat(bytes), TAIL].concat();
    file.write_all_at(text.as_bytes(), offset).inspect_err(|_| {
        _ = file.set_len(len);
        if offset < len {
            _ = file.write_all_at(TAIL.as_bytes(), offset);
        }
    })?;
    Ok(offset + head.len() as u64)
}

/// One process's way into the file.
pub struct TraceFile {
    path: &'static Path,
    window: Option<Window>,
    next_window_bytes: usize,
}

impl TraceFile {
    /// Nothing is opened until the first event.
    pub fn new(path: &'static Path) -> Self {
        Self { path, window: None, next_window_bytes: FIRST_WINDOW_BYTES }
    }

    /// Adds an event, which is one line of JSON.
    pub fn write(&mut self, event: &str) -> Result<()> {
        let window = match &mut self.window {
            Some(window) if window.has_room(event) => window,
            full => {
                let bytes = self.next_window_bytes.max(2 + event.len());
                self.next_window_bytes = (2 * bytes).min(MAX_WINDOW_BYTES);
                full.insert(Window::reserve(self.path, bytes)?)
            }
        };
        window.push(event);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_path(folder: &tempfile::TempDir) -> &'static Path {
        Box::leak(folder.path().join("trace.json").into())
    }

    fn events(path: &Path) -> Vec<serde_json::Value> {
        let trace: serde_json::Value =
            serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        trace["traceEvents"].as_array().unwrap().clone()
    }

    #[test]
    fn it_is_json_after_every_event_of_several_writers() {
        let folder = tempfile::tempdir().unwrap();
        let path = new_path(&folder);
        let mut writers = [TraceFile::new(path), TraceFile::new(path)];
        // The last is larger than any window.
        for (count, len) in (1..).zip([1, 10, 8000, 180, 181, 20_000, 5, 2 * MAX_WINDOW_BYTES]) {
            let text = "x".repeat(len);
            writers[count % 2].write(&format!("{text:?}")).unwrap();
            let events = events(path);
            assert!(events.len() == count && events.contains(&text.into()));
        }
    }

    #[test]
    fn a_trace_that_lost_its_tail_gets_it_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = new_path(&folder);
        std::fs::write(path, format!("{HEAD}\n 1   ")).unwrap();
        TraceFile::new(path).write("2").unwrap();
        assert_eq!(events(path), [1, 2]);
    }

    #[test]
    fn other_files_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = new_path(&folder);
        std::fs::write(path, "a thesis").unwrap();
        let error = TraceFile::new(path).write("1").unwrap_err();
        assert_eq!(error.to_string(), "it holds something other than a trace");
        assert_eq!(std::fs::read_to_string(path).unwrap(), "a thesis");
    }
}
