//! Copies and fills.
