//! What a resource path addresses.
//!
//! A path is taken apart once and built anew for each member, with every part encoded, so no
//! name can reach another path. Dot segments are refused, since a server would resolve them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::ApiError;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':')
    .remove(b'@');

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Target {
    /// Empty for the core group.
    pub(crate) group: String,
    pub(crate) version: String,
    /// The plural.
    pub(crate) resource: String,
    /// `None` for all namespaces and for cluster-scoped kinds, Namespace included.
    pub(crate) namespace: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) subresource: Option<String>,
    /// What follows the subresource, from its slash and still encoded: the path behind `proxy`.
    pub(crate) rest: String,
}

/// What a path turned out to be.
#[derive(Debug, PartialEq)]
pub(crate) enum Parsed {
    Resource(Target),
    /// The old spelling of a watch, with `/watch/` after the version.
    Watch(Target),
    /// Discovery, OpenAPI, `/healthz` and the like.
    Other,
}

impl ApiError {
    /// The API server's answer for an object that does not exist.
    pub(crate) fn no_such_object(target: &Target) -> Self {
        let name = target.name.as_deref().unwrap_or_default();
        Self::not_found(format!("{} {name:?} not found", target.group_resource())).about(target)
    }

    /// Fills `details` with the object that `target` addresses.
    pub(crate) fn about(self, target: &Target) -> Self {
        let name = target.name.as_deref().unwrap_or_default();
        self.naming(&target.group, &target.resource, name)
    }
}

impl Target {
    /// All objects of a resource.
    pub(crate) fn new(group: &str, version: &str, resource: &str) -> Self {
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            resource: resource.to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn in_namespace(mut self, namespace: Option<&str>) -> Self {
        self.namespace = namespace.map(str::to_owned);
        self
    }

    pub(crate) fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    pub(crate) fn parse(path: &str) -> Result<Parsed, ApiError> {
        refuse_dot_segments(path)?;
        let mut segments = Segments(path);
        let group = match segments.next() {
            Some("api") => "",
            Some("apis") => match segments.next() {
                Some(group) => group,
                None => return Ok(Parsed::Other),
            },
            _ => return Ok(Parsed::Other),
        };
        let (Some(version), Some(mut resource)) = (segments.next(), segments.next()) else {
            return Ok(Parsed::Other);
        };
        let mut watch = false;
        if resource == "watch"
            && let Some(next) = segments.next()
        {
            (watch, resource) = (true, next);
        }
        let mut namespace = None;
        let mut name = segments.next();
        let mut subresource = segments.next();
        if resource == "namespaces"
            && let Some(inner) = subresource.filter(|part| !matches!(*part, "status" | "finalize"))
        {
            (namespace, resource) = (name, inner);
            (name, subresource) = (segments.next(), segments.next());
        }
        let target = Self {
            group: decode(group)?,
            version: decode(version)?,
            resource: decode(resource)?,
            namespace: namespace.map(decode).transpose()?,
            name: name.map(decode).transpose()?,
            subresource: subresource.map(decode).transpose()?,
            rest: subresource.map_or("", |_| segments.0).to_owned(),
        };
        Ok(if watch {
            Parsed::Watch(target)
        } else {
            Parsed::Resource(target)
        })
    }

    /// The path on a member. Names also come from bodies and tokens, so they are checked here.
    pub(crate) fn path(&self) -> Result<String, ApiError> {
        // A member would read these as other paths, and they could be spelt with `%` to get here.
        let is_inner = |part: &str| !matches!(part, "status" | "finalize");
        let is_ambiguous = self.namespace.is_none()
            && match self.resource.as_str() {
                "watch" | "proxy" => true,
                "namespaces" => self.subresource.as_deref().is_some_and(is_inner),
                _ => false,
            };
        if is_ambiguous || (self.namespace.is_some() && !is_inner(&self.resource)) {
            return Err(ApiError::not_found(
                "the server could not find the requested resource",
            ));
        }
        let mut path = String::with_capacity(128);
        path.push_str(if self.group.is_empty() {
            "/api"
        } else {
            "/apis"
        });
        let parts = [
            Some(self.group.as_str()).filter(|group| !group.is_empty()),
            Some(self.version.as_str()),
            self.namespace.as_ref().map(|_| "namespaces"),
            self.namespace.as_deref(),
            Some(self.resource.as_str()),
            self.name.as_deref(),
            self.subresource.as_deref(),
        ];
        for part in parts.into_iter().flatten() {
            check_segment(part)?;
            path.push('/');
            path.extend(utf8_percent_encode(part, SEGMENT));
        }
        path.push_str(&self.rest);
        Ok(path)
    }

    /// Such as `apps/v1`, or `v1`.
    pub(crate) fn api_version(&self) -> String {
        super::object::join_api_version(&self.group, &self.version)
    }

    /// Such as `deployments.apps`, as the API server's messages have it.
    pub(crate) fn group_resource(&self) -> String {
        match self.group.as_str() {
            "" => self.resource.clone(),
            group => format!("{}.{group}", self.resource),
        }
    }
}

/// The non-empty segments of a path; the field is what has not been read.
struct Segments<'a>(&'a str);

impl<'a> Iterator for Segments<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let path = self.0.trim_start_matches('/');
        let (segment, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        self.0 = rest;
        Some(segment).filter(|segment| !segment.is_empty())
    }
}

fn refuse_dot_segments(path: &str) -> Result<(), ApiError> {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    if decoded
        .split('/')
        .any(|segment| matches!(segment, "." | ".."))
    {
        return Err(ApiError::bad_request(
            r#"a path may not hold a "." or ".." segment"#,
        ));
    }
    Ok(())
}

fn decode(segment: &str) -> Result<String, ApiError> {
    let decoded = percent_decode_str(segment)
        .decode_utf8()
        .map_err(|_| ApiError::bad_request("the path is not valid UTF-8"))?;
    if !decoded.is_empty() {
        check_segment(&decoded)?;
    }
    Ok(decoded.into_owned())
}

fn check_segment(segment: &str) -> Result<(), ApiError> {
    if matches!(segment, "" | "." | "..") || segment.contains(['/', '%']) {
        return Err(ApiError::bad_request(format!(
            r#"{segment:?} is not a valid name: it may not be empty, "." or "..", or hold "/" or "%""#
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(path: &str) -> Target {
        match Target::parse(path).expect(path) {
            Parsed::Resource(target) => target,
            other => panic!("{path}: {other:?}"),
        }
    }

    #[test]
    fn paths_come_apart_and_together_again() {
        let cases = [
            ("/api/v1/pods", (None, "pods", None, None)),
            (
                "/api/v1/namespaces/shop",
                (None, "namespaces", Some("shop"), None),
            ),
            (
                "/api/v1/namespaces/a/finalize",
                (None, "namespaces", Some("a"), Some("finalize")),
            ),
            (
                "/api/v1/namespaces/a/pods/b@east/log",
                (Some("a"), "pods", Some("b@east"), Some("log")),
            ),
            (
                "/api/v1/nodes/n/proxy/a%2Fb//c/",
                (None, "nodes", Some("n"), Some("proxy")),
            ),
            (
                "/apis/x.io/v1/roles/system:a%3Fb",
                (None, "roles", Some("system:a?b"), None),
            ),
        ];
        for (path, want) in cases {
            let target = resource(path);
            let got = (
                target.namespace.as_deref(),
                target.resource.as_str(),
                target.name.as_deref(),
                target.subresource.as_deref(),
            );
            assert_eq!(got, want, "{path}");
            assert_eq!(target.path().unwrap(), path);
        }
    }

    #[test]
    fn discovery_and_old_watches_are_told_apart() {
        for path in [
            "/",
            "/api",
            "/api/v1/",
            "/apis/apps",
            "/apis/apps/v1",
            "/healthz",
        ] {
            assert_eq!(Target::parse(path).unwrap(), Parsed::Other, "{path}");
        }
        assert_eq!(
            Target::parse("/api/v1/watch/namespaces/a/pods").unwrap(),
            Parsed::Watch(resource("/api/v1/namespaces/a/pods"))
        );
    }

    #[test]
    fn no_name_reaches_another_path() {
        for path in [
            "/api/v1/pods/..",
            "/api/v1/pods/a%2Fb",
            "/api/v1/pods/%2e%2E",
            "/api/v1/nodes/n/proxy/..%2F..%2Fsecrets",
            "/healthz/../api/v1/secrets",
        ] {
            assert_eq!(Target::parse(path).unwrap_err().code(), 400, "{path}");
        }
        for path in [
            "/api/v1/%6Eamespaces/shop/secrets",
            "/api/v1/%77atch/pods",
            "/api/v1/namespaces/a/%73tatus",
        ] {
            assert_eq!(resource(path).path().unwrap_err().code(), 404, "{path}");
        }
        for name in ["", "..", "a/b"] {
            assert!(
                Target::new("", "v1", "pods").named(name).path().is_err(),
                "{name}"
            );
        }
    }
}
