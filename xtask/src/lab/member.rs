//! One real cluster: an etcd of its own, kube-apiserver and perhaps kube-controller-manager.
//!
//! No two members share an authority, a token, a service range or a range of resourceVersions,
//! so whatever is sent to the wrong one fails.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::servers::{ADMINS, Servers};
use super::{Access, Authority, Release, Spec, etcd, random_hex};

/// Who can log in besides `admin`. They are in the group `developers` and have been granted nothing.
pub const USERS: [&str; 3] = ["alice", "bob", "carol"];

/// Dropping a member stops it. A deserialized one describes servers that another process runs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    release: Release,
    admin: Access,
    tokens: BTreeMap<String, String>,
    authority: Authority,
    etcd_url: String,
    #[serde(skip)]
    servers: Option<Servers>,
}

impl Spec {
    /// Starts the member and waits until it serves.
    pub fn start(self) -> Result<Member> {
        Member::start(self)
    }
}

impl Member {
    fn start(spec: Spec) -> Result<Self> {
        let (name, release) = (spec.name.clone(), spec.release);
        let authority = Authority::new()?;
        let token = random_hex(16);
        let tokens = BTreeMap::from(USERS.map(|user| (user.to_owned(), random_hex(16))));
        let mut token_file = format!("{token},admin,admin,{ADMINS}\n");
        token_file.extend(
            tokens
                .iter()
                .map(|(user, token)| format!("{token},{user},{user},developers\n")),
        );

        let mut servers = Servers::prepare(spec, &authority, &token_file)?;
        let admin = Access {
            name,
            url: servers.url(),
            ca: authority.root.certificate.clone(),
            token,
        };
        servers.start(&admin)?;
        Ok(Self {
            release,
            admin,
            tokens,
            authority,
            etcd_url: servers.etcd_url(),
            servers: Some(servers),
        })
    }

    pub fn name(&self) -> &str {
        &self.admin.name
    }

    pub fn release(&self) -> Release {
        self.release
    }

    /// As the user `admin`, who has all rights through a binding. A member of `system:masters`
    /// would bypass RBAC, and so never see the 403 of a server that is still loading its roles.
    pub fn admin(&self) -> &Access {
        &self.admin
    }

    /// As one of [`USERS`].
    pub fn user(&self, name: &str) -> Result<Access> {
        let token = self
            .tokens
            .get(name)
            .with_context(|| format!("{name} is none of {USERS:?}"))?;
        Ok(Access {
            token: token.clone(),
            ..self.admin.clone()
        })
    }

    /// It signed the server's certificate, and the server accepts the clients that it signs.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// Kills the API server and the controllers. The data and the port are kept.
    pub fn stop(&mut self) {
        if let Some(servers) = &mut self.servers {
            servers.stop();
        }
    }

    /// Starts again on the same data and port, and waits until the member serves.
    pub fn restart(&mut self) -> Result<()> {
        self.upgrade(self.release)
    }

    /// Restarts as another release, with the same data, port and credentials.
    pub fn upgrade(&mut self, release: Release) -> Result<()> {
        let servers = self
            .servers
            .as_mut()
            .context("another process runs this member")?;
        servers.set_release(release);
        self.release = release;
        servers.start(&self.admin)
    }

    /// Puts an object into etcd under `key`, as a restore from a backup does. It keeps its uid,
    /// which a create through the API would not allow.
    pub fn restore(&self, key: &str, object: &Value) -> Result<()> {
        etcd::put(&self.etcd_url, key, &object.to_string())
    }
}

impl AsRef<Access> for Member {
    fn as_ref(&self) -> &Access {
        &self.admin
    }
}
