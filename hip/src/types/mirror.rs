//! Declaring C types, each with a test that holds it to AMD's headers.

/// Declares structs, enums, opaque handles and flags. Use it once in a module.
macro_rules! c_types {
    ($($(#[$attribute:meta])* $kind:ident $name:ident $body:tt)*) => {
        $(c_type!($(#[$attribute])* $kind $name $body);)*

        #[test]
        #[ignore = "needs clang and AMD's headers"]
        fn types_match_amds_headers() {
            let mut claims = $crate::types::mirror::Claims::default();
            $(c_claims!(claims, $kind $name $body);)*
            claims.check();
        }
    };
}

macro_rules! c_type {
    ($(#[$attribute:meta])* struct $name:ident { $($field:ident: $type:ty,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::FromZeros)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type,)* }
    };
    ($(#[$attribute:meta])* handle $name:ident $values:tt) => {
        c_type!($(#[$attribute])* #[derive(Debug)] wrapper $name(usize) $values);
    };
    (
        $(#[$attribute:meta])*
        enum $name:ident { $($constant:ident = $value:literal $(since $major:literal)?,)* }
    ) => {
        c_type!($(#[$attribute])* wrapper $name(core::ffi::c_uint) { $($constant = $value,)* });

        impl $name {
            /// The name of this value, if it is one of HIP's.
            pub fn name(self) -> Option<&'static core::ffi::CStr> {
                let name = match self {
                    $($constant => concat!(stringify!($constant), "\0"),)*
                    _ => return None,
                };
                core::ffi::CStr::from_bytes_with_nul(name.as_bytes()).ok()
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(&name.to_string_lossy()),
                    None => write!(f, "{}({})", stringify!($name), self.0),
                }
            }
        }
    };
    (
        $(#[$attribute:meta])*
        wrapper $name:ident($type:ty) { $($constant:ident = $value:literal,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, zerocopy::FromZeros)]
        #[repr(transparent)]
        pub struct $name(pub $type);

        $(pub const $constant: $name = $name($value);)*
    };
    (flags $type:ident { $($constant:ident = $value:literal $(since $major:literal)?,)* }) => {
        $(pub const $constant: $type = $value;)*
    };
}

#[cfg(test)]
macro_rules! c_claims {
    ($claims:ident, struct $name:ident { $($field:ident: $type:ty,)* }) => {
        $claims.layout::<$name>(stringify!($name));
        $($claims.field::<$type>(
            stringify!($name),
            stringify!($field),
            core::mem::offset_of!($name, $field),
        );)*
    };
    ($claims:ident, flags $type:ident { $($name:ident = $value:literal $(since $major:literal)?,)* }) => {
        $($claims.equal(0 $(+ $major)?, stringify!($name), $value);)*
    };
    ($claims:ident, $enum_or_handle:ident $name:ident $values:tt) => {
        $claims.layout::<$name>(stringify!($name));
        c_claims!($claims, flags $name $values);
    };
}

/// Names the one-bit fields of a struct that is a wrapped `c_uint` here.
macro_rules! c_bits {
    ($name:ident { $($field:ident = $bit:literal,)* }) => {
        impl $name {
            $(pub const $field: core::ffi::c_uint = 1 << $bit;)*
        }

        #[test]
        #[ignore = "needs clang and AMD's headers"]
        fn bits_match_amds_headers() {
            let mut claims = $crate::types::mirror::Claims::default();
            claims.layout::<$name>(stringify!($name));
            $(claims.equal(
                0,
                concat!("({ ", stringify!($name), " bits{}; bits.", stringify!($field), " = 1; ",
                        "__builtin_bit_cast(unsigned, bits); })"),
                $name::$field as usize,
            );)*
            claims.check();
        }
    };
}

/// C++ statements that print what differs from our declarations.
#[cfg(test)]
#[derive(Default)]
pub struct Claims(String);

#[cfg(test)]
impl Claims {
    pub fn equal(&mut self, since_major: u32, expression: &str, ours: usize) {
        self.0 += &format!(
            "#if HIP_VERSION_MAJOR >= {since_major}\n\
             if (size_t theirs = (size_t)({expression}); theirs != {ours}ul)\n\
               printf(\"{expression} is %zu, not {ours}\\n\", theirs);\n\
             #endif\n"
        );
    }

    pub fn layout<T>(&mut self, name: &str) {
        self.equal(0, &format!("sizeof({name})"), size_of::<T>());
        self.equal(0, &format!("alignof({name})"), align_of::<T>());
    }

    pub fn field<T>(&mut self, parent: &str, field: &str, offset: usize) {
        let field = field.trim_start_matches("r#");
        self.equal(0, &format!("offsetof({parent}, {field})"), offset);
        self.equal(0, &format!("sizeof({parent}::{field})"), size_of::<T>());
    }

    pub fn check(self) {
        use toolchain::{Hip, Llvm, Run};

        let folder = tempfile::tempdir().unwrap();
        let (source, program) = (folder.path().join("claims.cpp"), folder.path().join("claims"));
        let headers = ["stddef.h", "stdio.h", "hip/hip_runtime_api.h", "hip/hip_deprecated.h"];
        let includes = headers.map(|header| format!("#include <{header}>\n")).concat();
        std::fs::write(&source, format!("{includes}int main() {{\n{}}}\n", self.0)).unwrap();
        for hip in Hip::ALL {
            let mut clang = Llvm::V19.tool("clang++").unwrap();
            clang
                .arg("-D__HIP_PLATFORM_AMD__")
                .arg("-I")
                .arg(hip.headers().unwrap().join("include"));
            clang.arg(&source).arg("-o").arg(&program).read().unwrap();
            assert_eq!(std::process::Command::new(&program).read().unwrap(), "", "in {hip:?}");
        }
    }
}
