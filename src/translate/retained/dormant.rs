//! Fields that were retained before their member was upgraded, and that it could hold by now.
//!
//! They are still shown, or the upgrade would look like an edit. They take effect when a write
//! sends them: a replace, an apply, or a patch that names them.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::record::KEY;
use super::trials::{self, Units};
use crate::api::{Request, object};
use crate::schema::{Release, Shape};
use crate::translate::change::{self, Change, Edit};
use crate::translate::converter::{Converter, OLDEST_RELEASE};

/// The query parameter that asks for a report. It never reaches the member.
pub(crate) const PARAMETER: &str = "kubemeld.io/dormant";

/// Makes a get or a list report each object's dormant fields, for [`take_dormant`].
pub(crate) fn reporting_dormant(mut request: Request) -> Request {
    request.query.set(PARAMETER, "true");
    request
}

/// Takes the report out of an object, and gives the paths of its dormant fields.
pub(crate) fn take_dormant(object: &mut Value) -> Vec<String> {
    let report = object::take_annotation(object, &report_key());
    let paths = report.and_then(|report| serde_json::from_str(report.as_str()?).ok());
    paths.unwrap_or_default()
}

pub(crate) fn report(view: &mut Value, dormant: &[Change]) {
    let set = dormant.iter().filter(|change| change.edit != Edit::Remove);
    let paths: Vec<String> = set.map(ToString::to_string).collect();
    if !paths.is_empty() {
        object::set_annotation(view, &report_key(), json!(paths).to_string());
    }
}

/// It looks like the key of a record, so no write passes it on to a member.
fn report_key() -> String {
    format!("{KEY}-dormant")
}

/// Those `units` of changes to `view` that an older release would have dropped or given a stand-in,
/// at places where the member has been given nothing since.
pub(super) fn among<T>(
    converter: &Converter,
    view: &Value,
    units: Units<T>,
    change: impl Fn(&T) -> &Change,
) -> Units<T> {
    let mut by_release: BTreeMap<Release, Units<T>> = BTreeMap::new();
    for unit in units {
        let release = first_with_parent(converter, change(&unit[0]));
        by_release.entry(release).or_default().push(unit);
    }
    let mut dormant = Vec::new();
    for (release, mut units) in by_release {
        for older in converter.before_upgrade(release) {
            let effect = |view: Value| Some(older.store(view, None).ok()?.object);
            let Some(then) = effect(view.clone()).and_then(|stored| older.show(stored).ok()) else {
                continue;
            };
            let shape = converter.client.shape.as_ref();
            let is_free = |item: &T| is_free(change(item), view, &then, shape);
            let (free, taken) = units.into_iter().partition(|unit| unit.iter().all(is_free));
            let shape = older.member.shape.as_ref();
            let (passed, failed) = trials::invisible(view, free, &change, effect, shape);
            dormant.extend(passed);
            units = failed;
            units.extend::<Units<T>>(taken);
        }
    }
    dormant
}

/// The oldest release that has the value around the changed field. An older one would drop that
/// whole value, and so could not tell whether the rest of it was edited.
fn first_with_parent(converter: &Converter, change: &Change) -> Release {
    let parents: Vec<Shape> = (1..change.path.len())
        .filter_map(|end| change::shape_at(converter.client.shape.as_ref()?, &change.path[..end]))
        .collect();
    (OLDEST_RELEASE.minor..converter.release.minor)
        .map(|minor| Release::new(1, minor))
        .find(|release| parents.iter().all(|parent| parent.is_kept_by(*release)))
        .unwrap_or(converter.release)
}

/// Whether `change` overrides nothing that was written after the upgrade. `then` is what the older
/// release would have kept of `view`.
fn is_free(change: &Change, view: &Value, then: &Value, shape: Option<&Shape>) -> bool {
    let held = change::find(view, &change.path);
    let is_as_then = held == change::find(then, &change.path);
    match (&change.edit, held) {
        (Edit::Remove, held) => held.is_some(),
        (Edit::Set(_), Some(held)) if !is_as_then => {
            let shape = shape.and_then(|shape| change::shape_at(shape, &change.path));
            shape.is_some_and(|shape| shape.means_absent(held)) || is_default(change, held)
        }
        (Edit::Set(_), _) => true,
        (Edit::Insert { .. }, _) => is_as_then,
    }
}

/// Whether `held` is what a server fills in for this field when it reads an object that was stored
/// before the field existed.
fn is_default(change: &Change, held: &Value) -> bool {
    let path = change.to_string();
    match path.rsplit('.').next().unwrap_or_default() {
        "suspend" | "requiresRepublish" | "storageCapacity" | "seLinuxMount" => *held == false,
        "allocateLoadBalancerNodePorts" => *held == true,
        "maxSurge" | "lendablePercent" => *held == 0,
        "maxUnavailable" => *held == 1,
        "completionMode" => held == "NonIndexed",
        "fsGroupPolicy" => held == "ReadWriteOnceWithFSType",
        "internalTrafficPolicy" => held == "Cluster",
        "ipFamilyPolicy" => held == "SingleStack",
        "podReplacementPolicy" => held == "TerminatingOrFailed",
        "preemptionPolicy" => held == "PreemptLowerPriority",
        "persistentVolumeClaimRetentionPolicy" => {
            *held == json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
        }
        _ => false,
    }
}

/// The changes that take out of `wanted` those dormant fields which a patch did not name. `bare` is
/// the result of the same patch on the object without its `dormant` fields.
pub(crate) fn unnamed(wanted: &Value, bare: Value, dormant: &[Change]) -> Vec<Change> {
    let edits: HashSet<&Edit> = dormant.iter().map(|change| &change.edit).collect();
    let is_named = |unit: &Vec<Change>| {
        // A stand-in that is removed without its original being added has been replaced.
        let is_replaced = |change: &Change| change.edit == Edit::Remove && !change.is_annotation();
        unit.iter().all(is_replaced) || unit.iter().any(|change| !edits.contains(&change.edit))
    };
    let mut units = change::units(change::between(&bare, wanted), |change| change);
    units.retain(is_named);
    change::between(wanted, &change::applied(bare, units.iter().flatten()))
}
