//! Decides the route of every resource of one member.
//!
//! A resource is only ever matched by group and plural, as its family or its CRD names them. Two
//! kinds that merely share a name have nothing to do with each other.

use std::sync::Arc;

use super::custom::{self, CustomSchema, backing_group};
use super::offered::{Offered, Route};
use super::versions::CustomVersions;
use crate::api::object;
use crate::convert::{self, Family, Registry, SideBySide, Version};
use crate::member::served::{Crd, Kind, Resource, Snapshot, Subresource};

/// Where two routes lead to one resource, the earlier is the one to take.
pub(crate) fn all(
    snapshot: &Snapshot,
    registry: &Registry,
    elsewhere: &CustomVersions,
) -> Vec<Offered> {
    let trusted = snapshot.resources.iter();
    let trusted = trusted.filter(|one| custom::doubt(snapshot, registry, one).is_none());
    let router = Router {
        snapshot,
        registry,
        elsewhere,
        trusted: trusted.collect(),
    };
    let kinds = registry.side_by_side().iter();
    let mut routes: Vec<_> = kinds.flat_map(|kind| router.backed(kind)).collect();
    let backing: Vec<_> = routes
        .iter()
        .map(|route| route.target().crd_name())
        .collect();
    let shown = router
        .trusted
        .iter()
        .filter(|one| backing.is_empty() || !backing.contains(&one.crd_name()));
    routes.extend(shown.map(|resource| router.native(resource)));
    let families = registry.families().iter();
    routes.extend(families.flat_map(|family| router.translated(family)));
    let crds = snapshot.crds.iter().flat_map(|crds| crds.values());
    let crds = crds.filter(|crd| !backing.contains(&crd.name));
    routes.extend(crds.flat_map(|crd| router.relabelled(crd)));
    routes
}

struct Router<'a> {
    snapshot: &'a Snapshot,
    registry: &'a Registry,
    elsewhere: &'a CustomVersions,
    trusted: Vec<&'a Arc<Resource>>,
}

impl Router<'_> {
    fn native(&self, resource: &Arc<Resource>) -> Offered {
        let rule = custom::rule(self.registry, resource);
        Offered {
            schema: CustomSchema::of(self.snapshot, resource),
            caution: rule.and_then(|rule| custom::caution(self.snapshot, &**rule, resource)),
            ..Offered::new(resource.clone(), Route::Native)
        }
    }

    fn translated(&self, family: &Arc<dyn Family>) -> Vec<Offered> {
        let own = self.trusted.iter();
        let own: Vec<_> = own
            .filter(|one| one.plural == family.plural() && one.kind == family.kind())
            .collect();
        let served = |version: &Version| {
            let mut own = own.iter();
            own.find(|one| one.group == version.group() && one.version == version.name())
        };
        let missing = family.versions().iter().filter(|one| served(one).is_none());
        let routes = missing.filter_map(|version| {
            let target =
                served(family.choose(&version.api_version, &|one| served(one).is_some())?)?;
            let resource = seen_as(target, version.group(), version.name(), &**family);
            Some(Offered {
                schema: self.ruled_schema(family, &resource, target),
                caution: custom::caution(self.snapshot, &**family, target),
                ..route(resource, family, target)
            })
        });
        routes.collect()
    }

    /// What some CRD says of the version, or else what the rule makes of the stored one.
    fn ruled_schema(
        &self,
        family: &Arc<dyn Family>,
        seen: &Resource,
        stored: &Resource,
    ) -> Option<CustomSchema> {
        let mut others = self.elsewhere.named(&seen.crd_name()).iter();
        CustomSchema::of(self.snapshot, seen)
            .or_else(|| {
                others
                    .find(|other| other.resource.version == seen.version)?
                    .schema
                    .clone()
            })
            .or_else(|| {
                Some(CustomSchema::of(self.snapshot, stored)?.converted(family, stored, seen))
            })
    }

    /// The versions that other members serve, for a CRD that itself only relabels.
    fn relabelled(&self, crd: &Crd) -> Vec<Offered> {
        let stored = crd.versions.iter().find(|one| one.served && one.storage);
        let target = stored.map(|one| &one.resource).or(crd.resources().next());
        let Some(target) = target.filter(|_| crd.established && crd.only_relabels) else {
            return Vec::new();
        };
        let (group, plural) = (&target.group, &target.plural);
        if self.registry.by_group_resource(group, plural).is_some()
            || custom::side_by_side(self.registry, group, plural).is_some()
        {
            return Vec::new();
        }
        let others = self
            .elsewhere
            .named(&crd.name)
            .iter()
            .map(|one| &one.resource);
        let missing = others.filter(|other| {
            (&other.kind, other.namespaced) == (&target.kind, target.namespaced)
                && crd.resources().all(|own| own.version != other.version)
        });
        missing
            .map(|other| self.renamed(target, group, &other.version))
            .collect()
    }

    /// The side-by-side versions that have a backing CRD of their own on this member.
    fn backed(&self, kind: &SideBySide) -> Vec<Offered> {
        let routes = kind.versions.iter().filter_map(|version| {
            let group = backing_group(&kind.group, version);
            let target = self.trusted.iter().find(|one| {
                (&one.group, &one.version, &one.plural, &one.kind)
                    == (&group, version, &kind.plural, &kind.kind)
            })?;
            Some(self.renamed(target, &kind.group, version))
        });
        routes.collect()
    }

    /// A route that changes nothing but `apiVersion`.
    fn renamed(&self, target: &Arc<Resource>, group: &str, version: &str) -> Offered {
        let versions = [
            object::join_api_version(group, version),
            target.api_version(),
        ];
        let family = convert::relabelled(&target.kind, &target.plural, versions);
        Offered {
            schema: CustomSchema::of(self.snapshot, target),
            ..route(seen_as(target, group, version, &*family), &family, target)
        }
    }
}

fn route(resource: Resource, family: &Arc<dyn Family>, target: &Arc<Resource>) -> Offered {
    let (family, target) = (family.clone(), target.clone());
    Offered::new(Arc::new(resource), Route::Translated { family, target })
}

/// `target` as discovery lists it in another version.
fn seen_as(target: &Resource, group: &str, version: &str, family: &dyn Family) -> Resource {
    let api_version = object::join_api_version(group, version);
    let subresources = target.subresources.iter().filter_map(|subresource| {
        let (group, version) = match subresource.body.kind.as_str() {
            "Scale" => object::split_api_version(family.scale_version(&api_version)),
            kind if kind == target.kind => (group, version),
            // Such as `rollback`, whose body has no form in other versions.
            _ => return None,
        };
        Some(Subresource {
            body: Kind::new(group, version, &subresource.body.kind),
            ..subresource.clone()
        })
    });
    Resource {
        group: group.to_owned(),
        version: version.to_owned(),
        subresources: subresources.collect(),
        ..target.clone()
    }
}
