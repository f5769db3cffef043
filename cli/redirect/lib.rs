//! An auditor for the dynamic loader (see rtld-audit(7)) that answers every request for
//! libamdhip64 with the one in `$BELLPULL_LIBRARIES`.
//!
//! `LD_LIBRARY_PATH` loses to an RPATH and to `dlopen` of a full path, and `LD_PRELOAD` would have
//! to know which of the two ABIs a program wants before it starts. The loader would give an auditor
//! a second copy of libc, so this one uses none.

#![no_std]
#![no_builtins]

use core::ffi::{c_char, c_int, c_uint};
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

const VARIABLE: &[u8] = b"BELLPULL_LIBRARIES=";
const STEM: &[u8] = b"libamdhip64.so";
const PATH_MAX: usize = 4096;
/// The name as it was asked for, before any search (glibc: link.h).
const LA_SER_ORIG: c_uint = 1;

/// The path to answer with. The loader's lock orders all uses.
static PATH: [AtomicU8; PATH_MAX] = [const { AtomicU8::new(0) }; PATH_MAX];
/// Where the major version stands in `PATH`, or 0 if there is no path.
static VERSION_AT: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = start;

/// glibc passes a constructor the arguments of `main`.
unsafe extern "C" fn start(_: c_int, _: *const *const c_char, mut entry: *const *const c_char) {
    // SAFETY: the environment is an array of C strings, ended by a null pointer.
    while let Some(text) = unsafe { (*entry).as_ref().map(|text| bytes(text)) } {
        if let Some(directory) = strip(text, VARIABLE).filter(|path| path.len() < PATH_MAX - 32) {
            let path = directory.iter().chain(b"/").chain(STEM).chain(b".7");
            for (index, (slot, &byte)) in PATH.iter().zip(path).enumerate() {
                slot.store(byte, Relaxed);
                VERSION_AT.store(index, Relaxed);
            }
        }
        // SAFETY: this entry was not the last.
        entry = unsafe { entry.add(1) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _: *mut usize,
    flag: c_uint,
) -> *const c_char {
    // SAFETY: the loader passes a C string.
    let file = unsafe { bytes(name) }.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let (Some(suffix), at @ 1.., LA_SER_ORIG) = (strip(file, STEM), VERSION_AT.load(Relaxed), flag)
    else {
        return name;
    };
    match (suffix, PATH.get(at)) {
        // A process can hold one runtime, so a bare name means the one that it has.
        ([], _) => {}
        ([b'.', major @ (b'6' | b'7')] | [b'.', major @ (b'6' | b'7'), b'.', ..], Some(slot)) => {
            slot.store(*major, Relaxed);
        }
        // Refuse other versions, rather than run AMD's library in bellpull's name.
        _ => return core::ptr::null(),
    }
    PATH.as_ptr().cast()
}

/// `CStr::from_ptr`, without libc's `strlen`.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller passes a C string, and the count stops at its end.
    unsafe {
        let len = (0..usize::MAX).take_while(|&index| *text.add(index) != 0).count();
        core::slice::from_raw_parts(text.cast(), len)
    }
}

/// `strip_prefix`, without libc's `memcmp`.
fn strip<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    head.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction only raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
