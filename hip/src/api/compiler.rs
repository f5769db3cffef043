//! The calls that clang generates: registration before `main`, and the two halves of `<<<>>>`.

use super::memory::pointer_to;
use crate::{
    Out,
    managed::Storage,
    registry::{self, Name, Role},
    report,
    thread::{self, CallConfiguration},
    types::*,
};
use core::{
    ffi::{c_char, c_void},
    mem::MaybeUninit,
    ptr::{self, NonNull},
};

/// What clang puts in `.hipFatBinSegment` (clang: CGCUDANV.cpp).
#[repr(C)]
pub struct FatBinaryWrapper {
    magic: u32,
    version: u32,
    image: Option<NonNull<u8>>,
}

const WRAPPER_MAGIC: u32 = u32::from_be_bytes(*b"HIPF");

/// # Safety
///
/// `name` is null, or a C string of the binary.
unsafe fn register(binary: *mut c_void, role: Role, address: *const c_void, name: *const c_char) {
    if let Some(name) = NonNull::new(name.cast_mut()) {
        // SAFETY: the registry forgets the name when the binary is unregistered.
        registry::add_symbol(binary.addr(), role, address.addr(), unsafe { Name::new(name) });
    }
}

export!(
    /// Notes a translation unit's GPU code, and returns a handle for it.
    fn __hipRegisterFatBinary(wrapper: Option<&FatBinaryWrapper>) -> *mut c_void {
        let Some(&FatBinaryWrapper { magic: WRAPPER_MAGIC, version: 1, image: Some(image) }) =
            wrapper
        else {
            report("__hipRegisterFatBinary: this is not a HIP fat binary of version 1");
            return ptr::null_mut();
        };
        // SAFETY: the image is part of the caller's program or library.
        ptr::without_provenance_mut(unsafe { registry::add_binary(image) })
    }

    /// Unloads a translation unit's code, after the work that may be running it.
    fn __hipUnregisterFatBinary(binary: *mut c_void) {
        registry::remove_binary(binary.addr());
    }

    /// Notes the host stub that stands for a kernel.
    fn __hipRegisterFunction(
        binary: *mut c_void,
        stub: *const c_void,
        _host_name: *mut c_char,
        name: *const c_char,
    ) {
        // SAFETY: clang passes a constant string.
        unsafe { register(binary, Role::Kernel, stub, name) }
    }

    /// Notes the host variable that stands for a `__device__` or `__constant__` one.
    fn __hipRegisterVar(
        binary: *mut c_void,
        shadow: *const c_void,
        _host_name: *mut c_char,
        name: *const c_char,
    ) {
        // SAFETY: clang passes a constant string.
        unsafe { register(binary, Role::Variable, shadow, name) }
    }

    /// Notes the host variable that stands for a `texture<>`.
    fn __hipRegisterTexture(
        binary: *mut c_void,
        shadow: *const c_void,
        _host_name: *mut c_char,
        name: *const c_char,
    ) {
        // SAFETY: clang passes a constant string.
        unsafe { register(binary, Role::Variable, shadow, name) }
    }

    /// Notes the host variable that stands for a surface reference, which is set as any other is.
    fn __hipRegisterSurface(
        binary: *mut c_void,
        shadow: *const c_void,
        _host_name: *mut c_char,
        name: *const c_char,
    ) {
        // SAFETY: clang passes a constant string.
        unsafe { register(binary, Role::Variable, shadow, name) }
    }

    /// Gives a `__managed__` variable its memory, and points the host's code at that.
    fn __hipRegisterManagedVar(
        binary: *mut c_void,
        pointer: Out<*mut c_void>,
        first_value: *const u8,
        name: NonNull<c_char>,
        bytes: usize,
    ) {
        // SAFETY: clang passes a constant of that size, and a constant string.
        let (first_value, name) =
            unsafe { (core::slice::from_raw_parts(first_value, bytes), Name::new(name)) };
        match Storage::new(first_value) {
            Some(storage) => {
                pointer.set_if_wanted(pointer_to(storage.address()));
                registry::add_managed(binary.addr(), name, storage);
            }
            None => report(format_args!(
                "there is no memory for the managed variable {:?}",
                name.text()
            )),
        }
    }

    /// Keeps what stood between `<<<` and `>>>` while the arguments are evaluated.
    fn __hipPushCallConfiguration(
        grid: dim3,
        block: dim3,
        shared_bytes: usize,
        stream: hipStream_t,
    ) -> hipError_t {
        thread::push_call(CallConfiguration { grid, block, shared_bytes, stream })
    }

    /// Gives that to the kernel's stub, which passes four variables of its own.
    fn __hipPopCallConfiguration(
        grid: &mut MaybeUninit<dim3>,
        block: &mut MaybeUninit<dim3>,
        shared_bytes: &mut MaybeUninit<usize>,
        stream: &mut MaybeUninit<hipStream_t>,
    ) -> hipError_t {
        thread::pop_call(|call| {
            grid.write(call.grid);
            block.write(call.block);
            shared_bytes.write(call.shared_bytes);
            stream.write(call.stream);
            hipSuccess
        })
    }
);
