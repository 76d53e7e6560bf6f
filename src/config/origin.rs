//! The file that settings came from, which messages name and relative paths start at.

use std::io::Read;
use std::path::{Path, PathBuf};

/// The path of the config file, if there is one.
#[derive(Debug, Default)]
pub(super) struct Origin(pub(super) Option<PathBuf>);

impl Origin {
    /// A key as messages name it.
    pub(super) fn key(&self, key: &str) -> String {
        match &self.0 {
            Some(path) => format!("{}: {key}", path.display()),
            None => key.to_owned(),
        }
    }

    /// Anchors a path of the config file at that file's folder, or at the home folder after `~`.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), std::env::home_dir()) {
            return home.join(rest);
        }
        let folder = self.0.as_deref().and_then(Path::parent);
        folder.unwrap_or(Path::new("")).join(path)
    }
}

/// Reads a file that a person wrote, refusing one that cannot be such a file.
pub(crate) fn read_small(path: &Path) -> Result<Vec<u8>, String> {
    const MAX_SIZE: u64 = 32 << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read it: {error}"))?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(format!("it is larger than {} MiB", MAX_SIZE >> 20));
    }
    Ok(bytes)
}
