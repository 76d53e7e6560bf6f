//! What help each resource of one member needs. Worked out once per [`Offer`].
//!
//! A resource is *guarded* if its objects may have retained fields. Then replies are searched for
//! the annotation, and a write first reads the object so as not to erase it. All else is bytes.

use std::collections::HashSet;
use std::sync::Arc;

use dashmap::DashMap;
use regex::bytes::Regex;

use super::converter::{APPLY_SINCE, Converter, Drops, OLDEST_RELEASE, Side};
use super::managed_fields::text::Relabel;
use super::offer::{Offer, Offered, Route};
use super::text_edit::TextEdit;
use crate::api::Target;
use crate::convert::{Family, Form};
use crate::member::served::is_built_in_group;
use crate::schema::{self, Release};

/// How requests for one resource in one version reach the member.
pub(crate) struct Routing {
    pub(crate) member: String,
    pub(crate) offered: Arc<Offered>,
    pub(crate) converter: Converter,
    pub(crate) guarded: bool,
    /// Whether objects may have fields that were retained before the member was upgraded. Such a
    /// resource is guarded from the first time that one of them is read.
    pub(crate) may_be_upgraded: bool,
    /// The warnings that every reply carries.
    pub(crate) warnings: Vec<String>,
    pub(crate) text_edit: Option<TextEdit>,
    pub(crate) relabel: Option<Relabel>,
}

impl Routing {
    fn new(member: &str, offer: &Arc<Offer>, offered: &Arc<Offered>, release: Release) -> Self {
        let (seen, stored) = (&offered.resource, offered.target());
        let family = match &offered.route {
            Route::Translated { family, .. } => Some(family),
            Route::Native => offer.registry().by_kind(&seen.api_version(), &seen.kind),
        };
        let is_built_in = is_built_in_group(&stored.group);
        let is_old = is_built_in && release < schema::newest_release();
        let converter = Converter {
            kind: seen.kind.clone(),
            client: Side::of(offered),
            member: Side::behind(offer, offered),
            family: family.cloned(),
            release,
            form: Form::Manifest,
            respells: true,
            drops: match is_old || is_built_in && !offered.is_native() {
                true => Drops::GatedExcept(Vec::new()),
                false => Drops::Nothing,
            },
            knows_member: !is_built_in || release <= schema::newest_release(),
            offer: Some(offer.clone()),
        };
        let lacks_fields = |release| {
            let shape = converter.member.shape.as_ref();
            // A revision's `data` has no schema, but holds a pod template.
            seen.kind == "ControllerRevision" || shape.is_some_and(|it| it.lacks_fields(release))
        };
        let guarded = !offered.is_native()
            || is_old && lacks_fields(release)
            || family.is_some_and(|family| lacks_newer_version(offer, &**family, offered))
            // An autoscaler must read back with the version of its target that the client wrote.
            || seen.kind == "HorizontalPodAutoscaler"
            || converter.lacks_name_label()
            || offer.has_backing_groups()
            || release < APPLY_SINCE;
        // A review is not stored, and some refuse any metadata.
        let is_stored = stored.allows("get");
        // For a version that the member serves, it is the member that warns or does not.
        let deprecation = (family.filter(|_| !offered.is_native()))
            .and_then(|family| family.deprecation_warning(&seen.api_version()));
        Self {
            member: member.to_owned(),
            offered: offered.clone(),
            guarded: is_stored && guarded,
            may_be_upgraded: is_stored
                && (family.is_some() || is_built_in && lacks_fields(OLDEST_RELEASE)),
            warnings: Vec::from_iter(deprecation.into_iter().chain(offered.caution.clone())),
            text_edit: TextEdit::new(&converter, link_prefixes(offered)),
            relabel: Relabel::new(&converter),
            converter,
        }
    }

    /// The routing of the body of a subresource that is a kind of its own, such as a `Scale`.
    pub(crate) fn for_body(&self, kind: &str, client: &str, member: &str) -> Self {
        let offer = self.converter.offer.as_ref();
        let family = offer.and_then(|offer| offer.registry().by_kind(client, kind));
        Self {
            member: self.member.clone(),
            offered: self.offered.clone(),
            converter: Converter {
                kind: kind.to_owned(),
                client: Side::built_in(client, kind),
                member: Side::built_in(member, kind),
                family: family.cloned(),
                drops: Drops::Nothing,
                ..self.converter.clone()
            },
            guarded: false,
            warnings: self.warnings.clone(),
            may_be_upgraded: false,
            text_edit: None,
            relabel: None,
        }
    }

    /// Whether the member is asked in the client's own version.
    pub(crate) fn is_native(&self) -> bool {
        self.offered.is_native() && !self.converter.is_translated()
    }

    /// Changes the client's address of the resource to the member's.
    pub(crate) fn retarget(&self, target: &mut Target) {
        let stored = self.offered.target();
        target.group.clone_from(&stored.group);
        target.version.clone_from(&stored.version);
        target.resource.clone_from(&stored.plural);
    }
}

/// How an object's path begins for the member, and for the client.
pub(crate) fn link_prefixes(offered: &Offered) -> [String; 2] {
    [offered.target(), &offered.resource].map(|resource| match &*resource.group {
        "" => format!("/api/{}/", resource.version),
        group => format!("/apis/{group}/{}/", resource.version),
    })
}

fn lacks_newer_version(offer: &Offer, family: &dyn Family, offered: &Offered) -> bool {
    let own = offered.resource.api_version();
    // Rule files list their versions in no reliable order.
    let versions = family.versions().iter();
    let mut newer = versions.take_while(|one| !family.is_built_in() || one.api_version != own);
    newer.any(|version| {
        let other = offer.find(version.group(), version.name(), family.plural());
        other.is_some_and(|other| !other.is_native())
    })
}

/// The routings of one [`Offer`].
pub(crate) struct RoutingTable {
    pub(crate) offer: Arc<Offer>,
    /// Keyed by the address of the [`Offered`], which `offer` keeps alive.
    routings: DashMap<usize, Arc<Routing>>,
    /// Matches each apiVersion in which the member lacks some kind.
    lacking: Option<Regex>,
}

impl RoutingTable {
    pub(crate) fn new(offer: Arc<Offer>) -> Self {
        let translated = offer.resources().filter(|offered| !offered.is_native());
        let versions: HashSet<String> = translated
            .map(|offered| offered.resource.api_version())
            // Every body has the core group's "v1", and no member lacks a kind of it.
            .filter(|api_version| api_version.contains('/'))
            .map(|api_version| regex::escape(&api_version).replace('/', r"\\?/"))
            .collect();
        let pattern = Vec::from_iter(versions).join("|");
        Self {
            offer,
            routings: DashMap::new(),
            lacking: Regex::new(&pattern).ok().filter(|_| !pattern.is_empty()),
        }
    }

    pub(crate) fn of(
        &self,
        member: &str,
        offered: &Arc<Offered>,
        release: Release,
    ) -> Arc<Routing> {
        let key = Arc::as_ptr(offered).addr();
        if let Some(routing) = self.routings.get(&key) {
            return routing.clone();
        }
        let routing = Arc::new(Routing::new(member, &self.offer, offered, release));
        self.routings.insert(key, routing.clone());
        routing
    }

    /// Whether a body, in any format, may refer to a version that the member cannot resolve.
    pub(crate) fn may_need_resolving(&self, body: &[u8]) -> bool {
        self.lacking
            .as_ref()
            .is_some_and(|lacking| lacking.is_match(body))
    }
}
