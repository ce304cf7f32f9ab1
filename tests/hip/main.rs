//! What only the HIP back end does, on the stand-in runtime. `.ci/hip` runs these.

mod doctor;
mod fences;
mod mappings;
mod models;
mod real_compiler;
mod self_test;
mod stand_in;
#[path = "../support/mod.rs"]
mod support;
