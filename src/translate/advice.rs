//! Warnings about objects that a member stores whole, but that cannot work there as written.

use std::collections::{BTreeSet, HashSet};

use http::Method;
use memchr::memmem;
use serde_json::Value;

use super::converter::{NAME_LABEL, NAME_LABEL_SINCE};
use super::offer::{Offer, Offered};
use super::route::Routing;
use crate::api::media::Accept;
use crate::api::{Query, Reply, Request, Target, Verb, compute, object};
use crate::member::Member;
use crate::schema::protobuf;

const ADMISSION: &str = "admissionregistration.k8s.io";

/// How many namespaces or resources a warning names.
const MAX_NAMED: usize = 5;

/// A quick test, so that other requests pay nothing.
pub(super) fn may_apply(routing: &Routing, request: &Request) -> bool {
    let lacks_label = routing.converter.release < NAME_LABEL_SINCE;
    match request.verb() {
        Verb::Create | Verb::Update | Verb::Patch => {
            request.target.group == ADMISSION
                || lacks_label && memmem::find(&request.body, NAME_LABEL.as_bytes()).is_some()
        }
        Verb::List | Verb::Watch => {
            let selector = || request.query.get("labelSelector").unwrap_or_default();
            routing.converter.lacks_name_label() && selector().contains(NAME_LABEL)
        }
        _ => false,
    }
}

/// The warnings for a request that [`may_apply`] chose, once it has succeeded.
pub(super) async fn warnings(member: &Member, routing: &Routing, request: &Request) -> Vec<String> {
    let converter = &routing.converter;
    let (mut selects_by_name, mut unguarded) = (request.verb().is_read(), BTreeSet::new());
    let offer = converter
        .offer
        .as_ref()
        .filter(|_| request.target.group == ADMISSION);
    let body = request.decode(protobuf::decode_known).unwrap_or_default();
    compute::run(request.body.len() * 8, || {
        // The body may be any kind of patch, so selectors and rules are known by their form.
        visit(&body, "", &mut |key, value| {
            selects_by_name |= key == "matchLabels" && value.get(NAME_LABEL).is_some()
                || value["key"] == NAME_LABEL && value["operator"].is_string();
            if let (Some(offer), Value::Array(rules)) = (offer, value)
                && key != "excludeResourceRules"
                && value[0]["apiVersions"].is_array()
            {
                unguarded.extend(unmatched(offer, rules));
            }
        });
    });
    let subject = format!(
        "member {:?} (Kubernetes {})",
        routing.member, converter.release
    );
    let mut warnings = Vec::new();
    if !unguarded.is_empty() {
        warnings.push(format!(
            "{subject} lacks the versions that these rules name, so they match no request there; add {}",
            listed(Vec::from_iter(unguarded))
        ));
    }
    if selects_by_name && converter.release < NAME_LABEL_SINCE {
        let which = match unlabelled(member, request).await {
            Some(names) if names.is_empty() => return warnings,
            Some(names) => listed(names),
            None => "those that were created directly on it".to_owned(),
        };
        warnings.push(format!(
            "{subject} does not give namespaces the label {NAME_LABEL}, so a selector on it misses \
             {which}; any write of a namespace through kubemeld adds the label"
        ));
    }
    warnings
}

fn visit(value: &Value, key: &str, found: &mut impl FnMut(&str, &Value)) {
    found(key, value);
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| visit(it, key, found)),
        Value::Array(elements) => elements.iter().for_each(|it| visit(it, "", found)),
        _ => {}
    }
}

/// The resources that `rules` match only in versions which the member lacks, as the member has them.
fn unmatched(offer: &Offer, rules: &[Value]) -> Vec<String> {
    let is_matched = |offered: &&Offered| {
        let resource = &offered.resource;
        rules.iter().any(|rule| {
            let has = |key: &str, name: &str| {
                let names = rule[key].as_array().into_iter().flatten();
                // A resource may have a subresource after a slash.
                let mut names = names.filter_map(|it| it.as_str()?.split('/').next());
                names.any(|it| it == name || it == "*")
            };
            has("resources", &resource.plural)
                && has("apiGroups", &resource.group)
                && has("apiVersions", &resource.version)
        })
    };
    let matched = offer.resources().map(|it| &**it).filter(is_matched);
    let (native, translated): (Vec<_>, Vec<_>) = matched.partition(|it| it.is_native());
    let guarded: HashSet<_> = native.iter().map(|it| &it.resource.plural).collect();
    let targets = translated.iter().map(|offered| offered.target());
    let unguarded = targets.filter(|target| !guarded.contains(&target.plural));
    unguarded
        .map(|it| format!("{} in {}", it.plural, it.api_version()))
        .collect()
}

/// The first few namespaces without the label, unless the caller may not list them.
async fn unlabelled(member: &Member, request: &Request) -> Option<Vec<String>> {
    let query = Query::default()
        .with("labelSelector", format!("!{NAME_LABEL}"))
        .with("limit", (MAX_NAMED + 1).to_string());
    let list = request.derive(Method::GET, Target::new("", "v1", "namespaces"));
    let response = member.call(
        list.with_query(query)
            .accepting(Accept::METADATA.header(true)),
    );
    let list = Reply::read(response.await.ok()?).await.ok()?.body;
    let items = list["items"].as_array().into_iter().flatten();
    Some(items.map(|item| object::name(item).to_owned()).collect())
}

fn listed(mut names: Vec<String>) -> String {
    if names.len() > MAX_NAMED {
        names.truncate(MAX_NAMED);
        names.push("and more".to_owned());
    }
    names.join(", ")
}
