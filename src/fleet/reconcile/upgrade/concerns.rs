//! Finds what the upgrade of a member to a later release would break or change.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use indexmap::IndexSet;
use serde_json::Value;

use super::native::{type_of, visit_references};
use super::stored::{self, Stored};
use crate::api::{ApiError, Query, Request, Target, object};
use crate::convert::{self, Family, Form, Goal, Version};
use crate::fleet::binding::mark;
use crate::fleet::reconcile::helm_record;
use crate::fleet::reconcile::members::member_named;
use crate::fleet::reconcile::report::{Concern, ObjectName, Topic, UpgradePlan};
use crate::fleet::{Scope, ScopeMember};
use crate::schema::{self, Release};
use crate::translate::offer::Offer;

/// The query has `member`, the release `to`, and the extent.
pub(in crate::fleet::reconcile) async fn find(
    scope: &Scope,
    origin: &Request,
    query: &Query,
) -> Result<UpgradePlan, ApiError> {
    let at = member_named(scope, query.get("member").unwrap_or_default())?;
    let to: Release = query
        .get("to")
        .unwrap_or_default()
        .parse()
        .map_err(ApiError::bad_request)?;
    let (member, offer) = (&scope.members[at], scope.members[at].offer());
    let from = offer.release().unwrap_or(to);
    if to < from {
        return Err(ApiError::bad_request(format!(
            "{} runs {from} already; give --to that release or a later one",
            member.name()
        )));
    }
    let mut upgrade = Upgrade {
        member,
        offer: &offer,
        from,
        to,
        concerns: Vec::new(),
        releases: BTreeMap::new(),
    };
    let mut retaining = Vec::new();
    let mut unread = stored::each(scope, at, origin, query, |stored| {
        upgrade.examine(&stored);
        retaining.extend(
            stored
                .has_retained_fields()
                .then_some((stored.name, stored.kind)),
        );
    })
    .await?;
    for (name, kind) in retaining {
        match upgrade.waking_fields(origin, &name, &kind).await {
            Err(error) if !error.is_not_found() => {
                unread.push(format!("{name} was not searched: {error}"))
            }
            _ => {}
        }
    }
    Ok(UpgradePlan {
        from: from.to_string(),
        to: to.to_string(),
        concerns: upgrade.finish(),
        unread,
    })
}

struct Upgrade<'a> {
    member: &'a ScopeMember,
    offer: &'a Offer,
    from: Release,
    to: Release,
    concerns: Vec<Concern>,
    /// The revisions that store a removed version, by their release's namespace and name.
    releases: BTreeMap<(Option<String>, String), Revisions>,
}

#[derive(Default)]
struct Revisions {
    records: BTreeMap<u64, ObjectName>,
    removed: BTreeSet<String>,
}

impl Upgrade<'_> {
    fn add(&mut self, topic: Topic, object: &ObjectName, problem: String, remedy: String) {
        self.concerns.push(Concern {
            topic,
            object: Some(object.clone()),
            problem,
            remedy,
        });
    }

    fn is_gone(&self, version: &Version) -> bool {
        version.removed.is_some_and(|removed| removed <= self.to)
    }

    /// Such as `extensions/v1beta1 Ingress`, if the later release has removed that.
    fn removed(&self, object: &Value) -> Option<String> {
        let (api_version, kind) = type_of(object);
        let version = self
            .offer
            .registry()
            .by_kind(api_version, kind)?
            .version(api_version)?;
        self.is_gone(version)
            .then(|| format!("{api_version} {kind}"))
    }

    fn migrate(&self) -> String {
        format!("`kubemeld migrate {}`", self.member.name())
    }

    fn examine(&mut self, stored: &Stored) {
        let (name, to) = (&stored.name, self.to);
        let family = self
            .offer
            .registry()
            .by_group_resource(&name.group, &name.resource);
        if let Some(family) = family.filter(|it| it.versions().iter().all(|it| self.is_gone(it))) {
            let remedy = family.successor().map_or("delete it".to_owned(), |it| {
                format!("replace it with {it}, and delete it")
            });
            return self.add(
                Topic::NoSuccessor,
                name,
                format!("Kubernetes {to} has no {}", stored.kind),
                remedy,
            );
        }
        if stored.is_helm_record() {
            self.helm_record(stored);
        }
        if !stored.is_controlled() {
            self.manifests(stored);
        }
        let mut named = IndexSet::new();
        visit_references(self.offer, &mut stored.object.clone(), &mut |it| {
            named.extend(self.removed(&it.clone().into()))
        });
        for removed in named {
            let problem = format!(
                "it refers to its owner or target as {removed}, which controllers will not find"
            );
            self.add(
                Topic::Reference,
                name,
                problem,
                format!("run {}", self.migrate()),
            );
        }
        match name.group.as_str() {
            "rbac.authorization.k8s.io" => self.role(stored),
            "admissionregistration.k8s.io" => self.webhooks(stored),
            _ => {}
        }
    }

    fn manifests(&mut self, stored: &Stored) {
        let convert = format!(
            "convert its manifest with `kubemeld convert --for {}`",
            self.to
        );
        if let Some(removed) = stored.last_applied().and_then(|it| self.removed(&it)) {
            let remedy = format!("{convert}; {} mends the annotation", self.migrate());
            self.add(
                Topic::LastApplied,
                &stored.name,
                format!("it was last applied as {removed}"),
                remedy,
            );
        }
        // On a managed object, an entry has the version that the proxy has translated to.
        let entries = stored.object["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        for entry in entries.filter(|it| {
            it["operation"] == "Apply" && !mark::is_managed(&stored.object, &stored.kind)
        }) {
            if let Some(removed) = self.removed(
                &serde_json::json!({"apiVersion": entry["apiVersion"], "kind": stored.kind}),
            ) {
                let problem = format!(
                    "the manager {} last applied it as {removed}",
                    entry["manager"]
                );
                self.add(
                    Topic::LastApplied,
                    &stored.name,
                    problem,
                    format!("{convert}, and apply it again"),
                );
            }
        }
    }

    fn helm_record(&mut self, stored: &Stored) {
        let mut removed = BTreeSet::new();
        let release = helm_record::Release::of(&stored.object, &stored.kind).map_err(str::to_owned);
        let read = release.and_then(|mut release| {
            release.edit_objects(&mut |object| {
                removed.extend(self.removed(object));
                Ok(())
            })
        });
        if let Err(why) = read {
            self.add(
                Topic::HelmRelease,
                &stored.name,
                format!("this record of Helm's cannot be read: {why}"),
                "check it with `helm history`".to_owned(),
            );
        } else if !removed.is_empty() {
            let label = |key: &str| object::label(&stored.object, key).unwrap_or_default();
            let revisions = self
                .releases
                .entry((stored.name.namespace.clone(), label("name").to_owned()))
                .or_default();
            revisions.records.insert(
                label("version").parse().unwrap_or_default(),
                stored.name.clone(),
            );
            revisions.removed.extend(removed);
        }
    }

    fn role(&mut self, stored: &Stored) {
        // Kubernetes itself keeps these up to date.
        if object::label(&stored.object, "kubernetes.io/bootstrapping").is_some()
            || stored.object["aggregationRule"].is_object()
        {
            return;
        }
        let (mut converted, own) = (
            stored.object.clone(),
            stored.object["rules"].as_array().map_or(0, Vec::len),
        );
        if convert::rewrite(
            self.offer.registry(),
            &Goal::Release(self.to),
            &mut converted,
        )
        .is_err()
        {
            return;
        }
        for added in converted["rules"]
            .as_array()
            .into_iter()
            .flatten()
            .skip(own)
        {
            let (resources, group) = (
                texts(&added["resources"]).join(", "),
                texts(&added["apiGroups"]).join(", "),
            );
            let problem = format!(
                "it grants {resources} only in a group that {} has removed them from",
                self.to
            );
            let remedy = format!(
                "grant them in {group} too, as `kubemeld convert --for {}` does",
                self.to
            );
            self.add(Topic::Role, &stored.name, problem, remedy);
        }
    }

    fn webhooks(&mut self, stored: &Stored) {
        for webhook in stored.object["webhooks"].as_array().into_iter().flatten() {
            for family in self.offer.registry().families() {
                let rules = webhook["rules"].as_array().into_iter().flatten();
                let matches = |version: &&Version| {
                    rules
                        .clone()
                        .any(|rule| matches(rule, family.plural(), version))
                };
                let (gone, kept): (Vec<&Version>, Vec<&Version>) = family
                    .versions()
                    .iter()
                    .filter(matches)
                    .partition(|it| self.is_gone(it));
                let successor = family.versions().iter().find(|it| it.exists_in(self.to));
                let is_covered = kept.iter().any(|it| it.exists_in(self.to));
                if let Some((gone, successor)) = gone.first().zip(successor).filter(|_| !is_covered)
                {
                    let problem = format!(
                        "the webhook {} matches {} only as {}, and will not be called for them",
                        webhook["name"],
                        family.plural(),
                        gone.api_version
                    );
                    self.add(
                        Topic::Webhook,
                        &stored.name,
                        problem,
                        format!(
                            "add {} to its rules, once its server understands that",
                            successor.api_version
                        ),
                    );
                }
            }
        }
    }

    /// Finds the retained fields of one object that the later release can hold, and this one cannot.
    async fn waking_fields(
        &mut self,
        origin: &Request,
        name: &ObjectName,
        kind: &str,
    ) -> Result<(), ApiError> {
        let family = self
            .offer
            .registry()
            .by_group_resource(&name.group, &name.resource)
            .map(AsRef::as_ref);
        let mut versions = family.into_iter().flat_map(Family::versions);
        let newest = versions.find(|it| self.offer.lookup_kind(&it.api_version, kind).is_some());
        let target = match newest {
            Some(it) => Target::new(it.group(), it.name(), &name.resource)
                .in_namespace(name.namespace.as_deref())
                .named(&name.name),
            None => name.target(),
        };
        let view = self
            .member
            .send(origin.derive(Method::GET, target))
            .await?
            .body;
        let (now, later) = (
            unheld(family, &view, self.from),
            unheld(family, &view, self.to),
        );
        let waking: Vec<&str> = now.difference(&later).map(String::as_str).collect();
        if !waking.is_empty() {
            let problem = format!(
                "{} is retained without effect, and can take effect in {}",
                waking.join(", "),
                self.to
            );
            let remedy = format!(
                "remove it if that is not wanted; after the upgrade, {} or the next apply writes it",
                self.migrate()
            );
            self.add(Topic::RetainedField, name, problem, remedy);
        }
        Ok(())
    }

    fn finish(mut self) -> Vec<Concern> {
        for ((_, release), Revisions { records, removed }) in std::mem::take(&mut self.releases) {
            let numbers: Vec<String> = records.keys().map(u64::to_string).collect();
            let problem = format!(
                "the Helm release {release:?} stores {} in revision {}",
                Vec::from_iter(removed).join(", "),
                numbers.join(", ")
            );
            let remedy = format!("update its chart, and run {}", self.migrate());
            records
                .values()
                .next_back()
                .into_iter()
                .for_each(|it| self.add(Topic::HelmRelease, it, problem.clone(), remedy.clone()));
        }
        self.concerns.sort_by_key(|it| it.topic);
        self.concerns
    }
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

/// Whether an admission rule matches a resource, or one of its subresources, in this version.
fn matches(rule: &Value, plural: &str, version: &Version) -> bool {
    let has = |key: &str, wanted: &str| {
        texts(&rule[key])
            .iter()
            .any(|it| ["*", wanted].contains(&it.split('/').next().unwrap_or_default()))
    };
    has("apiGroups", version.group())
        && has("apiVersions", version.name())
        && has("resources", plural)
}

/// The fields of `view` that a member of this release could not hold.
fn unheld(family: Option<&dyn Family>, view: &Value, release: Release) -> IndexSet<String> {
    let ((api_version, kind), mut held) = (type_of(view), view.clone());
    let stored =
        family.and_then(|it| it.choose(api_version, &|version| version.exists_in(release)));
    let stored = stored.map_or(api_version, |it| &it.api_version);
    let convert = |object: &mut Value, from: &str, to: &str| {
        family.is_none_or(|it| it.convert(object, from, to, Form::Whole).is_ok())
    };
    if !convert(&mut held, api_version, stored) {
        return IndexSet::new();
    }
    if let Some(shape) = schema::of(stored, kind) {
        shape.remove_unknown_fields(&mut held);
        shape.prune(&mut held, release);
    }
    convert(&mut held, stored, api_version);
    let lost = convert::lost_paths(view, &held)
        .into_iter()
        .map(|path| path.to_string());
    lost.filter(|path| !path.starts_with("status") && !path.starts_with("metadata"))
        .collect()
}
