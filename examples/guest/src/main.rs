//! A kernel that needs scratch and prints, from a guest with no libc, no std, no threads and no sysfs.
//! The wait itself answers the firmware's request for scratch, and the kernel's hostcalls.

#![no_std]
#![no_main]

extern crate alloc;

#[path = "../../bare-saxpy/src/platform.rs"]
mod platform;
mod process;

use alloc::{boxed::Box, string::String};
use core::fmt::Write;
use platform::{Console, println};
use rt_core::{Options, Runtime, Shape};

const IMAGE: &[u8] = include_bytes!("../../kernels/fibonacci.hipfb");

/// Returns whether the answer is right.
fn run() -> rt_core::Result<bool> {
    let print = Box::new(|_, text: &[u8]| _ = Console.write_str(&String::from_utf8_lossy(text)));
    let guest = process::boot().expect("the guest boots");
    let options = Options { print: Some(print), ..Options::default() };
    let device = Runtime::with_options(guest, options)?.device(0)?;
    let (stream, mut out) = (device.stream(), device.alloc::<u32>(4)?);

    // SAFETY: the module has no constructors, and each of four threads writes one element.
    unsafe {
        let fibonacci = device.load(IMAGE)?.kernel("fibonacci")?;
        stream.launch(&fibonacci, Shape::new(1, 4), (&mut out, 7u32))?;
    }

    let is_right = stream.download(&out)? == [13, 21, 34, 55];
    println!("fibonacci on {}: {}", device.target(), if is_right { "ok" } else { "WRONG" });
    Ok(is_right)
}
