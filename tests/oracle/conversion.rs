//! Compares conversion with that of real API servers, on objects generated from the schemas.
//!
//! For each kind and version, seeded objects go to a server that serves several versions of it.
//!
//! - **Reading**: the stored object, read in each version, converts exactly to each other reading.
//! - **Writing**: defaulted, converted and accommodated by us and then created in another version,
//!   it is accepted and comes out as it does when created in its own.
//! - **Refusing**: what its own version refuses is refused by our validation or by the other version.
//!
//! `KUBEMELD_SEED` and `KUBEMELD_OBJECTS` (per version) make it search elsewhere or for longer.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use xtask::lab::release::{V1_15, V1_21, V1_25, V1_29, V1_31, V1_34};
use xtask::lab::{self, Spec};

use crate::convert::tests::{REGISTRY, api_version, differences, family_of};
use crate::convert::{Destination, Family, Form, convert_manifest};
use crate::generate::{self, Generator};
use crate::schema::{FieldPath, Step};
use crate::storing::{Refusal, Resource, Server};

/// How many objects may be generated for each that has to be accepted.
const ATTEMPTS: usize = 30;

/// How often a refused object loses the fields that were refused before it is given up.
const REPAIRS: usize = 5;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// No server of the lab has two versions of a kind that reached v1 after the newest of them.
fn measured_families() -> impl Iterator<Item = &'static Arc<dyn Family>> {
    let families = REGISTRY.families().iter();
    families
        .filter(|family| family.versions()[0].introduced <= Some(crate::schema::newest_release()))
}

#[test]
fn real_servers_convert_generated_objects_as_we_do() {
    let mut compared = BTreeSet::new();
    let mut wrong = Vec::new();
    // Each server gets the kinds of which it has a new pair of versions. 1.25 precedes 1.34 since it
    // stores autoscalers as v1, so that every reading of one holds the same.
    for release in [V1_21, V1_15, V1_25, V1_29, V1_31, V1_34] {
        let own;
        let member = if [V1_21, V1_34].contains(&release) {
            lab::shared::oracle(release).unwrap()
        } else {
            let mut spec = Spec::new(release).with_all_apis();
            if release == V1_25 {
                spec = spec.with_flag("--feature-gates=HPAContainerMetrics=true");
            }
            own = spec.start().unwrap();
            &own
        };
        let server = Server::new(member);
        let mut work = Vec::new();
        for family in measured_families() {
            let resources = server.resources(family.as_ref());
            let names: Vec<_> = resources
                .iter()
                .map(|resource| resource.api_version.clone())
                .collect();
            let pairs = names
                .iter()
                .flat_map(|a| names.iter().filter(move |b| a != *b).map(move |b| (a, b)));
            if pairs
                .filter(|&(a, b)| compared.insert((family.kind(), a.clone(), b.clone())))
                .count()
                > 0
            {
                work.push((family.as_ref(), resources));
            }
        }
        let found = lab::in_parallel(work.chunks(work.len().div_ceil(3).max(1)), |families| {
            let trials = families
                .iter()
                .map(|(family, resources)| Trial::run(&server, *family, resources));
            trials.flatten().collect::<Vec<_>>()
        });
        wrong.extend(found.into_iter().flatten());
    }
    for family in measured_families() {
        for version in family.versions() {
            let is_compared = compared
                .iter()
                .any(|(kind, from, _)| *kind == family.kind() && *from == version.api_version);
            assert!(
                is_compared,
                "no server compared {} {}",
                version.api_version,
                family.kind()
            );
        }
    }
    assert!(
        wrong.is_empty(),
        "{} differences:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}

/// One kind on one server.
struct Trial<'a> {
    server: &'a Server,
    family: &'a dyn Family,
    resources: &'a [Resource],
    wrong: Vec<String>,
}

impl<'a> Trial<'a> {
    fn run(server: &'a Server, family: &'a dyn Family, resources: &'a [Resource]) -> Vec<String> {
        let mut trial = Self {
            server,
            family,
            resources,
            wrong: Vec::new(),
        };
        for resource in resources {
            trial.try_version(resource);
        }
        trial.wrong
    }

    fn try_version(&mut self, own: &Resource) {
        let kind = self.family.kind();
        let wanted = setting("KUBEMELD_OBJECTS", generate::objects_per_version(kind));
        let mut generator = Generator::new(
            &own.api_version,
            kind,
            self.server.release,
            setting("KUBEMELD_SEED", 1),
        );
        let (mut accepted, mut last_refusal) = (0, String::new());
        for _ in 0..wanted * ATTEMPTS {
            let mut object = generator.object(&self.server.namespace);
            let status = object.as_object_mut().unwrap().shift_remove("status");
            match self.repair(own, &mut object, |object| self.server.dry_run(own, object)) {
                (Ok(expected), refused) => {
                    self.check_refusing(own, refused);
                    self.check_writing(own, &object, &expected);
                    self.check_reading(own, &object, status);
                    accepted += 1;
                }
                (Err(refusal), refused) => {
                    self.check_refusing(own, refused);
                    last_refusal = refusal.message;
                }
            }
            if accepted == wanted {
                return;
            }
        }
        self.report(
            own,
            own,
            format!("only {accepted} of {wanted} objects were accepted: {last_refusal}"),
        );
    }

    /// Sends the object, taking out what is refused, until it is accepted. Also gives the last
    /// form that was refused, which is the one with the fewest faults.
    fn repair(
        &self,
        own: &Resource,
        object: &mut Value,
        send: impl Fn(&Value) -> Result<Value, Refusal>,
    ) -> (Result<Value, Refusal>, Option<(Value, String)>) {
        let hub = &self.family.versions()[0].api_version;
        let (mut outcome, mut refused) = (send(object), None);
        for _ in 0..REPAIRS {
            let Err(refusal) = &outcome else { break };
            refused = Some((object.clone(), refusal.message.clone()));
            // Servers name fields as their internal type does, which is much like the hub.
            let paths = refusal
                .fields
                .iter()
                .rev()
                .map(|field| FieldPath::parse(field));
            let mut is_changed = false;
            for path in paths {
                let mut spellings = [path.clone()].into_iter().chain(self.family.map_path(
                    &path,
                    hub,
                    &own.api_version,
                ));
                is_changed |= spellings.any(|path| remove(object, &path.0));
            }
            if !is_changed {
                break;
            }
            outcome = send(object);
        }
        (outcome, refused)
    }

    /// The write as `translate` makes it, as a dry run. `Err` if we refuse it ourselves.
    fn write_as(
        &self,
        own: &Resource,
        other: &Resource,
        object: &Value,
    ) -> Result<(Result<Value, Refusal>, bool), String> {
        let (from, to) = (own.api_version.as_str(), other.api_version.as_str());
        let mut defaulted = object.clone();
        self.family.apply_defaults(&mut defaulted, from);
        if let Some(error) = self.family.validate(&defaulted, from, None).first() {
            return Err(error.to_string());
        }
        let mut written = object.clone();
        convert_manifest(self.family, &mut written, from, to).unwrap();
        let destination = Destination {
            from,
            to,
            release: self.server.release,
            current: None,
        };
        match self.family.accommodate(&mut written, &destination) {
            Ok(notes) => Ok((self.server.dry_run(other, &written), !notes.is_empty())),
            Err(errors) => Err(errors[0].to_string()),
        }
    }

    fn check_writing(&mut self, own: &Resource, object: &Value, expected: &Value) {
        for other in self
            .resources
            .iter()
            .filter(|other| other.api_version != own.api_version)
        {
            match self.write_as(own, other, object) {
                Ok((Ok(_), true)) => {}
                Ok((Ok(mut created), false)) => {
                    self.family
                        .convert(
                            &mut created,
                            &other.api_version,
                            &own.api_version,
                            Form::Whole,
                        )
                        .unwrap();
                    for difference in differences(&created, expected)
                        .into_iter()
                        .filter(|it| !is_harmless_gain(it))
                    {
                        self.report(own, other, format!("written, {difference}"));
                    }
                }
                Ok((Err(Refusal { message, .. }), _)) | Err(message) => {
                    if !has_no_accepted_form(&message) && is_ever_chosen(other) {
                        self.report(own, other, format!("refused with {message}"));
                    }
                }
            }
        }
    }

    fn check_refusing(&mut self, own: &Resource, refused: Option<(Value, String)>) {
        let Some((object, reason)) = refused else {
            return;
        };
        for other in self
            .resources
            .iter()
            .filter(|other| other.api_version != own.api_version)
        {
            if matches!(self.write_as(own, other, &object), Ok((Ok(_), _)))
                && is_ever_chosen(other)
                && !is_harmless_leniency(own, &reason)
            {
                self.report(own, other, format!("accepted despite {reason}"));
            }
        }
    }

    fn check_reading(&mut self, own: &Resource, object: &Value, status: Option<Value>) {
        if !own.is_stored {
            return;
        }
        let name = self.server.create(own, object);
        if let Some(status) = status.filter(|_| own.has_status) {
            let mut patch = serde_json::json!({ "status": status });
            // An object whose status is refused is still worth reading.
            let _ = self.repair(own, &mut patch, |patch| {
                self.server.patch_status(own, &name, patch)
            });
        }
        self.compare_views(&self.server.views(self.resources, &name, ""));
        if own.has_scale {
            self.compare_views(&self.server.views(self.resources, &name, "/scale"));
        }
        self.server.delete(own, &name);
    }

    fn compare_views(&mut self, views: &[Value]) {
        for (own, source) in self.resources.iter().zip(views) {
            for (other, target) in self.resources.iter().zip(views) {
                let (from, to) = (api_version(source), api_version(target));
                if source["kind"] == "Scale" {
                    assert_eq!(self.family.scale_version(&own.api_version), from);
                }
                let mut ours = source.clone();
                family_of(source)
                    .convert(&mut ours, from, to, Form::Whole)
                    .unwrap();
                for difference in differences(&ours, target) {
                    self.report(own, other, format!("read, {difference}"));
                }
            }
        }
    }

    fn report(&mut self, from: &Resource, to: &Resource, what: String) {
        let (release, kind) = (self.server.release, self.family.kind());
        self.wrong.push(format!(
            "{release} {kind} {} to {}: {what}",
            from.api_version, to.api_version
        ));
    }
}

/// Every member has a better version than these for a client that it does not serve.
fn is_ever_chosen(resource: &Resource) -> bool {
    !["autoscaling/v1", "autoscaling/v2beta1", "events.k8s.io/v1"]
        .contains(&resource.api_version.as_str())
}

/// The refusals of a valid object that `docs/versions.md` lists.
fn has_no_accepted_form(message: &str) -> bool {
    let known = [
        "the legacy signerName is not allowed",
        "secretName: Invalid value",
        "].path: Invalid value",
    ];
    known.iter().any(|known| message.contains(known))
}

/// What a version refuses although its meaning is plain, and we therefore let through.
fn is_harmless_leniency(own: &Resource, refusal: &str) -> bool {
    let is_repaired =
        own.api_version == "apiextensions.k8s.io/v1beta1" && refusal.contains("openAPIV3Schema");
    let known = [
        "may not all be set to identical values",
        "HPAContainerMetrics",
        "object.target.value: Invalid value",
    ];
    is_repaired || known.iter().any(|known| refusal.contains(known))
}

/// What a written object gains in another version, which loses nothing and so earns no note.
fn is_harmless_gain(difference: &str) -> bool {
    // The host of a v1beta1 endpoint is also its node, and an old workload always has labels.
    let is_known =
        difference.contains("].nodeName: ") || difference.starts_with(".metadata.labels: ");
    is_known && difference.ends_with("the server nothing")
}

/// Removes the value at `path`, and says whether there was one.
fn remove(value: &mut Value, path: &[Step]) -> bool {
    let Some((Step::Index(index), list)) = path.split_last() else {
        return crate::schema::path::remove(value, path);
    };
    let mut removed = false;
    crate::schema::path::visit(value, list, &mut |list| {
        if let Some(items) = list.as_array_mut().filter(|items| *index < items.len()) {
            removed = !items.remove(*index).is_null();
        }
    });
    removed
}
