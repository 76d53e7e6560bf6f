//! Turns one object of a member's reply into what the client reads. Pure.
//!
//! An object that cannot be converted is an error that names it, as with a failing conversion
//! webhook. Its metadata can always be shown, so it can be found, released and deleted.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use memchr::memmem::Finder;
use serde_json::{Value, json};

use super::errors;
use crate::api::{ApiError, compute, object};
use crate::translate::converter::NAME_LABEL;
use crate::translate::managed_fields::{self, View, text};
use crate::translate::retained::dormant;
use crate::translate::retained::record::{self, MARKER};
use crate::translate::route::{Routing, link_prefixes};

static OWNERS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("ownerReferences"));
static OWNED_NAME_LABEL: LazyLock<Finder<'static>> =
    LazyLock::new(|| Finder::new(&format!("f:{NAME_LABEL}")).into_owned());

/// What to do with an object that cannot be converted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfBad {
    Fail,
    /// Show only its metadata. The object is written or deleted already, and an error would deny that.
    ShowMetadata,
}

/// What the elements of a list are. Those of a built-in kind do not say so themselves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Items {
    Objects,
    Metadata,
    Rows,
}

/// Presents the objects of one reply.
pub(crate) struct Presenter {
    pub(crate) routing: Arc<Routing>,
    pub(crate) if_bad: IfBad,
    pub(crate) reports_dormant: bool,
}

impl Presenter {
    /// Whether these bytes of a reply may differ for the client.
    pub(crate) fn concerns(&self, bytes: &[u8]) -> bool {
        let has_backing_groups = || {
            self.routing
                .converter
                .offer
                .iter()
                .any(|offer| offer.has_backing_groups())
        };
        !self.routing.is_native()
            || self.has_bookkeeping(bytes)
            || has_backing_groups() && OWNERS.find(bytes).is_some()
    }

    /// A whole reply of one object, or the object of a watch event.
    pub(crate) fn present(&self, mut reply: Value, if_bad: IfBad) -> Result<Value, ApiError> {
        match items_of(&reply) {
            _ if reply["kind"] == "Status" && reply["apiVersion"] == "v1" => {
                errors::rename_details(
                    &self.routing,
                    reply.get_mut("details").and_then(Value::as_object_mut),
                );
                Ok(reply)
            }
            Items::Rows => {
                let rows = reply.get_mut("rows").and_then(Value::as_array_mut);
                for row in rows.into_iter().flatten() {
                    self.present_row(row, if_bad)?;
                }
                self.relink(&mut reply);
                Ok(reply)
            }
            Items::Metadata => Ok(self.present_metadata(reply)),
            Items::Objects => self.present_object(reply, if_bad),
        }
    }

    /// Presents the bytes of a whole reply of one object.
    pub(crate) fn present_reply(&self, reply: Bytes) -> Result<Bytes, ApiError> {
        if !self.concerns(&reply) {
            return Ok(reply);
        }
        let rewritten = || self.rewrite(&reply, |reply| self.present(reply, self.if_bad));
        self.edited(&reply, false).map_or_else(rewritten, Ok)
    }

    /// Adds one element of a list to `out`.
    pub(crate) fn present_item(
        &self,
        item: &[u8],
        items: Items,
        out: &mut Vec<u8>,
    ) -> Result<(), ApiError> {
        let edit = self
            .routing
            .text_edit
            .as_ref()
            .filter(|_| items == Items::Objects);
        if !self.concerns(item) {
            out.extend_from_slice(item);
        } else if edit.is_none_or(|edit| edit.apply(item, false, out).is_err()) {
            out.extend_from_slice(&self.rewrite(item, |mut item| match items {
                Items::Objects => self.present_object(item, self.if_bad),
                Items::Metadata => Ok(self.present_metadata(item)),
                Items::Rows => self.present_row(&mut item, self.if_bad).map(|()| item),
            })?);
        }
        Ok(())
    }

    fn rewrite(
        &self,
        json: &[u8],
        change: impl FnOnce(Value) -> Result<Value, ApiError>,
    ) -> Result<Bytes, ApiError> {
        let relabel = self
            .routing
            .relabel
            .as_ref()
            .filter(|_| !self.has_bookkeeping(json));
        compute::run(record::weight(json), || {
            text::rewrite(json, relabel, change)
        })
    }

    /// Whether these bytes may have something that kubemeld wrote and the client did not.
    fn has_bookkeeping(&self, bytes: &[u8]) -> bool {
        MARKER.find(bytes).is_some()
            || self.routing.converter.lacks_name_label() && OWNED_NAME_LABEL.find(bytes).is_some()
    }

    fn edited(&self, json: &[u8], is_event: bool) -> Option<Bytes> {
        let mut out = Vec::new();
        self.routing
            .text_edit
            .as_ref()?
            .apply(json, is_event, &mut out)
            .ok()?;
        Some(out.into())
    }

    /// Presents one line of a watch, without its newline.
    pub(crate) fn present_event(&self, line: Bytes) -> Result<Bytes, ApiError> {
        if !self.concerns(&line) {
            return Ok(line);
        }
        if let Some(edited) = self.edited(&line, true) {
            return Ok(edited);
        }
        self.rewrite(&line, |mut event| {
            let (is_bookmark, is_deleted) =
                (event["type"] == "BOOKMARK", event["type"] == "DELETED");
            if let Some(object) = event.get_mut("object") {
                match is_bookmark {
                    true => self.relabel(object),
                    false if is_deleted => {
                        *object = self.present(object.take(), IfBad::ShowMetadata)?
                    }
                    false => *object = self.present(object.take(), IfBad::Fail)?,
                }
            }
            Ok(event)
        })
    }

    /// Presents a list's own fields or a bookmark, which have nothing to convert.
    pub(crate) fn relabel(&self, object: &mut Value) {
        if object["apiVersion"] == self.routing.converter.member.api_version.as_str() {
            object::set(
                object,
                &["apiVersion"],
                self.routing.converter.client.api_version.as_str(),
            );
        }
        self.relink(object);
    }

    fn present_row(&self, row: &mut Value, if_bad: IfBad) -> Result<(), ApiError> {
        if let Some(object) = row.get_mut("object").filter(|object| object.is_object()) {
            *object = self.present(object.take(), if_bad)?;
        }
        Ok(())
    }

    fn present_metadata(&self, mut object: Value) -> Value {
        record::Records::take(&mut object, &self.routing.converter.kind);
        self.routing.converter.show_references(&mut object);
        managed_fields::show_in_metadata(&self.routing.converter, &mut object);
        self.relink(&mut object);
        object
    }

    fn present_object(&self, mut stored: Value, if_bad: IfBad) -> Result<Value, ApiError> {
        self.relink(&mut stored);
        let name = object::name(&stored).to_owned();
        let namespace = object::meta(&stored, "namespace").map(str::to_owned);
        let metadata = (if_bad == IfBad::ShowMetadata).then(|| stored["metadata"].clone());
        match (View::of(&self.routing.converter, stored), metadata) {
            (Ok(mut view), _) => {
                if let Some(restored) = view.restored.filter(|_| self.reports_dormant) {
                    dormant::report(&mut view.object, &restored.dormant);
                }
                Ok(view.object)
            }
            (Err(_), Some(metadata)) => Ok(self.present_metadata(json!({
                "apiVersion": self.routing.converter.client.api_version,
                "kind": self.routing.converter.kind,
                "metadata": metadata,
            }))),
            (Err(error), None) => Err(errors::unreadable(
                &self.routing,
                namespace.as_deref(),
                &name,
                &error,
            )),
        }
    }

    /// Members before 1.20 give each object its path, and old clients read their version from it.
    fn relink(&self, object: &mut Value) {
        let Some(Value::String(link)) = object::get_mut(object, &["metadata", "selfLink"]) else {
            return;
        };
        let [stored, seen] = link_prefixes(&self.routing.offered);
        if let Some(rest) = link.strip_prefix(&stored) {
            *link = seen + rest;
        }
    }
}

/// From the fields of a list, or of one object, which form the reply has.
pub(crate) fn items_of(fields: &Value) -> Items {
    let api_version = fields["apiVersion"].as_str().unwrap_or_default();
    match api_version.starts_with("meta.k8s.io/") {
        true if fields["kind"] == "Table" => Items::Rows,
        true => Items::Metadata,
        false => Items::Objects,
    }
}
