//! Evictions. Pods are native everywhere, but before 1.22 they take only a `policy/v1beta1` one.

use crate::api::{ApiError, Response};
use crate::translate::call::Call;
use crate::translate::write::write;

pub(crate) async fn create(call: Call) -> Result<Response, ApiError> {
    let member = call
        .translated
        .routing
        .offered
        .target()
        .subresource("eviction");
    let member = member.map(|eviction| eviction.body.api_version());
    let body = call.translated.body().unwrap_or_default();
    let converting = (body["apiVersion"].as_str().zip(member))
        .filter(|(client, member)| client != member)
        .map(|(client, member)| call.about("Eviction", client, &member));
    match converting.filter(|call| call.translated.routing.converter.family.is_some()) {
        Some(converting) => write(&converting).await,
        None => call.member.call(call.translated.request).await,
    }
}
