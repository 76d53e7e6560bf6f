//! The two directions between a client's version and one member's storage of a kind. Pure.
//!
//! Toward the member that is conversion, accommodation, references that it can resolve, and the
//! loss of fields that its release would drop. Toward the client it is conversion alone.

mod references;
mod unions;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::change::{self, Change};
use super::offer::{Offer, Offered};
use crate::api::object;
use crate::convert::{self, ConvertError, Destination, Family, FieldError, Form, Note};
use crate::schema::FieldPath;
use crate::schema::{self, Release, Shape};

/// The oldest release that a member may have.
pub(crate) const OLDEST_RELEASE: Release = Release::new(1, 15);

/// The first release with server-side apply.
pub(crate) const APPLY_SINCE: Release = Release::new(1, 16);

/// The label that a server gives every Namespace, and the first release that does.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
pub(crate) const NAME_LABEL_SINCE: Release = Release::new(1, 21);

/// One side of a [`Converter`].
#[derive(Clone)]
pub(crate) struct Side {
    pub(crate) api_version: String,
    pub(crate) shape: Option<Shape>,
}

impl Side {
    pub(crate) fn built_in(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            shape: schema::of(api_version, kind),
        }
    }

    pub(crate) fn of(offered: &Offered) -> Self {
        let mut side = Self::built_in(&offered.resource.api_version(), &offered.resource.kind);
        side.shape = side.shape.or_else(|| offered.shape().cloned());
        side
    }

    /// The version that the member is asked in.
    pub(crate) fn behind(offer: &Offer, offered: &Offered) -> Self {
        let stored = offered.target();
        match offer.find(&stored.group, &stored.version, &stored.plural) {
            Some(native) => Self::of(native),
            None => Self::built_in(&stored.api_version(), &stored.kind),
        }
    }

    pub(crate) fn group(&self) -> &str {
        object::split_api_version(&self.api_version).0
    }
}

/// Which fields the member is taken to drop.
#[derive(Clone, Debug)]
pub(crate) enum Drops {
    Nothing,
    /// Those that its release lacks. Ones behind a feature gate are sent, to see what it does.
    Lacking,
    /// Those that its release lacks or gates, except these, which it was seen to keep.
    GatedExcept(Vec<String>),
}

#[derive(Clone)]
pub(crate) struct Converter {
    pub(crate) kind: String,
    pub(crate) client: Side,
    pub(crate) member: Side,
    pub(crate) family: Option<Arc<dyn Family>>,
    pub(crate) release: Release,
    /// How much of an object the client writes.
    pub(crate) form: Form,
    pub(crate) drops: Drops,
    /// Whether a dropped field is written in its older spelling, where it has one.
    pub(crate) respells: bool,
    /// False for a release newer than the facts, which may have fields that they do not know.
    pub(crate) knows_member: bool,
    /// Resolves references. Without one they stay as written.
    pub(crate) offer: Option<Arc<Offer>>,
}

/// An object in the form that the member will hold.
#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) object: Value,
    /// The fields for which the member gets only something near.
    pub(crate) notes: Vec<Note>,
    /// The fields that take effect in an older spelling, such as an annotation.
    pub(crate) respelled: Vec<Note>,
    /// Whether a field was left out that the member may keep after all, having its gate on.
    pub(crate) doubts_a_gate: bool,
}

#[derive(Debug)]
pub(crate) enum Unstorable {
    Unconvertible(ConvertError),
    /// The member has no form for these fields. The paths are its own.
    Unacceptable(Vec<FieldError>),
}

impl From<ConvertError> for Unstorable {
    fn from(error: ConvertError) -> Self {
        Self::Unconvertible(error)
    }
}

impl Converter {
    pub(crate) fn is_translated(&self) -> bool {
        self.client.api_version != self.member.api_version
    }

    /// Whether a rule file or a relabelling converts the kind, not Kubernetes' own rules.
    pub(crate) fn is_custom(&self) -> bool {
        self.family
            .as_ref()
            .is_some_and(|family| !family.is_built_in())
    }

    /// The same member as a client of another version of the family sees it. That client may be
    /// served from another of the member's versions.
    pub(crate) fn for_client(&self, api_version: &str) -> Option<Self> {
        self.family.as_ref()?.version(api_version)?;
        let offered = self
            .offer
            .as_ref()
            .and_then(|offer| offer.lookup_kind(api_version, &self.kind));
        Some(match offered.zip(self.offer.as_ref()) {
            Some((offered, offer)) => Self {
                client: Side::of(offered),
                member: Side::behind(offer, offered),
                ..self.clone()
            },
            None => Self {
                client: Side::built_in(api_version, &self.kind),
                ..self.clone()
            },
        })
    }

    /// How this client was served while the member had `release`, or while its CRD had another
    /// version.
    pub(crate) fn before_upgrade(&self, release: Release) -> Vec<Self> {
        let family = self.family.as_deref();
        let versions = family.iter().flat_map(|family| family.versions());
        if self.is_custom() {
            let others = versions.filter(|version| version.api_version != self.member.api_version);
            let with_member = |api_version| Self {
                member: self.side(api_version),
                ..self.clone()
            };
            return others.map(|it| with_member(&it.api_version)).collect();
        }
        let first = versions.filter_map(|version| version.introduced).min();
        let release = first.map_or(release, |first| first.max(release));
        let client = &self.client.api_version;
        let version =
            family.and_then(|it| it.choose(client, &|version| version.exists_in(release)));
        let older = Self {
            member: Side::built_in(version.map_or(client, |it| &it.api_version), &self.kind),
            release,
            drops: Drops::GatedExcept(Vec::new()),
            knows_member: true,
            ..self.clone()
        };
        // An earlier kubemeld retained these fields without writing their older spelling.
        let unspelled = Self {
            respells: false,
            ..older.clone()
        };
        vec![older, unspelled]
    }

    /// A converter for another built-in kind that the same member serves natively.
    pub(crate) fn for_kind(&self, api_version: &str, kind: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            client: Side::built_in(api_version, kind),
            member: Side::built_in(api_version, kind),
            family: None,
            ..self.clone()
        }
    }

    /// Any version of the kind, with the shape that the member's offer knows for it.
    pub(crate) fn side(&self, api_version: &str) -> Side {
        let offer = self.offer.as_ref();
        match offer.and_then(|offer| offer.lookup_kind(api_version, &self.kind)) {
            Some(offered) => Side::of(offered),
            None => Side::built_in(api_version, &self.kind),
        }
    }

    /// Whether the kind is Namespace, on a member that does not add [`NAME_LABEL`] itself.
    pub(crate) fn lacks_name_label(&self) -> bool {
        self.release < NAME_LABEL_SINCE
            && self.kind == "Namespace"
            && self.client.api_version == "v1"
    }

    /// Whether the client's version is older than `api_version`.
    pub(crate) fn is_older_than(&self, api_version: &str) -> bool {
        let versions = self.family.iter().flat_map(|family| family.versions());
        let mut newer =
            versions.take_while(|version| version.api_version != self.client.api_version);
        newer.any(|version| version.api_version == api_version)
    }

    /// An object of the member in the client's version, without any retained field.
    pub(crate) fn show(&self, stored: Value) -> Result<Value, ConvertError> {
        let mut view = self.convert(stored, &self.member, &self.client, Form::Whole)?;
        self.show_references(&mut view);
        Ok(view)
    }

    pub(crate) fn show_references(&self, view: &mut Value) {
        if let Some(offer) = &self.offer {
            references::show(offer, view);
        }
    }

    /// Converts what this client reads into the version of the client of `other`.
    pub(crate) fn show_as(&self, view: Value, other: &Self) -> Result<Value, ConvertError> {
        self.convert(view, &self.client, &other.client, Form::Whole)
    }

    /// A client's object as the member is to hold it. `current` is what the member holds now.
    pub(crate) fn store(&self, view: Value, current: Option<&Value>) -> Result<Stored, Unstorable> {
        let mut object = self.convert(view, &self.client, &self.member, self.form)?;
        let mut notes = Vec::new();
        if let Some(family) = self.family.as_ref().filter(|_| self.is_translated()) {
            let destination = Destination {
                from: &self.client.api_version,
                to: &self.member.api_version,
                release: self.release,
                current,
            };
            notes = family
                .accommodate(&mut object, &destination)
                .map_err(Unstorable::Unacceptable)?;
        }
        if let Some(offer) = &self.offer {
            let version = &self.member.api_version;
            references::resolve(offer, self.family.as_deref(), version, &mut object);
        }
        let (mut object, dropped) = self.prune(self.declared(object), current);
        let respelled = match self.respells {
            true => convert::respell(&mut object, &dropped, self.release),
            false => Vec::new(),
        };
        if let Some(shape) = &self.member.shape {
            notes.extend(unions::substitute(shape, &mut object, &dropped));
        }
        let doubts_a_gate = dropped.iter().any(|dropped| dropped.gated);
        Ok(Stored {
            object,
            notes,
            respelled,
            doubts_a_gate,
        })
    }

    pub(crate) fn convert(
        &self,
        mut object: Value,
        from: &Side,
        to: &Side,
        form: Form,
    ) -> Result<Value, ConvertError> {
        if let Some(family) = &self.family
            && from.api_version != to.api_version
        {
            family.convert(&mut object, &from.api_version, &to.api_version, form)?;
        }
        Ok(object)
    }

    /// Removes the fields that only the client's version has. Conversion passes them on, and the
    /// member would drop them.
    pub(crate) fn declared(&self, mut object: Value) -> Value {
        let is_complete = self.is_translated() && self.knows_member;
        if let Some(shape) = self.member.shape.as_ref().filter(|_| is_complete) {
            shape.remove_unknown_fields(&mut object);
        }
        object
    }

    /// Takes out the fields that the member would drop, and returns them too.
    fn prune(&self, mut object: Value, current: Option<&Value>) -> (Value, Vec<schema::Dropped>) {
        let Some(shape) = &self.member.shape else {
            return (object, Vec::new());
        };
        let enabled = match &self.drops {
            Drops::Nothing => return (object, Vec::new()),
            Drops::Lacking => None,
            Drops::GatedExcept(enabled) => Some(enabled),
        };
        let dropped = shape.prune(&mut object, self.release);
        // What the object has already the member can hold, whatever the facts say of its release.
        let current = current.filter(|_| !dropped.is_empty());
        let in_use: HashSet<String> = current
            .map(|current| self.unexpected_fields(current).into_iter().collect())
            .unwrap_or_default();
        let (sent, withheld): (Vec<_>, Vec<_>) = dropped.into_iter().partition(|dropped| {
            let field = any_element(&dropped.path);
            in_use.contains(&field)
                || dropped.gated && enabled.is_none_or(|enabled| enabled.contains(&field))
        });
        let sent: Vec<Change> = sent.into_iter().map(Change::from).collect();
        (change::applied(object, &sent), withheld)
    }

    /// The fields of a stored object that its release would drop by default.
    pub(crate) fn unexpected_fields(&self, stored: &Value) -> Vec<String> {
        let shapes = self.member.shape.iter();
        let dropped = shapes.flat_map(|shape| shape.prune(&mut stored.clone(), self.release));
        let fields: HashSet<_> = dropped.map(|dropped| any_element(&dropped.path)).collect();
        fields.into_iter().collect()
    }

    /// The client's name for a field of the member's version. Where one field became several, it
    /// is the one that `written` has.
    pub(crate) fn client_path(&self, path: &FieldPath, written: Option<&Value>) -> String {
        let Some(family) = &self.family else {
            return path.to_string();
        };
        let paths = family.map_path(path, &self.member.api_version, &self.client.api_version);
        let is_written = |path: &&FieldPath| {
            written.is_some_and(|written| change::find(written, &path.0).is_some())
        };
        let best = paths.iter().find(is_written).or(paths.first());
        best.unwrap_or(path).to_string()
    }
}

/// A path without its indices.
fn any_element(path: &schema::FieldPath) -> String {
    let keys = path.0.iter().filter_map(schema::Step::key);
    keys.collect::<Vec<_>>().join(".")
}
