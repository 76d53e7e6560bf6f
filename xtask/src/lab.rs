//! Real Kubernetes API servers on loopback, without containers.
//!
//! The API is synchronous and must not be called from inside an async runtime. Programs are
//! fetched on first use ([`Tool`]). Nothing that the lab starts or writes outside its cache
//! outlives the calling process, however that process ends.

mod access;
mod etcd;
mod gateway;
mod hex;
pub mod kubelet;
mod member;
mod pki;
mod port;
pub mod process;
mod relay;
pub mod release;
mod runtime;
mod servers;
pub mod shared;
mod spec;
mod tools;

pub use access::{Access, Client, write_kubeconfig};
pub use gateway::Gateway;
pub use hex::random_hex;
pub use kubelet::Kubelet;
pub use member::{Member, USERS};
pub use pki::{Authority, Credential};
pub use port::Port;
pub use process::{Process, scratch};
pub use relay::{Line, Relay};
pub use release::Release;
pub use reqwest::Response;
pub use runtime::{PATIENCE, block_on, in_parallel, poll};
pub use servers::controller_manager;
pub use spec::Spec;
pub use tools::{PythonClient, Tool};
