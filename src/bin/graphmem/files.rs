//! Reading traces, and writing results without harming them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::progress::Progress;
use crate::recording::Recording;
use crate::{Outcome, input};

/// Whether it stands for standard input, or standard output.
pub(crate) fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

pub(crate) fn name_of(path: &Path) -> String {
    if is_dash(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub(crate) fn read_trace(
    path: &Path,
    device: Option<u32>,
    progress: &Progress,
) -> Outcome<Recording> {
    let name = name_of(path);
    let recording = if is_dash(path) {
        progress.aside(|| input::read(io::stdin().lock(), None, device))
    } else {
        progress.stage(format!("reading {name}"));
        let file = File::open(path).map_err(|error| format!("cannot open {name}: {error}"))?;
        let size = file.metadata().ok().filter(fs::Metadata::is_file).map(|it| it.len());
        input::read(file, size, device)
    };
    Ok(recording.map_err(|error| format!("{name}: {error}"))?)
}

/// Writes each text to its file. It first refuses a file that is in use, is named twice, or has no folder.
pub(crate) fn write_all(outputs: &[(&Path, String)], trace: &Path) -> Outcome<()> {
    let source = if is_dash(trace) { Path::new("/dev/stdin") } else { trace };
    let in_use =
        [(source, "the trace"), (Path::new("/dev/stdout"), "standard output; give - for that")];
    let mut taken = Vec::from_iter(
        in_use.into_iter().filter_map(|(path, what)| Some((identity(path).ok()??, what))),
    );
    let refusal = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    for (path, _) in outputs.iter().filter(|(path, _)| !is_dash(path)) {
        let Some(file) = identity(path).map_err(|error| refusal(path, error))? else { continue };
        if let Some((_, what)) = taken.iter().find(|(other, _)| *other == file) {
            return Err(format!("writing {} would overwrite {what}", path.display()).into());
        }
        taken.push((file, "the other output"));
    }
    for (path, text) in outputs {
        if is_dash(path) {
            print_text(text)?;
        } else {
            unless_closed(fs::write(path, text)).map_err(|error| refusal(path, error))?;
        }
    }
    Ok(())
}

pub(crate) fn print_text(text: &str) -> Outcome<()> {
    let written = unless_closed(io::stdout().write_all(text.as_bytes()));
    Ok(written.map_err(|error| format!("cannot print: {error}"))?)
}

/// A reader that closes its pipe has all that it wants.
fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

/// What tells a file from all others, under any name. None for a pipe or a device, which loses nothing.
fn identity(path: &Path) -> io::Result<Option<Identity>> {
    match fs::metadata(path) {
        Ok(file) if file.is_dir() => Err(ErrorKind::IsADirectory.into()),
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
