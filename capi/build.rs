//! Link settings of the shared library.

fn main() {
    // The driver calls back when a graph is gone, which may be after a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,libgraphmem.so");
}
