//! A GPU runtime for AMD hardware that needs only the kernel driver.

#![no_std]

extern crate alloc;

pub mod code;
