//! All scopes at one moment, and which one a path addresses.
//!
//! A new topology keeps each scope that has not changed, with its open watches. The others are
//! retired, which ends their watches, and clients resume on the new ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::definition::Definition;
use super::roster::Roster;
use super::scope::Scope;
use crate::api::ApiError;
use crate::config::Config;
use crate::fleet;
use crate::journal::Journal;

pub(super) struct Topology {
    pub(super) config: Arc<Config>,
    pub(super) roster: Roster,
    /// The scopes by their prefix, which is empty for `/`.
    scopes: BTreeMap<String, Arc<Scope>>,
    replay: Arc<(Definition, Arc<fleet::Scope>)>,
}

impl Topology {
    pub(super) fn new(
        config: Arc<Config>,
        roster: Roster,
        journal: &Arc<Journal>,
        previous: Option<&Self>,
        draining: &CancellationToken,
    ) -> Self {
        let members: Vec<_> = roster.all().iter().map(|it| it.config.clone()).collect();
        for warning in config.override_warnings(&members) {
            tracing::warn!("{warning}");
        }
        let fleets = config
            .scopes()
            .map(|fleet| Definition::fleet(fleet, &config, &roster));
        let keep_or_build = |definition: Definition| {
            let kept = previous.and_then(|previous| previous.scopes.get(&definition.prefix));
            let scope = match kept.filter(|scope| scope.definition == definition) {
                Some(scope) => scope.clone(),
                None => Arc::new(Scope::new(definition, journal, draining.child_token())),
            };
            (scope.definition.prefix.clone(), scope)
        };
        let scopes = fleets
            .chain(roster.all().iter().map(Definition::cluster))
            .map(keep_or_build)
            .collect();
        let definition = Definition::of_replay(&config, &roster);
        let replay = match previous.filter(|previous| previous.replay.0 == definition) {
            Some(previous) => previous.replay.clone(),
            None => {
                let scope = definition.start_replay(journal);
                Arc::new((definition, scope))
            }
        };
        Self {
            config,
            roster,
            scopes,
            replay,
        }
    }

    /// Ends the streams of the scopes that `next` does not keep.
    pub(super) fn retire_for(&self, next: &Self) {
        for (prefix, scope) in &self.scopes {
            if !next
                .scopes
                .get(prefix)
                .is_some_and(|kept| Arc::ptr_eq(kept, scope))
            {
                scope.retired.cancel();
            }
        }
    }

    /// Each scope of several members, with its path.
    pub(super) fn fleets(&self) -> Vec<(&str, &fleet::Fleet)> {
        let scopes = self.scopes.values();
        scopes
            .filter_map(|scope| Some((scope.path(), scope.fleet()?)))
            .collect()
    }

    /// The scope of a path, and the path within it.
    pub(super) fn route<'a>(&self, path: &'a str) -> Result<(&Arc<Scope>, &'a str), ApiError> {
        let kind = ["/clusters/", "/fleets/"]
            .into_iter()
            .find(|kind| path.starts_with(kind));
        let end = kind.map_or(0, |kind| {
            path[kind.len()..]
                .find('/')
                .map_or(path.len(), |slash| kind.len() + slash)
        });
        let (prefix, rest) = path.split_at(end);
        let scope = self
            .scopes
            .get(prefix)
            .ok_or_else(|| self.no_such_scope(prefix))?;
        Ok((scope, if rest.is_empty() { "/" } else { rest }))
    }

    fn no_such_scope(&self, prefix: &str) -> ApiError {
        let known: Vec<&str> = self
            .scopes
            .keys()
            .map(String::as_str)
            .filter(|known| !known.is_empty())
            .collect();
        ApiError::not_found(format!(
            "kubemeld serves nothing at {prefix}; it serves / and {}",
            known.join(", ")
        ))
    }
}
