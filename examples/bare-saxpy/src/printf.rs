//! A kernel that needs scratch and prints, from a static program with no libc, no std and no threads.
//! The wait itself answers the firmware's request for scratch, and the kernel's hostcalls.

#![no_std]
#![no_main]

extern crate alloc;

mod platform;

use alloc::{boxed::Box, string::String};
use core::fmt::Write;
use platform::{Console, println};
use rt_core::{Linux, Options, Runtime, Shape};

const IMAGE: &[u8] = include_bytes!("../../kernels/fibonacci.hipfb");

/// Returns whether the answer is right.
fn run() -> rt_core::Result<bool> {
    let print = Box::new(|_, text: &[u8]| _ = Console.write_str(&String::from_utf8_lossy(text)));
    let device =
        Runtime::with_options(Linux, Options { print: Some(print), ..Options::default() })?
            .device(0)?;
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
