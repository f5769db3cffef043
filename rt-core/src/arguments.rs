//! Kernel arguments as Rust values.

use crate::{Buffer, PinnedBuffer, Plain};
use amdgpu_pm4::GpuAddress;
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
