//! `__managed__` variables, which the host and every GPU share.
//!
//! The compiler makes each one two: `NAME.managed` holds its first value, and kernels reach it
//! through the pointer `NAME` (clang: CGCUDANV.cpp).

use super::Variable;
use crate::{Device, PinnedBuffer, Result, code::CodeObject};
use alloc::{collections::BTreeMap, string::String};
use amdgpu_pm4::GpuAddress;

/// By name, each with its memory if the module owns that.
pub(super) type Variables = BTreeMap<String, (Variable, Option<PinnedBuffer<u8>>)>;

/// Points the variables in a module's `contents` at their storage.
pub(super) fn bind(
    device: &Device,
    object: &CodeObject,
    contents: &mut [u8],
    storage: &dyn Fn(&str) -> Option<GpuAddress>,
) -> Result<Variables> {
    let mut variables = Variables::new();
    for value in object.variables() {
        let Some(name) = value.name().strip_suffix(".managed") else { continue };
        let Some(pointer) = object.variable(name).filter(|pointer| pointer.size == 8) else {
            continue;
        };
        let (bytes, mut owned) = (value.size as usize, None);
        let address = match storage(name) {
            Some(address) => address,
            None => {
                let buffer = owned.insert(device.alloc_pinned(bytes)?);
                buffer.copy_from_slice(&contents[value.offset as usize..][..bytes]);
                buffer.address()
            }
        };
        contents[pointer.offset as usize..][..8].copy_from_slice(&address.get().to_le_bytes());
        variables.insert(name.into(), (Variable { address, bytes }, owned));
    }
    Ok(variables)
}
