//! Turns a shown object into the JSON of a list's item or a Table's row.

use serde_json::Value;

use super::managed_fields;
use super::raw_fields::{self, RawFields};
use super::rename::Renamer;
use super::selection::Selection;
use super::shown::{Form, Include, Shown};
use super::snapshot::FirstPages;
use super::table::{Layout, Row};
use crate::api::{ApiError, compute, media, object};
use crate::fleet::object::copies::ObjectCopy;
use crate::fleet::object::merge::{IDENTITY_FIELDS, STATUS_FIELDS, WEIGHED_FIELDS};
use crate::fleet::object::references::{self, Path};
use crate::fleet::object::view::{UnavailableMembers, View};

/// What changes in a copy that is shown alone, beside its references.
const RENAMED_FIELDS: [Path; 4] = [
    &["kind"],
    &["metadata", "name"],
    &["metadata", "resourceVersion"],
    &["metadata", "ownerReferences"],
];

/// Renders the objects of one list or watch.
pub(super) struct Renderer {
    pub(super) view: View,
    pub(super) form: Form,
    pub(super) layout: Layout,
    renamer: Option<Renamer>,
    /// The fields to parse of a copy that is shown alone, of a home copy, and of any other.
    alone: Vec<Path<'static>>,
    home: Vec<Path<'static>>,
    other: Vec<Path<'static>>,
}

pub(super) struct Rendered {
    pub(super) json: Vec<u8>,
    pub(super) version: String,
}

impl Renderer {
    pub(super) fn new(selection: &Selection, first: &FirstPages) -> Self {
        let view = selection.view.clone();
        let (form, references) = (
            selection.plan.form,
            references::paths(view.group(), view.kind()),
        );
        let alone = if form.is_table() {
            &IDENTITY_FIELDS[..]
        } else {
            &RENAMED_FIELDS
        };
        Self {
            form,
            layout: Layout::of(first.pages.iter().map(|(_, page)| &page.columns)),
            renamer: Renamer::of(view.group(), view.kind(), &view.origin.target.api_version())
                .filter(|_| form.accept.view == media::View::Object),
            home: [&IDENTITY_FIELDS[..], &references, &STATUS_FIELDS].concat(),
            other: [&WEIGHED_FIELDS[..], &STATUS_FIELDS].concat(),
            alone: [alone, &references].concat(),
            view,
        }
    }

    pub(super) fn render(
        &self,
        shown: &Shown,
        unavailable: &UnavailableMembers,
    ) -> Result<Rendered, ApiError> {
        let mut json = Vec::new();
        let version = self.render_into(shown, unavailable, &mut json)?;
        Ok(Rendered { json, version })
    }

    /// Adds the object to `out`, and gives its version.
    pub(super) fn render_into(
        &self,
        shown: &Shown,
        unavailable: &UnavailableMembers,
        out: &mut Vec<u8>,
    ) -> Result<String, ApiError> {
        if let Some(version) = self.renamed(shown, out) {
            return Ok(version);
        }
        // Most of each copy is only scanned, which is many times quicker than parsing it.
        let (mut object, rest, lead) =
            compute::run(shown.size() / 8, || self.object(shown, unavailable))?;
        let version = object::meta(&object, "resourceVersion")
            .unwrap_or_default()
            .to_owned();
        // Built-in kinds leave their type out of list items, but an event must have it.
        if object.get("kind").is_none() {
            object::set(&mut object, &["kind"], self.view.kind());
            object::set(
                &mut object,
                &["apiVersion"],
                self.view.origin.target.api_version(),
            );
        }
        match (self.form.accept.view, self.form.include) {
            (media::View::Object, _) => rest.join(&object, out),
            (media::View::Metadata, _) => {
                rest.only("metadata").join(&self.form.metadata(object), out)
            }
            (media::View::Table, include) => {
                let rest = if include == Include::Object {
                    rest
                } else {
                    rest.only("metadata")
                };
                rest.under("object")
                    .join(&self.row(shown, lead, object), out)
            }
        }
        Ok(version)
    }

    /// Renders a copy that is shown as `name@member` by editing its text, if it can.
    fn renamed(&self, shown: &Shown, out: &mut Vec<u8>) -> Option<String> {
        let (renamer, item) = (self.renamer.as_ref()?, shown.parts.first()?);
        let member = self.view.scope.member_name(item.member);
        let suffix = shown.key.strip_prefix(&item.key)?.strip_prefix('@');
        (shown.alone && suffix == Some(member)).then(|| renamer.apply(item, member, out).ok())?
    }

    /// The object's parsed fields, its others, and the index of the part whose status it shows.
    fn object<'a>(
        &self,
        shown: &'a Shown,
        unavailable: &UnavailableMembers,
    ) -> Result<(Value, RawFields<'a>, usize), ApiError> {
        let (mut copies, mut home_rest) = (Vec::with_capacity(shown.parts.len()), None);
        for part in &shown.parts {
            let paths = match (shown.alone, copies.is_empty()) {
                (true, _) => &self.alone,
                (_, true) => &self.home,
                _ => &self.other,
            };
            let (member, name) = (part.member, self.view.scope.member_name(part.member));
            let (object, rest) =
                raw_fields::open(&part.object, paths).map_err(|it| it.on_member(name))?;
            copies.push(ObjectCopy { member, object });
            home_rest.get_or_insert(rest);
        }
        let (links, mut rest) = (&shown.parts[0].links, home_rest.unwrap_or_default());
        if shown.alone {
            let name = shown.key.rsplit('/').next().unwrap_or_default();
            return Ok((self.view.alone(copies.remove(0), links, name), rest, 0));
        }
        managed_fields::disown_marks(&mut rest);
        let merged = self.view.merged(copies, links, unavailable);
        let (object, lead) = merged.map(|it| (it.object, it.lead)).unwrap_or_default();
        Ok((object, rest, lead))
    }

    fn row(&self, shown: &Shown, lead: usize, object: Value) -> Value {
        let blank = Row::new(Default::default(), &Value::Null, &Value::Null);
        let row = shown.parts[lead].row.as_ref().unwrap_or(&blank);
        let members: Vec<usize> = shown.parts.iter().map(|part| part.member).collect();
        let mut cells = self
            .layout
            .cells(&self.view, row, &object, &members, members[lead]);
        let rows = shown.parts.iter().filter_map(|part| part.row.as_ref());
        for other in rows.clone() {
            self.layout.fill_in(&mut cells, row, other);
        }
        if let Some(freshest) = rows.max_by_key(|row| row.read_at) {
            self.layout.refresh_age(&mut cells, row, freshest);
        }
        self.form.row(cells, row, object)
    }
}

/// What rendering does with a fleet object, without the scope that names its members.
#[cfg(feature = "benchmarks")]
pub(crate) fn merge_deployments(copies: &[(&str, &[u8])]) -> Option<Vec<u8>> {
    use crate::fleet::object::merge::{AwaitedCopies, Part, merge};
    let [home, other] =
        [&IDENTITY_FIELDS[..], &WEIGHED_FIELDS].map(|it| [it, &STATUS_FIELDS].concat());
    let (mut parts, mut home_rest, mut out) = (Vec::new(), None, Vec::new());
    for (member, json) in copies {
        let (object, rest) =
            raw_fields::open(json, if parts.is_empty() { &home } else { &other }).ok()?;
        parts.push(Part { member, object });
        home_rest.get_or_insert(rest);
    }
    home_rest?.join(
        &merge("apps", "Deployment", parts, AwaitedCopies::default())?.object,
        &mut out,
    );
    Some(out)
}
