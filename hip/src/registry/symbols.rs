//! The host addresses that stand for kernels and variables.
//!
//! A library registers every one of its own before `main`, used or not. So adding one takes constant
//! time, and does not read its name, whose page may never be needed.

use allocator::{NumberMap, number_map};
use core::ffi::{CStr, c_char};
use core::ptr::NonNull;
use std::collections::BTreeMap;

/// What a host address stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Kernel,
    Variable,
}

/// A role and a host address.
pub type Symbol = (Role, usize);

/// A C string of a binary's.
#[derive(Clone, Copy)]
pub struct Name(NonNull<c_char>);

// SAFETY: the string is constant.
unsafe impl Send for Name {}

impl Name {
    /// # Safety
    ///
    /// The string lasts for as long as the name is used.
    pub unsafe fn new(text: NonNull<c_char>) -> Self {
        Self(text)
    }

    pub fn text(self) -> &'static CStr {
        // SAFETY: promised to `new`.
        unsafe { CStr::from_ptr(self.0.as_ptr()) }
    }
}

/// Several binaries may hold one inline function or template. The first to register it serves.
pub struct Symbols {
    /// The id of that binary, and its name for the symbol.
    serving: NumberMap<Symbol, (usize, Name)>,
    /// By symbol and binary.
    others: BTreeMap<(Symbol, usize), Name>,
}

impl Symbols {
    pub const fn new() -> Self {
        Self { serving: number_map(), others: BTreeMap::new() }
    }

    pub fn insert(&mut self, symbol: Symbol, binary: usize, name: Name) {
        let serving = self.serving.entry(symbol).or_insert((binary, name));
        if serving.0 == binary {
            serving.1 = name;
        } else {
            self.others.insert((symbol, binary), name);
        }
    }

    pub fn remove(&mut self, symbol: Symbol, binary: usize) {
        self.others.remove(&(symbol, binary));
        if self.get(symbol).is_some_and(|(serving, _)| serving == binary) {
            let all = (symbol, 0)..=(symbol, usize::MAX);
            match self.others.extract_if(all, |_, _| true).next() {
                Some(((_, next), name)) => self.serving.insert(symbol, (next, name)),
                None => self.serving.remove(&symbol),
            };
        }
    }

    /// The binary that serves a symbol, and its name for it.
    pub fn get(&self, symbol: Symbol) -> Option<(usize, Name)> {
        self.serving.get(&symbol).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_binary_takes_over_a_shared_symbol() {
        let (mut symbols, symbol) = (Symbols::new(), (Role::Kernel, 0x1000));
        for (binary, text) in [c"a", c"b", c"c", c"d"].into_iter().enumerate() {
            // SAFETY: the string is a constant.
            symbols.insert(symbol, binary, unsafe { Name::new(NonNull::from(text).cast()) });
        }
        assert!(symbols.get((Role::Variable, 0x1000)).is_none());
        for (gone, left) in [(1, Some(c"a")), (0, Some(c"c")), (2, Some(c"d")), (3, None)] {
            symbols.remove(symbol, gone);
            assert_eq!(symbols.get(symbol).map(|(_, name)| name.text()), left);
        }
    }
}
