//! One set of columns for members whose releases print different ones, plus `CLUSTERS`, and for
//! `-o wide` each member's `READINESS`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::progress::Progress;
use crate::api::object;
use crate::fleet::binding::mark::MISSING;
use crate::fleet::binding::overrides::Field;
use crate::fleet::binding::split::Counts;
use crate::fleet::object::copies::ObjectCopy;
use crate::fleet::object::local::qualify;
use crate::fleet::object::merge::Merged;
use crate::fleet::object::references::subject_field;
use crate::fleet::object::view::View;

const UNKNOWN: &str = "<unknown>";

/// A member's `columnDefinitions`.
pub(super) type Columns = Arc<[Value]>;

/// A copy's line in its member's Table.
#[derive(Debug)]
pub(super) struct Row {
    pub(super) columns: Columns,
    pub(super) cells: Vec<Value>,
    pub(super) conditions: Value,
    pub(super) read_at: Instant,
}

impl Row {
    pub(super) fn blank() -> Self {
        Self::new(Columns::default(), &Value::Null, &Value::Null)
    }

    pub(super) fn new(columns: Columns, cells: &Value, conditions: &Value) -> Self {
        Self {
            columns,
            cells: cells.as_array().cloned().unwrap_or_default(),
            conditions: conditions.clone(),
            read_at: Instant::now(),
        }
    }
}

/// The columns of a Table, or `None` if it has none, as in every event of a watch but the first.
pub(super) fn columns_of(definitions: &Value) -> Option<Columns> {
    let columns = definitions.as_array().filter(|list| !list.is_empty())?;
    Some(columns.as_slice().into())
}

/// What merging has found out about an object, of which one member's row knows nothing.
#[derive(Default)]
pub(super) struct Summary {
    /// The index of the copy whose row is shown.
    pub(super) lead: usize,
    /// What [`Layout::readiness`] has made.
    pub(super) readiness: Option<String>,
    pub(super) displaced: Vec<Field>,
    pub(super) counts: Option<Counts>,
}

impl Summary {
    pub(super) fn of(merged: Merged, readiness: Option<String>) -> (Value, Self) {
        let Merged {
            object,
            lead,
            displaced,
            counts,
            ..
        } = merged;
        (
            object,
            Self {
                lead,
                readiness,
                displaced,
                counts,
            },
        )
    }

    /// A cell that lists values, such as images, with the client's in place of an override's.
    fn restored(&self, cell: &Value) -> Option<Value> {
        let restore = |value| {
            let field = self
                .displaced
                .iter()
                .find(|it| it.now.as_ref().is_some_and(|now| now == value));
            field
                .and_then(|it| it.was.as_ref()?.as_str())
                .unwrap_or(value)
        };
        let text = cell.as_str().filter(|_| !self.displaced.is_empty())?;
        Some(
            text.split(',')
                .map(restore)
                .collect::<Vec<_>>()
                .join(",")
                .into(),
        )
    }
}

/// The columns of a merged Table.
#[derive(Debug)]
pub(super) struct Layout {
    /// The members' own columns.
    columns: Vec<Value>,
    has_readiness: bool,
}

impl Layout {
    /// The columns of the member that has most, then any that only others have.
    pub(super) fn of<'a>(members: impl IntoIterator<Item = &'a Columns>) -> Self {
        let mut members: Vec<&Columns> = members.into_iter().collect();
        members.sort_by_key(|columns| std::cmp::Reverse(columns.len()));
        let mut union: Vec<Value> = members.first().map(|it| it.to_vec()).unwrap_or_default();
        for column in members.iter().flat_map(|columns| columns.iter()) {
            if position(&union, title(column)).is_none() {
                union.push(column.clone());
            }
        }
        if union.is_empty() {
            union.push(definition("Name", "name", "The name of the object."));
        }
        Self {
            columns: union,
            has_readiness: false,
        }
    }

    /// With the column `READINESS`, if the view's objects have any to show.
    pub(super) fn with_readiness(mut self, view: &View) -> Self {
        self.has_readiness = Progress::is_reported_by(view);
        self
    }

    /// Such as `east 2/2, west 0/2`. It must be asked before the copies are merged.
    pub(super) fn readiness(&self, view: &View, copies: &[ObjectCopy]) -> Option<String> {
        self.has_readiness.then(|| {
            let each = Progress::of_each(view, copies.iter().map(|copy| &copy.object));
            let brief = |(copy, progress): (&ObjectCopy, Progress)| {
                [view.scope.member_name(copy.member), &progress.brief()].join(" ")
            };
            let briefs: Vec<String> = copies.iter().zip(each).map(brief).collect();
            briefs.join(", ")
        })
    }

    /// Turns one member's cells into those of the whole object.
    pub(super) fn summarize(
        &self,
        view: &View,
        cells: &mut Vec<Value>,
        shown: &Value,
        summary: &Summary,
    ) {
        for (column, cell) in self
            .columns
            .iter()
            .zip(cells.iter_mut())
            .filter(|it| it.0["format"] != "name")
        {
            let total = summary
                .counts
                .as_ref()
                .and_then(|it| it.cell(title(column), cell, shown));
            if let Some(value) = total.or_else(|| summary.restored(cell)) {
                *cell = value;
            }
        }
        if let Some(readiness) = summary.readiness.clone() {
            Self::add_readiness(view, cells, shown, readiness);
        }
    }

    /// Adds the cell that [`Self::readiness`] has made, and in it the members that show no copy.
    fn add_readiness(view: &View, cells: &mut Vec<Value>, shown: &Value, mut text: String) {
        let missing = object::annotation(shown, MISSING).unwrap_or_default();
        for name in missing.split_terminator(',') {
            let mut members = view.scope.members.iter();
            let is_down =
                members.any(|it| it.name() == name && !it.translator.member().health().is_up());
            text.extend([", ", name, if is_down { " down" } else { " missing" }]);
        }
        cells.insert(cells.len().saturating_sub(1), text.into());
    }

    pub(super) fn definitions(&self) -> Value {
        let clusters = definition("Clusters", "", "The members that hold a copy.");
        let readiness = wide_definition("Readiness", "How ready each member's copy is.");
        let added = self.has_readiness.then_some(readiness).into_iter();
        let own = self.columns.iter().cloned();
        own.chain(added).chain([clusters]).collect()
    }

    /// The cells of `row`, which is the member `lead`'s, in this layout,
    /// naming things as the `shown` object does.
    pub(super) fn cells(
        &self,
        view: &View,
        row: &Row,
        shown: &Value,
        members: &[usize],
        lead: usize,
    ) -> Vec<Value> {
        let names: Vec<&str> = members
            .iter()
            .map(|it| view.scope.member_name(*it))
            .collect();
        let mut cells = self.rearrange(row);
        for (column, cell) in self.columns.iter().zip(&mut cells) {
            if let Some(renamed) = renamed(view, column, cell, shown, view.scope.member_name(lead))
            {
                *cell = renamed.into();
            }
        }
        cells.push(names.join(",").into());
        cells
    }

    fn rearrange(&self, row: &Row) -> Vec<Value> {
        let cell = |(index, column): (usize, &Value)| {
            let in_place = row.columns.get(index).map(title) == Some(title(column));
            let index = if in_place {
                Some(index)
            } else {
                position(&row.columns, title(column))
            };
            let cell = index.and_then(|index| row.cells.get(index));
            cell.cloned().unwrap_or_else(|| UNKNOWN.into())
        };
        self.columns.iter().enumerate().map(cell).collect()
    }

    /// Takes the cells that `from` has no column for from another copy's row, where they describe
    /// the object. Another copy's status would be a wrong answer.
    pub(super) fn fill_in(&self, cells: &mut [Value], from: &Row, other: &Row) {
        for (column, cell) in self.columns.iter().zip(cells) {
            if *cell == UNKNOWN
                && title(column) != "Status"
                && position(&from.columns, title(column)).is_none()
                && let Some(known) =
                    position(&other.columns, title(column)).and_then(|it| other.cells.get(it))
            {
                *cell = known.clone();
            }
        }
    }

    /// Takes the age from the freshest row. A watch holds a row for as long as that copy does not
    /// change, so its age would stand still.
    pub(super) fn refresh_age(&self, cells: &mut [Value], from: &Row, freshest: &Row) {
        if freshest.read_at.duration_since(from.read_at) > Duration::from_secs(1)
            && let Some(age) =
                position(&freshest.columns, "Age").and_then(|it| freshest.cells.get(it))
            && let Some(cell) = position(&self.columns, "Age").and_then(|it| cells.get_mut(it))
        {
            *cell = age.clone();
        }
    }
}

/// The text of a cell that names a local object.
fn renamed(
    view: &View,
    column: &Value,
    cell: &Value,
    shown: &Value,
    member: &str,
) -> Option<String> {
    let text = cell.as_str()?;
    match title(column) {
        _ if column["format"] == "name" => {
            let name = object::name(shown);
            // Some kinds decorate it, as in `standard (default)`.
            (!text.starts_with(name)).then(|| name.to_owned())
        }
        "Node" | "Nominated Node" | "PV" if view.is_local_kind() => {
            (!matches!(text, "" | "<none>" | UNKNOWN)).then(|| qualify(text, member))
        }
        "Object" => {
            let subject = &shown[subject_field(view.group(), view.kind())?];
            Some(format!(
                "{}/{}",
                text.split_once('/')?.0,
                subject["name"].as_str()?
            ))
        }
        _ => None,
    }
}

fn title(column: &Value) -> &str {
    column["name"].as_str().unwrap_or_default()
}

fn position(columns: &[Value], name: &str) -> Option<usize> {
    columns
        .iter()
        .position(|column| title(column).eq_ignore_ascii_case(name))
}

/// A column that only `-o wide` shows.
pub(super) fn wide_definition(name: &str, description: &str) -> Value {
    let mut column = definition(name, "", description);
    column["priority"] = 1.into();
    column
}

pub(super) fn definition(name: &str, format: &str, description: &str) -> Value {
    json!({"name": name, "type": "string", "format": format, "description": description, "priority": 0})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns(titles: &[&str]) -> Columns {
        titles
            .iter()
            .map(|title| definition(title, "", ""))
            .collect()
    }

    #[test]
    fn cells_go_under_their_own_titles() {
        let old = columns(&["Name", "Hosts", "Legacy"]);
        let new = columns(&["Name", "Class", "HOSTS", "Age"]);
        let layout = Layout::of([&old, &new]);
        let titles: Vec<&str> = layout.columns.iter().map(title).collect();
        assert_eq!(titles, ["Name", "Class", "HOSTS", "Age", "Legacy"]);

        let row = Row::new(old, &json!(["web", "a.example", 7]), &Value::Null);
        let want = json!(["web", "<unknown>", "a.example", "<unknown>", 7]);
        assert_eq!(json!(layout.rearrange(&row)), want);
    }
}
