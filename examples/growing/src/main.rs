//! A buffer that grows in place.

fn main() {}
