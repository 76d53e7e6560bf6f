//! Conflicts over fields that the member cannot hold, and so cannot see.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::applier::Applier;
use crate::api::object::LAST_APPLIED;
use crate::api::{ApiError, object};
use crate::schema::Step;
use crate::translate::change::{self, Change, Edit};
use crate::translate::converter::Converter;
use crate::translate::request::member_request::Live;
use crate::translate::retained::anchor::Anchors;
use crate::translate::retained::recall::{Grain, recall};
use crate::translate::retained::record::{self, Field, Record};

/// Refuses a configuration that contradicts another's record, or with `force` makes `record` win.
pub(super) fn settle(
    converter: &Converter,
    applier: &Applier<'_>,
    config: &Value,
    live: &Live,
    force: bool,
    record: &mut Record,
) -> Result<(), ApiError> {
    let (stored, records) = (&live.held.stored, &live.held.records);
    let mut others = records.clone();
    let before = others.own.remove(&applier.key);
    others.own.remove(record::INHERITED);
    let view = live.shown().filter(|_| !others.own.is_empty());
    let Some((view, Ok(base))) = view.map(|view| (view, converter.show(stored.clone()))) else {
        return Ok(());
    };
    let mut anchors = Anchors::of(&base);
    let own = record
        .fields
        .iter()
        .filter_map(|own| own.locate(&mut anchors));
    let mut own: HashSet<Change> = own.collect();
    let mut conflicts = Vec::new();
    for recalled in recall(converter, stored, &base, &others, Grain::Together) {
        let (key, other) = (recalled.key, &others.own[recalled.key]);
        for ours in contradictions(&recalled.shown, &base, config) {
            let is_won = before
                .as_ref()
                .is_some_and(|before| before.rank > other.rank)
                && change::find(view, &ours.path)
                    .is_some_and(|now| ours.edit == Edit::Set(now.clone()));
            // As on a server, kubectl takes over what it applied client-side.
            let is_inherited = key == record::KEY
                && applier.manager == "kubectl"
                && object::annotation(stored, LAST_APPLIED).is_some();
            if !(force || is_won || is_inherited) {
                conflicts.push((
                    other.manager.as_deref().unwrap_or("an earlier update"),
                    format!(".{ours}"),
                ));
            }
            record.rank = record.rank.max(other.rank.saturating_add(1));
            let field = Field::new(&converter.client.api_version, &ours, &mut anchors);
            if own.insert(ours) {
                record.fields.push(field);
            }
        }
    }
    if conflicts.is_empty() {
        Ok(())
    } else {
        Err(conflict(&conflicts))
    }
}

/// What `config` wants instead of the values that `theirs` set, as changes to `base`.
fn contradictions(theirs: &[Change], base: &Value, config: &Value) -> Vec<Change> {
    let set = |path: &[Step], value: &Value| Change {
        path: path.to_vec(),
        edit: Edit::Set(value.clone()),
    };
    let theirs = theirs.iter().filter_map(|change| match &change.edit {
        Edit::Set(value) => Some((&change.path, value)),
        _ => None,
    });
    // The field itself may be among those that identify its element. Then the element is found only
    // once it has the value that the configuration has in the same position.
    let guesses = theirs
        .clone()
        .filter_map(|(path, _)| Some(set(path, change::find(config, path)?)));
    let guessed = change::applied(base.clone(), &guesses.collect::<Vec<_>>());
    let [mut base, mut guessed, mut wanted] = [base, &guessed, config].map(Anchors::of);
    let contradictions = theirs.filter_map(|(path, value)| {
        let place = base
            .follow(path, &mut wanted)
            .or_else(|| guessed.follow(path, &mut wanted))?;
        let ours = change::find(config, &place).filter(|ours| !ours.is_null() && *ours != value)?;
        Some(set(path, ours))
    });
    contradictions.collect()
}

fn conflict(conflicts: &[(&str, String)]) -> ApiError {
    let cause = |(manager, field): &(&str, String)| json!({"reason": "FieldManagerConflict", "message": format!("conflict with {manager:?}"), "field": field});
    let lines: Vec<String> = conflicts
        .iter()
        .map(|(manager, field)| format!("conflict with {manager:?}: {field}"))
        .collect();
    let plural = if lines.len() == 1 { "" } else { "s" };
    ApiError::conflict(format!(
        "Apply failed with {} conflict{plural}: {}",
        lines.len(),
        lines.join("\n")
    ))
    .with_detail("causes", conflicts.iter().map(cause).collect())
}
