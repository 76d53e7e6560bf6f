//! What a scope is built from. A reload keeps each scope whose definition has not changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::roster::{Joined, Roster};
use crate::config::{Config, ScopeConfig, ScopePolicy};
use crate::fleet;
use crate::journal::Journal;
use crate::translate::offer::Offers;
use crate::translate::{self, OnLoss, Translator};

/// All that a scope is built from: equal definitions make interchangeable scopes.
#[derive(PartialEq)]
pub(super) struct Definition {
    pub(super) prefix: String,
    /// False for one member served as itself.
    pub(super) merged: bool,
    members: Vec<MemberDefinition>,
    pub(super) policy: ScopePolicy,
    stages: fleet::Stages,
    /// The member that is first in the config, whichever stage it is in.
    arbiter: usize,
}

/// A member as one scope has it.
#[derive(PartialEq)]
struct MemberDefinition {
    offers: RunningMember,
    labels: BTreeMap<String, String>,
    /// The paths of all the fleets that it is in.
    fleets: Vec<String>,
    read_only: bool,
    on_loss: OnLoss,
}

/// Equal only to the same running member.
struct RunningMember(Arc<Offers>);

impl PartialEq for RunningMember {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Definition {
    pub(super) fn fleet(fleet: &ScopeConfig, config: &Config, roster: &Roster) -> Self {
        if fleet.path == "/"
            && let Some(root) = config
                .root_member
                .as_deref()
                .and_then(|name| roster.named(name))
        {
            return Self {
                prefix: String::new(),
                ..Self::cluster(root)
            };
        }
        let definition = |member: &Joined| MemberDefinition {
            labels: member.config.labels.clone(),
            fleets: config
                .scopes()
                .filter(|scope| scope.includes(&member.config))
                .map(|scope| scope.path.clone())
                .collect(),
            ..MemberDefinition::new(member, &fleet.policy)
        };
        let mut members = roster.distinct_among(|member| fleet.includes(member));
        let first = members.first().map(|member| member.config.name.clone());
        // Clients read the first copy, which must be the earliest stage's.
        members.sort_by_key(|it| fleet.stages.of(&it.config.name, &it.config.labels));
        let arbiter = members
            .iter()
            .position(|it| Some(&it.config.name) == first.as_ref());
        Self {
            prefix: fleet.path.trim_end_matches('/').to_owned(),
            merged: true,
            members: members.into_iter().map(definition).collect(),
            policy: fleet.policy.clone(),
            stages: fleet.stages.clone(),
            arbiter: arbiter.unwrap_or_default(),
        }
    }

    /// Every member, whatever `/` is and however many names a cluster has: the journal may owe
    /// writes to any of them.
    pub(super) fn of_replay(config: &Config, roster: &Roster) -> Self {
        let policy = &config.root.policy;
        Self {
            prefix: String::new(),
            merged: true,
            // A write was judged by its own scope's `onLoss` before it was acknowledged.
            members: roster
                .all()
                .iter()
                .map(|member| {
                    MemberDefinition::new(
                        member,
                        &ScopePolicy {
                            on_loss: OnLoss::Retain,
                            ..policy.clone()
                        },
                    )
                })
                .collect(),
            policy: policy.clone(),
            stages: fleet::Stages::default(),
            arbiter: 0,
        }
    }

    /// Replays the journal for as long as the result is kept.
    pub(super) fn start_replay(&self, journal: &Arc<Journal>) -> Arc<fleet::Scope> {
        let scope = Arc::new(self.fleet_scope(&self.translators(), journal));
        tokio::spawn(fleet::replay_forever(Arc::downgrade(&scope)));
        scope
    }

    /// A new translator for each member, in the scope's order.
    pub(super) fn translators(&self) -> Vec<Arc<Translator>> {
        self.members
            .iter()
            .map(MemberDefinition::translator)
            .collect()
    }

    pub(super) fn fleet_scope(
        &self,
        translators: &[Arc<Translator>],
        journal: &Arc<Journal>,
    ) -> fleet::Scope {
        let policy = fleet::Policy {
            read_only: self.policy.read_only.clone(),
            unmanaged: self.policy.unmanaged,
            on_member_down: self.policy.on_member_down,
            member_fields: self
                .policy
                .member_fields
                .iter()
                .flat_map(|it| it.rule())
                .collect(),
            overrides: self.policy.overrides.clone(),
            stages: self.stages.clone(),
            arbiter: self.arbiter,
        };
        let members = self
            .members
            .iter()
            .zip(translators)
            .map(|(definition, translator)| definition.in_fleet(translator));
        fleet::Scope::new(
            self.path().to_owned(),
            members.collect(),
            policy,
            journal.clone(),
        )
    }

    pub(super) fn path(&self) -> &str {
        if self.prefix.is_empty() {
            "/"
        } else {
            &self.prefix
        }
    }

    pub(super) fn cluster(member: &Joined) -> Self {
        let policy = &member.config.policy;
        Self {
            prefix: format!("/clusters/{}", member.config.name),
            merged: false,
            members: vec![MemberDefinition::new(member, policy)],
            policy: policy.clone(),
            stages: fleet::Stages::default(),
            arbiter: 0,
        }
    }
}

impl MemberDefinition {
    /// Without labels and fleets, which only placement reads.
    fn new(member: &Joined, policy: &ScopePolicy) -> Self {
        Self {
            offers: RunningMember(member.offers.clone()),
            labels: BTreeMap::new(),
            fleets: Vec::new(),
            read_only: member.config.read_only,
            on_loss: if member.config.refuses_loss {
                OnLoss::Refuse
            } else {
                policy.on_loss
            },
        }
    }

    fn translator(&self) -> Arc<Translator> {
        let offers = self.offers.0.clone();
        let settings = translate::Settings {
            on_loss: self.on_loss,
        };
        Arc::new(Translator::new(offers.member().clone(), offers, settings))
    }

    fn in_fleet(&self, translator: &Arc<Translator>) -> fleet::ScopeMember {
        let mut member = fleet::ScopeMember::new(translator.clone());
        member.labels.clone_from(&self.labels);
        member.fleets.clone_from(&self.fleets);
        member.read_only = self.read_only;
        member
    }
}
