//! The operations of a resource, which follow from its verbs, and the definitions that they need.
//!
//! kubectl reads more than it seems from these: a kind from its resource's path, and from `PATCH`
//! whether it may ask for `dryRun`, for `fieldValidation` and for a strategic merge.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::custom;
use super::dialect::Dialect;
use super::library::{KINDS, Library, META, REFERENCE};
use crate::api::media::Format;
use crate::api::object;
use crate::catalog::listing::{Entry, GroupVersion};
use crate::member::served::{Kind, is_built_in_group};

const LISTING: &[(&str, &str)] = &[
    ("labelSelector", "string"),
    ("fieldSelector", "string"),
    ("limit", "integer"),
    ("continue", "string"),
    ("resourceVersion", "string"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];
const WRITING: &[(&str, &str)] = &[("dryRun", "string"), ("fieldManager", "string")];
const DELETING: &[(&str, &str)] = &[
    ("dryRun", "string"),
    ("gracePeriodSeconds", "integer"),
    ("propagationPolicy", "string"),
];

/// One group-version, with references in the manner of v2.
pub(super) struct Description {
    pub(super) paths: Map<String, Value>,
    /// Only those that the library lacks.
    pub(super) definitions: BTreeMap<String, Value>,
}

impl Description {
    pub(super) fn of(version: &GroupVersion, library: &Library, dialect: Dialect) -> Self {
        let (mut paths, mut definitions) = (Map::new(), BTreeMap::new());
        for entry in &version.entries {
            let writer = Writer {
                entry,
                library,
                dialect,
            };
            writer.add_paths(&version.path(), &mut paths);
            if writer.is_custom() {
                definitions.extend(custom::definitions(entry, dialect));
            }
        }
        Self { paths, definitions }
    }
}

struct Writer<'a> {
    entry: &'a Entry,
    library: &'a Library,
    dialect: Dialect,
}

impl Writer<'_> {
    /// Whether its definitions must be made, from a CRD or from nothing.
    fn is_custom(&self) -> bool {
        let kind = self.entry.resource().object_kind();
        self.entry.has_crd() || self.library.name_of(&kind).is_none()
    }

    fn add_paths(&self, root: &str, paths: &mut Map<String, Value>) {
        let resource = self.entry.resource();
        let (kind, plural) = (resource.object_kind(), &resource.plural);
        let scope = if resource.namespaced {
            "/namespaces/{namespace}"
        } else {
            ""
        };
        let collection = format!("/{root}{scope}/{plural}");
        let mut add =
            |path: String, suffix: &str, kind: &Kind, allowed: &[String], verbs: &[&str]| {
                let verbs = verbs
                    .iter()
                    .filter(|verb| allowed.iter().any(|one| one == *verb));
                let mut item: Map<_, _> = verbs
                    .map(|verb| self.operation(verb, kind, suffix))
                    .collect();
                if !item.is_empty() {
                    let names = ["namespace", "name"].into_iter();
                    let names = names.filter(|name| path.contains(&format!("{{{name}}}")));
                    let parameters = names.map(|name| self.parameter(name, "path", "string"));
                    item.insert("parameters".into(), parameters.collect());
                    paths.insert(path, item.into());
                }
            };
        let verbs = &resource.verbs;
        if resource.namespaced {
            add(
                format!("/{root}/{plural}"),
                "ForAllNamespaces",
                &kind,
                verbs,
                &["list"],
            );
        }
        add(
            collection.clone(),
            "",
            &kind,
            verbs,
            &["list", "create", "deletecollection"],
        );
        add(
            format!("{collection}/{{name}}"),
            "",
            &kind,
            verbs,
            &["get", "update", "patch", "delete"],
        );
        for subresource in &resource.subresources {
            let path = format!("{collection}/{{name}}/{}", subresource.name);
            let verbs = ["get", "create", "update", "patch", "delete"];
            add(
                path,
                &capitalized(&subresource.name),
                &subresource.body,
                &subresource.verbs,
                &verbs,
            );
        }
    }

    /// The HTTP method of a verb, and its operation.
    fn operation(&self, verb: &str, kind: &Kind, suffix: &str) -> (String, Value) {
        let meta = |name: &str| json!({"$ref": format!("{REFERENCE}{META}{name}")});
        let own = self.schema(kind);
        let (method, name, body, reply) = match verb {
            "get" => ("get", "read", None, own),
            "list" => ("get", "list", None, self.schema(&self.entry.list_kind())),
            "create" => ("post", "create", Some(own.clone()), own),
            "update" => ("put", "replace", Some(own.clone()), own),
            "patch" => ("patch", "patch", Some(meta("Patch")), own),
            "delete" => (
                "delete",
                "delete",
                Some(meta("DeleteOptions")),
                meta("Status"),
            ),
            _ => (
                "delete",
                "deleteCollection",
                Some(meta("DeleteOptions")),
                meta("Status"),
            ),
        };
        let mut operation = json!({
            "operationId": self.operation_id(name, suffix),
            "x-kubernetes-action": if matches!(verb, "create" | "update") { method } else { verb },
            KINDS: kind,
        });
        let mut set = |key: &str, value: Value| object::set(&mut operation, &[key], value);
        let mut parameters = self.query(verb);
        let (formats, required) = (self.body_formats(verb), method != "delete");
        if self.dialect == Dialect::V2 {
            set("produces", json!([Format::Json.media_type()]));
            set(
                "responses",
                json!({"200": {"description": "OK", "schema": reply}}),
            );
            if let Some(schema) = body {
                set("consumes", formats.into());
                parameters.push(
                    json!({"name": "body", "in": "body", "required": required, "schema": schema}),
                );
            }
        } else {
            let content = json!({Format::Json.media_type(): {"schema": reply}});
            set(
                "responses",
                json!({"200": {"description": "OK", "content": content}}),
            );
            if let Some(schema) = body {
                let content = formats
                    .iter()
                    .map(|format| (format.to_string(), json!({"schema": schema})));
                set(
                    "requestBody",
                    json!({"required": required, "content": Map::from_iter(content)}),
                );
            }
        }
        set("parameters", parameters.into());
        (method.to_owned(), operation)
    }

    /// As upstream names them, such as `listAppsV1NamespacedDeployment`.
    fn operation_id(&self, name: &str, suffix: &str) -> String {
        let resource = self.entry.resource();
        let group = match resource.group.trim_end_matches(".k8s.io") {
            "" => "core",
            group => group,
        };
        let words = group.split(['.', '-']).chain([resource.version.as_str()]);
        let version: String = words.map(capitalized).collect();
        let namespaced = resource.namespaced && suffix != "ForAllNamespaces";
        let scope = if namespaced { "Namespaced" } else { "" };
        format!("{name}{version}{scope}{}{suffix}", resource.kind)
    }

    fn query(&self, verb: &str) -> Vec<Value> {
        let checked: &[_] = match self.entry.checks_fields {
            true => &[("fieldValidation", "string")],
            false => &[],
        };
        let parameters = match verb {
            "list" => LISTING.to_vec(),
            "create" | "update" => [WRITING, checked].concat(),
            "patch" => [WRITING, checked, &[("force", "boolean")]].concat(),
            "delete" => DELETING.to_vec(),
            "deletecollection" => [DELETING, &LISTING[..2]].concat(),
            _ => Vec::new(),
        };
        let parameters = parameters.into_iter();
        parameters
            .map(|(name, form)| self.parameter(name, "query", form))
            .collect()
    }

    fn parameter(&self, name: &str, place: &str, form: &str) -> Value {
        let mut parameter = match self.dialect {
            Dialect::V2 => json!({"name": name, "in": place, "type": form}),
            Dialect::V3 => json!({"name": name, "in": place, "schema": {"type": form}}),
        };
        if place == "path" {
            object::set(&mut parameter, &["required"], true);
        }
        parameter
    }

    fn body_formats(&self, verb: &str) -> Vec<&'static str> {
        let mut formats = match verb {
            "patch" => vec![Format::JsonPatch, Format::MergePatch, Format::ApplyPatch],
            _ => vec![Format::Json, Format::Yaml],
        };
        // Custom resources refuse it, and kubectl does well without it for an aggregated API.
        if verb == "patch"
            && is_built_in_group(&self.entry.resource().group)
            && !self.entry.has_crd()
        {
            formats.push(Format::StrategicPatch);
        }
        formats.into_iter().map(Format::media_type).collect()
    }

    fn schema(&self, kind: &Kind) -> Value {
        let resource = self.entry.resource();
        let is_own = *kind == resource.object_kind() || *kind == self.entry.list_kind();

        match self.library.name_of(kind) {
            _ if is_own && self.is_custom() => {
                json!({"$ref": format!("{REFERENCE}{}", custom::name_of(kind))})
            }
            Some(name) => json!({"$ref": format!("{REFERENCE}{name}")}),
            // The options of `exec` and its like, which answer with a stream.
            None => json!({"type": "string"}),
        }
    }
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    let first = letters.next().map(|letter| letter.to_ascii_uppercase());
    first.into_iter().chain(letters).collect()
}
