//! Buffers as descriptors, which other processes and drivers can take (M12).
