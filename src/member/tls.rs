//! TLS to a member, accepting what Go accepts and rustls by default does not: a client
//! certificate of X.509 version 1, and a self-signed server certificate given as its own authority.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use x509_parser::time::ASN1Time;

use super::fields::{EndpointError, Pem};

pub(crate) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| aws_lc_rs::default_provider().into());

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

pub(super) fn server_name(host: &str) -> Option<ServerName<'static>> {
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()
}

pub(super) fn verifier(
    authority: Option<&Pem>,
    insecure: bool,
) -> Result<Arc<dyn ServerCertVerifier>, EndpointError> {
    let trust = match (authority, insecure) {
        (Some(authority), true) => {
            let problem = format!(
                "it cannot be set together with {}; remove one",
                authority.field
            );
            return Err(EndpointError::new("insecure-skip-tls-verify", problem));
        }
        (None, true) => Trust::Anything,
        (None, false) => Trust::System,
        (Some(authority), false) => {
            let given = certificates(&authority.read()?)
                .map_err(|problem| EndpointError::new(authority.field, problem))?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(given.iter().cloned());
            let chains = chain_verifier(roots.into()).map_err(|_| {
                EndpointError::new(authority.field, "it holds no usable certificate")
            })?;
            Trust::Authority { given, chains }
        }
    };
    Ok(Arc::new(trust))
}

fn chain_verifier(roots: Arc<RootCertStore>) -> Result<Arc<WebPkiServerVerifier>, rustls::Error> {
    WebPkiServerVerifier::builder_with_provider(roots, PROVIDER.clone())
        .build()
        .map_err(|_| CertificateError::UnknownIssuer.into())
}

pub(crate) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    parsed
        .ok()
        .filter(|all| !all.is_empty())
        .ok_or("it holds no PEM certificate")
}

/// Which half of a key pair is at fault, and how.
#[derive(Debug)]
pub(crate) enum KeyPairError {
    Certificate(&'static str),
    Key(&'static str),
}

/// A certificate chain with its key, which may be RSA, SEC1 or PKCS#8.
pub(crate) fn signing_key(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, KeyPairError> {
    let chain = certificates(chain).map_err(KeyPairError::Certificate)?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| KeyPairError::Key("it holds no unencrypted PEM private key"))?;
    let key = PROVIDER
        .key_provider
        .load_private_key(key)
        .map_err(|_| KeyPairError::Key("it must be RSA of 2048 bits or more, ECDSA or Ed25519"))?;
    let leaf = chain
        .first()
        .and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    let (_, leaf) = leaf.ok_or(KeyPairError::Certificate("it is not an X.509 certificate"))?;
    if key
        .public_key()
        .is_some_and(|public| public.as_ref() != leaf.public_key().raw)
    {
        return Err(KeyPairError::Key("it is not the key of the certificate"));
    }
    Ok(CertifiedKey::new(chain, key))
}

/// When the first certificate of a chain expired, if it has.
pub(super) fn expired_at(key: &CertifiedKey) -> Option<String> {
    let (_, leaf) = x509_parser::parse_x509_certificate(key.cert.first()?).ok()?;
    let end = leaf.validity().not_after;
    (end < ASN1Time::now()).then(|| end.to_string())
}

pub(super) fn client_config(
    verifier: Arc<dyn ServerCertVerifier>,
    certificate: Option<Arc<CertifiedKey>>,
    protocols: &[&str],
) -> Result<Arc<ClientConfig>, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match certificate {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = protocols
        .iter()
        .map(|name| name.as_bytes().to_vec())
        .collect();
    Ok(config.into())
}

#[derive(Debug)]
enum Trust {
    /// `insecure-skip-tls-verify`.
    Anything,
    System,
    Authority {
        given: Vec<CertificateDer<'static>>,
        chains: Arc<WebPkiServerVerifier>,
    },
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self {
            Self::Anything => Ok(ServerCertVerified::assertion()),
            Self::System => chain_verifier(SYSTEM_ROOTS.clone())?.verify_server_cert(
                leaf,
                intermediates,
                name,
                ocsp,
                now,
            ),
            Self::Authority { given, .. } if given.contains(leaf) => verify_pinned(leaf, name),
            Self::Authority { chains, .. } => {
                chains.verify_server_cert(leaf, intermediates, name, ocsp, now)
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        match self {
            Self::Anything => Ok(HandshakeSignatureValid::assertion()),
            _ => rustls::crypto::verify_tls12_signature(message, leaf, signed, algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        match self {
            Self::Anything => Ok(HandshakeSignatureValid::assertion()),
            _ => rustls::crypto::verify_tls13_signature(message, leaf, signed, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER
            .signature_verification_algorithms
            .supported_schemes()
    }
}

/// A certificate that the kubeconfig itself holds needs no chain, only its name and dates.
fn verify_pinned(
    leaf: &CertificateDer<'_>,
    name: &ServerName<'_>,
) -> Result<ServerCertVerified, rustls::Error> {
    rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
    match x509_parser::parse_x509_certificate(leaf) {
        Ok((_, parsed)) if parsed.validity().is_valid() => Ok(ServerCertVerified::assertion()),
        Ok(_) => Err(CertificateError::Expired.into()),
        Err(_) => Err(CertificateError::BadEncoding.into()),
    }
}
