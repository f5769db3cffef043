//! The amdkfd and amdgpu drivers, reached through one small host trait.

#![no_std]

extern crate alloc;

mod errno;
mod host;
pub mod uapi;

pub use errno::Errno;
pub use host::{Fd, Host, PAGE_SIZE};
