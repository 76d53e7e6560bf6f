//! The Kubernetes API as values: requests, replies, errors and the formats between them.
//!
//! Every other layer speaks in these types. Nothing here opens a socket or a file.

pub(crate) mod block_yaml;
mod body;
mod caller;
pub(crate) mod compute;
mod dry_run;
mod error;
pub(crate) mod limits;
pub(crate) mod media;
pub(crate) mod memory;
pub(crate) mod object;
mod query;
mod reply;
mod request;
pub(crate) mod retry;
pub(crate) mod selector;
pub(crate) mod skim;
pub(crate) mod split;
mod target;
pub(crate) mod text;
pub(crate) mod weight;
pub(crate) mod yaml;

pub(crate) use body::{Body, Compressible};
pub(crate) use caller::{Caller, User};
pub(crate) use error::{ApiError, Cause, Fault};
pub(crate) use query::Query;
pub(crate) use reply::{Reply, Response, ResponseExt, json_response, response};
pub(crate) use request::{Request, Upload, Verb};
pub(crate) use target::{Parsed, Target};
