//! Moves images to another registry.

use std::collections::BTreeMap;

const DEFAULT_REGISTRY: &str = "docker.io";

/// `image` with its longest prefix among the keys of `prefixes` replaced; `None` if none matches.
pub(super) fn replace(image: &str, prefixes: &BTreeMap<String, String>) -> Option<String> {
    let image = full_name(image);
    let matches = prefixes.iter().filter_map(|(prefix, replacement)| {
        let prefix = full_prefix(prefix.trim_end_matches('/'));
        let rest = image.strip_prefix(&prefix)?;
        // After a registry alone, a colon starts a port, and so another registry.
        let ends_part = rest.is_empty()
            || rest.starts_with('/')
            || prefix.contains('/') && rest.starts_with([':', '@']);
        ends_part.then_some((rest, replacement.trim_end_matches('/')))
    });
    let (rest, replacement) = matches.min_by_key(|(rest, _)| rest.len())?;
    Some(format!("{replacement}{rest}"))
}

fn is_registry(part: &str) -> bool {
    part.contains(['.', ':']) || part == "localhost"
}

/// The name as a container runtime reads it: `nginx` is `docker.io/library/nginx`.
fn full_name(image: &str) -> String {
    let (registry, path) = match image.split_once('/') {
        Some(("index.docker.io", path)) => (DEFAULT_REGISTRY, path),
        Some((registry, path)) if is_registry(registry) => (registry, path),
        _ => (DEFAULT_REGISTRY, image),
    };
    match registry == DEFAULT_REGISTRY && !path.contains('/') {
        true => format!("{registry}/library/{path}"),
        false => format!("{registry}/{path}"),
    }
}

/// A prefix that starts with a registry is taken as it is, and any other as a short name.
fn full_prefix(prefix: &str) -> String {
    let first = prefix.split('/').next().unwrap_or_default();
    // In `nginx:1.25` the colon starts a tag, and in `registry:5000` a port.
    let is_tagged = !prefix.contains('/')
        && (first.split_once(':')).is_some_and(|(_, port)| port.parse::<u16>().is_err());
    match is_registry(first) && !is_tagged {
        true => prefix.to_owned(),
        false => full_name(prefix),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_of_the_full_name_is_replaced() {
        let prefixes = [
            ("docker.io", "mirror.example/hub"),
            ("docker.io/bitnami/", "mirror.example/bitnami/"),
            ("redis", "cache.example/redis"),
            ("envoy:1.30", "envoy:1.29"),
            ("quay.io", "mirror.example/quay"),
            ("registry:5000", "mirror.example/own"),
        ];
        let prefixes = prefixes
            .map(|(from, to)| (from.to_owned(), to.to_owned()))
            .into();
        for (image, want) in [
            ("nginx", Some("mirror.example/hub/library/nginx")),
            ("nginx:1.25", Some("mirror.example/hub/library/nginx:1.25")),
            ("docker.io/nginx", Some("mirror.example/hub/library/nginx")),
            (
                "index.docker.io/a/b@sha256:00",
                Some("mirror.example/hub/a/b@sha256:00"),
            ),
            ("bitnami/redis:7", Some("mirror.example/bitnami/redis:7")),
            (
                "bitnamilegacy/redis",
                Some("mirror.example/hub/bitnamilegacy/redis"),
            ),
            ("redis@sha256:00", Some("cache.example/redis@sha256:00")),
            (
                "redis-exporter",
                Some("mirror.example/hub/library/redis-exporter"),
            ),
            ("envoy:1.30", Some("envoy:1.29")),
            ("registry:5000/app:1", Some("mirror.example/own/app:1")),
            ("quay.io:8443/app", None),
            ("quay.io.example/app", None),
            ("localhost/app", None),
        ] {
            assert_eq!(replace(image, &prefixes).as_deref(), want, "{image}");
        }
    }
}
