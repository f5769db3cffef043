//! Address range allocators for GPU runtimes.

#![no_std]
