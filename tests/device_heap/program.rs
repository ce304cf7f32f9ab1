//! Builds the C++ programs beside this file for host threads, and runs them.

use std::env;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// `-fcheck-new`, because the heap's `new` gives null where the language's would throw.
const FLAGS: &str = "-std=c++17 -O2 -Wall -Wextra -Werror -pthread -fcheck-new";

/// A shared library must call its own `new`, as a code object does.
const LIBRARY_FLAGS: [&str; 3] = ["-shared", "-fPIC", "-Wl,-Bsymbolic"];

/// A program that is built when first run, and again only when a source changes.
pub(crate) struct Program {
    source: &'static str,
    flags: &'static [&'static str],
    code_objects: &'static [&'static str],
    built: OnceLock<PathBuf>,
}

impl Program {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self { source, flags: &[], code_objects: &[], built: OnceLock::new() }
    }

    pub(crate) const fn flags(mut self, flags: &'static [&'static str]) -> Self {
        self.flags = flags;
        self
    }

    pub(crate) const fn code_objects(mut self, names: &'static [&'static str]) -> Self {
        self.code_objects = names;
        self
    }

    pub(crate) fn command(&self) -> Command {
        Command::new(self.built.get_or_init(|| self.build()).join("program"))
    }

    pub(crate) fn code_object(&self, name: &str) -> PathBuf {
        self.built.get_or_init(|| self.build()).join(format!("{name}.so"))
    }

    fn build(&self) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        (compiler(), FLAGS, self.source, self.flags, self.code_objects).hash(&mut hasher);
        hash_tree(&kernels(), &mut hasher);
        hash_tree(&sources(), &mut hasher);
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let folder = scratch.join(format!("device_heap-{:016x}", hasher.finish()));
        if folder.exists() {
            return folder;
        }

        let draft = tempfile::tempdir_in(scratch).unwrap();
        compile(self.source, self.flags, &draft.path().join("program"));
        for name in self.code_objects {
            let library = draft.path().join(format!("{name}.so"));
            compile(&format!("code_objects/{name}.cu"), &LIBRARY_FLAGS, &library);
        }
        // Another process may have built the same thing first.
        if let Err(error) = fs::rename(draft.path(), &folder) {
            assert!(folder.exists(), "{}: {error}", folder.display());
        }
        folder
    }
}

pub(crate) fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device_heap")
}

/// Runs a command that must succeed, and returns what it printed.
pub(crate) fn output_of(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

fn kernels() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels")
}

fn compiler() -> String {
    env::var("CXX").unwrap_or_else(|_| "c++".into())
}

fn compile(source: &str, flags: &[&str], output: &Path) {
    output_of(
        Command::new(compiler())
            .args(FLAGS.split(' '))
            .args(flags)
            .arg("-I")
            .arg(kernels())
            .args(["-x", "c++"])
            .arg(sources().join(source))
            .args(["-ldl", "-o"])
            .arg(output),
    );
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        for path in paths {
            hash_tree(&path, hasher);
        }
    } else {
        (path, fs::read(path).unwrap()).hash(hasher);
    }
}
