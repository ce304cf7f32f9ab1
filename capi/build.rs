//! Link settings of the shared library in cargo's own directory.
//!
//! Its soname is its file's name, since cargo makes no symbolic links and programs load it from
//! there. `packaging/link` makes the one that is installed, `libgraphmem.so.1`.

fn main() {
    // The driver calls back when a graph is gone, which may be after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,libgraphmem.so");
}
