//! Copies the pool for `tests/planted.rs`, with a switch on every read of a tenant's claim.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let pool = Path::new("../src/pool");
    println!("cargo::rerun-if-changed={}", pool.display());
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::create_dir_all(out.join("pool"))?;
    for entry in fs::read_dir(pool)? {
        let entry = entry?;
        let source = with_switches(&fs::read_to_string(entry.path())?);
        fs::write(out.join("pool").join(entry.file_name()), source)?;
    }
    fs::write(
        out.join("planted.rs"),
        format!("#[path = {:?}]\nmod pool;\n", out.join("pool/mod.rs")),
    )
}

/// Each switch is named after the function that it is in.
fn with_switches(source: &str) -> String {
    let (mut copy, mut function) = (String::new(), "");
    for line in source.lines() {
        if let Some((_, rest)) = line.split_once("fn ") {
            function = rest.split(['(', '<']).next().unwrap_or(rest);
        }
        let switch = format!(".claimed.unless_planted_in({function:?})");
        copy += &if line.contains(".claimed = ") {
            line.into()
        } else {
            line.replace(".claimed", &switch)
        };
        copy.push('\n');
    }
    copy + "#[allow(unused_imports)]\nuse crate::Switch as _;\n"
}
