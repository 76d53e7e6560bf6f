//! An override as a user writes it, in the config file or in an object's annotation.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::edit::{Mistake, Override, objection};
use super::field::{Field, Step};
use crate::api::selector::LabelSelector;
use crate::api::{object, yaml};
use crate::fleet::binding::mark::Mark;
use crate::fleet::binding::placement::{Candidate, Placement};

/// The annotation that holds an object's own entries, as a list in YAML or JSON.
pub(crate) const OVERRIDES: &str = "kubemeld.io/overrides";

/// Each entry is made to the whole object for each member, so their number bounds a write's cost.
const MAX_ENTRIES: usize = 100;

/// How the copies on some members differ from the object that clients write and read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Override")]
pub(crate) struct Entry {
    /// Member names (`east,west`) or a selector of their labels. The default is every member.
    members: Option<String>,
    /// The objects that the entry is for. The default is all.
    #[serde(rename = "match")]
    objects: Option<Match>,
    /// For prefixes of full image names, such as `docker.io`, what to put in their place.
    #[serde(default)]
    images: BTreeMap<String, String>,
    /// For names of Ingress classes, the name that these members use.
    #[serde(default)]
    ingress_classes: BTreeMap<String, String>,
    /// For names of storage classes, the name that these members use.
    #[serde(default)]
    storage_classes: BTreeMap<String, String>,
    /// The version that the patches are written in. The default is the kind's newest.
    api_version: Option<String>,
    /// A strategic merge patch, or a merge patch for a custom resource. Its texts may hold
    /// `${member.name}` and `${member.labels.KEY}`.
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    patch: Option<Value>,
    /// A JSON patch, which is made after `patch`.
    #[schemars(with = "Option<Vec<Value>>")]
    json_patch: Option<Value>,
    /// Where the entry was written, for messages.
    #[serde(skip)]
    pub(crate) source: String,
    /// The fleet whose objects the entry is for, such as `/fleets/eu`; `None` if it is for all.
    #[serde(skip)]
    pub(crate) fleet: Option<String>,
}

/// An object must meet everything that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Match {
    /// The API group. The core group is `""`.
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    /// A selector of the object's labels.
    selector: Option<String>,
}

/// The entries of an object's annotation, each checked as far as it can be alone.
pub(crate) fn parse_annotation(text: &str) -> Result<Vec<Entry>, Mistake> {
    let mistake = |problem: String| Mistake {
        entry: OVERRIDES.to_owned(),
        problem,
    };
    if yaml::documents(text).iter().all(yaml::Document::is_empty) {
        return Ok(Vec::new());
    }
    let entries = yaml::from_bytes::<Vec<Entry>>(text.as_bytes());
    let mut entries =
        entries.map_err(|why| mistake(format!("it must be a list of entries: {why}")))?;
    if entries.len() > MAX_ENTRIES {
        return Err(mistake(format!(
            "it may have at most {MAX_ENTRIES} entries"
        )));
    }
    for (index, entry) in entries.iter_mut().enumerate() {
        entry.source = format!("{OVERRIDES}[{index}]");
        if entry.objects.is_some() {
            return Err(entry.mistake("an annotation is for its own object; remove `match`"));
        }
        entry.check()?;
    }
    Ok(entries)
}

impl Entry {
    fn mistake(&self, problem: impl Into<String>) -> Mistake {
        Mistake {
            entry: self.source.clone(),
            problem: problem.into(),
        }
    }

    pub(crate) fn has_patches(&self) -> bool {
        self.patch.is_some() || self.json_patch.is_some()
    }

    /// The kind that `match` names.
    pub(crate) fn kind(&self) -> Option<&str> {
        self.objects.as_ref()?.kind.as_deref()
    }

    /// Finds the mistakes that need neither a member nor an object to show.
    pub(crate) fn check(&self) -> Result<(), Mistake> {
        self.placement()
            .map_err(|why| self.mistake(format!("members: {why}")))?;
        if let Some(selector) = self.objects.as_ref().and_then(|it| it.selector.as_deref()) {
            LabelSelector::parse(selector)
                .map_err(|why| self.mistake(format!("match.selector: {why}")))?;
        }
        let names = [&self.images, &self.ingress_classes, &self.storage_classes];
        if !self.has_patches() && names.iter().all(|it| it.is_empty()) {
            return Err(self.mistake(
                "it changes nothing; give images, ingressClasses, storageClasses, patch or jsonPatch",
            ));
        }
        if self
            .images
            .iter()
            .any(|(from, to)| from.is_empty() || to.is_empty())
        {
            return Err(self.mistake("images: a prefix and its replacement cannot be empty"));
        }
        let objection = self
            .patched_fields()?
            .iter()
            .find_map(|it| objection(self.kind(), it));
        objection.map_or(Ok(()), |why| Err(self.mistake(why)))
    }

    /// The fields that the patches name, whatever object they are made to.
    fn patched_fields(&self) -> Result<Vec<Field>, Mistake> {
        let mut fields = Vec::new();
        if let Some(patch) = &self.patch {
            if !patch.is_object() {
                return Err(self.mistake("patch: it must be a map"));
            }
            let mut patch = patch.clone();
            for key in ["apiVersion", "kind"] {
                object::take(&mut patch, &[key]);
            }
            fields = Field::between(&json!({"metadata": {}, "spec": {}}), &patch);
            fields.retain(|field| field.now.is_some());
        }
        if let Some(patch) = &self.json_patch {
            let operations = json_patch::Patch::deserialize(patch).map_err(|why| {
                self.mistake(format!("jsonPatch: it must be a list of operations: {why}"))
            })?;
            let writes = operations
                .iter()
                .filter(|it| !matches!(it, json_patch::PatchOperation::Test(_)));
            let paths = writes.map(|it| {
                it.path()
                    .tokens()
                    .map(|key| Step::Key(key.decoded().into_owned()))
                    .collect()
            });
            fields.extend(paths.map(|path| Field {
                path,
                was: None,
                now: None,
                at: None,
            }));
            // Whether the whole map may be added depends on the keys in it.
            fields.retain(|it| !(it.path.len() == 2 && it.is_under(&["metadata", "annotations"])));
        }
        Ok(fields)
    }

    fn placement(&self) -> Result<Placement, impl std::fmt::Display> {
        Placement::parse(self.members.as_deref())
    }

    pub(crate) fn selects(&self, member: &Candidate<'_>) -> bool {
        self.placement()
            .is_ok_and(|it| it.selects(member.name, member.labels))
    }

    /// A warning if the entry selects none of `members`, or selects them by mistake.
    pub(crate) fn doubt(&self, members: &[Candidate<'_>]) -> Option<String> {
        let names: Vec<&str> = members.iter().map(|member| member.name).collect();
        let placement = self.placement().ok()?;
        let doubt = match &placement {
            _ if !members.iter().any(|member| self.selects(member)) => {
                format!("it selects none of the members {}", names.join(", "))
            }
            Placement::Names(listed) => {
                let unknown = listed.iter().find(|name| !names.contains(&name.as_str()))?;
                format!(
                    "it names {unknown:?}, which is not one of {}",
                    names.join(", ")
                )
            }
            _ => placement.mistaken_name(members)?,
        };
        Some(self.mistake(doubt).to_string())
    }

    /// Whether the entry is for `object`. `groups` are all that serve the object's kind.
    pub(crate) fn matches(&self, object: &Value, kind: &str, groups: &[&str]) -> bool {
        let is_of_fleet =
            |fleet: &String| Mark::of(object, kind).is_some_and(|it| it.scope == *fleet);
        if !self.fleet.as_ref().is_none_or(is_of_fleet) {
            return false;
        }
        let Some(wanted) = &self.objects else {
            return true;
        };
        let is = |wanted: &Option<String>, actual: Option<&str>| {
            wanted
                .as_deref()
                .is_none_or(|wanted| Some(wanted) == actual)
        };
        let selects = |selector: &str| {
            LabelSelector::parse(selector)
                .is_ok_and(|it| it.matches(|key| object::label(object, key)))
        };
        groups.iter().any(|group| is(&wanted.group, Some(group)))
            && is(&wanted.kind, Some(kind))
            && is(&wanted.namespace, object::meta(object, "namespace"))
            && is(&wanted.name, object::meta(object, "name"))
            && wanted.selector.as_deref().is_none_or(selects)
    }

    /// The entry with the name and labels of `member` filled in.
    pub(crate) fn resolve(&self, member: &Candidate<'_>) -> Result<Override, Mistake> {
        let resolve = || {
            let names = |names: &BTreeMap<String, String>| -> Result<_, String> {
                let filled = names
                    .iter()
                    .map(|(from, to)| Ok((from.clone(), fill_text(to, member)?)));
                filled.collect()
            };
            let mut resolved = Override {
                source: self.source.clone(),
                images: names(&self.images)?,
                ingress_classes: names(&self.ingress_classes)?,
                storage_classes: names(&self.storage_classes)?,
                api_version: self.api_version.clone(),
                patch: self.patch.clone(),
                json_patch: self.json_patch.clone(),
            };
            // A label is text, so it never becomes a key or a path.
            let operations = resolved
                .json_patch
                .iter_mut()
                .filter_map(Value::as_array_mut);
            let values = operations.flatten().filter_map(|it| it.get_mut("value"));
            for value in resolved.patch.iter_mut().chain(values) {
                fill(value, member)?;
            }
            Ok(resolved)
        };
        resolve().map_err(|problem: String| self.mistake(problem))
    }
}

fn fill(value: &mut Value, member: &Candidate<'_>) -> Result<(), String> {
    match value {
        Value::String(text) => *text = fill_text(text, member)?,
        Value::Array(items) => items.iter_mut().try_for_each(|it| fill(it, member))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|it| fill(it, member))?,
        _ => {}
    }
    Ok(())
}

/// Any other `${…}` stays as it is, since scripts in objects are full of those.
fn fill_text(text: &str, member: &Candidate<'_>) -> Result<String, String> {
    let mut parts = text.split("${member.");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let unknown = || "only ${member.name} and ${member.labels.KEY} can be filled in".to_owned();
        let (variable, rest) = part.split_once('}').ok_or_else(unknown)?;
        filled += match variable.strip_prefix("labels.") {
            Some(key) => member.labels.get(key).ok_or_else(|| {
                format!(
                    "member {:?} has no label {key:?}; give it one, or narrow the entry's `members`",
                    member.name
                )
            })?,
            None if variable == "name" => member.name,
            None => return Err(unknown()),
        };
        filled += rest;
    }
    Ok(filled)
}
