//! AQL, PM4 and SDMA packets for AMD GPUs, encoded and decoded.

#![no_std]
