//! The versions that a client of an older Kubernetes release should be led to.
//!
//! kubectl resolves `cronjob` to the first version of its group that has it, and then needs that
//! version among its own types. So an old kubectl must find the version of its release first.

use http::{HeaderMap, header};

use super::listing::{Entry, Group, GroupVersion};
use crate::schema::Release;

/// Older clients are treated as this one, and newer ones than the last as current. That bounds the
/// number of documents that User-Agents can make the catalog keep.
const OLDEST: Release = Release::new(1, 9);
const NEWEST: Release = Release::new(1, 36);

/// The release in a User-Agent such as `kubectl/v1.17.5 (linux/amd64) kubernetes/e0fccaf`. Other
/// programs give their own version there, and then no `kubernetes/`; or `v0.0.0`.
pub(super) fn release(headers: &HeaderMap) -> Option<Release> {
    let agent = headers.get(header::USER_AGENT)?.to_str().ok()?;
    let mut words = agent.split(' ');
    let (program, version) = words.next()?.split_once('/')?;
    let is_kubernetes =
        program.starts_with("kubectl") || words.any(|word| word.starts_with("kubernetes/"));
    let release: Release = version.parse().ok()?;
    (is_kubernetes && release.major == 1 && release <= NEWEST).then(|| release.max(OLDEST))
}

/// The group's versions, the preferred one first.
///
/// A version moves to the front if `client` prefers it for some kind, and prefers no other for any
/// of its kinds. All versions stay listed, since an old client can still apply a newer manifest.
pub(super) fn versions(group: &Group, client: Option<Release>) -> Vec<&GroupVersion> {
    let mut versions: Vec<_> = group.versions.iter().collect();
    let Some(client) = client else {
        return versions;
    };
    let preferred = |plural: &str| {
        let is_known = |entry: &Entry| {
            let life = entry.version.as_ref();
            entry.resource().plural == plural && life.is_some_and(|life| life.exists_in(client))
        };
        let mut listed = group.versions.iter();
        listed.find(|one| one.entries.iter().any(is_known))
    };
    versions.sort_by_cached_key(|one| {
        let built_in = one.entries.iter().filter(|entry| entry.version.is_some());
        let choices: Vec<_> = built_in
            .filter_map(|entry| preferred(&entry.resource().plural))
            .collect();
        choices.is_empty() || choices.iter().any(|choice| choice.version != one.version)
    });
    versions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_of_kubernetes_names_its_release() {
        let cases = [
            ("kubectl/v1.17.5 (linux/amd64) kubernetes/e0fccaf", Some(17)),
            ("kubectl.exe/v1.20.3-eks-1 (windows/amd64)", Some(20)),
            ("k/v1.22.0 (darwin/arm64) kubernetes/c2b5237", Some(22)),
            ("manager/v0.0.0 (linux/amd64) kubernetes/$Format", None),
            (
                "cert-manager/v1.17.0 (linux/amd64) cert-manager/4562b9a",
                None,
            ),
            ("Helm/3.19.0", None),
            ("kubectl/v1.900.0", None),
            ("", None),
        ];
        for (agent, minor) in cases {
            let headers = HeaderMap::from_iter([(header::USER_AGENT, agent.parse().unwrap())]);
            let want = minor.map(|minor| Release::new(1, minor));
            assert_eq!(release(&headers), want, "{agent}");
        }
    }
}
