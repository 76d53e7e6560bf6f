//! One call to the member, and its reply on the way back.

use std::sync::Arc;

use http::{HeaderValue, Method, StatusCode, header};
use serde_json::Value;

use super::request::translated::TranslatedRequest;
use super::response::object::{IfBad, Presenter};
use super::response::sightings::Sightings;
use super::response::{errors, list, watch};
use crate::api::media::{self, Format};
use crate::api::selector::FieldSelector;
use crate::api::{
    ApiError, Body, Query, Reply, Request, Response, ResponseExt, Verb, compute, limits, object,
};
use crate::member::{Member, last_reading};

#[derive(Clone)]
pub(super) struct Call {
    pub(super) member: Arc<Member>,
    pub(super) sightings: Sightings,
    pub(super) translated: TranslatedRequest,
}

impl Call {
    /// A call about the body of a subresource, which is a `kind` of its own in these versions.
    pub(super) fn about(&self, kind: &str, client: &str, member: &str) -> Self {
        let mut call = self.clone();
        call.translated.routing = Arc::new(self.translated.routing.for_body(kind, client, member));
        call
    }

    /// Sends the client's request with its body unchanged.
    pub(super) async fn forward(&self) -> Result<Response, ApiError> {
        self.send(self.translated.for_member()?).await
    }

    pub(super) async fn send(&self, request: Request) -> Result<Response, ApiError> {
        self.answer(self.member.call(request).await?, None).await
    }

    /// The member's `response` as the client is to get it. `written` is the client's object, for
    /// naming the fields of an error.
    pub(super) async fn answer(
        &self,
        mut response: Response,
        written: Option<&Value>,
    ) -> Result<Response, ApiError> {
        let (routing, request) = (&self.translated.routing, &self.translated.request);
        if routing.is_native() {
            return self.answer_natively(response).await;
        }
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Err(ApiError::bad_request(format!(
                "member {:?} lacks {}, and a translated watch cannot use WebSocket; watch over plain HTTP",
                routing.member, routing.converter.client.api_version
            )));
        }
        errors::drop_deprecation(&mut response, &routing.converter.member.api_version);
        match (response.success().await).map_err(|error| errors::reword(routing, error, written)) {
            // A `Status` would have the member's name in its text, where the fleet cannot drop it.
            Err(error) if error.member().is_some() => Err(error),
            Err(error) => Ok(error.into_response()),
            Ok(response) if request.method == Method::HEAD => Ok(response),
            Ok(response) if is_json(&response) => self.present(response).await,
            Ok(_) => Err(ApiError::broken_reply("it is not JSON").on_member(&routing.member)),
        }
    }

    /// A reply in the client's own version differs for the client only where it has retained data.
    async fn answer_natively(&self, response: Response) -> Result<Response, ApiError> {
        let translated = &self.translated;
        let (verb, is_guarded) = (translated.request.verb(), translated.is_guarded());
        let is_searched = is_guarded || translated.routing.may_be_upgraded && verb.is_read();
        if !is_searched
            || !response.status().is_success()
            || translated.request.method == Method::HEAD
        {
            return Ok(response);
        }
        // A watch cannot be asked for again, so one in JSON is always read.
        if is_json(&response) && (is_guarded || verb == Verb::Watch) {
            return self.present(response).await;
        }
        if !verb.is_read()
            || !(is_json(&response) || translated.takes_json() || translated.wants_yaml())
        {
            return Ok(response);
        }
        if let Some(passed) = self.sightings.pass(&translated.request, response).await? {
            return Ok(passed);
        }
        let again = translated.asking_json(translated.for_member()?);
        let again = self.member.call(again).await?;
        match again.status().is_success() && is_json(&again) {
            true => self.present(again).await,
            false => Ok(again),
        }
    }

    async fn present(&self, mut response: Response) -> Result<Response, ApiError> {
        let translated = &self.translated;
        let verb = translated.request.verb();
        let presenter = Presenter {
            routing: translated.routing.clone(),
            if_bad: if verb.is_read() {
                IfBad::Fail
            } else {
                IfBad::ShowMetadata
            },
            reports_dormant: translated.reports_dormant,
        };
        let mut body = std::mem::replace(response.body_mut(), Body::empty());
        let headers = response.headers_mut();
        headers.remove(header::CONTENT_LENGTH);
        let encoding = headers.remove(header::CONTENT_ENCODING);
        if encoding.is_some() {
            body = body.inflated();
        }
        if verb == Verb::Watch {
            *response.body_mut() = watch::present(presenter, body);
            return Ok(response);
        }
        body = if translated.is_answered_by_list() {
            list::present(presenter, body).await?
        } else {
            presenter
                .present_reply(body.read(limits::OBJECT).await?)?
                .into()
        };
        if translated.wants_yaml() {
            let json = body.read(limits::DOCUMENT).await?;
            let whole = object::parse(&json)?;
            let yaml = compute::run(json.len(), || serde_saphyr::to_string(&whole));
            body = yaml.map_err(ApiError::internal)?.into();
            headers.insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static(Format::Yaml.media_type()),
            );
        }
        if let Some(encoding) = encoding {
            body = body.deflated();
            headers.insert(header::CONTENT_ENCODING, encoding);
        }
        *response.body_mut() = body;
        Ok(response)
    }

    /// The addressed object as the member holds it, read as the caller. `None` if there is none.
    pub(super) async fn read_stored(&self) -> Result<Option<Value>, ApiError> {
        let (routing, request) = (&self.translated.routing, &self.translated.request);
        let mut target = self.translated.object_on_member();
        if let Some(reading) = last_reading(self.member.name(), &target) {
            return reading
                .map(|bytes| compute::run(bytes.len(), || object::parse(&bytes)))
                .transpose();
        }
        let get = request.derive(Method::GET, target.clone());
        let error = match Reply::read(self.member.call(get).await?).await {
            Ok(reply) => return Ok(Some(reply.body)),
            Err(error) if error.is_not_found() => return Ok(None),
            Err(error) => errors::reword(routing, error, None),
        };
        if error.code() != StatusCode::FORBIDDEN {
            return Err(error);
        }
        // Controllers often may list what they may not get.
        let mut by_name = FieldSelector::default();
        by_name.require("metadata.name", &target.name.take().unwrap_or_default());
        let query = Query::default().with("fieldSelector", by_name.to_string());
        let listing = request.derive(Method::GET, target).with_query(query);
        let list = Reply::read(self.member.call(listing).await?).await;
        let mut list = list.map_err(|_| error)?.body;
        let Some(mut stored) = list.pointer_mut("/items/0").map(Value::take) else {
            return Ok(None);
        };
        let converter = &routing.converter;
        object::set(
            &mut stored,
            &["apiVersion"],
            converter.member.api_version.as_str(),
        );
        object::set(&mut stored, &["kind"], converter.kind.as_str());
        Ok(Some(stored))
    }
}

fn is_json(response: &Response) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(media::JSON.as_bytes()))
}
