//! Discovery, OpenAPI, `/version` and `kubemeld versions`.

mod discovery;
mod graduated;
mod openapi;
mod outage;
mod versions;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Whether a group is built in. Other tests' groups come and go, and have unique names.
fn is_lasting(group: &str) -> bool {
    !group.contains('.') || (group.ends_with(".k8s.io") && !group.contains('-'))
}
