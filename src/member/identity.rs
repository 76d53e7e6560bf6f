//! Which cluster a member is. Its address does not tell: a gateway such as Teleport leads to many
//! clusters from one address, and chooses by the credential.

use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

use super::link::{Link, LinkError, Session, Wait};
use super::probe::{self, Answer};
use crate::api::object;

const KUBE_SYSTEM: &str = "/api/v1/namespaces/kube-system";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    /// The uid of the namespace `kube-system`, unless the credential may not read it.
    pub(crate) uid: Option<Arc<str>>,
    /// The address that the API server gives as its own, which any credential may read.
    pub(crate) advertised: Option<String>,
}

impl Identity {
    /// `api` is the answer to `/api` of a member that was just found to be working.
    pub(super) async fn read(
        link: &Link,
        session: &Session,
        api: &Answer,
    ) -> Result<Self, LinkError> {
        let wait = Wait::WhileReceiving(link.timeouts().connect);
        let namespace = probe::ask(link, session, KUBE_SYSTEM, wait).await?;
        let status = namespace.status;
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(LinkError::Unreachable(format!(
                "{KUBE_SYSTEM} answered {status}"
            )));
        }
        let [namespace, api] = [&namespace, api]
            .map(|answer| serde_json::from_slice::<Value>(&answer.body).unwrap_or_default());
        let advertised = api["serverAddressByClientCIDRs"][0]["serverAddress"].as_str();
        Ok(Self {
            uid: object::meta(&namespace, "uid").map(Arc::from),
            advertised: advertised.map(str::to_owned),
        })
    }

    /// Whether both have a uid, and those differ.
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.uid.is_some() && other.uid.is_some() && self.uid != other.uid
    }
}
