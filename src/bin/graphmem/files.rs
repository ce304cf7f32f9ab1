//! Reading traces, and writing results without harming them.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use graphmem::trace::Trace;

use crate::Outcome;
use crate::progress::Progress;

pub(crate) fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

pub(crate) fn name_of(path: &Path) -> String {
    if is_standard_input(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn read_trace(path: &Path, progress: &Progress) -> Outcome<Trace> {
    let name = name_of(path);
    let trace = if is_standard_input(path) {
        progress.aside(|| Trace::read(std::io::stdin().lock()))
    } else {
        progress.stage(format!("reading {name}"));
        Trace::read(File::open(path).map_err(|error| format!("cannot open {name}: {error}"))?)
    };
    Ok(trace.map_err(|error| format!("{name}: {error}"))?)
}

/// Writes each text to its file. It first refuses a file that is the trace, is named twice, or has no folder.
pub(crate) fn write_all(outputs: &[(&Path, String)], trace: &Path) -> Outcome<()> {
    let source = if is_standard_input(trace) { Path::new("/dev/stdin") } else { trace };
    let mut taken = Vec::from_iter(identity(source).ok().flatten().map(|it| (it, "the trace")));
    let refusal = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    for (path, _) in outputs {
        let Some(file) = identity(path).map_err(|error| refusal(path, error))? else { continue };
        if let Some((_, what)) = taken.iter().find(|(other, _)| *other == file) {
            return Err(format!("writing {} would overwrite {what}", path.display()).into());
        }
        taken.push((file, "the other output"));
    }
    for (path, text) in outputs {
        fs::write(path, text).map_err(|error| refusal(path, error))?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

/// What tells a file from all others, under any name. None for a pipe or a device, which loses nothing.
fn identity(path: &Path) -> std::io::Result<Option<Identity>> {
    match fs::metadata(path) {
        Ok(file) if file.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
        Ok(file) => {
            let (device, inode) = (file.dev(), file.ino());
            Ok(file.is_file().then_some(Identity::Existing { device, inode }))
        }
        Err(error) => {
            let path = std::path::absolute(path)?;
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            Ok(Some(Identity::New(folder.canonicalize()?.join(name))))
        }
    }
}
