//! Sharing between processes.
