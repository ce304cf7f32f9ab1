//! Someone else's static library, with its own copy of Rust's runtime.

#[unsafe(no_mangle)]
extern "C" fn other_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| panic!("the other library's panic")).is_err()
}
