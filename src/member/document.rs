//! Fetches a public JSON document over HTTPS, with a member's way of dialling and verifying.

use std::path::Path;
use std::time::Duration;

use http::{Uri, header};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::kubeconfig::{AuthInfo, Cluster};
use super::link::Link;
use super::outgoing::Outgoing;
use crate::api::{Reply, Response, media, text};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// As many as Go's client follows.
const MAX_REDIRECTS: usize = 10;

/// Follows redirects, but only to HTTPS. Without `authority`, the system's roots are trusted.
pub(crate) async fn fetch_document(url: &str, authority: Option<&Path>) -> Result<Value, String> {
    let fetch = async {
        let mut uri = https(url)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = get(&uri, authority).await?;
            let location = response.headers().get(header::LOCATION);
            let location = location.filter(|_| response.status().is_redirection());
            let Some(location) = location.and_then(|it| it.to_str().ok()) else {
                let reply = Reply::read(response).await;
                return reply.map(|it| it.body).map_err(|error| error.to_string());
            };
            uri = https(&resolve(&uri, location))?;
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    };
    let fetched = tokio::time::timeout(FETCH_TIMEOUT, fetch)
        .await
        .unwrap_or_else(|_| Err("no answer".to_owned()));
    fetched.map_err(|problem| format!("{url}: {problem}"))
}

fn https(url: &str) -> Result<Uri, String> {
    let uri = url.parse::<Uri>().ok();
    uri.filter(|uri| uri.scheme_str() == Some("https"))
        .ok_or_else(|| format!("{:?} is not an https URL", text::excerpt(url)))
}

fn host(uri: &Uri) -> &str {
    uri.authority().map_or("", |host| host.as_str())
}

/// The absolute form of a `Location` in the reply from `base`.
fn resolve(base: &Uri, location: &str) -> String {
    let (host, path) = (host(base), base.path());
    let first_segment = location.split(['/', '?']).next().unwrap_or_default();
    match location.as_bytes() {
        _ if first_segment.contains(':') => location.to_owned(),
        [b'/', b'/', ..] => format!("https:{location}"),
        [b'/', ..] => format!("https://{host}{location}"),
        [b'?', ..] => format!("https://{host}{path}{location}"),
        _ => {
            let mut folders: Vec<&str> = path.split('/').skip(1).collect();
            folders.pop();
            for segment in location.split('/') {
                match segment {
                    "." => {}
                    ".." => drop(folders.pop()),
                    _ => folders.push(segment),
                }
            }
            format!("https://{host}/{}", folders.join("/"))
        }
    }
}

async fn get(uri: &Uri, authority: Option<&Path>) -> Result<Response, String> {
    let cluster = Cluster {
        server: Some(format!("https://{}", host(uri))),
        certificate_authority: authority.map(|path| path.to_string_lossy().into_owned()),
        ..Cluster::default()
    };
    let endpoint =
        Endpoint::new(&cluster, &AuthInfo::default()).map_err(|error| error.to_string())?;
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    let link = Link::new(host(uri), endpoint);
    let sent = link.send(&Outgoing::get(path, media::JSON), true).await;
    sent.map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_resolved_and_must_stay_https() {
        let base = https("https://issuer.test:8443/a/b/keys?v=1").unwrap();
        for (location, want) in [
            ("https://other.test/k", "https://other.test/k"),
            ("//other.test/k", "https://other.test/k"),
            ("/k?to=https://x", "https://issuer.test:8443/k?to=https://x"),
            ("?v=2", "https://issuer.test:8443/a/b/keys?v=2"),
            ("new", "https://issuer.test:8443/a/b/new"),
            ("./../c/new", "https://issuer.test:8443/a/c/new"),
        ] {
            assert_eq!(resolve(&base, location), want);
        }
        assert!(https(&resolve(&base, "http://issuer.test/k")).is_err());
    }
}
