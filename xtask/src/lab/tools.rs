//! The programs that the lab runs, fetched on first use into a per-user cache.
//!
//! They come from conda-forge where `micromamba` or `conda` is installed, and otherwise from their
//! projects' official releases.

mod cache;
mod conda;
mod official;
mod python;
#[cfg(test)]
mod tests;
mod tool;

use std::path::PathBuf;

use anyhow::Result;

use cache::Cache;
use conda::Conda;
pub use python::PythonClient;
pub use tool::Tool;

impl Tool {
    /// Where the program is, after fetching it if need be.
    pub fn path(self) -> Result<PathBuf> {
        Ok(self.prefix()?.join("bin").join(self.program()))
    }

    /// The folder that it is installed in, after fetching it if need be.
    pub fn prefix(self) -> Result<PathBuf> {
        let cache = Cache::of_user()?;
        let entry = match Conda::find() {
            Some(conda) => {
                let (package, version) = (conda::package(self), self.version());
                let entry = format!("conda-{package}-{version}");
                let wanted = format!("{package}={version}");
                cache.entry(&entry, |folder| {
                    match self {
                        // The others are Go programs, which need no libraries.
                        Self::Redis => conda.install(&[&wanted], folder),
                        _ => conda.install(&[&wanted, "--no-deps"], folder),
                    }
                })?
            }
            None => {
                let entry = format!("{}-{}", self.program(), self.version());
                cache.entry(&entry, |folder| {
                    official::Download::of(self)?.install(folder)
                })?
            }
        };
        Ok(entry)
    }
}
