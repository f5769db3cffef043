//! Pools and virtual memory.
