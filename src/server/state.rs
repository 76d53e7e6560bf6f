//! The state folder: the CA and token that outlive a restart, so that running clients go on working.
//!
//! They are in `credentials.json`, whose `version` is that of its format. One process at a time
//! holds the folder.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower::BoxError;

use super::error::ServerError;
use crate::member::PROVIDER;

const FILE: &str = "credentials.json";
const VERSION: u64 = 1;

pub(super) struct State {
    folder: PathBuf,
    credentials: Credentials,
    certificate: Arc<CertifiedKey>,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    version: u64,
    authority: String,
    authority_key: String,
    token: String,
}

impl State {
    /// `address` is where the proxy listens, for its certificate.
    pub(super) fn open(folder: &Path, address: IpAddr) -> Result<Self, ServerError> {
        let opened = lock(folder)
            .and_then(|lock| Ok((lock, Credentials::load_or_create(&folder.join(FILE))?)));
        let (lock, credentials) = opened.map_err(|problem| failure(folder, problem))?;
        let certificate = credentials
            .issue(address)
            .map_err(|error| failure(folder, damaged(error)))?;
        Ok(Self {
            folder: folder.to_owned(),
            certificate: Arc::new(certificate),
            credentials,
            _lock: lock,
        })
    }

    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    pub(super) fn token(&self) -> &str {
        &self.credentials.token
    }

    /// The CA's certificate, as PEM.
    pub(super) fn authority(&self) -> &str {
        &self.credentials.authority
    }

    /// A serving certificate from the stored CA.
    pub(super) fn certificate(&self) -> &Arc<CertifiedKey> {
        &self.certificate
    }
}

/// The CA's certificate, from a folder that a running proxy may hold.
pub(super) fn read_authority(folder: &Path) -> Result<String, ServerError> {
    let stored =
        Credentials::load(&folder.join(FILE)).map_err(|problem| failure(folder, problem))?;
    Ok(stored
        .ok_or_else(|| {
            failure(
                folder,
                "it has no CA yet; start kubemeld once, or set tls in its config",
            )
        })?
        .authority)
}

fn failure(folder: &Path, problem: impl Display) -> ServerError {
    ServerError::State {
        path: folder.to_owned(),
        problem: problem.to_string(),
    }
}

fn damaged(how: impl Display) -> String {
    format!("{FILE} is damaged ({how}); restore it, or delete it to get a new CA and token")
}

fn lock(folder: &Path) -> Result<File, BoxError> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let lock = builder
        .recursive(true)
        .create(folder)
        .and_then(|()| File::create(folder.join("lock")))
        .map_err(|error| format!("{error}; choose another with --state-dir"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            Err("another kubemeld is using it; stop that one, or give this one its own with --state-dir".into())
        }
        Err(TryLockError::Error(error)) => Err(format!("cannot lock it: {error}").into()),
    }
}

impl Credentials {
    fn load_or_create(path: &Path) -> Result<Self, BoxError> {
        if let Some(stored) = Self::load(path)? {
            return Ok(stored);
        }
        let credentials = Self::generate()?;
        write_private(path, &serde_json::to_vec_pretty(&credentials)?)
            .map_err(|error| format!("cannot write {FILE}: {error}"))?;
        Ok(credentials)
    }

    fn load(path: &Path) -> Result<Option<Self>, BoxError> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| format!("cannot read {FILE}: {error}"))?,
        };
        let stored: Value =
            serde_json::from_slice(&bytes).map_err(|_| damaged("it is not JSON"))?;
        if stored["version"]
            .as_u64()
            .is_some_and(|version| version > VERSION)
        {
            return Err(format!("{FILE} was written by a newer kubemeld; upgrade this one").into());
        }
        let credentials = Self::deserialize(stored)
            .ok()
            .filter(|stored| !stored.token.is_empty());
        Ok(Some(
            credentials.ok_or_else(|| damaged("a field is missing"))?,
        ))
    }

    fn generate() -> Result<Self, BoxError> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut token = [0; 32];
        aws_lc_rs::rand::fill(&mut token)?;
        Ok(Self {
            version: VERSION,
            authority: authority_parameters().self_signed(&key)?.pem(),
            authority_key: key.serialize_pem(),
            token: BASE64_URL_SAFE_NO_PAD.encode(token),
        })
    }

    fn issue(&self, address: IpAddr) -> Result<CertifiedKey, BoxError> {
        let issuer = Issuer::new(
            authority_parameters(),
            KeyPair::from_pem(&self.authority_key)?,
        );
        let names = ["localhost", "127.0.0.1", "::1", &address.to_string()].map(str::to_owned);
        let mut parameters = CertificateParams::new(names)?;
        parameters
            .distinguished_name
            .push(DnType::CommonName, "kubemeld");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = parameters.signed_by(&key, &issuer)?;
        Ok(CertifiedKey::from_der(
            vec![certificate.into()],
            key.into(),
            &PROVIDER,
        )?)
    }
}

/// Part of the format: certificates name their issuer by this subject.
fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters
        .distinguished_name
        .push(DnType::CommonName, "kubemeld CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![
        KeyUsagePurpose::KeyCertSign,
        KeyUsagePurpose::DigitalSignature,
    ];
    parameters
}

/// The file appears whole or not at all, and only its owner can ever read it.
pub(super) fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(folder: &Path) -> String {
        State::open(folder, [127, 0, 0, 1].into())
            .err()
            .unwrap()
            .to_string()
    }

    #[test]
    fn a_damaged_or_newer_file_is_refused_and_left_alone() {
        for (content, want) in [
            ("", "damaged"),
            (r#"{"version": 1}"#, "damaged"),
            (r#"{"version": 2}"#, "newer"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join(FILE), content).unwrap();
            assert!(refusal(folder.path()).contains(want), "{content}");
            assert_eq!(
                fs::read_to_string(folder.path().join(FILE)).unwrap(),
                content
            );
        }
    }
}
