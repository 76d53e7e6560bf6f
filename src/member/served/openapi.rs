//! A member's `/openapi/v2`, which every release has. It is several megabytes, so it is kept as
//! the gzip that the member sent, and members that must have equal ones download it once.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::sharing::{Download, Held};
use super::{Packed, Snapshot, fetch, hash_of};
use crate::api::ApiError;
use crate::member::Member;

/// The document is read again after this, since an aggregated API can change its schemas and leave
/// discovery as it is.
const MAX_AGE: Duration = Duration::from_secs(600);

/// The age limit where the document is the only source of the CRDs' schemas. An unchanged document costs a 304.
const MAX_AGE_WITHOUT_CRDS: Duration = Duration::from_secs(4);

/// Equal for members of one build that serve the same resources beside their CRDs.
pub(super) fn key(member: &Member, snapshot: &Snapshot) -> u128 {
    if snapshot.crds.is_none() {
        return hash_of(member.name());
    }
    let resources = snapshot.resources.iter();
    let resources: Vec<_> = resources
        .filter(|one| snapshot.crd_of(one).is_none())
        .collect();
    hash_of(&(&snapshot.version.git_version, resources))
}

impl Download {
    /// The document, for which `member` is asked only if nobody has been lately.
    pub(super) async fn get(
        &self,
        member: &Member,
        snapshot: &Snapshot,
    ) -> Result<Option<Arc<Packed>>, ApiError> {
        let max_age = match snapshot.crds {
            Some(_) => MAX_AGE,
            None => MAX_AGE_WITHOUT_CRDS,
        };
        let mut held = self.0.lock().await;
        if held
            .as_ref()
            .is_none_or(|held| held.checked.elapsed() > max_age)
        {
            let etag = held.as_ref().and_then(|held| held.etag.as_ref());
            let checked = Instant::now();
            match fetch::changed_packed(member, "/openapi/v2", etag).await? {
                Some((document, etag)) => {
                    *held = Some(Held {
                        etag,
                        document: Arc::new(document),
                        checked,
                    });
                }
                None => held.iter_mut().for_each(|held| held.checked = checked),
            }
        }
        Ok(held.as_ref().map(|held| held.document.clone()))
    }
}
