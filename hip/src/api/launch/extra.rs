//! The `extra` list, which gives a kernel's arguments in one buffer (B15).

use super::Pointers;
use crate::{Result, abi::Abi, types::*};
use rt_core::{Kernel, RawArguments};

/// The arguments, from whichever of `kernelParams` and `extra` has them.
///
/// # Safety
///
/// `extra` is null or a list as B15 describes.
pub(crate) unsafe fn either<'a>(
    arguments: Pointers,
    extra: Pointers,
    kernel: &Kernel,
) -> Result<RawArguments<'a>> {
    if extra.is_null() {
        return Ok(RawArguments::Pointers(arguments));
    }
    require!(arguments.is_null(), "the arguments are given both in kernelParams and in extra");
    // SAFETY: passed on to the caller.
    let packed = unsafe { packed_arguments(extra) }?;
    // C++ gives an empty struct the size 1.
    let is_ignored =
        kernel.metadata().arguments.is_empty() && !Abi::current().refuses_needless_arguments;
    Ok(RawArguments::Packed(if is_ignored { &[] } else { packed }))
}

/// # Safety
///
/// The list is readable up to its first entry that is not as expected.
unsafe fn packed_arguments<'a>(extra: Pointers) -> Result<&'a [u8]> {
    // SAFETY: each entry is read only after the marker before it has been seen.
    let entry = |index: usize| unsafe { extra.add(index).read() };
    require!(
        entry(0).addr() == HIP_LAUNCH_PARAM_BUFFER_POINTER
            && entry(2).addr() == HIP_LAUNCH_PARAM_BUFFER_SIZE
            && entry(4).addr() == HIP_LAUNCH_PARAM_END,
        "extra must be HIP_LAUNCH_PARAM_BUFFER_POINTER, the buffer, HIP_LAUNCH_PARAM_BUFFER_SIZE, a pointer to its size, HIP_LAUNCH_PARAM_END"
    );
    require!(!entry(3).is_null(), "the pointer to the size in extra is null");
    // SAFETY: the caller gave a size and a buffer of that size.
    unsafe {
        let (buffer, size) = (entry(1).cast::<u8>(), entry(3).cast::<usize>().read_unaligned());
        require!(size == 0 || !buffer.is_null(), "the buffer in extra is null");
        require!(isize::try_from(size).is_ok(), "the size in extra is {size}");
        Ok(if size == 0 { &[] } else { core::slice::from_raw_parts(buffer, size) })
    }
}
