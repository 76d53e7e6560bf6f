//! Finds out which files are the patches of a kustomization, and which objects each applies to.
//!
//! A kustomization counts if it is among the inputs, or in a folder above one of them. Its objects
//! are read only from the inputs, since only those are converted along with the patch.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::documents;
use crate::api::object;
use crate::cli::inputs::Input;
use crate::convert::{self, Goal, Registry};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const PATCH_LISTS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];

/// These can name any field of any kind, in ways that are not followed here.
const OPAQUE: [&str; 4] = ["replacements", "vars", "configurations", "transformers"];

/// The objects that a kustomization builds on.
type Bases = Rc<[Rc<Value>]>;

#[derive(Default)]
pub(super) struct Kustomizations {
    /// By the canonical path of each kustomization.
    bases: HashMap<PathBuf, Bases>,
    /// By the canonical path of a patch file: its `target`, if any, in each kustomization that has it.
    patches: HashMap<PathBuf, Vec<(Value, Bases)>>,
}

/// What a file is to kustomize.
pub(super) enum Role<'a> {
    Manifests,
    Kustomization(&'a Bases),
    Patch(&'a [(Value, Bases)]),
}

impl Kustomizations {
    pub(super) fn find(inputs: &[Input]) -> Self {
        let files: BTreeSet<PathBuf> = inputs.iter().filter_map(canonical).collect();
        let folders: BTreeSet<&Path> = files.iter().flat_map(|it| it.ancestors().skip(1)).collect();
        let mut reader = Reader {
            inputs: &files,
            documents: HashMap::new(),
        };
        let mut found = Self::default();
        for file in folders.into_iter().filter_map(kustomization_in) {
            let Some(kustomization) = reader.read(&file).first().cloned() else {
                continue;
            };
            let mut bases = Vec::new();
            reader.collect(&file, &mut BTreeSet::new(), &mut bases);
            if kustomization["kind"] == "Component" {
                // It patches the objects of whichever kustomization includes it.
                bases.extend(reader.all_resources());
            }
            let bases = Bases::from(bases);
            for entry in PATCH_LISTS
                .iter()
                .flat_map(|list| items(&kustomization[list]))
            {
                if let Some(patch) = resolve(&file, entry.get("path").unwrap_or(entry)) {
                    let uses = found.patches.entry(patch).or_default();
                    uses.push((entry["target"].clone(), bases.clone()));
                }
            }
            found.bases.insert(file, bases);
        }
        found
    }

    pub(super) fn role(&self, input: &Input) -> Role<'_> {
        let file = canonical(input).unwrap_or_default();
        match (self.bases.get(&file), self.patches.get(&file)) {
            (Some(bases), _) => Role::Kustomization(bases),
            (_, Some(uses)) => Role::Patch(uses),
            _ => Role::Manifests,
        }
    }
}

fn canonical(input: &Input) -> Option<PathBuf> {
    fs::canonicalize(input.path()?).ok()
}

fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    let mut files = NAMES.iter().map(|name| folder.join(name));
    files.find(|file| file.is_file())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The file or folder that an entry of a kustomization names. `None` for a URL or an inline patch.
fn resolve(kustomization: &Path, entry: &Value) -> Option<PathBuf> {
    fs::canonicalize(kustomization.parent()?.join(entry.as_str()?)).ok()
}

struct Reader<'a> {
    inputs: &'a BTreeSet<PathBuf>,
    documents: HashMap<PathBuf, Vec<Rc<Value>>>,
}

impl Reader<'_> {
    /// What cannot be read is reported when that file's turn comes.
    fn read(&mut self, file: &Path) -> &[Rc<Value>] {
        self.documents.entry(file.to_owned()).or_insert_with(|| {
            let bytes = Input::File(file.to_owned()).read().unwrap_or_default();
            documents::values(&bytes).into_iter().map(Rc::new).collect()
        })
    }

    /// Adds the objects that a kustomization includes, at any depth.
    fn collect(&mut self, file: &Path, seen: &mut BTreeSet<PathBuf>, bases: &mut Vec<Rc<Value>>) {
        let kustomization = self.read(file).first().cloned().unwrap_or_default();
        let lists = ["resources", "bases", "components"].map(|list| &kustomization[list]);
        for entry in lists.into_iter().flat_map(items) {
            let Some(path) = resolve(file, entry).filter(|path| seen.insert(path.clone())) else {
                continue;
            };
            if let Some(inner) = kustomization_in(&path) {
                self.collect(&inner, seen, bases);
            } else if self.inputs.contains(&path) {
                bases.extend_from_slice(self.read(&path));
            }
        }
    }

    /// The objects that any kustomization among the inputs includes.
    fn all_resources(&mut self) -> Vec<Rc<Value>> {
        let (mut seen, mut all) = (BTreeSet::new(), Vec::new());
        let is_kustomization = |file: &&PathBuf| NAMES.iter().any(|name| file.ends_with(name));
        for file in self.inputs.iter().filter(is_kustomization) {
            self.collect(file, &mut seen, &mut all);
        }
        all
    }
}

/// Rewrites the documents of kustomize's own files.
pub(super) struct Overlays<'a> {
    pub(super) registry: &'a Registry,
    pub(super) goal: &'a Goal,
}

impl Overlays<'_> {
    /// `uses` pairs each `target` of the patch with the objects that it selects from.
    pub(super) fn patch(
        &self,
        patch: &mut Value,
        uses: &[(Value, Bases)],
    ) -> Result<Vec<String>, String> {
        let original = patch.clone();
        let bases = uses.iter().flat_map(|(target, bases)| match target {
            Value::Null => selected(bases, &original["kind"], &original["metadata"]["name"]),
            target => selected(bases, &target["kind"], &target["name"]),
        });
        let bases: Vec<_> = bases.collect();
        convert::rewrite_patch(self.registry, self.goal, patch, &bases).map_err(|it| it.to_string())
    }

    /// Moves the `target`s and inline patches of a kustomization along with its objects.
    pub(super) fn kustomization(
        &self,
        kustomization: &mut Value,
        bases: &Bases,
    ) -> Result<Vec<String>, String> {
        let converted = bases.iter().filter_map(|base| {
            let mut new = Value::clone(base);
            convert::rewrite(self.registry, self.goal, &mut new).ok()?;
            (new != **base).then_some((&**base, new))
        });
        let converted: Vec<_> = converted.collect();
        check_selectors(kustomization, &converted)?;
        let mut remarks = Vec::new();
        for list in PATCH_LISTS {
            let entries = kustomization.get_mut(list).and_then(Value::as_array_mut);
            for (index, entry) in entries.into_iter().flatten().enumerate() {
                let at = |text: String| format!("{list}[{index}]: {text}");
                remarks.extend(self.inline(entry, bases).map_err(at)?.into_iter().map(at));
                if let Some(target) = entry.get_mut("target") {
                    retarget(target, &converted);
                }
            }
        }
        let opaque = OPAQUE.iter().filter(|key| kustomization.get(key).is_some());
        remarks.extend(opaque.filter(|_| !converted.is_empty()).map(|key| {
            format!(
                "{key}: is left as it is; check that it names no version or field that has changed"
            )
        }));
        Ok(remarks)
    }

    /// Rewrites the text of a patch that stands in the kustomization itself.
    fn inline(&self, entry: &mut Value, bases: &Bases) -> Result<Vec<String>, String> {
        let uses = [(entry["target"].clone(), bases.clone())];
        let text = match entry {
            Value::String(text) if text.contains('\n') => text,
            _ => match entry.get_mut("patch") {
                Some(Value::String(text)) => text,
                _ => return Ok(Vec::new()),
            },
        };
        let file = documents::rewrite_file(text.as_bytes(), &|patch| self.patch(patch, &uses));
        if let Some(error) = file.remarks.iter().find(|remark| remark.is_error) {
            return Err(error.text.clone());
        }
        *text = file.text;
        Ok(file.remarks.into_iter().map(|remark| remark.text).collect())
    }
}

/// The objects of a kind with that name. A name may also be a pattern or have gained a prefix, so
/// where none has it, all of the kind count.
fn selected<'a>(bases: &'a Bases, kind: &Value, name: &Value) -> Vec<&'a Value> {
    let all = bases.iter().map(|base| &**base);
    let mut selected: Vec<_> = all
        .filter(|it| kind.is_null() || it["kind"] == *kind)
        .collect();
    let is_named = |base: &&Value| base["metadata"]["name"] == *name;
    if selected.iter().any(is_named) {
        selected.retain(is_named);
    }
    selected
}

/// Gives a `target` the new group and version of the objects that it selects.
fn retarget(target: &mut Value, converted: &[(&Value, Value)]) {
    let type_of = |object: &Value| {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let (group, version) = object::split_api_version(api_version);
        [
            ("group", Value::from(group)),
            ("version", Value::from(version)),
            ("kind", object["kind"].clone()),
        ]
    };
    let is_selected = |old: &Value| {
        let mut parts = type_of(old).into_iter();
        target["kind"].is_string()
            && parts.all(|(key, own)| target.get(key).is_none_or(|it| *it == own))
    };
    if let Some((_, new)) = converted.iter().find(|(old, _)| is_selected(old)) {
        for (key, value) in type_of(new) {
            if let Some(stated) = target.get_mut(key) {
                *stated = value;
            }
        }
    }
}

/// Common labels are the whole selector of a beta workload that has none. Once it has the selector
/// that `apps/v1` requires they are only a part, and the selector of a live workload cannot change.
fn check_selectors(kustomization: &Value, converted: &[(&Value, Value)]) -> Result<(), String> {
    let sets_selectors = kustomization["commonLabels"].is_object()
        || items(&kustomization["labels"]).any(|labels| labels["includeSelectors"] == true);
    let gains_one = |(old, new): &&(&Value, Value)| {
        old["spec"]["selector"].is_null() && new["spec"]["selector"].is_object()
    };
    match converted.iter().find(gains_one).filter(|_| sets_selectors) {
        Some((old, _)) => Err(format!(
            "its labels were the whole selector of {} {}, which now has one of its own; \
             give that the selector that it has in the cluster",
            old["kind"].as_str().unwrap_or_default(),
            object::name(old),
        )),
        None => Ok(()),
    }
}
