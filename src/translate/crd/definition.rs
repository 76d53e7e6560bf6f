//! Writes of CRDs. Each returns once it has taken effect, and that of a side-by-side kind brings
//! its backing CRDs along.
//!
//! All parts are tried as a dry run first. The backing CRDs are then written before the kind's own,
//! so that after a failure the own CRD still differs from the manifest, and applying it again
//! finishes the job.

use http::Method;
use serde_json::{Value, json};

use super::establishing;
use super::manifest::{self, BACKS, crd_name};
use crate::api::media::{Format, View};
use crate::api::retry::Retry;
use crate::api::{ApiError, Cause, Query, Reply, Request, Response, Target, Verb, object};
use crate::convert::SideBySide;
use crate::schema::protobuf;
use crate::translate::dispatch::Dispatcher;
use crate::{patch, schema};

const KIND: &str = "CustomResourceDefinition";

pub(super) async fn write(
    member: &Dispatcher,
    kinds: &[SideBySide],
    request: Request,
) -> Result<Response, ApiError> {
    if request.verb() == Verb::DeleteCollection {
        return member.call(request).await;
    }
    // The reply is read here, and callers that prefer protobuf take JSON too.
    let mut accept = request.accept();
    if accept.view == View::Table {
        accept.view = View::Object;
    }
    let write = Write {
        member,
        request: request.accepting(accept.header(false)),
    };
    let kind = match write.request.target.subresource {
        None if !kinds.is_empty() => {
            let name = write.name()?;
            kinds.iter().find(|kind| crd_name(kind) == name)
        }
        _ => None,
    };
    let mut reply = match (write.request.verb(), kind) {
        (Verb::Delete, _) => write.delete(kind).await?,
        (_, Some(kind)) => write.side_by_side(kind).await?,
        (_, None) => write.send_and_establish(write.request.clone()).await?,
    };
    manifest::restore(&mut reply.body);
    Ok(reply.into_response())
}

struct Write<'a> {
    member: &'a Dispatcher,
    request: Request,
}

impl Write<'_> {
    async fn side_by_side(&self, kind: &SideBySide) -> Result<Reply, ApiError> {
        let mut retry = Retry::new();
        loop {
            let current = self.read(&crd_name(kind)).await?;
            let (own, is_pinned_here) = self.own_request(kind, current.as_ref()).await?;
            match self.write_all(kind, own).await {
                Err(error) if error.is_conflict() && is_pinned_here => {
                    retry.pause_after(error).await?
                }
                outcome => return outcome,
            }
        }
    }

    /// The write of the kind's own CRD, and whether its precondition is ours and not the client's.
    async fn own_request(
        &self,
        kind: &SideBySide,
        current: Option<&Value>,
    ) -> Result<(Request, bool), ApiError> {
        let format = self.request.format()?;
        let mut body = self.request.decode(protobuf::decode)?;
        let own = self.request.clone();
        let is_patch = matches!(
            format,
            Format::JsonPatch | Format::MergePatch | Format::StrategicPatch
        );
        if !is_patch {
            self.store(kind, &mut body, current).await?;
            let format = if format == Format::ApplyPatch {
                format
            } else {
                Format::Json
            };
            return Ok((own.with_body(format, &body), false));
        }
        let current = current.ok_or_else(|| ApiError::no_such_object(&own.target))?;
        let mut wanted = current.clone();
        manifest::restore(&mut wanted);
        let shape = schema::of(&own.target.api_version(), KIND);
        patch::apply(format, &mut wanted, &body, shape.as_ref())?;
        self.store(kind, &mut wanted, Some(current)).await?;

        let read_at = object::meta(current, "resourceVersion");
        let pinned_at = object::meta(&wanted, "resourceVersion").or(read_at);
        let mut change = patch::diff(current, &wanted);
        object::set(&mut change, &["metadata", "resourceVersion"], pinned_at);
        Ok((
            own.with_body(Format::MergePatch, &change),
            pinned_at == read_at,
        ))
    }

    /// Rewrites `wanted` as the member is to hold it, unless that would strand objects.
    async fn store(
        &self,
        kind: &SideBySide,
        wanted: &mut Value,
        current: Option<&Value>,
    ) -> Result<(), ApiError> {
        let current = current.filter(|_| self.request.verb() != Verb::Create);
        let lists_versions = wanted["spec"]["versions"].is_array();
        for version in current.map(manifest::backed_versions).unwrap_or_default() {
            let backing = manifest::backing_name(kind, &version);
            if lists_versions
                && !manifest::has_version(wanted, &version)
                && self.read(&backing).await?.is_some()
            {
                return Err(self.invalid(kind, format!(
                    "{backing} holds the objects of {version}; to remove that version with all its \
                     objects, delete that CRD first"
                )));
            }
        }
        manifest::store(kind, wanted, current).map_err(|problem| self.invalid(kind, problem))
    }

    async fn write_all(&self, kind: &SideBySide, own: Request) -> Result<Reply, ApiError> {
        let dry_run = self
            .send(as_dry_run(own.clone()).accepting(crate::api::media::JSON))
            .await?;
        let mut backing = Vec::new();
        for crd in manifest::backing_crds(kind, &dry_run.body) {
            let request = self.backing_request(kind, crd).await?;
            self.send(as_dry_run(request.clone())).await?;
            backing.push(request);
        }
        if own.is_dry_run() {
            backing.clear();
        }
        let mut warnings = Vec::new();
        for request in backing {
            warnings.extend(self.send_and_establish(request).await?.warnings);
        }
        let mut reply = self.send_and_establish(own).await?;
        reply.warnings.extend(warnings);
        Ok(reply)
    }

    async fn backing_request(&self, kind: &SideBySide, crd: Value) -> Result<Request, ApiError> {
        let name = object::name(&crd);
        let Some(current) = self.read(name).await? else {
            let create = self.request.derive(Method::POST, self.crds());
            return Ok(create.with_body(Format::Json, &crd));
        };
        if !backs(&current, kind) {
            return Err(ApiError::conflict(format!(
                "the CRD {name} is needed to store a version of {0}, but exists without the annotation \
                 {BACKS}={0}; add that to let kubemeld take it over",
                crd_name(kind)
            ))
            .on_member(self.member.name()));
        }
        let change = json!([
            {"op": "test", "path": "/metadata/uid", "value": current["metadata"]["uid"]},
            {"op": "replace", "path": "/spec", "value": crd["spec"]},
        ]);
        let update = self.request.derive(Method::PATCH, self.crds().named(name));
        Ok(update.with_body(Format::JsonPatch, &change))
    }

    /// The own CRD goes first, since the client's preconditions are about that.
    async fn delete(&self, kind: Option<&SideBySide>) -> Result<Reply, ApiError> {
        let mut names = vec![self.name()?];
        let backing = match kind {
            Some(kind) => self.removable_backing(kind).await?,
            None => Vec::new(),
        };
        let reply = self.send(self.request.clone()).await?;
        if self.request.is_dry_run() {
            return Ok(reply);
        }
        for crd in backing {
            let name = object::name(&crd);
            match self.send(self.removal(&crd, false)).await {
                Err(error) if !error.is_not_found() => {
                    let message =
                        format!("the CRD is deleted, but {name} is left; delete that too: {error}");
                    return Err(error.with_message(message));
                }
                _ => names.push(name.to_owned()),
            }
        }
        let served = self.member.offers().served();
        futures::future::join_all(names.iter().map(|name| establishing::deleted(served, name)))
            .await;
        Ok(reply)
    }

    /// The kind's backing CRDs, each of which the member would delete.
    async fn removable_backing(&self, kind: &SideBySide) -> Result<Vec<Value>, ApiError> {
        let mut backing = Vec::new();
        for version in &kind.versions {
            let found = self.read(&manifest::backing_name(kind, version)).await?;
            if let Some(crd) = found.filter(|crd| backs(crd, kind)) {
                self.send(self.removal(&crd, true)).await?;
                backing.push(crd);
            }
        }
        Ok(backing)
    }

    fn removal(&self, crd: &Value, is_dry_run: bool) -> Request {
        let dry_run: &[&str] = if is_dry_run { &["All"] } else { &[] };
        let options = json!({"preconditions": {"uid": crd["metadata"]["uid"]}, "dryRun": dry_run});
        let request = self
            .request
            .derive(Method::DELETE, self.crds().named(object::name(crd)));
        request.with_body(Format::Json, &options)
    }

    async fn send_and_establish(&self, request: Request) -> Result<Reply, ApiError> {
        let takes_effect = !request.is_dry_run();
        let mut reply = self.send(request).await?;
        if takes_effect {
            let warning = establishing::written(self.member.offers().served(), &reply.body).await;
            reply.warnings.extend(warning);
        }
        Ok(reply)
    }

    async fn send(&self, request: Request) -> Result<Reply, ApiError> {
        Reply::read(self.member.call(request).await?).await
    }

    /// A CRD as the member stores it, in the client's version.
    async fn read(&self, name: &str) -> Result<Option<Value>, ApiError> {
        match self
            .send(self.request.derive(Method::GET, self.crds().named(name)))
            .await
        {
            Ok(reply) => Ok(Some(reply.body)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn crds(&self) -> Target {
        let target = &self.request.target;
        Target::new(&target.group, &target.version, &target.resource)
    }

    fn name(&self) -> Result<String, ApiError> {
        match &self.request.target.name {
            Some(name) => Ok(name.clone()),
            None => Ok(object::name(&self.request.decode(protobuf::decode)?).to_owned()),
        }
    }

    fn invalid(&self, kind: &SideBySide, problem: String) -> ApiError {
        let cause = Cause {
            reason: "FieldValueInvalid".into(),
            message: problem,
            field: "spec.versions".into(),
        };
        ApiError::invalid(&self.request.target.group, KIND, &crd_name(kind), &[cause])
            .on_member(self.member.name())
    }
}

fn backs(crd: &Value, kind: &SideBySide) -> bool {
    object::annotation(crd, BACKS) == Some(&crd_name(kind))
}

fn as_dry_run(request: Request) -> Request {
    let query: Query = request.query.clone().with("dryRun", "All");
    request.with_query(query)
}
