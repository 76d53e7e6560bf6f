//! Keeps the table in `docs/versions.md` true.

use std::collections::BTreeSet;

use super::REGISTRY;
use crate::convert::{Family, Version};
use crate::schema::{self, FieldPath, Form, Shape, Step};

const PAGE: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/versions.md"));

fn families() -> Vec<&'static dyn Family> {
    let bodies = [("autoscaling/v1", "Scale"), ("policy/v1", "Eviction")];
    let bodies = bodies.map(|(api_version, kind)| REGISTRY.by_kind(api_version, kind).unwrap());
    REGISTRY
        .families()
        .iter()
        .chain(bodies)
        .map(AsRef::as_ref)
        .collect()
}

fn start_of_row(family: &dyn Family) -> String {
    let life = |version: &Version| {
        let (name, first) = (&version.api_version, version.introduced.unwrap());
        match version.removed {
            Some(removed) => format!("`{name}` {first} to 1.{}", removed.minor - 1),
            None => format!("`{name}` from {first}"),
        }
    };
    let versions: Vec<_> = family.versions().iter().map(life).collect();
    format!("| {} | {} |", family.kind(), versions.join("<br>"))
}

#[test]
fn each_family_has_a_row_with_its_versions() {
    let rows: Vec<_> = families().into_iter().map(start_of_row).collect();
    let missing: Vec<_> = rows
        .iter()
        .filter(|row| !PAGE.contains(*row))
        .cloned()
        .collect();
    assert!(
        missing.is_empty(),
        "docs/versions.md lacks:\n{}",
        missing.join("\n")
    );
    assert_eq!(
        PAGE.lines().filter(|line| line.contains("<br>")).count(),
        rows.len()
    );
}

/// This also proves that `map_path` knows where every other field goes.
#[test]
fn each_row_names_the_fields_that_some_version_lacks() {
    let mut unnamed = BTreeSet::new();
    // The facts have at most one version of a kind that graduated after they end.
    let is_measured =
        |family: &&dyn Family| family.versions()[0].introduced <= Some(schema::newest_release());
    for family in families().into_iter().filter(is_measured) {
        let row = PAGE
            .lines()
            .find(|line| line.starts_with(&format!("| {} |", family.kind())))
            .unwrap_or_default();
        let shapes = family.versions().iter().map(|version| {
            (
                &version.api_version,
                schema::of(&version.api_version, family.kind()),
            )
        });
        let shapes: Vec<_> = shapes
            .map(|(name, shape)| (name, shape.expect(name)))
            .collect();
        for ((from, own), (to, other)) in shapes
            .iter()
            .flat_map(|own| shapes.iter().map(move |other| (own, other)))
        {
            let is_named =
                |step: &Step| matches!(step, Step::Key(name) if row.contains(&format!("`{name}`")));
            for path in leaves(own, &[], &mut Vec::new()) {
                let is_held = family
                    .map_path(&path, from, to)
                    .iter()
                    .any(|path| exists(other, path));
                if !is_held && !path.0.iter().any(is_named) {
                    unnamed.insert(format!("{} {from} {path} is not in {to}", family.kind()));
                }
            }
        }
    }
    assert!(unnamed.is_empty(), "{unnamed:#?}");
}

/// The paths of all scalars and maps, without entering a type again inside itself.
fn leaves(shape: &Shape, at: &[Step], entered: &mut Vec<Option<&'static str>>) -> Vec<FieldPath> {
    let below = |step| [at, &[step]].concat();
    match shape.form() {
        Form::List => leaves(&shape.element().unwrap(), &below(Step::Index(0)), entered),
        Form::Object if !entered.contains(&shape.type_name()) => {
            entered.push(shape.type_name());
            let fields = shape.fields().flat_map(|(name, field)| {
                leaves(&field, &below(Step::Key(name.to_owned())), entered)
            });
            let found = fields.collect();
            entered.pop();
            found
        }
        _ => vec![FieldPath(at.to_vec())],
    }
}

fn exists(shape: &Shape, path: &FieldPath) -> bool {
    let found = path
        .0
        .iter()
        .try_fold(shape.clone(), |shape, step| match step {
            Step::Key(name) => shape.field(name),
            _ => shape.element().or_else(|| shape.map_value()),
        });
    found.is_some()
}
