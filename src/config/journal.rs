//! The `journal` key: where unfinished writes are kept.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ConfigError;
use super::origin::Origin;

/// Where writes that not every member has yet are kept. The default is a file in the state folder.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct JournalKeys {
    /// Keep them in Secrets, which any number of replicas can share.
    pub(crate) secrets: Option<JournalSecrets>,
    /// Keep them only in memory. A crash then leaves copies that differ, and loses queued writes.
    pub(crate) volatile: bool,
    /// An older write is held for a person and not replayed, such as `15m` or `24h`. The default is
    /// 15 minutes, and a day with `secrets`.
    #[schemars(with = "Option<String>")]
    max_replay_age: Option<jiff::SignedDuration>,
    /// Past this many, writes that need the journal get 503. The default is 20,000, and 2,000 with `secrets`.
    pub(crate) max_entries: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct JournalSecrets {
    /// The kubeconfig context of the cluster that holds them. It need not be a member.
    pub(super) context: String,
    pub(crate) namespace: String,
    /// A file of at least 32 random characters, the same for all replicas. It seals the entries.
    pub(crate) key_file: PathBuf,
}

impl JournalKeys {
    pub(crate) fn max_replay_age(&self) -> Option<Duration> {
        self.max_replay_age.map(|age| age.unsigned_abs())
    }

    /// Checks the keys, and anchors the path at the config file.
    pub(super) fn resolve(&self, origin: &Origin, problems: &mut ConfigError) -> Self {
        let mistakes = [
            (
                "volatile",
                self.volatile && self.secrets.is_some(),
                "it cannot be set together with secrets",
            ),
            (
                "maxReplayAge",
                self.max_replay_age.is_some_and(|age| !age.is_positive()),
                "it must be above zero",
            ),
            (
                "maxEntries",
                self.max_entries == Some(0),
                "it must be at least 1",
            ),
        ];
        for (key, _, problem) in mistakes.into_iter().filter(|(_, made, _)| *made) {
            problems.add(format!(
                "{}: {problem}",
                origin.key(&format!("journal.{key}"))
            ));
        }
        let anchored = |secrets: JournalSecrets| JournalSecrets {
            key_file: origin.resolve(&secrets.key_file),
            ..secrets
        };
        Self {
            secrets: self.secrets.clone().map(anchored),
            ..self.clone()
        }
    }
}
