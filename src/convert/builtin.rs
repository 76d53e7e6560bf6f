//! Builds a [`Family`] from a table of versions.
//!
//! Each version names its [`Dialect`]: how it differs from the hub, which is the modern shape.
//! A kind whose versions are all alike uses [`Dialect::HUB`] throughout.

use std::sync::Arc;

use serde_json::Value;

use super::{
    ConvertError, Destination, Family, FieldError, Form, Note, Object, Shortcut, Version, edit,
};
use crate::schema::{FieldPath, Release};

/// The result of [`Family::accommodate`].
pub(super) type Accommodated = Result<Vec<Note>, Vec<FieldError>>;

/// How some versions of a kind differ from its hub. See [`Family`] for what each function does.
#[derive(Debug, Clone, Copy)]
pub(super) struct Dialect {
    pub(super) defaults: fn(&mut Object),
    pub(super) validate: fn(&Object, Option<&Object>) -> Vec<FieldError>,
    /// Why the hub's form of an object would be too large to make.
    pub(super) check_size: fn(&Object) -> Result<(), String>,
    pub(super) to_hub: fn(&mut Object, Form),
    pub(super) from_hub: fn(&mut Object, Form),
    /// Called when this is the dialect of the destination.
    pub(super) accommodate: fn(&mut Object, &Destination<'_>) -> Accommodated,
    /// Pairs of a path here and in the hub. The longest match moves a path; `[]` is any item.
    pub(super) paths: &'static [(&'static str, &'static str)],
    /// All field selector keys, here and in the hub. Empty if they are the hub's.
    pub(super) selectors: &'static [(&'static str, &'static str)],
    pub(super) references: &'static [&'static str],
    /// A version that suits this one's clients better than the most modern one.
    pub(super) prefers: Option<&'static str>,
    /// Whether the `scale` subresource has a `Scale` of this same apiVersion.
    pub(super) has_own_scale: bool,
    pub(super) orphans_by_default: bool,
}

impl Dialect {
    pub(super) const HUB: Self = Self {
        defaults: |_| {},
        validate: |_, _| Vec::new(),
        check_size: |_| Ok(()),
        to_hub: |_, _| {},
        from_hub: |_, _| {},
        accommodate: |_, _| Ok(Vec::new()),
        paths: &[],
        selectors: &[],
        references: &[],
        prefers: None,
        has_own_scale: false,
        orphans_by_default: false,
    };
}

/// A version that Kubernetes has served since 1.`introduced`.
pub(super) fn since(api_version: &str, introduced: u16) -> Version {
    Version {
        introduced: Some(release(introduced)),
        ..Version::new(api_version)
    }
}

/// A version with the minor releases that introduced, deprecated and removed it.
pub(super) fn during(api_version: &str, [introduced, deprecated, removed]: [u16; 3]) -> Version {
    Version {
        deprecated: Some(release(deprecated)),
        removed: Some(release(removed)),
        ..since(api_version, introduced)
    }
}

/// Kubernetes 1.`minor`.
pub(super) const fn release(minor: u16) -> Release {
    Release::new(1, minor)
}

/// A custom kind whose versions differ only in `apiVersion`. List the most modern first.
pub(crate) fn relabelled(
    kind: &str,
    plural: &str,
    api_versions: impl IntoIterator<Item = impl Into<String>>,
) -> Arc<dyn Family> {
    let versions = api_versions.into_iter().map(Version::new);
    Arc::new(Table {
        is_built_in: false,
        ..Table::alike(kind, plural, versions)
    })
}

/// A family given by its versions and their dialects.
#[derive(Debug)]
pub(super) struct Table {
    kind: String,
    plural: String,
    versions: Vec<Version>,
    dialects: Vec<Dialect>,
    successor: Option<&'static str>,
    is_built_in: bool,
    shortcut: fn(&str, &str) -> Option<Shortcut>,
}

impl Table {
    /// List the most modern version first.
    pub(super) fn new(
        kind: &str,
        plural: &str,
        rows: impl IntoIterator<Item = (Version, Dialect)>,
    ) -> Self {
        let (versions, dialects) = rows.into_iter().unzip();
        Self {
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            versions,
            dialects,
            successor: None,
            is_built_in: true,
            shortcut: |_, _| None,
        }
    }

    /// A kind whose versions all have the same fields, defaults and meaning.
    pub(super) fn alike(
        kind: &str,
        plural: &str,
        versions: impl IntoIterator<Item = Version>,
    ) -> Self {
        let rows = versions.into_iter().map(|version| (version, Dialect::HUB));
        Self::new(kind, plural, rows).with_shortcut(|_, _| Some(Shortcut::UNCHANGED))
    }

    pub(super) fn with_shortcut(self, shortcut: fn(&str, &str) -> Option<Shortcut>) -> Self {
        Self { shortcut, ..self }
    }

    pub(super) fn succeeded_by(self, successor: &'static str) -> Self {
        Self {
            successor: Some(successor),
            ..self
        }
    }

    fn dialect(&self, api_version: &str) -> &Dialect {
        let mut rows = self.versions.iter().zip(&self.dialects);
        let row = rows.find(|(version, _)| version.api_version == api_version);
        row.map_or(&Dialect::HUB, |(_, dialect)| dialect)
    }
}

impl Family for Table {
    fn kind(&self) -> &str {
        &self.kind
    }

    fn plural(&self) -> &str {
        &self.plural
    }

    fn versions(&self) -> &[Version] {
        &self.versions
    }

    fn to_hub(&self, object: &mut Object, version: &str, form: Form) -> Result<(), ConvertError> {
        let dialect = self.dialect(version);
        (dialect.check_size)(object).map_err(ConvertError::Failed)?;
        (dialect.to_hub)(object, form);
        Ok(())
    }

    fn out_of_hub(
        &self,
        object: &mut Object,
        version: &str,
        form: Form,
    ) -> Result<(), ConvertError> {
        (self.dialect(version).from_hub)(object, form);
        Ok(())
    }

    fn map_path(&self, path: &FieldPath, from: &str, to: &str) -> Vec<FieldPath> {
        let (up, down) = (self.dialect(from).paths, self.dialect(to).paths);
        if up == down {
            return vec![path.clone()];
        }
        let mut mapped = Vec::new();
        for in_hub in move_path(path, up.iter().copied()) {
            for path in move_path(&in_hub, down.iter().map(|&(here, hub)| (hub, here))) {
                if !mapped.contains(&path) {
                    mapped.push(path);
                }
            }
        }
        mapped
    }

    fn shortcut(&self, from: &str, to: &str) -> Option<Shortcut> {
        (self.shortcut)(from, to)
    }

    fn is_built_in(&self) -> bool {
        self.is_built_in
    }

    fn apply_defaults(&self, object: &mut Value, version: &str) {
        if let Value::Object(object) = object {
            (self.dialect(version).defaults)(object);
        }
    }

    fn validate(&self, object: &Value, version: &str, current: Option<&Value>) -> Vec<FieldError> {
        let validate = self.dialect(version).validate;
        let current = current.and_then(Value::as_object);
        object
            .as_object()
            .map(|object| validate(object, current))
            .unwrap_or_default()
    }

    fn accommodate(&self, object: &mut Value, destination: &Destination<'_>) -> Accommodated {
        match object {
            // The member is the authority on its own version.
            Value::Object(object) if destination.from != destination.to => {
                (self.dialect(destination.to).accommodate)(object, destination)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn map_field_selector(&self, key: &str, from: &str, to: &str) -> Option<String> {
        let (up, down) = (self.dialect(from).selectors, self.dialect(to).selectors);
        if up == down || matches!(key, "metadata.name" | "metadata.namespace") {
            return Some(key.to_owned());
        }
        let in_hub = match up {
            [] => key,
            _ => up.iter().find(|(here, _)| *here == key)?.1,
        };
        match down {
            [] => Some(in_hub.to_owned()),
            _ => down
                .iter()
                .find(|(_, hub)| *hub == in_hub)
                .map(|(there, _)| (*there).to_owned()),
        }
    }

    fn visit_references(
        &self,
        object: &mut Value,
        version: &str,
        visit: &mut dyn FnMut(&mut Object),
    ) {
        if let Value::Object(object) = object {
            for path in self.dialect(version).references {
                edit::each(object, path, visit);
            }
        }
    }

    fn scale_version(&self, version: &str) -> &str {
        let own = self
            .version(version)
            .filter(|_| self.dialect(version).has_own_scale);
        own.map_or("autoscaling/v1", |version| &version.api_version)
    }

    fn orphans_by_default(&self, version: &str) -> bool {
        self.dialect(version).orphans_by_default
    }

    fn successor(&self) -> Option<&str> {
        self.successor
    }

    fn choose(&self, client: &str, is_served: &dyn Fn(&Version) -> bool) -> Option<&Version> {
        let favourites = [Some(client), self.dialect(client).prefers]
            .into_iter()
            .flatten();
        let favourites = favourites.filter_map(|name| self.version(name));
        favourites
            .chain(&self.versions)
            .find(|version| is_served(version))
    }
}

/// Applies those of the `moves` that match the longest prefix of `path`.
fn move_path<'a>(
    path: &FieldPath,
    moves: impl Iterator<Item = (&'a str, &'a str)>,
) -> Vec<FieldPath> {
    let matches: Vec<_> = moves
        .filter_map(|(from, to)| {
            let from = FieldPath::parse(from);
            Some((from.0.len(), path.moved(&from, &FieldPath::parse(to))?))
        })
        .collect();
    let Some(longest) = matches.iter().map(|(length, _)| *length).max() else {
        return vec![path.clone()];
    };
    let longest = matches.into_iter().filter(|(length, _)| *length == longest);
    longest.map(|(_, path)| path).collect()
}
