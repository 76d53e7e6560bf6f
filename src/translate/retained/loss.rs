//! Tells the client what a member will not act on: as a `Warning`, or as a refusal.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::{ApiError, Cause, object};
use crate::convert::Note;
use crate::schema::{FieldPath, Step};
use crate::translate::change::{self, Change, Edit};
use crate::translate::converter::{Converter, Stored};
use crate::translate::settings::OnLoss;

/// How many fields the warnings name, so that the headers stay short however much is lost.
const MAX_NAMED: usize = 12;

#[derive(Debug, Default)]
pub(crate) struct Loss {
    /// Fields that have no effect on the member, as the client names them.
    dropped: Vec<String>,
    /// Fields for which the member gets something near, and what.
    substituted: Vec<(String, String)>,
    /// Fields that take effect in an older spelling, and which. They are no reason to refuse.
    respelled: Vec<(String, String)>,
    /// False if the object has all of it retained already, so that refusing would prevent nothing.
    pub(crate) is_new: bool,
}

impl Loss {
    /// `missing` is what `view`, the round trip, lacks of what the client wrote.
    pub(crate) fn new(
        converter: &Converter,
        stored: &Stored,
        view: &Value,
        missing: &[Change],
    ) -> Self {
        let for_client = |notes: &[Note]| -> Vec<(String, String)> {
            let named = |note: &Note| {
                (
                    converter.client_path(&note.path, None),
                    note.message.clone(),
                )
            };
            notes.iter().map(named).collect()
        };
        let (mut substituted, respelled) =
            (for_client(&stored.notes), for_client(&stored.respelled));
        if converter.is_custom() {
            let reshaped = reshaped(converter, view, missing).into_iter();
            substituted
                .extend(reshaped.map(|path| (path, "is stored in another form there".to_owned())));
        }
        let noted: BTreeSet<&str> = (substituted.iter().chain(&respelled))
            .map(|(path, _)| path.as_str())
            .collect();
        let is_explained = |change: &&Change| {
            let path = change.to_string();
            let mut parents = path.match_indices(['.', '[']).map(|(end, _)| &path[..end]);
            let next = noted.range::<&str, _>(path.as_str()..).next();
            next.is_some_and(|next| next.starts_with(&path)) || parents.any(|it| noted.contains(it))
        };
        // An older spelling may be part of a sibling's value, as a time zone is of a schedule.
        let parent = |path: &str| path.rsplit_once('.').map(|(parent, _)| parent.to_owned());
        let places: BTreeSet<_> = respelled.iter().map(|(path, _)| parent(path)).collect();
        let is_rewritten = |change: &Change| {
            change::find(view, &change.path).is_some()
                && places.contains(&parent(&change.to_string()))
        };
        let dropped = change::units(missing.iter().collect(), |change| change)
            .into_iter()
            .filter(|unit| !unit.iter().any(is_explained))
            .flatten()
            .filter(|change| {
                change.edit != Edit::Remove && !is_reference(change) && !is_rewritten(change)
            });
        let dropped = dropped.map(ToString::to_string).collect();
        Self {
            dropped,
            substituted,
            respelled,
            is_new: true,
        }
    }

    /// The warnings for the reply. `retained` says whether the fields come back on reading.
    pub(crate) fn judge(
        &self,
        on_loss: OnLoss,
        converter: &Converter,
        member: &str,
        name: &str,
        retained: bool,
    ) -> Result<Vec<String>, ApiError> {
        let member = format!("member {member:?} (Kubernetes {})", converter.release);
        if on_loss == OnLoss::Refuse && self.is_new {
            let causes = self.causes(&member);
            if !causes.is_empty() {
                let (group, _) = object::split_api_version(&converter.client.api_version);
                return Err(ApiError::invalid(group, &converter.kind, name, &causes));
            }
        }
        let substituted = self
            .substituted
            .iter()
            .chain(&self.respelled)
            .take(MAX_NAMED);
        let mut warnings: Vec<String> = substituted
            .map(|(path, message)| format!("{member}: {path}: {message}"))
            .collect();
        let mut named: Vec<String> = self.dropped.iter().take(MAX_NAMED).cloned().collect();
        if self.dropped.len() > MAX_NAMED {
            named.push(format!("and {} more", self.dropped.len() - MAX_NAMED));
        }
        if !named.is_empty() {
            let fate = if retained {
                "retained, but without effect there"
            } else {
                "without effect there"
            };
            warnings.push(format!("{member} cannot hold {}: {fate}", named.join(", ")));
        }
        Ok(warnings)
    }

    fn causes(&self, member: &str) -> Vec<Cause> {
        let substituted = self.substituted.iter().map(|(path, _)| path);
        let cause = |path: &String| Cause {
            reason: "FieldValueForbidden".to_owned(),
            message: format!(
                "Forbidden: {member} cannot hold this field, and onLoss is refuse; \
                 leave the field out, or set onLoss to retain"
            ),
            field: path.clone(),
        };
        self.dropped.iter().chain(substituted).map(cause).collect()
    }
}

/// The fields that do not come back as written and yet have an effect, as when a rule merges one
/// into another. Built-in families say so in their notes.
fn reshaped(converter: &Converter, view: &Value, missing: &[Change]) -> Vec<String> {
    let mut set = missing
        .iter()
        .filter(|change| matches!(change.edit, Edit::Set(_)) && !is_reference(change))
        .peekable();
    if set.peek().is_none() {
        return Vec::new();
    }
    let wanted = change::applied(view.clone(), missing);
    let effect = |object: Value| {
        converter
            .store(object, None)
            .ok()
            .map(|stored| stored.object)
    };
    let whole = effect(wanted.clone());
    let has_effect = |change: &&Change| {
        effect(change::without(
            wanted.clone(),
            [&FieldPath(change.path.clone())],
        )) != whole
    };
    set.take(MAX_NAMED)
        .filter(has_effect)
        .map(ToString::to_string)
        .collect()
}

/// A reference in another version of the same kind points at the same object.
fn is_reference(change: &Change) -> bool {
    matches!(change.path.last(), Some(Step::Key(key)) if key == "apiVersion")
}
