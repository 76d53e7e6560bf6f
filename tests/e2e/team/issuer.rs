//! An OpenID Connect issuer on loopback. Its `jwks_uri` redirects, as those of some providers do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED_SIGNING, EcdsaKeyPair, KeyPair as _};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rcgen::{KeyPair, SigningKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::PKI;
use crate::serve::certificates::{modulus, rsa_key};
use crate::support::*;

pub(super) struct Key {
    pub(super) id: String,
    pair: KeyPair,
}

impl Key {
    pub(super) fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            pair: rsa_key(),
        }
    }

    pub(super) fn sign(&self, claims: &Value) -> String {
        let signed = unsigned(&json!({"alg": "RS256", "kid": self.id}), claims);
        format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(self.pair.sign(signed.as_bytes()).unwrap())
        )
    }
}

/// A token signed with ES512, and the key that verifies it.
pub(super) fn signed_with_p521(claims: &Value) -> (String, Value) {
    let pair = EcdsaKeyPair::generate(&ECDSA_P521_SHA512_FIXED_SIGNING).unwrap();
    let signed = unsigned(&json!({"alg": "ES512", "kid": "curve"}), claims);
    let signature = pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
    let (x, y) = pair.public_key().as_ref()[1..].split_at(66);
    let [x, y, signature] = [x, y, signature.as_ref()].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    let key = json!({"kty": "EC", "crv": "P-521", "alg": "ES512", "kid": "curve", "x": x, "y": y});
    (format!("{signed}.{signature}"), key)
}

pub(super) fn unsigned(header: &Value, claims: &Value) -> String {
    [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".")
}

pub(super) struct Issuer {
    pub(super) url: String,
    keys: Arc<Mutex<Value>>,
}

impl Issuer {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/realm", listener.local_addr().unwrap());
        let certificate = CertificateDer::from_pem_slice(PKI.1.certificate.as_bytes()).unwrap();
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate],
            PrivateKeyDer::from_pem_slice(PKI.1.key.as_bytes()).unwrap(),
        );
        let (tls, keys) = (Arc::new(tls.unwrap()), Arc::new(Mutex::new(Value::Null)));
        let (discovery, published) = (
            json!({"issuer": url, "jwks_uri": format!("{url}/moved")}),
            keys.clone(),
        );
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream =
                    StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let body = match head.first().and_then(|line| line.split(' ').nth(1)) {
                    Some("/realm/.well-known/openid-configuration") => discovery.to_string(),
                    Some("/realm/keys?v=1") => published.lock().unwrap().to_string(),
                    Some("/realm/moved") => {
                        let moved = "302 Found\r\nLocation: /realm/keys?v=1\r\nContent-Length: 0";
                        let _ = write!(stream, "HTTP/1.1 {moved}\r\nConnection: close\r\n\r\n");
                        continue;
                    }
                    _ => continue,
                };
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        Self { url, keys }
    }

    pub(super) fn publish(&self, key: &Key) {
        let rsa = json!({"kty": "RSA", "use": "sig", "kid": key.id, "n": BASE64_URL_SAFE_NO_PAD.encode(modulus(&key.pair)), "e": "AQAB"});
        self.publish_set(json!({"keys": [{"kty": "from the future"}, rsa]}));
    }

    pub(super) fn publish_set(&self, keys: Value) {
        *self.keys.lock().unwrap() = keys;
    }
}
