//! A request for a resource, as each layer hands it to the next.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::media::{self, Accept, Format};
use super::{ApiError, Body, Caller, Query, Target, dry_run, weight, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

impl Verb {
    pub(crate) fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch)
    }

    /// As RBAC spells it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) target: Target,
    pub(crate) query: Query,
    /// End-to-end headers only: never credentials, `Impersonate-*` or `Content-Length`.
    pub(crate) headers: HeaderMap,
    pub(crate) caller: Arc<Caller>,
    pub(crate) body: Bytes,
    /// In place of `body` behind a `proxy` subresource, where it may be of any size.
    pub(crate) upload: Option<Upload>,
    /// Set for a client's write, and cancelled once that client has hung up.
    pub(crate) client_gone: Option<CancellationToken>,
    /// Whether a list may come from its member as gzip. It is inflated on arrival, so unlike
    /// `Accept-Encoding` this changes nothing for whoever reads the reply.
    pub(crate) gzip_in_transit: bool,
}

/// A streamed body, which only one member can be given.
#[derive(Clone, Debug)]
pub(crate) struct Upload(Arc<Mutex<Option<Body>>>);

impl Upload {
    pub(crate) fn new(body: Body) -> Self {
        Self(Arc::new(Mutex::new(Some(body))))
    }

    pub(crate) fn take(&self) -> Option<Body> {
        self.0.lock().take()
    }
}

impl Request {
    /// A request without a body that asks for JSON.
    pub(crate) fn new(method: Method, target: Target, caller: Arc<Caller>) -> Self {
        let request = Self {
            method,
            target,
            query: Query::default(),
            headers: HeaderMap::new(),
            caller,
            body: Bytes::new(),
            upload: None,
            client_gone: None,
            gzip_in_transit: false,
        };
        request.accepting(media::JSON)
    }

    /// A further request made to serve this one. It keeps the caller, the trace and the
    /// `User-Agent`, from which the member derives the field manager.
    pub(crate) fn derive(&self, method: Method, target: Target) -> Self {
        let mut derived = Self::new(method, target, self.caller.clone());
        for name in ["user-agent", "audit-id", "traceparent", "tracestate"] {
            if let Some(value) = self.headers.get(name) {
                derived.headers.insert(name, value.clone());
            }
        }
        derived
    }

    pub(crate) fn with_query(mut self, query: Query) -> Self {
        self.query = query;
        self
    }

    pub(crate) fn accepting(mut self, accept: &'static str) -> Self {
        self.headers
            .insert(header::ACCEPT, HeaderValue::from_static(accept));
        self
    }

    pub(crate) fn with_body(mut self, format: Format, body: &Value) -> Self {
        self.headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static(format.media_type()),
        );
        self.body = super::object::to_bytes(body);
        self
    }

    pub(crate) fn verb(&self) -> Verb {
        let named = self.target.name.is_some();
        match self.method {
            Method::GET | Method::HEAD if named => Verb::Get,
            Method::GET | Method::HEAD if self.query.flag("watch") => Verb::Watch,
            Method::GET | Method::HEAD => Verb::List,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if named => Verb::Delete,
            Method::DELETE => Verb::DeleteCollection,
            // An unknown method must never count as a read.
            _ => Verb::Create,
        }
    }

    /// Whether this opens a channel to a pod, node or service, whatever its method. Its bytes
    /// are not API objects, and a `GET` of it can change things.
    pub(crate) fn is_connect(&self) -> bool {
        self.target.group.is_empty()
            && matches!(
                self.target.subresource.as_deref(),
                Some("exec" | "attach" | "portforward" | "proxy")
            )
    }

    /// Whether this is a connect, or an upgrade to an aggregated API, such as the console of a virtual
    /// machine. Nothing tells what is sent through such a channel, so it counts as a write.
    pub(crate) fn opens_channel(&self) -> bool {
        let upgrades = || self.headers.contains_key(header::UPGRADE) && self.verb() != Verb::Watch;
        self.is_connect() || (!self.target.group.is_empty() && upgrades())
    }

    /// Whether this is a review of a token or of access, which is posted but stores nothing.
    pub(crate) fn is_review(&self) -> bool {
        matches!(
            self.target.group.as_str(),
            "authorization.k8s.io" | "authentication.k8s.io"
        )
    }

    /// Whether this can change anything, were it no dry run.
    pub(crate) fn is_write(&self) -> bool {
        self.opens_channel() || !(self.verb().is_read() || self.is_review())
    }

    /// Whether a read-only scope or member refuses this. A token request changes nothing that is
    /// stored, though it is audited as a write.
    pub(crate) fn needs_write_access(&self) -> bool {
        let Target {
            group,
            resource,
            subresource,
            ..
        } = &self.target;
        let asked = (group.as_str(), resource.as_str(), subresource.as_deref());
        self.is_write() && asked != ("", "serviceaccounts", Some("token"))
    }

    /// Whether the API server would change nothing for this write. It reads the options of a
    /// `DELETE` from its body if there is one, and then ignores the query. A value other than `All`
    /// counts too, since the server refuses it.
    pub(crate) fn is_dry_run(&self) -> bool {
        if self.opens_channel() {
            return false;
        }
        if self.method == Method::DELETE && !self.body.is_empty() {
            let is_asked = |format| dry_run::is_asked_in(format, &self.body);
            return self.format().is_ok_and(is_asked);
        }
        self.query.iter().any(|(key, _)| key == "dryRun")
    }

    /// The body, which may be a patch, in whichever format it came. Protobuf needs a schema, so the
    /// caller supplies its decoder, such as `schema::protobuf::decode`.
    pub(crate) fn decode<E: Into<ApiError>>(
        &self,
        protobuf: impl FnOnce(&[u8]) -> Result<Value, E>,
    ) -> Result<Value, ApiError> {
        match self.format()? {
            Format::Protobuf => protobuf(&self.body).map_err(Into::into),
            format => {
                // Members are sent the parsed body, so they cannot notice a repeated key.
                if self.query.get("fieldValidation") == Some("Strict")
                    && weight::is_yaml(format, &self.body)
                {
                    yaml::from_bytes::<Value>(&self.body).map_err(|error| {
                        ApiError::bad_request(format!("strict decoding error: {error}"))
                    })?;
                }
                format.parse_text(&self.body)
            }
        }
    }

    /// For logs and metrics.
    pub(crate) fn verb_name(&self) -> &'static str {
        if self.opens_channel() {
            "connect"
        } else {
            self.verb().as_str()
        }
    }

    pub(crate) fn format(&self) -> Result<Format, ApiError> {
        Format::of(&self.headers)
    }

    pub(crate) fn accept(&self) -> Accept {
        Accept::of(&self.headers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_of_a_repeated_yaml_key_counts_unless_validation_is_strict() {
        let target = Target::new("", "v1", "pods");
        let mut request = Request::new(Method::DELETE, target, Arc::default())
            .with_body(Format::Yaml, &Value::Null);
        request.body = Bytes::from_static(b"dryRun: []\ndryRun: [All]\n");
        let decode =
            |request: &Request| request.decode(|_| Err(ApiError::internal("not protobuf")));
        assert!(request.is_dry_run());
        assert_eq!(decode(&request).unwrap()["dryRun"][0], "All");
        let strict = request.with_query(Query::parse("fieldValidation=Strict"));
        assert_eq!(decode(&strict).unwrap_err().code(), 400);
    }

    #[test]
    fn a_delete_with_a_body_is_a_dry_run_only_if_the_body_says_so() {
        use Format::{Json, Protobuf, Yaml};
        let cases: [(&str, Format, &[u8], bool); 12] = [
            ("dryRun=All", Json, b"", true),
            ("", Json, b"", false),
            ("dryRun=All", Json, b"{}", false),
            ("", Json, br#"{ "dry\u0052un" : [ "All" ] }"#, true),
            ("", Json, br#"{"dryRun":["All"],"dryRun":[]}"#, false),
            ("", Json, br#"{"dryrun":["All"],"dryRun":null}"#, false),
            ("", Json, br#"{"other":{"dryRun":["All"]}}"#, false),
            ("", Yaml, b"dryRun:\n- All\n", true),
            ("dryRun=All", Yaml, b"# dryRun: [All]\nkind: x", false),
            ("", Protobuf, b"k8s\0\x0a\0\x12\x07\x08\0\x2a\x03All", true),
            ("dryRun=All", Protobuf, b"k8s\0\x12\x02\x08\0", false),
            ("", Protobuf, b"k8s\0\x12\x07\x22\x05\x2a\x03All", false),
        ];
        for (query, format, body, want) in cases {
            let pod = Target::new("", "v1", "pods").named("web");
            let mut request = Request::new(Method::DELETE, pod, Arc::default())
                .with_query(Query::parse(query))
                .with_body(format, &Value::Null);
            request.body = Bytes::from_static(body);
            assert_eq!(request.is_dry_run(), want, "{request:?}");
        }
    }

    #[test]
    fn method_name_and_query_decide_the_verb() {
        let pods = Target::new("", "v1", "pods");
        let pod = pods.clone().named("web");
        let cases = [
            (Method::GET, &pods, "", Verb::List),
            (Method::GET, &pods, "watch=1", Verb::Watch),
            (Method::GET, &pod, "watch=1", Verb::Get),
            (Method::DELETE, &pod, "", Verb::Delete),
            (Method::DELETE, &pods, "", Verb::DeleteCollection),
            (Method::TRACE, &pod, "", Verb::Create),
        ];
        for (method, target, query, want) in cases {
            let request = Request::new(method, target.clone(), Arc::default());
            assert_eq!(request.with_query(Query::parse(query)).verb(), want);
        }
    }
}
