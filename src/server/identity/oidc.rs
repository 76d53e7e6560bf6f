//! ID tokens of an OpenID Connect issuer, mapped to users as kube-apiserver maps them.
//!
//! Keys are found through the issuer's discovery document. They are fetched again when a token
//! names one that is unknown, and every few minutes so that a withdrawn key stops working. While the
//! issuer is down the last keys stay in use.

mod claims;
mod key;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use super::principal::unauthorized;
use crate::api::{ApiError, User, text};
use crate::config::Oidc;
use crate::member::fetch_document;
use key::{ALGORITHMS, Key};

const KEY_LIFETIME: Duration = Duration::from_secs(300);
/// Anyone can send a token with an unknown key, so that may not hammer the issuer.
const FETCH_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Issuer {
    config: Oidc,
    keys: ArcSwap<Keys>,
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Keys {
    all: Vec<Key>,
    /// When the last attempt ended, and how it failed if it did.
    fetched: Option<Instant>,
    problem: Option<String>,
}

impl Keys {
    fn named<'a>(&'a self, id: Option<&'a str>) -> impl Iterator<Item = &'a Key> {
        self.all
            .iter()
            .filter(move |key| id.is_none() || key.id.as_deref() == id)
    }

    fn is_older_than(&self, age: Duration) -> bool {
        self.fetched.is_none_or(|fetched| fetched.elapsed() > age)
    }
}

impl Issuer {
    pub(super) fn new(config: Oidc) -> Self {
        Self {
            config,
            keys: ArcSwap::default(),
            fetching: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn url(&self) -> &str {
        &self.config.issuer
    }

    /// Takes over the keys of the one among `previous` that fetched them from the same place.
    pub(super) fn take_keys_of(&self, previous: &[Self]) {
        let is_same =
            |old: &&Self| old.url() == self.url() && old.config.ca_file == self.config.ca_file;
        if let Some(old) = previous.iter().find(is_same) {
            self.keys.store(old.keys.load_full());
        }
    }

    pub(super) async fn identify(&self, token: &str) -> Result<User, ApiError> {
        // Only these two are kept, since anyone can send a header of any shape.
        let [algorithm, id] = ["alg", "kid"].map(|field| unverified_text(token, 0, field));
        let algorithm = algorithm.as_deref().filter(|it| ALGORITHMS.contains(it));
        let algorithm =
            algorithm.ok_or_else(|| unauthorized("the token is not signed with a public key"))?;
        let id = id.as_deref();
        let keys = self.keys_for(id).await;
        if let Some(problem) = keys
            .problem
            .as_ref()
            .filter(|_| keys.named(id).next().is_none())
        {
            return Err(ApiError::unavailable(format!(
                "the OIDC issuer's keys cannot be fetched: {problem}"
            )));
        }
        if !keys.named(id).any(|key| key.has_signed(token, algorithm)) {
            return Err(unauthorized("the token is not signed by its issuer"));
        }
        let verified = unverified_part(token, 1).unwrap_or_default();
        let now = jiff::Timestamp::now().as_duration().as_secs_f64();
        claims::check(&self.config, &verified, now).map_err(unauthorized)?;
        claims::user(&self.config, &verified).map_err(unauthorized)
    }

    async fn keys_for(&self, id: Option<&str>) -> Arc<Keys> {
        let keys = self.keys.load_full();
        let known = keys.named(id).next().is_some();
        let _turn = match self.fetching.try_lock() {
            _ if known && !keys.is_older_than(KEY_LIFETIME) => return keys,
            Ok(turn) => turn,
            Err(_) if known => return keys,
            Err(_) => self.fetching.lock().await,
        };
        let last = self.keys.load_full();
        if !last.is_older_than(FETCH_PAUSE) {
            return last;
        }
        let (all, problem) = match fetch_keys(&self.config).await {
            Ok(all) => (all, None),
            Err(problem) => {
                tracing::warn!("the OIDC issuer's keys cannot be fetched: {problem}");
                (last.all.clone(), Some(problem))
            }
        };
        let keys = Arc::new(Keys {
            all,
            fetched: Some(Instant::now()),
            problem,
        });
        self.keys.store(keys.clone());
        keys
    }
}

/// Whether the issuer's keys can be fetched.
pub(crate) async fn check_issuer(config: &Oidc) -> Result<(), String> {
    fetch_keys(config).await.map(drop)
}

async fn fetch_keys(config: &Oidc) -> Result<Vec<Key>, String> {
    let authority = config.ca_file.as_deref();
    let url = format!(
        "{}/.well-known/openid-configuration",
        config.issuer.trim_end_matches('/')
    );
    let discovery = fetch_document(&url, authority).await?;
    if discovery["issuer"] != config.issuer.as_str() {
        return Err(format!(
            "{url} is of the issuer {}",
            text::excerpt(&discovery["issuer"].to_string())
        ));
    }
    let set = fetch_document(
        discovery["jwks_uri"].as_str().unwrap_or_default(),
        authority,
    )
    .await?;
    let keys = set["keys"].as_array().ok_or("its jwks_uri has no keys")?;
    // One key of a type that we cannot use must not spoil the others.
    Ok(keys.iter().filter_map(Key::from_jwk).collect())
}

/// A string claim of a token that nobody has verified yet.
pub(super) fn unverified_claim(token: &str, claim: &str) -> Option<String> {
    unverified_text(token, 1, claim)
}

fn unverified_text(token: &str, part: usize, field: &str) -> Option<String> {
    unverified_part(token, part)?[field]
        .as_str()
        .map(str::to_owned)
}

/// The header (0) or the claims (1) of a token that has exactly three parts.
fn unverified_part(token: &str, index: usize) -> Option<Value> {
    let parts = token.split('.');
    let part = parts.clone().nth(index).filter(|_| parts.count() == 3)?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}
