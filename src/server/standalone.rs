//! A fleet for a command that answers from a config file, with no proxy running.

use std::sync::Arc;

use super::definition::Definition;
use super::roster::Roster;
use crate::config::{Config, ScopeConfig};
use crate::fleet::Fleet;
use crate::journal::{Backend, Journal, JournalError, Settings};

/// One scope of the config. It must only be read, since its journal is in memory.
pub(crate) async fn fleet_without_journal(
    scope: &ScopeConfig,
    config: &Config,
    roster: &Roster,
) -> Result<Fleet, JournalError> {
    let settings = Settings {
        backend: Backend::Memory,
        max_replay_age: None,
        max_entries: None,
    };
    let (journal, definition) = (
        Arc::new(Journal::open(settings).await?),
        Definition::fleet(scope, config, roster),
    );
    Ok(Fleet::new(
        definition.fleet_scope(&definition.translators(), &journal),
    ))
}
