//! The macro that declares a part of the interface, and with it the facts to check.

/// Declares constants, then structs, and a list `FACTS` of what C must say about each.
///
/// A struct names its C type, and the request that takes it if there is one. `field as "path"`
/// gives a field's name in C where that differs; `as ""` marks padding that C leaves unnamed.
macro_rules! declare {
    (
        $(const $constant:ident: $constant_type:ty = $value:expr;)*
        $(
            $(#[doc = $doc:literal])*
            struct $name:ident = $c_type:literal
            $(, $request:ident = $direction:ident($kind:ident, $number:literal))?
            {
                $($(#[doc = $field_doc:literal])* $field:ident $(as $c_field:literal)?: $type:ty,)*
            }
        )*
    ) => {
        $(
            #[allow(missing_docs)]
            pub const $constant: $constant_type = $value;
        )*
        $(
            $(#[doc = $doc])*
            #[doc = concat!("`", $c_type, "`", $(", the argument of `", stringify!($request), "`",)? ".")]
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)]
            #[repr(C)]
            #[allow(missing_docs)]
            pub struct $name {
                $($(#[doc = $field_doc])* pub $field: $type,)*
            }

            impl Default for $name {
                fn default() -> Self {
                    zerocopy::FromZeros::new_zeroed()
                }
            }

            $(impl super::Ioctl for $name {
                const NAME: &'static str = stringify!($request);
                const NUMBER: u8 = $number;
                const REQUEST: u32 = {
                    use super::Request;
                    Request::new(Request::$direction, Request::$kind, $number, size_of::<Self>()).0
                };
            })?
        )*

        pub(super) const FACTS: &[(&str, u64)] = &[
            $((concat!("(", stringify!($constant_type), ")", stringify!($constant)), $constant as u64),)*
            $(
                (concat!("sizeof(", $c_type, ")"), size_of::<$name>() as u64),
                $((stringify!($request), <$name as super::Ioctl>::REQUEST as u64),)?
                $(
                    declare!(@field "offsetof", $c_type, $field $(as $c_field)?, core::mem::offset_of!($name, $field)),
                    declare!(@field "sizeof_field", $c_type, $field $(as $c_field)?, size_of::<$type>()),
                )*
            )*
        ];
    };
    (@field $what:literal, $c_type:literal, $field:ident, $value:expr) => {
        (concat!($what, "(", $c_type, ", ", stringify!($field), ")"), $value as u64)
    };
    (@field $what:literal, $c_type:literal, $field:ident as $c_field:literal, $value:expr) => {
        match $c_field.is_empty() {
            true => ("0", 0),
            false => (concat!($what, "(", $c_type, ", ", $c_field, ")"), $value as u64),
        }
    };
}
