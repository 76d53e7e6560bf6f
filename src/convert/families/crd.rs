//! CustomResourceDefinition.
//!
//! v1beta1 states a schema, subresources and columns once if all versions share them, and by
//! default keeps unknown fields and needs no schema. v1 states them per version, prunes, and
//! creates a definition only with a structural schema for each version.

mod acceptance;
mod schema;
mod spec;
mod structural;

use serde_json::{Value, json};

use self::spec::{PRESERVE_UNKNOWN, SHARED, definition};
use crate::convert::builtin::{Dialect, Table, during, since};
use crate::convert::{Form, Object, edit};

pub(super) fn family() -> Table {
    let v1 = Dialect {
        defaults: |crd| {
            if let Some(spec) = definition(crd) {
                edit::default(spec, PRESERVE_UNKNOWN, false);
            }
        },
        validate: acceptance::validate_v1,
        accommodate: acceptance::accommodate_v1,
        ..Dialect::HUB
    };
    let beta = Dialect {
        defaults: default_beta,
        validate: acceptance::validate_beta,
        check_size,
        to_hub,
        from_hub,
        accommodate: acceptance::accommodate_beta,
        paths: PATHS,
        ..Dialect::HUB
    };
    let rows = [
        (since("apiextensions.k8s.io/v1", 16), v1),
        (during("apiextensions.k8s.io/v1beta1", [7, 16, 22]), beta),
    ];
    Table::new(
        "CustomResourceDefinition",
        "customresourcedefinitions",
        rows,
    )
}

const WEBHOOK: &[(&str, &str)] = &[
    ("webhookClientConfig", "clientConfig"),
    ("conversionReviewVersions", "conversionReviewVersions"),
];

/// A field of a version is in the version in v1beta1 too, unless all versions share it.
#[rustfmt::skip]
const PATHS: &[(&str, &str)] = &[
    ("spec.versions[0].name", "spec.versions[0].name"),
    ("spec.version", "spec.versions[0].name"),
    ("spec.validation", "spec.versions[].schema"),
    ("spec.versions[].schema", "spec.versions[].schema"),
    ("spec.subresources", "spec.versions[].subresources"),
    ("spec.versions[].subresources", "spec.versions[].subresources"),
    ("spec.selectableFields", "spec.versions[].selectableFields"),
    ("spec.versions[].selectableFields", "spec.versions[].selectableFields"),
    ("spec.additionalPrinterColumns", "spec.versions[].additionalPrinterColumns"),
    ("spec.versions[].additionalPrinterColumns", "spec.versions[].additionalPrinterColumns"),
    ("spec.additionalPrinterColumns[].JSONPath", "spec.versions[0].additionalPrinterColumns[].jsonPath"),
    ("spec.versions[].additionalPrinterColumns[].JSONPath", "spec.versions[].additionalPrinterColumns[].jsonPath"),
    ("spec.conversion.webhookClientConfig", "spec.conversion.webhook.clientConfig"),
    ("spec.conversion.conversionReviewVersions", "spec.conversion.webhook.conversionReviewVersions"),
];

fn default_beta(crd: &mut Object) {
    let Some(spec) = definition(crd) else { return };
    edit::default(spec, "scope", "Namespaced");
    edit::default(spec, PRESERVE_UNKNOWN, true);
    list_single_version(spec);
    name_first_version(spec);
    if let Some(conversion) =
        edit::existing(spec, "conversion").filter(|it| edit::text(it, "strategy") == "Webhook")
    {
        edit::default(conversion, "conversionReviewVersions", json!(["v1beta1"]));
    }
}

fn list_single_version(spec: &mut Object) {
    let name = edit::text(spec, "version").to_owned();
    if !name.is_empty() && edit::is_unset(spec.get("versions")) {
        edit::reshape(spec, &["version", "versions"], |mut both| {
            both.insert(
                "versions".to_owned(),
                json!([{"name": name, "served": true, "storage": true}]),
            );
            both
        });
    }
}

fn name_first_version(spec: &mut Object) {
    if let Some(name) = spec
        .get("versions")
        .and_then(|versions| versions.pointer("/0/name"))
        .cloned()
    {
        edit::default(spec, "version", name);
    }
}

/// Each version gets a copy of what they share, so a small definition could fill the memory.
fn check_size(crd: &Object) -> Result<(), String> {
    const MAX_COPIED_BYTES: usize = 8 << 20;
    let copies = edit::items(crd, "spec.versions").skip(1).count();
    let shared = SHARED.iter().filter(|_| copies > 0);
    let shared = shared.filter_map(|(key, _)| crd.get("spec")?.get(key));
    let bytes: usize = shared.map(|value| value.to_string().len()).sum();
    if bytes.saturating_mul(copies) <= MAX_COPIED_BYTES {
        return Ok(());
    }
    Err(
        "apiextensions.k8s.io/v1 repeats the schema in each version, which would add more than \
         8 MiB to this CustomResourceDefinition; list fewer versions"
            .to_owned(),
    )
}

fn to_hub(crd: &mut Object, form: Form) {
    let Some(spec) = edit::existing(crd, "spec") else {
        return;
    };
    list_single_version(spec);
    spec.shift_remove("version");
    if spec.get("versions").is_some_and(Value::is_array) {
        for (shared, own) in SHARED {
            if let Some(value) = edit::take(spec, shared) {
                edit::each(spec, "versions[]", &mut |version| {
                    drop(version.insert(own.to_owned(), value.clone()))
                });
            }
        }
    }
    edit::each(
        spec,
        "versions[].additionalPrinterColumns[]",
        &mut |column| edit::rename(column, "JSONPath", "jsonPath"),
    );
    edit::each(spec, "conversion", &mut |conversion| {
        edit::nest(conversion, "webhook", WEBHOOK)
    });
    if form == Form::Whole {
        edit::drop_if(spec, PRESERVE_UNKNOWN, |preserve| *preserve == false);
    }
}

fn from_hub(crd: &mut Object, form: Form) {
    let Some(spec) = edit::existing(crd, "spec") else {
        return;
    };
    edit::each(
        spec,
        "versions[].additionalPrinterColumns[]",
        &mut |column| edit::rename(column, "jsonPath", "JSONPath"),
    );
    edit::each(spec, "conversion", &mut |conversion| {
        edit::unnest(conversion, "webhook", WEBHOOK)
    });
    name_first_version(spec);
    // v1beta1 refuses versions that all state the same thing.
    for (shared, own) in SHARED {
        if let Some(value) = common_to_versions(spec, own) {
            edit::each(spec, "versions[]", &mut |version| {
                drop(version.shift_remove(own))
            });
            spec.insert(shared.to_owned(), value);
        }
    }
    if form == Form::Whole {
        edit::default(spec, PRESERVE_UNKNOWN, false);
    }
}

fn common_to_versions(spec: &Object, key: &str) -> Option<Value> {
    let mut stated = edit::items(spec, "versions").map(|(_, version)| edit::get(version, key));
    let first = stated.next()??;
    stated
        .all(|other| other == Some(first))
        .then(|| first.clone())
}
