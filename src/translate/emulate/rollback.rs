//! The `rollback` subresource of the beta Deployment versions.

use http::{Method, StatusCode};
use serde_json::json;

use crate::api::media::Format;
use crate::api::{ApiError, Cause, Query, Reply, Response, Verb, json_response};
use crate::translate::call::Call;
use crate::translate::request::translated::TranslatedRequest;

/// Every Deployment controller still obeys this annotation, which is how a server stores `rollbackTo`.
const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";

pub(crate) fn is_served(translated: &TranslatedRequest) -> bool {
    let converter = &translated.routing.converter;
    converter.kind == "Deployment"
        && translated.request.verb() == Verb::Create
        && ["extensions/v1beta1", "apps/v1beta1"].contains(&converter.client.api_version.as_str())
}

pub(crate) async fn create(call: &Call) -> Result<Response, ApiError> {
    let translated = &call.translated;
    let rollback = translated.body()?;
    let name = translated.name();
    if rollback["name"].as_str().is_none_or(|asked| asked != name) {
        return Err(ApiError::bad_request(
            "name in URL does not match name in DeploymentRollback object",
        ));
    }
    let revision = &rollback["rollbackTo"]["revision"];
    let Some(revision) = revision.as_u64().or(revision.is_null().then_some(0)) else {
        let cause = Cause {
            reason: "FieldValueInvalid".to_owned(),
            message: format!("Invalid value: {revision}: must be greater than or equal to 0"),
            field: "rollback.version".to_owned(),
        };
        return Err(ApiError::invalid(
            "extensions",
            "DeploymentRollback",
            name,
            &[cause],
        ));
    };
    let mut annotations = rollback["updatedAnnotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.insert(ROLLBACK_TO.to_owned(), revision.to_string().into());

    let mut query = Query::default();
    if translated.request.is_dry_run() {
        query.set("dryRun", "All");
    }
    let patch = translated
        .request
        .derive(Method::PATCH, translated.object_on_member())
        .with_query(query);
    let patch = patch.with_body(
        Format::MergePatch,
        &json!({"metadata": {"annotations": annotations}}),
    );
    Reply::read(call.send(patch).await?).await?;
    let message = format!("rollback request for deployment {name:?} succeeded");
    let status = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "message": message, "code": 200});
    Ok(json_response(StatusCode::CREATED, &status))
}
