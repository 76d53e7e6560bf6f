//! One public key of an issuer, and the check of a signature with it.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

/// The algorithms of public keys. A token with any other, such as `HS256` or `none`, is refused.
pub(super) const ALGORITHMS: [&str; 10] = [
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA",
];

#[derive(Clone)]
pub(super) struct Key {
    pub(super) id: Option<String>,
    material: Material,
}

#[derive(Clone)]
enum Material {
    Common(DecodingKey),
    /// An uncompressed point, for ES512, which `jsonwebtoken` lacks.
    P521(Vec<u8>),
}

impl Key {
    /// `None` for a key that cannot verify signatures here.
    pub(super) fn from_jwk(jwk: &Value) -> Option<Self> {
        let coordinate = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(jwk[name].as_str()?).ok();
        let material = if jwk["use"] == "enc" {
            return None;
        } else if jwk["crv"] == "P-521" {
            Material::P521([vec![4], coordinate("x")?, coordinate("y")?].concat())
        } else {
            let key = DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok();
            Material::Common(key.filter(|key| key.family() != AlgorithmFamily::Hmac)?)
        };
        let id = jwk["kid"].as_str().map(str::to_owned);
        Some(Self { id, material })
    }

    pub(super) fn has_signed(&self, token: &str, algorithm: &str) -> bool {
        let Some((signed, signature)) = token.rsplit_once('.') else {
            return false;
        };
        match (&self.material, algorithm.parse()) {
            (Material::P521(point), _) if algorithm == "ES512" => {
                let key = UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point);
                let signature = BASE64_URL_SAFE_NO_PAD.decode(signature);
                signature.is_ok_and(|signature| key.verify(signed.as_bytes(), &signature).is_ok())
            }
            (Material::Common(key), Ok(algorithm)) => {
                jsonwebtoken::crypto::verify(signature, signed.as_bytes(), key, algorithm)
                    .unwrap_or(false)
            }
            _ => false,
        }
    }
}
