//! Why a patch does not apply, and the `Status` that a real server gives for that.

use http::StatusCode;

use crate::api::ApiError;

/// The API server's own limit on a JSON patch.
pub(super) const MAX_OPERATIONS: usize = 10_000;

pub(super) const NOT_AN_OBJECT: &str = "a merge patch must be a JSON object";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PatchError {
    #[error("{0}")]
    Malformed(String),
    /// A patch that does not fit the object, or whose `test` failed.
    #[error("{0}")]
    Rejected(String),
    /// A strategic merge patch whose lists or directives cannot be merged.
    #[error("{0}")]
    Unmergeable(String),
    #[error(
        "Request entity too large: The allowed maximum operations in a JSON patch is {limit}, got {0}",
        limit = MAX_OPERATIONS
    )]
    TooManyOperations(usize),
    #[error(
        "the body of the request was in an unknown format - accepted media types include: \
         application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml"
    )]
    Unsupported,
}

impl From<PatchError> for ApiError {
    fn from(error: PatchError) -> Self {
        match error {
            PatchError::Malformed(_) => Self::bad_request(error),
            // A server's message gives no reason, and scripts compare it.
            PatchError::Rejected(reason) => {
                let message = "the server rejected our request due to an error in our request";
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message)
                    .with_warnings([reason])
            }
            // The fault is the client's, but a server answers 500 and no reason.
            PatchError::Unmergeable(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "", error),
            PatchError::TooManyOperations(_) => Self::too_large(error),
            PatchError::Unsupported => Self::unsupported_media_type(error),
        }
    }
}
