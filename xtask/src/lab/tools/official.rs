//! Programs from their projects' own releases, checked against the checksums published beside them.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use flate2::read::GzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::blocking::{Client, Response};

use super::tool::Tool;
use crate::lab::hex::hex;
use crate::lab::release::V1_17;

pub(super) struct Download {
    pub(super) program: &'static str,
    /// The program itself, or a `.tar.gz` that holds it.
    pub(super) url: String,
    /// A bare checksum, or lines of `CHECKSUM  FILE`.
    pub(super) checksum_url: String,
    pub(super) algorithm: &'static Algorithm,
}

impl Download {
    pub(super) fn of(tool: Tool) -> Result<Self> {
        let arch = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            (os, arch) => {
                bail!("Kubernetes publishes no servers for {os} on {arch}: install micromamba")
            }
        };
        let (program, version) = (tool.program(), tool.version());
        let (url, checksum_url, algorithm) = match tool {
            Tool::Etcd => {
                let release =
                    format!("https://github.com/etcd-io/etcd/releases/download/v{version}");
                let url = format!("{release}/etcd-v{version}-linux-{arch}.tar.gz");
                (url, format!("{release}/SHA256SUMS"), &SHA256)
            }
            Tool::ArgoCd | Tool::Redis | Tool::OpenTofu | Tool::KubernetesProvider => {
                bail!("the lab gets {program} only from conda-forge: install micromamba")
            }
            Tool::Helm3 | Tool::Helm4 => {
                let url = format!("https://get.helm.sh/helm-v{version}-linux-{arch}.tar.gz");
                (url.clone(), format!("{url}.sha256sum"), &SHA256)
            }
            Tool::ApiServer(release)
            | Tool::ControllerManager(release)
            | Tool::Kubectl(release) => {
                let url =
                    format!("https://dl.k8s.io/release/v{version}/bin/linux/{arch}/{program}");
                // Older releases have no SHA-256 beside each program.
                let (suffix, algorithm) = if release < V1_17 {
                    ("sha1", &SHA1_FOR_LEGACY_USE_ONLY)
                } else {
                    ("sha256", &SHA256)
                };
                (url.clone(), format!("{url}.{suffix}"), algorithm)
            }
        };
        Ok(Self {
            program,
            url,
            checksum_url,
            algorithm,
        })
    }

    /// Puts the program into `prefix/bin`. Nothing is unpacked before its checksum has matched.
    pub(super) fn install(&self, prefix: &Path) -> Result<()> {
        let expected = self.published_checksum()?;
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin)?;
        let mut download = tempfile::tempfile_in(prefix)?;
        let actual = self.download(&mut download)?;
        ensure!(
            actual.eq_ignore_ascii_case(&expected),
            "{} has the checksum {actual}, but {} says {expected}",
            self.url,
            self.checksum_url
        );
        download.rewind()?;

        let mut program = File::options()
            .write(true)
            .create_new(true)
            .mode(0o755)
            .open(bin.join(self.program))?;
        if self.url.ends_with(".tar.gz") {
            self.unpack(download, &mut program)?;
        } else {
            io::copy(&mut download, &mut program)?;
        }
        Ok(program.sync_all()?)
    }

    fn published_checksum(&self) -> Result<String> {
        let file = self.url.rsplit('/').next().unwrap_or_default();
        let published = get(&self.checksum_url)?.text()?;
        let checksum = published.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            let checksum = words.next()?;
            words
                .next()
                .is_none_or(|name| name.rsplit(['/', '*']).next() == Some(file))
                .then_some(checksum)
        });
        checksum
            .map(str::to_owned)
            .with_context(|| format!("{} has no checksum for {file}", self.checksum_url))
    }

    /// Gives the checksum of what it wrote.
    fn download(&self, file: &mut File) -> Result<String> {
        let response = get(&self.url)?;
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
        let bar = ProgressBar::new(response.content_length().unwrap_or(0))
            .with_style(style)
            .with_message(self.program);
        let mut body = bar.wrap_read(response);
        let mut checksum = digest::Context::new(self.algorithm);
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = body
                .read(&mut buffer)
                .with_context(|| format!("{} broke off", self.url))?;
            if length == 0 {
                bar.finish_and_clear();
                return Ok(hex(checksum.finish().as_ref()));
            }
            checksum.update(&buffer[..length]);
            file.write_all(&buffer[..length])?;
        }
    }

    fn unpack(&self, archive: File, program: &mut File) -> Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() && entry.path()?.ends_with(self.program) {
                io::copy(&mut entry, program)?;
                return Ok(());
            }
        }
        bail!("{} holds no {}", self.url, self.program)
    }
}

fn get(url: &str) -> Result<Response> {
    // The blocking client applies this to each read, so a slow download is not cut short.
    let client = Client::builder().timeout(Duration::from_secs(120));
    // Tests download from loopback, which a proxy from the environment cannot reach.
    let client = if cfg!(test) {
        client.no_proxy()
    } else {
        client
    };
    Ok(client.build()?.get(url).send()?.error_for_status()?)
}
