//! The fields of a kind that hold shares, and those that report on them.

use serde_json::Value;

use super::pending::PendingShare;
use crate::api::object;
use crate::member::served::ScalePaths;

pub(crate) const UNSPLITTABLE: &str = "only a kind with a `scale` subresource, or a HorizontalPodAutoscaler, can be split; for a custom resource, kubemeld must be allowed to list CRDs";

pub(super) type Path = Vec<String>;

/// Where one kind counts its replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Counts {
    /// The paths that a client sets: one, or an autoscaler's minimum and maximum.
    pub(crate) spec: Vec<Path>,
    /// The path that `scale` reports as the present number.
    status: Path,
    /// The title and path of each column of the kind's Table that shows one field.
    columns: Vec<(String, Path)>,
}

fn path(dotted: &str) -> Path {
    dotted
        .trim_start_matches('.')
        .split('.')
        .map(str::to_owned)
        .collect()
}

fn number(object: &Value, path: &[String]) -> Option<i64> {
    path.iter().fold(object, |place, key| &place[key]).as_i64()
}

pub(super) fn keys(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

impl Counts {
    /// `None` for a kind that has no replicas to split, and for a custom resource.
    pub(crate) fn of_built_in(group: &str, kind: &str) -> Option<Self> {
        type Row<'a> = (&'a [&'a str], &'a str, &'a [(&'a str, &'a str)]);
        let (spec, status, columns): Row<'_> = match (group, kind) {
            ("apps" | "extensions", "Deployment" | "StatefulSet" | "ReplicaSet")
            | ("", "ReplicationController") => (
                &["spec.replicas"],
                "status.replicas",
                &[
                    ("Desired", "spec.replicas"),
                    ("Current", "status.replicas"),
                    ("Ready", "status.readyReplicas"),
                    ("Up-to-date", "status.updatedReplicas"),
                    ("Available", "status.availableReplicas"),
                ],
            ),
            ("autoscaling", "HorizontalPodAutoscaler") => (
                &["spec.minReplicas", "spec.maxReplicas"],
                "status.currentReplicas",
                &[
                    ("MinPods", "spec.minReplicas"),
                    ("MaxPods", "spec.maxReplicas"),
                    ("Replicas", "status.currentReplicas"),
                ],
            ),
            _ => return None,
        };
        Some(Self {
            spec: spec.iter().copied().map(path).collect(),
            status: path(status),
            columns: columns
                .iter()
                .map(|(title, at)| ((*title).to_owned(), path(at)))
                .collect(),
        })
    }

    pub(crate) fn of_custom(scale: &ScalePaths) -> Self {
        Self {
            spec: vec![path(&scale.spec)],
            status: path(&scale.status),
            columns: scale
                .columns
                .iter()
                .map(|(title, at)| (title.clone(), path(at)))
                .collect(),
        }
    }

    pub(crate) fn is_of_autoscaler(&self) -> bool {
        self.spec.len() > 1
    }

    /// The numbers that an object has; `None` if it lacks the last. An autoscaler's minimum is 1 by default.
    pub(crate) fn read(&self, object: &Value) -> Option<Vec<i64>> {
        number(object, self.spec.last()?)?;
        Some(
            self.spec
                .iter()
                .map(|path| number(object, path).unwrap_or(1))
                .collect(),
        )
    }

    /// Refuses a value that is no whole number. A share takes its place, so no member would see it.
    pub(crate) fn check(&self, object: &Value) -> Result<(), String> {
        let is_mistyped = |path: &&Path| {
            let value = path.iter().fold(object, |place, key| &place[key]);
            !value.is_null() && !value.is_i64()
        };
        match self.spec.iter().find(is_mistyped) {
            Some(path) => Err(format!(
                "{} cannot be divided; write it as a whole number, without quotes",
                path.join(".")
            )),
            None => Ok(()),
        }
    }

    /// The replicas that there are, as `scale` reports them.
    pub(crate) fn present(&self, object: &Value) -> i64 {
        number(object, &self.status).unwrap_or_default()
    }

    pub(crate) fn pending(&self, copy: &Value) -> Option<PendingShare> {
        PendingShare::of(copy, number(copy, self.spec.first()?)?)
    }

    pub(crate) fn write(&self, object: &mut Value, numbers: &[i64]) {
        for (path, number) in self.spec.iter().zip(numbers) {
            object::set(object, &keys(path), *number);
        }
    }

    /// Removes the numbers from an object or a patch.
    pub(crate) fn strip(&self, object: &mut Value) {
        for path in &self.spec {
            object::take(object, &keys(path));
        }
    }

    /// The counts in a copy's status, by their paths.
    pub(super) fn reported(&self, copy: &Value) -> Vec<(Path, i64)> {
        let fields = copy["status"].as_object().into_iter().flatten();
        let counts = fields.filter(|(key, _)| *key == "replicas" || key.ends_with("Replicas"));
        let mut paths: Vec<Path> = counts
            .map(|(key, _)| vec!["status".to_owned(), key.clone()])
            .collect();
        if !paths.contains(&self.status) {
            paths.push(self.status.clone());
        }
        let counted = paths
            .into_iter()
            .filter_map(|path| number(copy, &path).map(|it| (path, it)));
        counted.collect()
    }

    /// The cell of a Table's column for an object that has its totals, given one member's `cell`.
    pub(crate) fn cell(&self, title: &str, cell: &Value, shown: &Value) -> Option<Value> {
        let (_, path) = self
            .columns
            .iter()
            .find(|(own, _)| own.eq_ignore_ascii_case(title))?;
        let total = number(shown, path);
        Some(match cell.as_str() {
            Some(text) if text.contains('/') && path.last()? == "readyReplicas" => format!(
                "{}/{}",
                total.unwrap_or_default(),
                self.read(shown)?.first()?
            )
            .into(),
            Some(_) => total?.to_string().into(),
            None => total.or(cell.is_i64().then_some(0))?.into(),
        })
    }
}
