//! Turns a shown object into the JSON of a list's item or a Table's row.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use super::managed_fields;
use super::raw_fields::{self, RawFields};
use super::rename::Renamer;
use super::selection::Selection;
use super::shown::{Form, Include, Shown};
use super::snapshot::FirstPages;
use super::table::{Layout, Row, Summary};
use crate::api::{ApiError, compute, media, object};
use crate::fleet::binding::overrides::displaced;
use crate::fleet::binding::split::SPLIT;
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

/// The fields that overrides change most often, and the records in a pod template.
const OFTEN_OVERRIDDEN: [Path; 6] = [
    &["data"],
    &["spec", "ingressClassName"],
    &["spec", "storageClassName"],
    &["spec", "template", "metadata", "annotations"],
    &["spec", "template", "spec", "containers"],
    &["spec", "template", "spec", "initContainers"],
];

/// Finds a record of a displaced value among a copy's annotations, and not its `managedFields`.
static DISPLACED: LazyLock<Finder<'static>> =
    LazyLock::new(|| Finder::new(&format!("\"{}", displaced::PREFIX)).into_owned());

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
    /// The fields to parse first of a copy that overrides have changed.
    overridden: Vec<Path<'static>>,
    /// Whether a split object has its share in `spec.replicas`, which is always parsed.
    counts_in_replicas: bool,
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
            [&IDENTITY_FIELDS[..], &STATUS_FIELDS].concat()
        } else {
            RENAMED_FIELDS.to_vec()
        };
        let layout = Layout::of(first.pages.iter().map(|(_, page)| &page.columns));
        Self {
            form,
            layout: if form.is_table() {
                layout.with_readiness(&view)
            } else {
                layout
            },
            renamer: Renamer::of(view.group(), view.kind(), &view.origin.target.api_version())
                .filter(|_| form.accept.view == media::View::Object),
            home: [&IDENTITY_FIELDS[..], &references, &STATUS_FIELDS].concat(),
            overridden: [
                &IDENTITY_FIELDS[..],
                &references,
                &STATUS_FIELDS,
                &OFTEN_OVERRIDDEN,
            ]
            .concat(),
            counts_in_replicas: (view.scope.counts(&view.origin.target, view.kind()))
                .is_none_or(|it| it.spec == [["spec", "replicas"]]),
            other: [&WEIGHED_FIELDS[..], &STATUS_FIELDS].concat(),
            alone: [&alone[..], &references].concat(),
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
        let (mut object, rest, cells) =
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
                    .join(&self.row(shown, &cells, object), out)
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

    /// The object's parsed fields, its others, and what its row is made from.
    fn object<'a>(
        &self,
        shown: &'a Shown,
        unavailable: &UnavailableMembers,
    ) -> Result<(Value, RawFields<'a>, Summary), ApiError> {
        let (mut copies, mut home_rest) = (Vec::with_capacity(shown.parts.len()), None);
        for part in &shown.parts {
            let paths = match (shown.alone, copies.is_empty()) {
                (true, _) => &self.alone,
                (_, true) => &self.home,
                _ => &self.other,
            };
            let (member, name) = (part.member, self.view.scope.member_name(part.member));
            let (object, rest) = self
                .open(&part.object, paths, shown, copies.first())
                .map_err(|it| it.on_member(name))?;
            copies.push(ObjectCopy { member, object });
            home_rest.get_or_insert(rest);
        }
        let readiness = self.layout.readiness(&self.view, &copies);
        let (links, mut rest) = (&shown.parts[0].links, home_rest.unwrap_or_default());
        if shown.alone {
            let name = shown.key.rsplit('/').next().unwrap_or_default();
            return Ok((
                self.view.alone(copies.remove(0), links, name),
                rest,
                Summary {
                    readiness,
                    ..Summary::default()
                },
            ));
        }
        managed_fields::disown_marks(&mut rest);
        let merged = self.view.merged(copies, links, unavailable);
        let (object, summary) = merged
            .map(|it| Summary::of(it, readiness))
            .unwrap_or_default();
        Ok((object, rest, summary))
    }

    /// Parses the fields at `paths`, and whatever else overrides or a split make it necessary to.
    fn open<'a>(
        &self,
        json: &'a [u8],
        paths: &[Path<'_>],
        shown: &Shown,
        home: Option<&ObjectCopy>,
    ) -> Result<(Value, RawFields<'a>), ApiError> {
        // Of another copy than the home, only a Table shows more than the status.
        let is_restored = !shown.alone && (home.is_none() || self.form.is_table());
        if is_restored && DISPLACED.find(json).is_some() {
            let (object, rest) = raw_fields::open(json, &self.overridden)?;
            let api_version = self.view.origin.target.api_version();
            let is_enough = displaced::lie_within(&object, &api_version, &self.overridden)
                && (self.counts_in_replicas || object::annotation(&object, SPLIT).is_none());
            return match is_enough {
                true => Ok((object, rest)),
                false => Ok((raw_fields::decode(json)?, RawFields::default())),
            };
        }
        let opened = raw_fields::open(json, paths)?;
        let is_split = !shown.alone
            && object::annotation(home.map_or(&opened.0, |it| &it.object), SPLIT).is_some();
        match is_split && !self.counts_in_replicas {
            true => raw_fields::open(json, &[paths, &[&["spec"]]].concat()),
            false => Ok(opened),
        }
    }

    fn row(&self, shown: &Shown, summary: &Summary, object: Value) -> Value {
        let lead = summary.lead;
        let blank = Row::blank();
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
        self.layout
            .summarize(&self.view, &mut cells, &object, summary);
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
