//! Reads the Secrets that describe members, with the proxy's own credential.
//!
//! Cluster API writes a Secret minutes before its cluster answers, and a member that is down takes
//! a fleet to 503. So a member from a new Secret joins the fleets only once it has been up. The state
//! folder remembers which have been, since after a restart those must not seem to hold nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::ServerError;
use super::roster::{self, Roster};
use super::state::write_private;
use crate::api::split::ListReader;
use crate::api::{ApiError, Query, Request, ResponseExt, Target, object};
use crate::config::{Config, MemberConfig, SecretSource, read_small};
use crate::member::Member;

const FILE: &str = "members.json";
const FILE_VERSION: u32 = 1;
/// Up to this age, a Secret of which the state folder knows nothing is new.
const MAX_NEW_AGE: SignedDuration = SignedDuration::from_mins(30);

pub(super) struct MemberSecrets {
    sources: Vec<(SecretSource, Arc<Member>)>,
    path: Option<PathBuf>,
    stored: Stored,
}

/// The content of [`FILE`].
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Whether each member has joined the fleets, by its name.
    joined: BTreeMap<String, bool>,
}

impl MemberSecrets {
    pub(super) fn connect(config: &Config) -> Self {
        let connect = |source: &SecretSource| (source.clone(), roster::connect(&source.host));
        let path = config.state_dir.as_ref().map(|folder| folder.join(FILE));
        let read = |path: &PathBuf| serde_json::from_slice(&read_small(path).ok()?).ok();
        Self {
            sources: config.secret_sources.iter().map(connect).collect(),
            stored: path.as_ref().and_then(read).unwrap_or_default(),
            path,
        }
    }

    /// Notes in the state folder which members have joined.
    pub(super) fn remember(&mut self, roster: &Roster) {
        let members = roster.all().iter();
        let now = Stored {
            version: FILE_VERSION,
            joined: members
                .map(|it| (it.config.name.clone(), !it.is_awaited()))
                .collect(),
        };
        let is_due = !self.is_empty() && now != self.stored;
        if let Some(path) = self.path.as_ref().filter(|_| is_due) {
            match write_private(path, &object::to_bytes(&serde_json::json!(now))) {
                Ok(()) => self.stored = now,
                Err(error) => tracing::warn!("cannot write {}: {error}", path.display()),
            }
        }
    }

    fn is_new(&self, member: &str, secret: &Value) -> bool {
        let created = object::meta(secret, "creationTimestamp").and_then(|it| it.parse().ok());
        match self.stored.joined.get(member) {
            Some(joined) => !joined,
            None => created.is_some_and(|it| Timestamp::now().duration_since(it) < MAX_NEW_AGE),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// The config's own members, then those of the Secrets. A source that cannot be read is an
    /// error, since going on without its members would make their objects look deleted.
    pub(super) async fn members(&self, config: &Config) -> Result<Vec<MemberConfig>, ServerError> {
        let mut members = config.members.clone();
        for (source, host) in &self.sources {
            self.read(source, host, &mut members)
                .await
                .map_err(|error| ServerError::Secrets {
                    namespace: source.namespace().to_owned(),
                    error: error.on_member(host.name()),
                })?;
        }
        Ok(members)
    }

    async fn read(
        &self,
        source: &SecretSource,
        host: &Member,
        members: &mut Vec<MemberConfig>,
    ) -> Result<(), ApiError> {
        let target = Target::new("", "v1", "secrets").in_namespace(Some(source.namespace()));
        let request = Request::new(Method::GET, target, Arc::default())
            .with_query(Query::default().with("labelSelector", source.selector()));
        let response = host.call(request).await?.success().await?;
        let mut secrets = ListReader::open(response.into_plain_body()).await?;
        while let Some(secret) = secrets.next().await? {
            let taken: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
            let secret = object::parse(&secret)?;
            if let Some(mut member) = source.member(&secret, &taken) {
                member.is_new = self.is_new(&member.name, &secret);
                members.push(member);
            }
        }
        Ok(())
    }
}
