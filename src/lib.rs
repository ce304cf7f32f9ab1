//! A memory allocator for GPU graphs.
