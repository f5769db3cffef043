//! Kernel arguments: as Rust values, and in the forms that C has.

use crate::{
    Buffer, LaunchError, PinnedBuffer, Plain,
    module::{Field, Plan},
};
use amdgpu_pm4::GpuAddress;
use core::{ffi::c_void, ptr::NonNull};
use zerocopy::IntoBytes;

/// A value that a kernel can be passed: a number, an address, an array, a buffer, or any
/// [`Plain`] struct inside [`ByValue`].
pub trait Argument {
    /// What the kernel receives.
    type Value: Plain;

    /// That value.
    fn value(&self) -> Self::Value;
}

/// Passes a struct by value.
#[derive(Clone, Copy, Debug)]
pub struct ByValue<T>(pub T);

macro_rules! argument {
    ($([$($generics:tt)*] $type:ty => $value:ty, |$this:ident| $get:expr;)*) => {$(
        impl<$($generics)*> Argument for $type {
            type Value = $value;

            fn value(&self) -> $value {
                let $this = self;
                $get
            }
        }
    )*};
    ($($type:ty)*) => {
        argument! { $([] $type => Self, |this| *this;)* }
    };
}

argument! {
    [T: Plain] ByValue<T> => T, |this| this.0;
    [T: Plain, const N: usize] [T; N] => Self, |this| *this;
    [] bool => u8, |this| u8::from(*this);
    [T] &Buffer<T> => GpuAddress, |this| this.address();
    [T] &mut Buffer<T> => GpuAddress, |this| this.address();
    [T] &PinnedBuffer<T> => GpuAddress, |this| this.address();
    [T] &mut PinnedBuffer<T> => GpuAddress, |this| this.address();
}
argument!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64 GpuAddress);

/// A tuple of up to 16 [`Argument`]s.
pub trait Arguments {
    /// Calls `use_them` with the bytes of each.
    fn with_bytes<R>(&self, use_them: impl FnOnce(&[&[u8]]) -> R) -> R;
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($name:ident)*) => {
        impl<$($name: Argument),*> Arguments for ($($name,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn with_bytes<R>(&self, use_them: impl FnOnce(&[&[u8]]) -> R) -> R {
                let ($($name,)*) = self;
                use_them(&[$($name.value().as_bytes()),*])
            }
        }
    };
}

tuples!(A B C D E F G H I J K L M N O P);

/// A kernel's arguments, with no types.
#[derive(Clone, Copy, Debug)]
pub enum RawArguments<'a> {
    /// The bytes of each.
    Values(&'a [&'a [u8]]),
    /// HIP's `kernelParams`. Unless it is null, the array has a pointer for each argument, which is
    /// null or points at a value of that argument's size.
    Pointers(*const *const c_void),
    /// HIP's `extra`: all of them, laid out already. The last ones may be left out whole, and are
    /// then zero, as on AMD's HIP 7: rocFFT leaves out a factor that its kernel never reads.
    Packed(&'a [u8]),
}

impl RawArguments<'_> {
    /// # Safety
    ///
    /// The arguments are as their form describes, and `to` has room for the kernel's.
    #[inline(always)]
    pub(crate) unsafe fn write(self, plan: &Plan, to: NonNull<u8>) -> Result<(), LaunchError> {
        let count = |given| LaunchError::ArgumentCount { expected: plan.fields.len(), given };
        // SAFETY: every field lies within the kernel's arguments, and each value is as long as its field.
        unsafe {
            match self {
                Self::Pointers(pointers) if pointers.is_null() => {
                    core::hint::cold_path();
                    return plan.fields.is_empty().then_some(()).ok_or(count(0));
                }
                Self::Pointers(pointers) => {
                    let pointers = core::slice::from_raw_parts(pointers, plan.fields.len());
                    if !write_pointers(&plan.fields, pointers, to) {
                        return Err(LaunchError::NullArgument(
                            pointers.iter().take_while(|pointer| !pointer.is_null()).count(),
                        ));
                    }
                }
                Self::Values(values) if values.len() != plan.fields.len() => {
                    return Err(count(values.len()));
                }
                Self::Values(values) => {
                    for (index, (field, &value)) in plan.fields.iter().zip(values).enumerate() {
                        let (expected, given) = (field.size as usize, value.len());
                        if given != expected {
                            return Err(LaunchError::ArgumentSize { index, expected, given });
                        }
                        field.write(to, NonNull::from(value).cast());
                    }
                }
                Self::Packed(bytes) => {
                    let (expected, given) = (plan.argument_bytes(), bytes.len());
                    // What follows the last argument is padding, if there is an argument at all.
                    if given < expected || (expected == 0 && given != 0) {
                        return write_leading(plan, bytes, to);
                    }
                    to.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), expected);
                }
            }
        }
        Ok(())
    }
}

/// # Safety
///
/// `to` has room for the kernel's arguments.
#[cold]
#[inline(never)]
unsafe fn write_leading(plan: &Plan, bytes: &[u8], to: NonNull<u8>) -> Result<(), LaunchError> {
    let (expected, given) = (plan.argument_bytes(), bytes.len());
    let is_cut =
        |it: &Field| (it.offset as usize + 1..(it.offset + it.size) as usize).contains(&given);
    if given == 0 || given > expected || plan.fields.iter().any(is_cut) {
        return Err(LaunchError::ArgumentBytes { expected, given });
    }
    // SAFETY: `given` is within `expected`, for which there is room.
    unsafe {
        to.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), given);
        to.add(given).write_bytes(0, expected - given);
    }
    Ok(())
}

/// Returns false if a pointer is null. This loop is much of a launch, and has the registers to itself
/// only as a function that calls no other.
///
/// # Safety
///
/// As for [`RawArguments::write`].
#[inline(never)]
unsafe fn write_pointers(fields: &[Field], pointers: &[*const c_void], to: NonNull<u8>) -> bool {
    fields.iter().zip(pointers).all(|(field, pointer)| {
        // SAFETY: passed on to the caller.
        NonNull::new(pointer.cast_mut())
            .map(|value| unsafe { field.write(to, value.cast()) })
            .is_some()
    })
}

/// The same for fields of 4 or 8 bytes, in few enough registers to be inlined.
///
/// # Safety
///
/// As for [`RawArguments::write`].
#[inline(always)]
pub(crate) unsafe fn write_words(
    fields: &[Field],
    pointers: *const *const c_void,
    to: NonNull<u8>,
) -> bool {
    // Counting down saves a register, and a comparison in each turn.
    let mut left = fields.len();
    while left != 0 {
        left -= 1;
        // SAFETY: there is a pointer for each field, and the caller promises the rest.
        unsafe {
            let Some(value) = NonNull::new(pointers.add(left).read().cast_mut()) else {
                return false;
            };
            fields.get_unchecked(left).write_word(to, value.cast());
        }
    }
    true
}
