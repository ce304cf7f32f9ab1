//! `libgraphmem_preload.so`: with `LD_PRELOAD`, an unchanged CUDA or HIP program gets its graph
//! memory from graphmem. `docs/preload.md` is the manual.
//!
//! `exports` lists the functions of CUDA's driver and of HIP that are replaced, each with the handler
//! that serves it. `lookups` gives the same to a program that asks for them by name, as CUDA's runtime
//! does. A handler passes on whatever is not about graphmem's buffers. Nothing runs when the library
//! is loaded, and no device is opened before something is to be allocated.

#![cfg(any(feature = "cuda", feature = "hip"))]

mod arguments;
mod attributes;
mod call;
mod captures;
mod contexts;
mod decoy;
mod edits;
mod ends;
mod exec_edits;
mod exec_table;
mod execs;
mod exports;
mod headroom;
mod instantiation;
mod last_error;
mod layouts;
mod log;
mod lookups;
mod nodes;
mod owners;
mod pools;
mod report;
mod room;
mod runtime;
mod served;
mod settings;
mod streams;
mod summary;
mod trace;
mod updates;
mod waits;
