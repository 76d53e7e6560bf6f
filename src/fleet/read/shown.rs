//! From the copies that share a name to the objects that a client sees, in the form it asked for.

use std::sync::Arc;

use serde_json::{Value, json};

use super::item::Item;
use super::table::Row;
use crate::api::media::{self, Accept};
use crate::api::{ApiError, Request, object};
use crate::fleet::object::local::qualify;
use crate::fleet::object::view::{UnavailableMembers, awaits_deletion};

/// How objects are named, which a selector on `metadata.name` changes: a reply uses the name that
/// was asked, so that a get and a watch of one name agree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Naming {
    Listed,
    /// A local object that has its name to itself keeps the bare name.
    Bare,
    /// One member's copy is shown by itself under this name.
    Copy(String),
}

/// Groups and names copies. Pure.
#[derive(Clone, Debug)]
pub(super) struct Namer {
    pub(super) naming: Naming,
    pub(super) members: Vec<String>,
}

/// One object as the client sees it, not yet rendered.
#[derive(Clone, Debug)]
pub(super) struct Shown {
    /// Namespace and shown name. It starts with the copies' own key, unless a copy was asked for.
    pub(super) key: String,
    /// In member order, and never empty.
    pub(super) parts: Vec<Arc<Item>>,
    pub(super) alone: bool,
}

impl Shown {
    /// The bytes of all its copies.
    pub(super) fn size(&self) -> usize {
        self.parts.iter().map(|part| part.object.len()).sum()
    }
}

impl Namer {
    /// `copies` share one key and are in member order. What a watch still holds of a member that
    /// is down counts only where there is no other copy, as a get could not read it either.
    pub(super) fn group(
        &self,
        copies: &[Arc<Item>],
        unavailable: &UnavailableMembers,
    ) -> Vec<Shown> {
        let UnavailableMembers { down, pending, .. } = unavailable;
        let alone = |copy: &Arc<Item>, key: String| Shown {
            key,
            parts: vec![copy.clone()],
            alone: true,
        };
        match (&self.naming, copies) {
            (Naming::Copy(name), [copy]) => {
                let namespace = copy.key.strip_suffix(copy.name()).unwrap_or_default();
                return vec![alone(copy, format!("{namespace}{name}"))];
            }
            (Naming::Bare, [copy]) if copy.local => return vec![alone(copy, copy.key.clone())],
            _ => {}
        }
        let mut parts: Vec<_> = copies.iter().filter(|copy| !copy.local).cloned().collect();
        parts.retain(|part| !awaits_deletion(pending, &part.key, part.member));
        if parts.iter().any(|part| !down.contains(&part.member)) {
            parts.retain(|part| !down.contains(&part.member));
        }
        let key = parts.first().map(|home| home.key.clone());
        let fleet = key.map(|key| Shown {
            key,
            parts,
            alone: false,
        });
        let locals = copies.iter().filter(|copy| copy.local);
        let locals = locals.map(|copy| alone(copy, qualify(&copy.key, &self.members[copy.member])));
        fleet.into_iter().chain(locals).collect()
    }
}

/// What a Table's rows carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Include {
    None,
    Metadata,
    Object,
}

impl Include {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Metadata => "Metadata",
            Self::Object => "Object",
        }
    }
}

/// Objects, their metadata, or a Table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub(super) accept: Accept,
    pub(super) include: Include,
}

impl Form {
    pub(super) fn of(request: &Request) -> Result<Self, ApiError> {
        let accept = request.accept();
        let asked = request.query.get("includeObject");
        let include = match asked.filter(|_| accept.view == media::View::Table) {
            None | Some("Metadata") => Include::Metadata,
            Some("None") => Include::None,
            Some("Object") => Include::Object,
            Some(_) => {
                let message = "includeObject must be Metadata, Object, None or empty";
                return Err(ApiError::bad_request(message));
            }
        };
        Ok(Self { accept, include })
    }

    pub(super) fn is_table(self) -> bool {
        self.accept.view == media::View::Table
    }

    pub(super) fn metadata(self, mut object: Value) -> Value {
        let mut partial =
            json!({"kind": "PartialObjectMetadata", "apiVersion": self.accept.meta_version});
        partial["metadata"] = object::take(&mut object, &["metadata"]).unwrap_or_default();
        partial
    }

    pub(super) fn row(self, cells: Vec<Value>, from: &Row, object: Value) -> Value {
        let mut row = json!({});
        row["cells"] = cells.into();
        if !from.conditions.is_null() {
            row["conditions"] = from.conditions.clone();
        }
        row["object"] = match self.include {
            Include::None => Value::Null,
            Include::Metadata => self.metadata(object),
            Include::Object => object,
        };
        row
    }

    pub(super) fn table(self, version: &str, definitions: Value, rows: Vec<Value>) -> Value {
        let mut table = json!({
            "kind": "Table",
            "apiVersion": self.accept.meta_version,
            "metadata": {"resourceVersion": version},
        });
        table["columnDefinitions"] = definitions;
        table["rows"] = rows.into();
        table
    }
}
