//! Finds, reads and replaces the files that `-f` names.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::Failure;
use crate::api::limits;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Input {
    Stdin,
    File(PathBuf),
    /// A file that was found in a folder, and so may be anything.
    Found(PathBuf),
}

/// The inputs in the order given, and within a folder by name.
pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<Input>, Failure> {
    let mut inputs = Vec::new();
    for path in paths {
        let before = inputs.len();
        if path.as_os_str() == "-" {
            inputs.push(Input::Stdin);
        } else if path.is_dir() {
            search(path, &mut inputs)?;
        } else {
            inputs.push(Input::File(path.clone()));
        }
        if inputs.len() == before {
            return Err(Failure::new(format!(
                "{} holds no .yaml, .yml or .json file",
                path.display()
            )));
        }
    }
    Ok(inputs)
}

/// Skips hidden entries, such as `.git`, and links to folders, which may form a loop.
fn search(folder: &Path, inputs: &mut Vec<Input>) -> Result<(), Failure> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries
        .map_err(|error| Failure::new(format!("cannot read {}: {error}", folder.display())))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&path, inputs)?;
        } else if EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
        {
            inputs.push(Input::Found(path));
        }
    }
    Ok(())
}

impl Input {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdin => None,
            Self::File(path) | Self::Found(path) => Some(path),
        }
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        let source: Box<dyn Read> = match self {
            Self::Stdin => Box::new(io::stdin()),
            Self::File(path) | Self::Found(path) => Box::new(File::open(path)?),
        };
        let mut bytes = Vec::new();
        source
            .take(limits::DOCUMENT as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > limits::DOCUMENT {
            return Err(io::Error::other(format!(
                "larger than {} MiB; split it",
                limits::DOCUMENT >> 20
            )));
        }
        Ok(bytes)
    }

    /// Replaces the file in one step, keeping its permissions and any link to it.
    pub(super) fn replace(&self, text: &str) -> Result<(), Failure> {
        let Some(path) = self.path() else {
            return Ok(());
        };
        let replace = || {
            let path = fs::canonicalize(path)?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all(text.as_bytes())?;
            file.as_file()
                .set_permissions(fs::metadata(&path)?.permissions())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            io::Result::Ok(())
        };
        replace().map_err(|error| Failure::new(format!("cannot replace {self}: {error}")))
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("<stdin>"),
            Self::File(path) | Self::Found(path) => path.display().fmt(f),
        }
    }
}
