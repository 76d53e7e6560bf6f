//! What a body is (`Content-Type`) and what a client wants back (`Accept`).

use http::{HeaderMap, HeaderName, header};
use serde_json::Value;

use super::{ApiError, limits, yaml};

pub(crate) const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
    Protobuf,
    JsonPatch,
    MergePatch,
    StrategicPatch,
    /// Server-side apply.
    ApplyPatch,
}

impl Format {
    const ALL: [Self; 7] = [
        Self::Json,
        Self::Yaml,
        Self::Protobuf,
        Self::JsonPatch,
        Self::MergePatch,
        Self::StrategicPatch,
        Self::ApplyPatch,
    ];

    /// Old kubectl sends JSON without saying so.
    pub(crate) fn of(headers: &HeaderMap) -> Result<Self, ApiError> {
        let value = headers
            .get(header::CONTENT_TYPE)
            .map_or(&b""[..], |value| value.as_bytes());
        let value = String::from_utf8_lossy(value);
        let essence = value.split(';').next().unwrap_or_default().trim();
        if essence.is_empty() {
            return Ok(Self::Json);
        }
        let known = Self::ALL
            .into_iter()
            .find(|format| format.media_type().eq_ignore_ascii_case(essence));
        known.ok_or_else(|| {
            ApiError::unsupported_media_type(format!(
                "the body of the request was in an unknown format - accepted media types include: {}",
                Self::ALL.map(Self::media_type).join(", ")
            ))
        })
    }

    pub(crate) const fn media_type(self) -> &'static str {
        match self {
            Self::Json => JSON,
            Self::Yaml => "application/yaml",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
            Self::JsonPatch => "application/json-patch+json",
            Self::MergePatch => "application/merge-patch+json",
            Self::StrategicPatch => "application/strategic-merge-patch+json",
            Self::ApplyPatch => "application/apply-patch+yaml",
        }
    }

    /// Parses a body of any format but protobuf, which needs a schema.
    pub(crate) fn parse_text(self, body: &[u8]) -> Result<Value, ApiError> {
        let json = serde_json::from_slice(body);
        let parsed = match self {
            Self::Yaml | Self::ApplyPatch => {
                json.or_else(|_| yaml::from_body(body)).map_err(|error| {
                    ApiError::bad_request(format!("the body is not valid YAML: {error}"))
                })
            }
            _ => json.map_err(|error| {
                ApiError::bad_request(format!("the body is not valid JSON: {error}"))
            }),
        }?;
        if weight_of_paths(&parsed, 0) > limits::PATHS {
            return Err(ApiError::too_large(format!(
                "the paths of the body's fields take more than {} MiB together; use shorter keys or less nesting",
                limits::PATHS >> 20
            )));
        }
        Ok(parsed)
    }
}

/// `above` is the weight of the path to `value`.
fn weight_of_paths(value: &Value, above: usize) -> usize {
    const STEP: usize = size_of::<String>();
    let inside = |(key, inner): (usize, &Value)| weight_of_paths(inner, above + key + STEP);
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| inside((key.len(), it)))
            .fold(above, usize::saturating_add),
        Value::Array(items) => items
            .iter()
            .map(|it| inside((0, it)))
            .fold(above, usize::saturating_add),
        _ => above,
    }
}

/// The form in which objects are returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum View {
    Object,
    Table,
    /// `PartialObjectMetadata`, or a list of it.
    Metadata,
}

/// The client's first choice among the forms that the proxy can build.
///
/// What the proxy builds is always JSON: every client that asks for protobuf also reads that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Accept {
    pub(crate) view: View,
    /// The apiVersion of a Table or of metadata: kubectl 1.17 knows only `v1beta1` Tables.
    pub(crate) meta_version: &'static str,
}

impl Accept {
    pub(crate) const OBJECT: Self = Self {
        view: View::Object,
        meta_version: "meta.k8s.io/v1",
    };

    pub(crate) const METADATA: Self = Self {
        view: View::Metadata,
        ..Self::OBJECT
    };

    pub(crate) fn of(headers: &HeaderMap) -> Self {
        ranges(headers)
            .find_map(Self::of_range)
            .unwrap_or(Self::OBJECT)
    }

    fn of_range(range: &str) -> Option<Self> {
        let view = match parameter(range, "as") {
            None => return Some(Self::OBJECT),
            Some("Table") => View::Table,
            Some("PartialObjectMetadata" | "PartialObjectMetadataList") => View::Metadata,
            Some(_) => return None,
        };
        let meta_version = match (parameter(range, "g")?, parameter(range, "v")?) {
            ("meta.k8s.io", "v1") => "meta.k8s.io/v1",
            ("meta.k8s.io", "v1beta1") => "meta.k8s.io/v1beta1",
            _ => return None,
        };
        Some(Self { view, meta_version })
    }

    /// The `Accept` header that asks a member for this form as JSON, or else for plain objects,
    /// which is all that some aggregated APIs can give.
    pub(crate) fn header(self, list: bool) -> &'static str {
        macro_rules! view {
            ($kind:literal) => {
                if self.meta_version == "meta.k8s.io/v1" {
                    concat!(
                        "application/json;as=",
                        $kind,
                        ";v=v1;g=meta.k8s.io,application/json"
                    )
                } else {
                    concat!(
                        "application/json;as=",
                        $kind,
                        ";v=v1beta1;g=meta.k8s.io,application/json"
                    )
                }
            };
        }
        match self.view {
            View::Object => JSON,
            View::Table => view!("Table"),
            View::Metadata if list => view!("PartialObjectMetadataList"),
            View::Metadata => view!("PartialObjectMetadata"),
        }
    }
}

/// Whether `Content-Type` says JSON, with any parameters.
pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(JSON.as_bytes()))
}

/// The media ranges of `Accept`, in the client's order.
pub(crate) fn ranges(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    list(headers, header::ACCEPT)
}

pub(crate) fn accepts_gzip(headers: &HeaderMap) -> bool {
    list(headers, header::ACCEPT_ENCODING).any(|coding| {
        let refused = parameter(coding, "q").is_some_and(|q| q.parse() == Ok(0.0));
        coding.split(';').next().map(str::trim) == Some("gzip") && !refused
    })
}

/// The items of a header that holds a list.
pub(crate) fn list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(str::trim)
}

/// The value of one parameter of a media range.
pub(crate) fn parameter<'a>(range: &'a str, name: &str) -> Option<&'a str> {
    range
        .split(';')
        .filter_map(|part| part.trim().split_once('='))
        .find_map(|(key, value)| (key == name).then_some(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_form_that_can_be_built_wins() {
        let cases = [
            (
                "application/vnd.kubernetes.protobuf, */*",
                View::Object,
                "meta.k8s.io/v1",
            ),
            (
                "application/json;as=Table;v=v1beta1;g=meta.k8s.io",
                View::Table,
                "meta.k8s.io/v1beta1",
            ),
            (
                "application/json;as=Table;v=v9;g=meta.k8s.io, */*",
                View::Object,
                "meta.k8s.io/v1",
            ),
            (
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
                View::Metadata,
                "meta.k8s.io/v1",
            ),
        ];
        for (accept, view, meta_version) in cases {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(
                Accept::of(&headers),
                Accept { view, meta_version },
                "{accept}"
            );
        }
    }
}
