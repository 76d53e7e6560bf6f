//! How one write differs for one member: its overrides and its share of the replicas.
//!
//! A write is made to a copy as `to_member(change(from_member(copy)))`. A field gets its override
//! anew only if the write changes that field, or changes which overrides the object has. All other
//! fields stay as the copy holds them, so editing the config restarts no pod at the next write.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::overrides::displaced::{self, ACCEPTED, Record};
use super::overrides::{Field, Mistake, OVERRIDES, Override, Versions, evaluate};
use super::split::{PENDING_SHARE, PendingShare, SPLIT, Share};
use crate::api::media::Format;
use crate::api::object;
use crate::fleet::change::TypeInfo;
use crate::patch;

/// Its serialized form is stored in the journal. Add only optional fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Variant {
    /// The overrides that the object has on this member after the write.
    pub(crate) overrides: Vec<Override>,
    /// Those that it had before, if the write changes them by a label or by the annotation.
    pub(crate) earlier: Option<Vec<Override>>,
    /// Whether every field gets its override anew, as by `sync`.
    pub(crate) refreshes: bool,
    /// The digest of the object's own overrides, where it has any that came through a fleet.
    pub(crate) accepted: Option<String>,
    /// The fields that hold this member's share of a split object.
    pub(crate) shares: Vec<Share>,
    /// The share that the copy is to have later. It keeps its replicas until then.
    pub(crate) pending: Option<i64>,
    /// The journal does not store these, so they are set again for a replay.
    #[serde(skip)]
    pub(crate) versions: Versions,
}

impl Variant {
    pub(crate) fn moves_replicas(&self) -> bool {
        self.pending.is_some() || self.shares.iter().any(|share| share.replicas.is_some())
    }

    /// Whether a release that knows nothing of variants would make the same write.
    pub(crate) fn is_plain(&self) -> bool {
        self.overrides.is_empty()
            && self.shares.is_empty()
            && self.accepted.is_none()
            && !self.acts_alone()
    }

    /// Whether the variant can change a copy even if the write itself changes nothing.
    pub(crate) fn acts_alone(&self) -> bool {
        self.moves_replicas() || self.refreshes || self.earlier.is_some()
    }

    /// A copy as the client knows it, but with the member's own share.
    #[allow(
        clippy::wrong_self_convention,
        reason = "it is the inverse of `to_member`"
    )]
    pub(crate) fn from_member(&self, mut copy: Value) -> Value {
        displaced::restore(&mut copy, &self.versions);
        object::take_annotation(&mut copy, PENDING_SHARE);
        copy
    }

    /// Removes the fields that hold shares, in which copies are meant to differ.
    pub(crate) fn strip_shares(&self, object: &mut Value) {
        for share in &self.shares {
            object::take(object, &share.keys());
        }
    }

    /// What the member is to hold of `object`. `copy` is what it holds now.
    pub(crate) fn to_member(
        &self,
        mut object: Value,
        copy: Option<&Value>,
    ) -> Result<Value, Mistake> {
        let (mut known, mut records) = (copy.cloned().unwrap_or_default(), Vec::new());
        if copy.is_some() {
            records = displaced::restore(&mut known, &self.versions);
            object::take_annotation(&mut known, PENDING_SHARE);
        }
        displaced::strip(&mut object);
        let is_accepted =
            |copy: &&Value| object::annotation(copy, ACCEPTED) == self.accepted.as_deref();
        // Records that another version has written are rewritten only along with a real change.
        if let Some(copy) = copy
            .filter(is_accepted)
            .filter(|_| object == known && !self.acts_alone())
        {
            return Ok(copy.clone());
        }
        let records = self.records(&object, copy.map(|_| &known), records)?;
        self.finish(&mut object, &records);
        self.set_shares(&mut object, copy, true);
        Ok(object)
    }

    /// The same for a configuration that `manager` applies, which may be only a part of the object.
    pub(crate) fn to_member_applied(
        &self,
        mut applied: Value,
        copy: Option<&Value>,
        manager: &str,
    ) -> Result<Value, Mistake> {
        let Some(copy) = copy else {
            return self.to_member(applied, None);
        };
        displaced::strip(&mut applied);
        let mut known = copy.clone();
        let records = displaced::restore(&mut known, &self.versions);
        let (type_info, mut whole) = (TypeInfo::of_object(&known), known.clone());
        if patch::apply(
            Format::StrategicPatch,
            &mut whole,
            &applied,
            type_info.shape(),
        )
        .is_err()
        {
            whole.clone_from(&known);
            patch::apply_merge(&mut whole, &applied);
        }
        // What this manager applied before and now leaves out is gone.
        let is_own =
            |record: &Record| owners(copy, "annotations", &record.key).any(|it| it == manager);
        let own = records
            .iter()
            .filter(|it| is_own(it))
            .filter_map(|it| it.field.clone());
        let dropped = own.filter(|field| field.value_in(&applied).is_none());
        let dropped: Vec<Field> = dropped.map(|field| Field { now: None, ..field }).collect();
        Field::set_all(&mut whole, &dropped);

        let mut records = self.records(&whole, Some(&known), records)?;
        // A manager that applied a member's defaults would own them.
        records.iter_mut().for_each(Record::drop_defaults);
        records.retain(|record| match &record.field {
            Some(field) if field.value_in(&applied).is_some() => true,
            Some(field) if !field.has_place_in(&applied) => false,
            // An override that adds a field goes with whoever applies its surroundings first.
            Some(_) => {
                !record.is_stored_in(copy)
                    || is_own(record)
                    || owners(copy, "annotations", &record.key).next().is_none()
            }
            None => is_own(record),
        });
        self.finish(&mut applied, &records);
        // The digest goes with the annotation, so that one manager owns both.
        if object::annotation(&applied, OVERRIDES).is_none() {
            object::take_annotation(&mut applied, ACCEPTED);
        }
        self.set_shares(&mut applied, Some(copy), false);
        Ok(applied)
    }

    /// The records that a copy of `object` has after the write. `known` is the object before it,
    /// with the `present` records.
    fn records(
        &self,
        object: &Value,
        known: Option<&Value>,
        present: Vec<Record>,
    ) -> Result<Vec<Record>, Mistake> {
        let fresh = match self.overrides.as_slice() {
            [] => Vec::new(),
            overrides => evaluate(overrides, object, &self.versions)?,
        };
        // An override may give another result although its field is unchanged, as when it names an
        // item by its position.
        let earlier = known
            .filter(|_| self.earlier.is_some() || !self.overrides.is_empty())
            .map(|known| {
                let overrides = self.earlier.as_ref().unwrap_or(&self.overrides);
                evaluate(overrides, known, &self.versions).unwrap_or_default()
            });
        let is_touched = |field: &Field| {
            let Some(known) = known else {
                return true;
            };
            let at_field = |fields: &[Field]| -> Vec<Field> {
                fields
                    .iter()
                    .filter(|it| it.overlaps(field))
                    .cloned()
                    .collect()
            };
            let has_other_override = self.refreshes
                || earlier
                    .as_ref()
                    .is_some_and(|it| at_field(it) != at_field(&fresh));
            field.has_place_in(known) != field.has_place_in(object)
                || field.is_changed_between(known, object)
                || has_other_override && !is_immutable(known, field)
        };
        let is_share = |field: &&Field| self.shares.iter().any(|share| field.shares(&share.keys()));
        if let Some(field) = fresh.iter().find(is_share) {
            return Err(Mistake {
                entry: SPLIT.to_owned(),
                problem: format!(
                    "it decides {}, which an override changes too; remove one of them",
                    field.place()
                ),
            });
        }
        let written: Vec<&Field> = fresh.iter().filter(|field| is_touched(field)).collect();
        let stays =
            |field: &Field| !is_touched(field) && !written.iter().any(|it| it.overlaps(field));
        let (mut records, replaced): (Vec<Record>, Vec<Record>) = present
            .into_iter()
            .filter(|record| record.key != ACCEPTED)
            .partition(|record| record.field.as_ref().is_none_or(stays));
        records.extend(written.into_iter().map(|field| {
            let fresh = Record::new(object, field.clone());
            // The present record has the value with the defaults that the member has added.
            let same = replaced
                .iter()
                .find(|it| it.is_held && it.is_same_as(&fresh));
            same.cloned().unwrap_or(fresh)
        }));
        Ok(records)
    }

    fn finish(&self, object: &mut Value, records: &[Record]) {
        Record::write_all(object, records);
        if let Some(digest) = &self.accepted {
            object::set_annotation(object, ACCEPTED, digest);
        }
    }

    /// An applied configuration that leaves the replicas to someone else is not `is_whole`.
    fn set_shares(&self, object: &mut Value, copy: Option<&Value>, is_whole: bool) {
        let at = |object: &Value, share: &Share| {
            share
                .path
                .iter()
                .fold(object, |place, key| &place[key])
                .as_i64()
        };
        for share in &self.shares {
            let is_kept = is_whole || at(object, share).is_some();
            let own = copy.filter(|_| is_kept).and_then(|copy| at(copy, share));
            let first = self.pending.filter(|_| copy.is_none());
            if let Some(replicas) = share.replicas.or(own).or(first) {
                object::set(object, &share.keys(), replicas);
            }
        }
        object::take_annotation(object, PENDING_SHARE);
        let waiting = copy.and_then(|copy| object::annotation(copy, PENDING_SHARE));
        let running = copy
            .zip(self.shares.first())
            .and_then(|(copy, share)| at(copy, share));
        let keeps_waiting = !self.moves_replicas() && object::annotation(object, SPLIT).is_some();
        match (running.zip(self.pending), waiting) {
            (Some((from, to)), _) if from != to => PendingShare::new(from, to).stamp(object),
            (None, Some(text)) if keeps_waiting => {
                object::set_annotation(object, PENDING_SHARE, text)
            }
            _ => {}
        }
    }
}

/// The managers that own one of a copy's `labels` or `annotations`, or a record in its pod template.
pub(crate) fn owners<'a>(
    copy: &'a Value,
    map: &str,
    key: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let places = if key.starts_with(displaced::PREFIX) {
        2
    } else {
        1
    };
    let (map, key) = (format!("f:{map}"), format!("f:{key}"));
    let entries = copy["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let owning = entries.filter(move |entry| {
        let holders = [
            &entry["fieldsV1"],
            &entry["fieldsV1"]["f:spec"]["f:template"],
        ];
        holders[..places]
            .iter()
            .any(|it| it["f:metadata"][&map].get(&key).is_some())
    });
    owning.filter_map(|entry| entry["manager"].as_str())
}

/// Whether a server refuses any change of `field` in an object that exists.
fn is_immutable(object: &Value, field: &Field) -> bool {
    let is_in = |paths: &[&[&str]]| paths.iter().any(|keys| field.shares(keys));
    match object["kind"].as_str().unwrap_or_default() {
        "PersistentVolumeClaim" => {
            is_in(&[
                &["spec"],
                &[
                    "metadata",
                    "annotations",
                    "volume.beta.kubernetes.io/storage-class",
                ],
            ]) && !is_in(&[&["spec", "resources"]])
        }
        "PersistentVolume" => is_in(&[&["spec", "storageClassName"]]),
        "StatefulSet" => is_in(&[
            &["spec", "volumeClaimTemplates"],
            &["spec", "serviceName"],
            &["spec", "podManagementPolicy"],
        ]),
        "Job" => is_in(&[
            &["spec", "template"],
            &["spec", "completions"],
            &["spec", "completionMode"],
        ]),
        "Pod" => is_in(&[&["spec"]]),
        "Service" => is_in(&[&["spec", "clusterIP"], &["spec", "loadBalancerClass"]]),
        "ConfigMap" => object["immutable"] == true && is_in(&[&["data"], &["binaryData"]]),
        _ => false,
    }
}
