//! Reserved addresses, and memory that is mapped into them.
