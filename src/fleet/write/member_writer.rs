//! The requests to one member that a write is made of.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::member_write::{MemberWrite, State};
use super::operation::{Operation, SendOptions};
use crate::api::media::Format;
use crate::api::{ApiError, Fault, Reply, Request, object};
use crate::fleet::binding::MemberId;
use crate::fleet::scope::Scope;
use crate::journal::ObjectLock;

/// Takes one operation to any member, as the caller of `origin`.
#[derive(Clone, Copy)]
pub(super) struct MemberWriter<'a> {
    pub(super) scope: &'a Scope,
    pub(super) origin: &'a Request,
    pub(super) operation: &'a Operation,
    /// A dry run needs no lock.
    pub(super) lock: Option<&'a ObjectLock<'a>>,
}

impl MemberWriter<'_> {
    /// The member's copy, in the form that the write changes.
    pub(super) async fn read(self, member: MemberId) -> Result<Option<Value>, ApiError> {
        // A subresource such as `finalize` cannot be read, and all but `scale` are the whole object.
        let subresource = self.operation.target.subresource.as_deref();
        self.read_part(member, subresource.filter(|it| *it == "scale"))
            .await
    }

    pub(super) async fn read_part(
        self,
        member: MemberId,
        subresource: Option<&str>,
    ) -> Result<Option<Value>, ApiError> {
        let mut target = self.operation.target.clone();
        target.subresource = subresource.map(str::to_owned);
        match self.scope.members[member]
            .send(self.origin.derive(Method::GET, target))
            .await
        {
            Ok(reply) => Ok(Some(reply.body)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes the write on its member, provided that the copy is still the one that was read.
    pub(super) async fn write(
        self,
        write: &mut MemberWrite,
        is_conditional: bool,
    ) -> Result<(), ApiError> {
        if let Some(Err(lost)) = self.lock.map(ObjectLock::check) {
            return Err(ApiError::from(lost).with_fault(Fault::NotSent));
        }
        let options = SendOptions {
            dry_run: false,
            // Any state of the copy that was read may be deleted, unless the client says otherwise.
            fenced: is_conditional || !self.operation.is_delete(),
        };
        let mut reply = self.send(write, options).await?;
        if let Some(entries) = self.operation.managed_fields_for(write) {
            self.set_managed_fields(write.member, entries, &mut reply)
                .await;
        }
        (write.state, write.reply) = (State::Written, Some(reply));
        Ok(())
    }

    pub(super) async fn send(
        self,
        write: &MemberWrite,
        options: SendOptions,
    ) -> Result<Reply, ApiError> {
        let request = self
            .operation
            .request(self.origin, write, options)
            .map_err(|mistake| {
                let Operation { target, kind, .. } = self.operation;
                mistake.refusal(target, kind, Some(self.scope.member_name(write.member)))
            })?;
        let terminating = write
            .copy
            .as_ref()
            .filter(|copy| object::is_terminating(copy));
        match (
            self.scope.members[write.member].send(request).await,
            terminating,
        ) {
            // Old members refuse to delete a namespace that is being deleted.
            (Err(error), Some(copy))
                if self.operation.is_delete() && error.is_conflict() && !options.fenced =>
            {
                Ok(Reply {
                    code: StatusCode::OK,
                    warnings: Vec::new(),
                    body: copy.clone(),
                })
            }
            (sent, _) => sent,
        }
    }

    async fn set_managed_fields(self, member: MemberId, entries: Vec<&Value>, written: &mut Reply) {
        let uid = &written.body["metadata"]["uid"];
        let patch = json!({"metadata": {"uid": uid, "managedFields": entries}});
        let request = self
            .origin
            .derive(Method::PATCH, self.operation.target.clone());
        match self.scope.members[member]
            .send(request.with_body(Format::MergePatch, &patch))
            .await
        {
            Ok(reply) => written.body = reply.body,
            Err(error) => written.warnings.push(format!(
                "the next server-side apply may need --force-conflicts: {error}"
            )),
        }
    }
}

/// Whether two readings of a copy agree in a field of `metadata`, or in that there is no copy.
pub(super) fn is_same(one: Option<&Value>, other: Option<&Value>, field: &str) -> bool {
    one.map(|it| object::meta(it, field)) == other.map(|it| object::meta(it, field))
}
