//! The `scale` subresource of a translated version. Each beta workload version had its own Scale.

use crate::api::media::Format;
use crate::api::{ApiError, Response, Verb, object};
use crate::translate::call::Call;
use crate::translate::request::validation;
use crate::translate::response::errors;
use crate::translate::write::write;

pub(crate) async fn serve(call: &Call) -> Result<Response, ApiError> {
    let offered = &call.translated.routing.offered;
    let [Some(client), Some(member)] = [&offered.resource, offered.target()]
        .map(|resource| Some(resource.subresource("scale")?.body.api_version()))
    else {
        return Err(errors::no_such_subresource());
    };
    let call = call.about("Scale", &client, &member);
    let (translated, request) = (&call.translated, &call.translated.request);
    match request.verb() {
        Verb::Update => write(&call).await,
        // All that can be written is `spec.replicas`, which every Scale has in that place.
        Verb::Patch if request.format()? == Format::ApplyPatch => {
            let mut config = translated.body()?;
            validation::check_identity(&translated.routing.converter, &mut config)?;
            object::set(&mut config, &["apiVersion"], member);
            object::take(&mut config, &["status"]);
            let apply = translated.for_member()?;
            call.send(apply.with_body(Format::ApplyPatch, &config))
                .await
        }
        _ => call.forward().await,
    }
}
