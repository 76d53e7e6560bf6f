//! Which document of the catalog a request asks for, from its path and its `Accept` header.

use http::HeaderMap;

use super::client;
use super::discovery::{Aggregated, Page};
use super::openapi::Part;
use crate::api::media;

#[derive(Debug, PartialEq)]
pub(super) enum Path {
    Discovery(Page),
    OpenApi(Part),
}

impl Path {
    /// Generated clients, such as Python's, end these paths with a slash.
    pub(super) fn parse(path: &str, headers: &HeaderMap) -> Option<Self> {
        let segments: Vec<_> = path.trim_matches('/').splitn(6, '/').collect();
        let page = match segments[..] {
            ["version"] => Page::Version,
            [root @ ("api" | "apis")] => Page::Root {
                core: root == "api",
                aggregated: aggregated(headers),
                client: client::release(headers),
            },
            ["api", version] => Page::Resources(String::new(), version.into()),
            ["apis", group] => Page::Group(group.into(), client::release(headers)),
            ["apis", group, version] if !group.is_empty() => {
                Page::Resources(group.into(), version.into())
            }
            ["openapi", ref rest @ ..] => return part(rest, headers).map(Self::OpenApi),
            _ => return None,
        };
        Some(Self::Discovery(page))
    }
}

fn part(segments: &[&str], headers: &HeaderMap) -> Option<Part> {
    Some(match *segments {
        ["v2"] if prefers_protobuf(headers) => Part::V2Protobuf,
        ["v2"] => Part::V2,
        ["v3"] => Part::V3Index,
        ["v3", "api", version] => Part::V3(String::new(), version.into()),
        ["v3", "apis", group, version] => Part::V3(group.into(), version.into()),
        _ => return None,
    })
}

/// The client's first choice among the JSON forms.
fn aggregated(headers: &HeaderMap) -> Option<Aggregated> {
    let mut ranges = media::ranges(headers).filter(|range| !range.contains("protobuf"));
    let choice =
        ranges.find_map(
            |range| match ["as", "g", "v"].map(|name| media::parameter(range, name)) {
                [None, ..] => Some(None),
                [
                    Some("APIGroupDiscoveryList"),
                    Some("apidiscovery.k8s.io"),
                    Some(version),
                ] => match version {
                    "v2" => Some(Some(Aggregated::V2)),
                    "v2beta1" => Some(Some(Aggregated::V2Beta1)),
                    _ => None,
                },
                _ => None,
            },
        );
    choice.flatten()
}

fn prefers_protobuf(headers: &HeaderMap) -> bool {
    let is_protobuf =
        |range: &str| range.starts_with("application/com.github.proto-openapi.spec.v2");
    media::ranges(headers)
        .find(|range| is_protobuf(range) || range.starts_with(media::JSON))
        .is_some_and(is_protobuf)
}

#[cfg(test)]
mod tests {
    use http::header;

    use super::*;

    fn parse(path: &str, accept: &str) -> Option<Path> {
        let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
        Path::parse(path, &headers)
    }

    #[test]
    fn resources_are_not_the_catalogs() {
        for path in [
            "/",
            "/healthz",
            "/api/v1/pods",
            "/apis/apps/v1/deployments",
            "/apis//v1",
            "/openapi/v4",
        ] {
            assert_eq!(parse(path, "*/*"), None, "{path}");
        }
        let apps = Page::Resources("apps".into(), "v1".into());
        assert_eq!(parse("/apis/apps/v1/", "*/*"), Some(Path::Discovery(apps)));
    }

    #[test]
    fn the_first_form_that_is_known_is_chosen() {
        let form = |version| {
            format!("application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList")
        };
        let cases = [
            (
                format!("{},{}", form("v2"), form("v2beta1")),
                Some(Aggregated::V2),
            ),
            (
                format!("{}, {}", form("v3"), form("v2beta1")),
                Some(Aggregated::V2Beta1),
            ),
            (format!("application/json,{}", form("v2")), None),
            ("application/vnd.kubernetes.protobuf, */*".to_owned(), None),
        ];
        for (accept, aggregated) in cases {
            let want = Page::Root {
                core: false,
                aggregated,
                client: None,
            };
            assert_eq!(
                parse("/apis", &accept),
                Some(Path::Discovery(want)),
                "{accept}"
            );
        }
    }
}
