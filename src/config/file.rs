//! The config file as it is written. Its doc comments become `config/kubemeld.schema.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::authentication::{Authentication, Tls};
use super::error::ConfigError;
use super::journal::JournalKeys;
use super::limits::Limits;
use super::origin::{Origin, read_small};
use super::policy::{Marks, MemberFields, PolicyChoices};
use super::secrets::SecretsEntry;
use super::stages::StageKeys;
use super::timeouts::TimeoutKeys;
use crate::api::yaml;
use crate::catalog::Advertise;
use crate::fleet::binding::overrides::Entry;
use crate::fleet::{OnMemberDown, Unmanaged};
use crate::translate::OnLoss;

const API_VERSION: &str = "kubemeld.io/v1";

/// Gives a struct the keys of a scope. Serde's `flatten` would stop it refusing unknown keys.
macro_rules! with_policy {
    ($(#[$attribute:meta])* struct $name:ident { $($fields:tt)* }) => {
        #[derive(Debug, Default, Deserialize, JsonSchema)]
        $(#[$attribute])*
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub(super) struct $name {
            $($fields)*
            /// Refuse writes.
            read_only: Option<bool>,
            /// Which built-in versions discovery lists.
            advertise: Option<Advertise>,
            /// What `/version` reports, such as v1.30.0, in place of the newest member's.
            server_version: Option<String>,
            /// What to do with a field that a member cannot hold.
            on_loss: Option<OnLoss>,
            /// What requests get while a member is down.
            on_member_down: Option<OnMemberDown>,
            /// What a write does to an unmanaged object that has several copies.
            unmanaged: Option<Unmanaged>,
            /// Whether clients see kubemeld's own labels and annotations. By default they do, except
            /// for those that are known to compare all metadata, such as Terraform's provider.
            marks: Option<Marks>,
        }

        impl $name {
            pub(super) fn policy(&self) -> PolicyChoices {
                PolicyChoices {
                    read_only: self.read_only,
                    advertise: self.advertise,
                    server_version: self.server_version.clone(),
                    on_loss: self.on_loss,
                    on_member_down: self.on_member_down,
                    unmanaged: self.unmanaged,
                    marks: self.marks,
                    member_fields: Vec::new(),
                    overrides: Vec::new(),
                }
            }
        }
    };
}

with_policy! {
    /// The config file of kubemeld. Relative paths start at its folder.
    #[schemars(title = "kubemeld config")]
    struct File {
        /// The version of this format.
        #[schemars(extend("const" = API_VERSION))]
        #[serde(rename = "apiVersion")]
        _api_version: String,
        #[schemars(extend("const" = "Config"))]
        kind: Option<String>,
        /// Where members' contexts are. The default is $KUBECONFIG, then ~/.kube/config.
        pub(super) kubeconfig: Option<PathBuf>,
        /// The members, in order. Without any, every context is one, and `/` is read-only.
        #[serde(default)]
        pub(super) members: Vec<MemberEntry>,
        /// More members, from Secrets. They follow those above, in the order of the Secrets' names.
        #[serde(default)]
        pub(super) member_secrets: Vec<SecretsEntry>,
        /// Serve this member at / as it is at /clusters/NAME, for clients that cannot use a path.
        pub(super) root_member: Option<String>,
        /// Subsets of the members, each served at /fleets/NAME.
        #[serde(default)]
        pub(super) fleets: Vec<FleetEntry>,
        /// Files and folders of conversion rules for custom resources.
        #[serde(default)]
        pub(super) rules: Vec<PathBuf>,
        /// The address to serve on, such as 127.0.0.1:7443.
        pub(super) listen: Option<String>,
        /// An address for /livez, /readyz and /metrics, in plain HTTP and open to anyone.
        pub(super) metrics_listen: Option<String>,
        pub(super) tls: Option<Tls>,
        pub(super) authentication: Option<Authentication>,
        #[serde(default)]
        pub(super) log_format: LogFormat,
        /// How long to go on taking requests after SIGTERM while /readyz fails, so that load
        /// balancers notice.
        #[serde(default)]
        pub(super) drain_delay_seconds: u16,
        /// The folder for kubemeld's own CA, token and journal.
        pub(super) state_dir: Option<PathBuf>,
        /// Where to write the kubeconfig that points at kubemeld.
        pub(super) write_kubeconfig: Option<PathBuf>,
        #[serde(default)]
        pub(super) journal: JournalKeys,
        #[serde(default)]
        pub(super) limits: Limits,
        /// The default of each member's.
        #[serde(default)]
        pub(super) timeouts: TimeoutKeys,
        /// Fields that each member fills in for itself, beside those that kubemeld knows of. They are
        /// never copied to another member, overwritten by `sync` or reported as drift.
        #[serde(default)]
        pub(super) member_fields: Vec<MemberFields>,
        /// How managed objects differ on some members, in the order in which the entries are made.
        #[serde(default)]
        pub(super) overrides: Vec<Entry>,
        /// The stages that a change through / goes through, in order. Members in none form the last.
        #[serde(default)]
        pub(super) stages: Vec<StageKeys>,
        /// The users whose writes through / are not staged, such as controllers.
        #[serde(default)]
        pub(super) exempt: Vec<String>,
        #[serde(skip)]
        pub(super) origin: Origin,
    }
}

with_policy! {
    /// One cluster, served at /clusters/NAME. `readOnly: true` and `onLoss: refuse` hold for it in
    /// every scope.
    struct MemberEntry {
        /// The default is derived from the context.
        pub(super) name: Option<String>,
        /// The kubeconfig context. The default is the name.
        pub(super) context: Option<String>,
        /// A kubeconfig of its own, whose current context is the default.
        pub(super) kubeconfig: Option<PathBuf>,
        /// For the selectors of fleets and of placement.
        #[serde(default)]
        pub(super) labels: BTreeMap<String, String>,
        #[serde(default)]
        pub(super) timeouts: TimeoutKeys,
    }
}

with_policy! {
    /// A named subset of the members. Give `selector` or `members`.
    struct FleetEntry {
        pub(super) name: String,
        /// A selector of member labels, such as `region=eu,tier in (prod,staging)`.
        pub(super) selector: Option<String>,
        /// Member names. Their order does not count: the top-level list decides an object's home.
        pub(super) members: Option<Vec<String>>,
        /// Overrides for the objects that are created at this fleet. They follow the top-level ones.
        #[serde(default)]
        pub(super) overrides: Vec<Entry>,
        /// The stages that a change through this fleet goes through, in order. Members in none form the last.
        #[serde(default)]
        pub(super) stages: Vec<StageKeys>,
        /// The users whose writes through this fleet are not staged, such as controllers.
        #[serde(default)]
        pub(super) exempt: Vec<String>,
    }
}

/// How the log on stderr is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    /// One object per line.
    Json,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        /// Read first, so that a newer format is reported as that and not as an unknown key.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            api_version: Option<String>,
        }
        let failed = |problem: &dyn std::fmt::Display| {
            ConfigError::one(format!("{}: {problem}", path.display()))
        };
        let bytes = read_small(path).map_err(|problem| failed(&problem))?;
        let header: Header = yaml::from_bytes(&bytes).map_err(|error| failed(&error))?;
        match header.api_version.as_deref() {
            Some(API_VERSION) => {}
            Some("v1") => {
                return Err(failed(
                    &"this looks like a kubeconfig; pass it with --kubeconfig",
                ));
            }
            Some(other) => {
                return Err(failed(&format!(
                    "apiVersion: this release reads {API_VERSION}, not {other:?}"
                )));
            }
            None => {
                return Err(failed(&format!(
                    "it must start with `apiVersion: {API_VERSION}`"
                )));
            }
        }
        let file: Self = yaml::from_bytes(&bytes).map_err(|error| failed(&error))?;
        if file.kind.as_deref().is_some_and(|kind| kind != "Config") {
            return Err(failed(&"kind: it must be Config"));
        }
        Ok(Self {
            origin: Origin(Some(path.to_owned())),
            ..file
        })
    }
}

impl MemberEntry {
    pub(super) fn of_context(context: String) -> Self {
        Self {
            context: Some(context),
            ..Self::default()
        }
    }
}
