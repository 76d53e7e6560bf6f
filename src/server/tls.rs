//! The serving side of TLS.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::NoClientAuth;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};

use super::error::ServerError;
use crate::config::{Config, Tls, read_small};
use crate::member::{KeyPairError, PROVIDER, signing_key};

/// `own` is the certificate to use where the config names none.
pub(super) fn serving(
    config: &Config,
    own: &Arc<CertifiedKey>,
) -> Result<Arc<ServerConfig>, ServerError> {
    let key = config
        .tls
        .as_ref()
        .map_or(Ok(own.clone()), |tls| read_key_pair(tls).map(Arc::new))?;
    let clients: Arc<dyn ClientCertVerifier> = match config
        .authentication
        .as_ref()
        .and_then(|keys| keys.client_ca_file.as_ref())
    {
        Some(_) => Arc::new(ProofOfKey),
        None => Arc::new(NoClientAuth),
    };
    let mut serving = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
    serving.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(serving.into())
}

pub(super) fn read_key_pair(tls: &Tls) -> Result<CertifiedKey, ServerError> {
    let read = |key: &'static str, path: &Path| {
        read_small(path).map_err(|problem| ServerError::file(key, path, problem))
    };
    let (chain, key) = (
        read("tls.certFile", &tls.cert_file)?,
        read("tls.keyFile", &tls.key_file)?,
    );
    signing_key(&chain, &key).map_err(|error| match error {
        KeyPairError::Certificate(problem) => {
            ServerError::file("tls.certFile", &tls.cert_file, problem)
        }
        KeyPairError::Key(problem) => ServerError::file("tls.keyFile", &tls.key_file, problem),
    })
}

/// Takes any certificate whose key the client holds. Who signed it is judged for each request.
#[derive(Debug)]
struct ProofOfKey;

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(
            message,
            leaf,
            signed,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(
            message,
            leaf,
            signed,
            &PROVIDER.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER
            .signature_verification_algorithms
            .supported_schemes()
    }
}
