//! The traces that the benchmarks read.

use std::fs::{self, File};
use std::path::Path;

use graphmem::trace::Trace;

pub(crate) fn read_trace(path: &Path) -> Trace {
    let file = File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    Trace::read(file).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The recorded models, by name. Benchmarks run in the package's folder.
pub(crate) fn models() -> Vec<(String, Trace)> {
    let folder = fs::read_dir("benches/traces").expect("benches/traces is in this folder");
    let mut paths = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "csv"));
    paths.sort();
    let name = |path: &Path| path.file_stem().unwrap().display().to_string();
    paths.iter().map(|path| (name(path), read_trace(path))).collect()
}
