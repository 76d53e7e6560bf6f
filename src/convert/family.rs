//! What every kind with several versions can do, whether built in or described by a rule file.
//!
//! Versions are named by their apiVersion throughout. Implementations give the steps to and from
//! one hub shape; the provided methods compose them.

use std::fmt::Debug;

use serde_json::{Map, Value};

use super::{FieldError, Note, Version};
use crate::api::skim::{Skimmed, Splice};
use crate::schema::{FieldPath, Release};

/// A JSON object.
pub(crate) type Object = Map<String, Value>;

/// Converts an object's text, as [`Family::convert`] would convert a [`Form::Whole`] object.
#[derive(Clone, Copy)]
pub(crate) struct Shortcut {
    /// Converts the top-level field with this key. It is not given `apiVersion` or `metadata`.
    pub(crate) field: fn(&mut Splice<'_>, &[u8]) -> Skimmed,
    /// An object with one of these texts needs its tree, since a field may move to or from an annotation.
    pub(crate) unless: &'static [&'static str],
}

impl Shortcut {
    /// For two versions that have the same fields.
    pub(super) const UNCHANGED: Self = Self {
        field: |splice, _| splice.skip(),
        unless: &[],
    };

    pub(crate) fn suits(&self, json: &[u8]) -> bool {
        let has = |text: &&str| memchr::memmem::find(json, text.as_bytes()).is_some();
        !self.unless.iter().any(has)
    }

    /// An object in the other version, for checks that need no change to its `metadata`.
    #[cfg(any(test, feature = "benchmarks", feature = "fuzzing"))]
    pub(crate) fn convert(&self, json: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        Splice::run(json, &mut out, |splice| splice.fields(self.field)).ok()?;
        self.suits(json).then_some(out)
    }
}

/// How much of an object is being converted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// An object as a server returns it. The result has exactly the empty values that a server of
    /// the new version would print, such as `servicePort: 0` or `conditions: null`.
    Whole,
    /// A complete object as a client wrote it, to create or replace. It gains no empty values,
    /// but a rule may fill in a field that only the new version has.
    Manifest,
    /// An applied configuration. What is absent stays absent, except inside a list that
    /// server-side apply owns as a whole.
    Partial,
}

/// Why an object could not be converted. The object is then in an unspecified state.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConvertError {
    #[error("{kind} has no version {api_version}")]
    UnknownVersion { kind: String, api_version: String },
    #[error("a {kind} must be a JSON object")]
    NotAnObject { kind: String },
    /// A rule failed. The message names the rule.
    #[error("{0}")]
    Failed(String),
}

/// Where a converted object is about to be written.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Destination<'a> {
    /// The version that the client wrote.
    pub(crate) from: &'a str,
    /// The version that the object now has.
    pub(crate) to: &'a str,
    pub(crate) release: Release,
    /// What the member holds now, in version `to`. `None` on create.
    pub(crate) current: Option<&'a Value>,
}

/// The group-versions that are one kind.
pub(crate) trait Family: Debug + Send + Sync {
    fn kind(&self) -> &str;

    fn plural(&self) -> &str;

    /// All versions, the most modern first.
    fn versions(&self) -> &[Version];

    /// Reshapes an object of `version` into the hub's shape, leaving `apiVersion` alone.
    /// Call [`Family::convert`] instead.
    fn to_hub(&self, object: &mut Object, version: &str, form: Form) -> Result<(), ConvertError>;

    /// The reverse of [`Family::to_hub`].
    fn out_of_hub(
        &self,
        object: &mut Object,
        version: &str,
        form: Form,
    ) -> Result<(), ConvertError>;

    /// Where the field at `path` of version `from` lives in version `to`.
    ///
    /// One field may become several, of which an object has some (`servicePort` is `port.number`
    /// or `port.name`); the likeliest comes first. The result is never empty: a path that the
    /// family does not move is returned as it is.
    fn map_path(&self, path: &FieldPath, from: &str, to: &str) -> Vec<FieldPath>;

    /// `None` for two versions between which every object needs its tree.
    fn shortcut(&self, _from: &str, _to: &str) -> Option<Shortcut> {
        None
    }

    /// Whether Kubernetes itself defines the kind.
    fn is_built_in(&self) -> bool {
        false
    }

    /// Applies those defaults of `version` that a server of another version would not apply alike.
    /// The member fills in the rest.
    fn apply_defaults(&self, _object: &mut Value, _version: &str) {}

    /// What a server of `version` would refuse but a member of another version would accept.
    /// `object` has its defaults; `current` is the stored object in the same version, on update.
    fn validate(
        &self,
        _object: &Value,
        _version: &str,
        _current: Option<&Value>,
    ) -> Vec<FieldError> {
        Vec::new()
    }

    /// Rewrites a correctly converted object that the destination would refuse, or would read
    /// differently, into the nearest form that it accepts. The caller retains the original.
    ///
    /// Each note is for a `Warning`. The error says that no such form exists. The paths of both
    /// are those of `destination.to`.
    fn accommodate(
        &self,
        _object: &mut Value,
        _destination: &Destination<'_>,
    ) -> Result<Vec<Note>, Vec<FieldError>> {
        Ok(Vec::new())
    }

    /// The key that version `to` has for a field selector key of version `from`.
    /// `None` if a server of `from` would refuse the key.
    fn map_field_selector(&self, key: &str, _from: &str, _to: &str) -> Option<String> {
        Some(key.to_owned())
    }

    /// Visits the references (`apiVersion`, `kind`, `name`) that a controller of the member has to
    /// resolve, such as an autoscaler's `scaleTargetRef`. Owner references are not among them.
    fn visit_references(
        &self,
        _object: &mut Value,
        _version: &str,
        _visit: &mut dyn FnMut(&mut Object),
    ) {
    }

    /// The apiVersion of the `Scale` at this version's `scale` subresource, if it has one.
    fn scale_version(&self, _version: &str) -> &str {
        "autoscaling/v1"
    }

    /// Whether a delete that states no propagation policy leaves the dependents behind.
    fn orphans_by_default(&self, _version: &str) -> bool {
        false
    }

    /// What to use instead of a kind that Kubernetes removed in all its versions.
    fn successor(&self) -> Option<&str> {
        None
    }

    /// A CRD's `openAPIV3Schema` of version `from` as version `to` would have it, if known.
    fn convert_schema(&self, _schema: &Value, _from: &str, _to: &str) -> Option<Value> {
        None
    }

    /// The version to use for a client of version `client` on a member that serves those for which
    /// `is_served` holds: the client's own, or else the one that loses least.
    fn choose(&self, client: &str, is_served: &dyn Fn(&Version) -> bool) -> Option<&Version> {
        let candidates = self.version(client).into_iter().chain(self.versions());
        candidates.into_iter().find(|version| is_served(version))
    }

    fn version(&self, api_version: &str) -> Option<&Version> {
        self.versions()
            .iter()
            .find(|version| version.api_version == api_version)
    }

    /// Converts `object` in place and sets its `apiVersion`, unless it has none, as the items of a
    /// list of built-in objects do not.
    fn convert(
        &self,
        object: &mut Value,
        from: &str,
        to: &str,
        form: Form,
    ) -> Result<(), ConvertError> {
        if let Some(unknown) = [from, to]
            .into_iter()
            .find(|name| self.version(name).is_none())
        {
            return Err(ConvertError::UnknownVersion {
                kind: self.kind().to_owned(),
                api_version: unknown.to_owned(),
            });
        }
        let Value::Object(object) = object else {
            return Err(ConvertError::NotAnObject {
                kind: self.kind().to_owned(),
            });
        };
        if from != to {
            self.to_hub(object, from, form)?;
            self.out_of_hub(object, to, form)?;
        }
        if let Some(api_version) = object.get_mut("apiVersion") {
            *api_version = to.into();
        }
        Ok(())
    }

    /// The text of the `Warning` that a real server sends for a deprecated version.
    fn deprecation_warning(&self, api_version: &str) -> Option<String> {
        let version = self.version(api_version)?;
        let (deprecated, removed) = (version.deprecated?, version.removed?);
        let kind = self.kind();
        let replacement = self
            .versions()
            .iter()
            .find(|version| version.removed.is_none());
        let advice = replacement.map(|version| format!("; use {} {kind}", version.api_version));
        Some(format!(
            "{api_version} {kind} is deprecated in v{deprecated}+, unavailable in v{removed}+{}",
            advice.unwrap_or_default()
        ))
    }
}
