//! The environment variables that this crate reads itself. The core reads the others.

use std::{env, ffi::OsString};

/// Whether the program has more rights than its user, as a setuid one does.
pub fn is_privileged() -> bool {
    // SAFETY: the call only reads.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// One that names a file to write or code to load, and so is ignored by a privileged program.
pub fn path(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty() && !is_privileged())
}

pub fn number(name: &str) -> Option<u64> {
    parse(env::var_os(name)?.to_str()?)
}

/// Whether one is a number other than 0, or `true`.
pub fn is_on(name: &str) -> bool {
    number(name).is_some_and(|number| number != 0)
}

/// In decimal, in hexadecimal after `0x`, or as `true` or `false` (clr: flags.cpp).
fn parse(value: &str) -> Option<u64> {
    match &*rt_core::unquoted(value).to_ascii_lowercase() {
        "false" => Some(0),
        "true" => Some(1),
        text => {
            text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_as_people_write_them() {
        let parsed = [" 3\r", "\"0\"", "0X1f", "True", "false", "", "-1", "3x"].map(super::parse);
        assert_eq!(parsed, [Some(3), Some(0), Some(31), Some(1), Some(0), None, None, None]);
    }
}
