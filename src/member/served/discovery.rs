//! Reads a member's discovery: two requests while an aggregated one (1.27 and later) stays the same,
//! else one more for each group-version that can have changed.
//!
//! An aggregated API is a server of its own behind the member, and is often dead or hanging. Its
//! group-version is then marked as failing and keeps what it last listed; the rest is unaffected.

mod wire;

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use http::HeaderValue;

use super::{Resource, Shared, Version, fetch, is_built_in_group};
use crate::api::{ApiError, Target};
use crate::member::Member;
use crate::member::timeouts::within;
use wire::{AggregatedGroup, AggregatedVersion, Index, ResourceList};

const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

const PARALLEL_REQUESTS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Discovery {
    pub(super) version: Version,
    /// Under `/api` and under `/apis`.
    roots: [Root; 2],
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Root {
    /// Of aggregated discovery, where it covers everything under the root.
    etag: Option<HeaderValue>,
    versions: Vec<GroupVersion>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct GroupVersion {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) resources: Vec<Arc<Resource>>,
    pub(super) failing: bool,
}

impl Discovery {
    pub(super) fn group_versions(&self) -> impl Iterator<Item = &GroupVersion> {
        self.roots.iter().flat_map(|root| &root.versions)
    }

    fn has_more_than(&self, other: &Self) -> bool {
        let others: HashSet<_> = other
            .group_versions()
            .map(|one| (&one.group, &one.version))
            .collect();
        self.group_versions()
            .any(|one| !others.contains(&(&one.group, &one.version)))
    }
}

/// One reading of discovery.
pub(super) struct Round<'a> {
    pub(super) member: &'a Member,
    pub(super) shared: &'a Shared,
    pub(super) previous: Option<&'a Discovery>,
    /// Built-in groups change only when the member restarts, which can go unnoticed.
    pub(super) reread_built_in: bool,
    /// What the watch of CRDs keeps up to date, and need not be asked for.
    pub(super) watched: &'a [Arc<Resource>],
}

impl Round<'_> {
    pub(super) async fn read(mut self) -> Result<Discovery, ApiError> {
        let version = Version::new(fetch::get(self.member, "/version").await?.parse()?)?;
        self.reread_built_in |= self.previous.is_none_or(|known| known.version != version);
        let known = self.previous.map(|known| &known.roots);
        let (core, groups) = tokio::try_join!(
            self.read_root("/api", known.map(|[core, _]| core)),
            self.read_root("/apis", known.map(|[_, groups]| groups)),
        )?;
        let discovery = Discovery {
            version,
            roots: [core, groups],
        };
        // A server that is starting lists only some of its groups, with no error.
        if self
            .previous
            .is_some_and(|known| known.has_more_than(&discovery))
        {
            self.member.reachable()?.confirm().await?;
        }
        Ok(discovery)
    }

    async fn read_root(&self, path: &str, known: Option<&Root>) -> Result<Root, ApiError> {
        let etag = known.and_then(|known| known.etag.as_ref());
        let Some(document) = fetch::changed(self.member, path, ACCEPT, etag).await? else {
            return Ok(known.cloned().unwrap_or_default());
        };
        let index: Index = document.parse()?;
        if index.kind == "APIGroupDiscoveryList" {
            return Ok(Root {
                etag: document.etag,
                versions: self.aggregated(index.items).await,
            });
        }
        if !matches!(index.kind.as_str(), "APIVersions" | "APIGroupList") {
            return Err(ApiError::broken_reply(format!("{path} is not discovery")));
        }
        let mut names: Vec<_> = (index.versions.into_iter())
            .map(|version| (String::new(), version))
            .collect();
        for group in index.groups {
            let versions = group.versions.into_iter();
            names.extend(versions.map(|entry| (group.name.clone(), entry.version)));
        }
        let versions = stream::iter(names)
            .map(|(group, version)| self.legacy(group, version))
            .buffered(PARALLEL_REQUESTS);
        Ok(Root {
            etag: None,
            versions: versions.try_collect().await?,
        })
    }

    async fn aggregated(&self, groups: Vec<AggregatedGroup>) -> Vec<GroupVersion> {
        let mut listed = Vec::new();
        for AggregatedGroup { metadata, versions } in groups {
            listed.extend(
                versions
                    .into_iter()
                    .map(|version| (metadata.name.clone(), version)),
            );
        }
        let versions = stream::iter(listed).map(|(group, listed)| async move {
            let AggregatedVersion {
                version,
                resources,
                freshness,
            } = listed;
            let resources = resources
                .into_iter()
                .filter_map(|entry| entry.resource(&group, &version));
            let mut answer = (freshness != "Stale").then(|| resources.collect::<Vec<_>>());
            if let Some(resources) = answer.as_mut().filter(|_| is_built_in_group(&group)) {
                self.add_storage_hashes(&group, &version, resources).await;
            }
            self.outcome(group, version, answer)
        });
        versions.buffered(PARALLEL_REQUESTS).collect().await
    }

    /// Aggregated discovery lacks `storageVersionHash`, so it is taken from the older document. It is
    /// only a hint to clients, and a failure to read it fails nothing.
    async fn add_storage_hashes(&self, group: &str, version: &str, resources: &mut [Resource]) {
        let listed = self.legacy(group.to_owned(), version.to_owned()).await;
        let listed = listed.unwrap_or_default().resources;
        for resource in resources {
            if let Some(same) = listed.iter().find(|it| it.plural == resource.plural) {
                resource
                    .storage_version_hash
                    .clone_from(&same.storage_version_hash);
            }
        }
    }

    async fn legacy(&self, group: String, version: String) -> Result<GroupVersion, ApiError> {
        let fetch = || fetch_version(self.member, &group, &version);
        let answer = if is_built_in_group(&group) {
            let known = self.known(&group, &version);
            if let Some(known) = known.filter(|known| !known.failing && !self.reread_built_in) {
                return Ok(known.clone());
            }
            match fetch().await {
                Err(error) if error.fault().is_some() => return Err(error),
                answer => answer.ok(),
            }
        } else if (self.watched.iter()).any(|seen| seen.group == group && seen.version == version) {
            Some(Vec::new())
        } else {
            // A group-version that is not built in may hold up the others only so long.
            within(self.member.reachable()?.probe_timeout(), fetch())
                .await
                .and_then(Result::ok)
        };
        Ok(self.outcome(group, version, answer))
    }

    fn outcome(
        &self,
        group: String,
        version: String,
        answer: Option<Vec<Resource>>,
    ) -> GroupVersion {
        let failing = answer.is_none();
        let resources = match answer {
            Some(listed) => listed
                .into_iter()
                .map(|one| self.shared.resource(one))
                .collect(),
            None => {
                self.known(&group, &version)
                    .cloned()
                    .unwrap_or_default()
                    .resources
            }
        };
        GroupVersion {
            group,
            version,
            resources,
            failing,
        }
    }

    fn known(&self, group: &str, version: &str) -> Option<&GroupVersion> {
        let mut versions = self.previous?.group_versions();
        versions.find(|known| known.group == group && known.version == version)
    }
}

/// The resources of one group-version. An index can name one that has just gone.
pub(super) async fn fetch_version(
    member: &Member,
    group: &str,
    version: &str,
) -> Result<Vec<Resource>, ApiError> {
    // The names come from the member; `Target` checks and encodes them.
    let path = Target::new(group, version, "-").path()?;
    match fetch::get(member, path.trim_end_matches("/-")).await {
        Ok(document) => Ok(document.parse::<ResourceList>()?.resources(group, version)),
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
