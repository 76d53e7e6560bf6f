//! Rewrites on one member what still speaks a version that it lacks, or that Kubernetes will remove.
//!
//! Each object is read again and patched under its resourceVersion, so a finding needs no fingerprint.

use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use super::native;
use super::stored::{self, Stored};
use crate::api::media::Format;
use crate::api::object::LAST_APPLIED;
use crate::api::retry::Retry;
use crate::api::{ApiError, Query, Request, Target, object};
use crate::fleet::object::copies::Copies;
use crate::fleet::reconcile::dormant;
use crate::fleet::reconcile::helm_record::{self, BACKUP, MIGRATED, Release};
use crate::fleet::reconcile::members::{check_takes_writes, member_named};
use crate::fleet::reconcile::report::{Drift, Finding, ObjectName, Remedy, Repaired};
use crate::fleet::write::commit::commit;
use crate::fleet::write::plan::repair::Repair;
use crate::fleet::write::request::WriteRequest;
use crate::fleet::{Scope, ScopeMember};
use crate::translate::{self, offer::Offer};

/// The query has `member` and the extent. With `undo`, the plan puts Helm's records back.
pub(in crate::fleet::reconcile) async fn plan(
    scope: &Scope,
    origin: &Request,
    query: &Query,
) -> Result<Drift, ApiError> {
    let at = member_named(scope, query.get("member").unwrap_or_default())?;
    check_takes_writes(scope, at)?;
    let (member, is_undo) = (&scope.members[at], query.flag("undo"));
    let (offer, mut findings, mut retaining) = (member.offer(), Vec::new(), Vec::new());
    let mut unread = stored::each(scope, at, origin, query, |stored| {
        let finding = |remedy: Remedy, name: &ObjectName, why: String| {
            Finding::new(remedy, name, member.name(), why)
        };
        if is_undo {
            let record = object::label(&stored.object, BACKUP)
                .and(stored.object["metadata"]["ownerReferences"][0]["name"].as_str());
            let record = record.map(|name| ObjectName {
                name: name.to_owned(),
                ..stored.name.clone()
            });
            findings.extend(record.map(|it| {
                finding(
                    Remedy::Restore,
                    &it,
                    "it gets its manifests back".to_owned(),
                )
            }));
            return;
        }
        match Mended::of(&offer, &stored) {
            Ok(mended) if mended.notes.is_empty() => {}
            Ok(mended) => findings.push(finding(
                Remedy::Convert,
                &stored.name,
                mended.notes.join("; "),
            )),
            Err(why) => findings.push(finding(Remedy::Leave, &stored.name, why)),
        }
        retaining.extend(stored.has_retained_fields().then_some(stored.name));
    })
    .await?;
    for name in retaining {
        let fields = match member
            .send(translate::reporting_dormant(
                origin.derive(Method::GET, name.target()),
            ))
            .await
        {
            Ok(reply) => dormant::fields(&reply.body),
            Err(error) => {
                unread.extend(
                    (!error.is_not_found()).then(|| format!("{name} was not searched: {error}")),
                );
                continue;
            }
        };
        let why = format!(
            "{} was retained and takes effect, which may restart pods",
            fields.join(", ")
        );
        findings.extend((!fields.is_empty()).then(|| Finding {
            wave: 1,
            ..Finding::new(Remedy::Update, &name, member.name(), why)
        }));
    }
    let entries = scope.journal.entries().await?;
    for finding in findings
        .iter_mut()
        .filter(|it| entries.iter().any(|entry| entry.is_to(&it.object.target())))
    {
        finding.remedy = Remedy::Leave;
        "a write to it still waits; see `kubemeld status` and `kubemeld rollout status`"
            .clone_into(&mut finding.why);
    }
    Ok(Drift {
        findings,
        unread,
        awaited: Vec::new(),
    })
}

/// An object in the member's own versions.
struct Mended {
    object: Value,
    /// The new content of one of Helm's records.
    release: Option<Release>,
    /// Empty if nothing has changed.
    notes: Vec<String>,
}

impl Mended {
    fn of(offer: &Offer, stored: &Stored) -> Result<Self, String> {
        let mut object = stored.object.clone();
        let mut notes = native::retarget(offer, &mut object);
        if let Some(mut manifest) = stored.last_applied().filter(|_| !stored.is_controlled()) {
            let converted = native::convert(offer, &mut manifest)
                .map_err(|why| format!("its last-applied annotation cannot be converted: {why}"))?;
            if manifest.is_object() && !converted.notes.is_empty() {
                object::set_annotation(&mut object, LAST_APPLIED, format!("{manifest}\n"));
                notes.extend(
                    converted
                        .notes
                        .iter()
                        .map(|it| format!("in its last-applied annotation, {it}")),
                );
            }
        }
        let release = match stored.is_helm_record() {
            true => converted_release(offer, stored, &mut notes)?,
            false => None,
        };
        Ok(Self {
            object,
            release,
            notes,
        })
    }
}

/// `None` if the record needs no change.
fn converted_release(
    offer: &Offer,
    stored: &Stored,
    notes: &mut Vec<String>,
) -> Result<Option<Release>, String> {
    let unreadable = |why: &str| format!("this record of Helm's cannot be converted: {why}");
    let original = Release::of(&stored.object, &stored.kind).map_err(unreadable)?;
    let (mut release, mut has_new_group) = (original.clone(), false);
    let convert = &mut |object: &mut Value| {
        let converted = native::convert(offer, object)?;
        has_new_group |= converted.has_new_group;
        notes.extend(converted.notes);
        Ok(())
    };
    release
        .edit_objects(convert)
        .map_err(|why| unreadable(&why))?;
    match object::label(&stored.object, "status").unwrap_or_default() {
        _ if release == original => return Ok(None),
        status if status.starts_with("pending") => return Err(format!("Helm is at work on it ({status}); migrate again when that has ended")),
        "deployed" if has_new_group => notes.push("upgrade it only with a chart that has these groups, since Helm deletes an object whose group changes".to_owned()),
        _ => {}
    }
    Ok(Some(release))
}

pub(in crate::fleet::reconcile) async fn run(
    scope: &Arc<Scope>,
    origin: &Request,
    shown: Finding,
) -> Result<Repaired, ApiError> {
    let (at, mut retry) = (member_named(scope, &shown.member)?, Retry::new());
    check_takes_writes(scope, at)?;
    let step = Step {
        raw: scope.members[at].untranslated(),
        origin,
        name: &shown.object,
    };
    loop {
        let made = match shown.remedy {
            Remedy::Convert => step.convert().await,
            Remedy::Restore => step.restore().await,
            Remedy::Update => return wake(scope, origin, at, shown.object.target()).await,
            _ => Err(ApiError::bad_request(
                "there is nothing to carry out for this finding",
            )),
        };
        match made {
            Err(error) if error.is_conflict() => retry.pause_after(error).await?,
            made => {
                return made.map(|()| Repaired {
                    warnings: Vec::new(),
                });
            }
        }
    }
}

/// Writes a copy as it reads. That takes the way of any write, which keeps its fields' managers.
async fn wake(
    scope: &Arc<Scope>,
    origin: &Request,
    member: usize,
    target: Target,
) -> Result<Repaired, ApiError> {
    let get = &origin.derive(Method::GET, target.clone());
    let plan = |request: WriteRequest| async move {
        let copies = Copies::gather_stored(scope, [member], get).await?;
        copies.errors.unread(member).cloned().map_or(Ok(()), Err)?;
        Ok(Repair {
            request: &request,
            copies: &copies,
            member,
            source: member,
        }
        .rewrite())
    };
    let request = WriteRequest::on_behalf_of(scope, origin, target, Method::PUT)?;
    Ok(Repaired {
        warnings: commit(&request, plan).await?.release().into_warnings(),
    })
}

struct Step<'a> {
    raw: ScopeMember,
    origin: &'a Request,
    name: &'a ObjectName,
}

impl Step<'_> {
    async fn read(&self, target: Target) -> Result<Stored, ApiError> {
        let object = self
            .raw
            .send(self.origin.derive(Method::GET, target.clone()))
            .await?
            .body;
        Ok(Stored {
            name: ObjectName::of(&target),
            kind: native::type_of(&object).1.to_owned(),
            object,
        })
    }

    async fn send(
        &self,
        method: Method,
        target: Target,
        format: Format,
        body: &Value,
    ) -> Result<(), ApiError> {
        let request = self
            .origin
            .derive(method, target)
            .with_query(Query::default().with("fieldManager", "kubemeld-migrate"));
        self.raw
            .send(request.with_body(format, body))
            .await
            .map(drop)
    }

    async fn patch(&self, stored: &Stored, object: &Value) -> Result<(), ApiError> {
        let mut patch = crate::patch::diff(&stored.object, object);
        object::set(
            &mut patch,
            &["metadata", "resourceVersion"],
            stored.object["metadata"]["resourceVersion"].clone(),
        );
        self.send(
            Method::PATCH,
            self.name.target(),
            Format::MergePatch,
            &patch,
        )
        .await
    }

    fn backup(&self) -> Target {
        self.name
            .target()
            .named(&format!("kubemeld.backup.{}", self.name.name))
    }

    async fn convert(&self) -> Result<(), ApiError> {
        let stored = match self.read(self.name.target()).await {
            Err(error) if error.is_not_found() => return Ok(()),
            read => read?,
        };
        let mut mended = Mended::of(&self.raw.offer(), &stored).map_err(ApiError::bad_request)?;
        if let Some(release) = &mended.release {
            self.back_up(&stored).await?;
            object::set(
                &mut mended.object,
                &["data", "release"],
                release.encode(&stored.kind).map_err(ApiError::internal)?,
            );
            object::set_annotation(&mut mended.object, MIGRATED, "true");
        }
        self.patch(&stored, &mended.object).await
    }

    /// The first backup stays, and goes when Helm deletes its record.
    async fn back_up(&self, record: &Stored) -> Result<(), ApiError> {
        let (mut target, uid) = (self.backup(), &record.object["metadata"]["uid"]);
        let owner =
            json!({"apiVersion": "v1", "kind": record.kind, "name": self.name.name, "uid": uid});
        let backup = json!({
            "apiVersion": "v1", "kind": record.kind, "data": record.object["data"],
            "metadata": {"name": target.name.take(), "labels": {BACKUP: "1"}, "ownerReferences": [owner]},
        });
        match self.send(Method::POST, target, Format::Json, &backup).await {
            Err(error) if error.reason() == "AlreadyExists" => {
                self.read_backup(record).await.map(drop)
            }
            made => made,
        }
    }

    async fn read_backup(&self, record: &Stored) -> Result<Release, ApiError> {
        let backup = self.read(self.backup()).await?;
        let is_its_own = object::label(&backup.object, BACKUP) == Some("1")
            && backup.object["metadata"]["ownerReferences"][0]["uid"]
                == record.object["metadata"]["uid"];
        let release = Release::of(&backup.object, &backup.kind)
            .ok()
            .filter(|_| is_its_own);
        release.ok_or_else(|| {
            ApiError::bad_request(format!(
                "{} is not the backup of this record; delete it",
                backup.name
            ))
        })
    }

    async fn restore(&self) -> Result<(), ApiError> {
        let record = self.read(self.name.target()).await?;
        let mut release = helm_record::Release::of(&record.object, &record.kind)
            .map_err(ApiError::bad_request)?;
        release.take_manifests_of(&self.read_backup(&record).await?);
        let mut restored = record.object.clone();
        object::set(
            &mut restored,
            &["data", "release"],
            release.encode(&record.kind).map_err(ApiError::internal)?,
        );
        object::take_annotation(&mut restored, MIGRATED);
        self.patch(&record, &restored).await?;
        self.raw
            .send(self.origin.derive(Method::DELETE, self.backup()))
            .await
            .map(drop)
    }
}
