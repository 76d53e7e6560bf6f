//! Intersects the rules that several members allow a caller, for `kubectl auth can-i --list`. Pure.

use serde_json::{Map, Value};

const RESOURCE_FIELDS: &[&str] = &["verbs", "apiGroups", "resources", "resourceNames"];
const PATH_FIELDS: &[&str] = &["verbs", "nonResourceURLs"];

/// Leaves in the `status` of a `SelfSubjectRulesReview` only what `other` allows too.
pub(super) fn intersect(status: &mut Value, other: &Value) {
    let Some(status) = status.as_object_mut() else {
        return;
    };
    for (key, fields) in [
        ("resourceRules", RESOURCE_FIELDS),
        ("nonResourceRules", PATH_FIELDS),
    ] {
        let mut common: Vec<Value> = Vec::new();
        for ours in items(status.get(key).unwrap_or(&Value::Null)) {
            for rule in items(&other[key])
                .iter()
                .filter_map(|theirs| overlap(ours, theirs, fields))
            {
                let includes = |wide: &Value, narrow: &Value| {
                    overlap(narrow, wide, fields).as_ref() == Some(narrow)
                };
                if !common.iter().any(|known| includes(known, &rule)) {
                    common.retain(|known| !includes(&rule, known));
                    common.push(rule);
                }
            }
        }
        status.insert(key.to_owned(), common.into());
    }
    if other["incomplete"] == true {
        status.insert("incomplete".to_owned(), true.into());
    }
    if let Some(error) = other.get("evaluationError") {
        status
            .entry("evaluationError")
            .or_insert_with(|| error.clone());
    }
}

/// The rule that allows what both rules do; `None` if that is nothing.
fn overlap(one: &Value, other: &Value, fields: &[&str]) -> Option<Value> {
    let mut rule = Map::new();
    for field in fields {
        let (ours, theirs) = (items(&one[field]), items(&other[field]));
        // A rule without resource names is for every name.
        let mut common: Vec<&Value> = match *field == "resourceNames" {
            true if ours.is_empty() && theirs.is_empty() => continue,
            true if ours.is_empty() || theirs.is_empty() => ours.iter().chain(theirs).collect(),
            true => ours.iter().filter(|name| theirs.contains(name)).collect(),
            false => covered(ours, theirs).chain(covered(theirs, ours)).collect(),
        };
        common.sort_by_key(|it| it.as_str());
        common.dedup();
        let all = common.clone();
        common.retain(|narrow| {
            !all.iter()
                .any(|wide| wide != narrow && *field != "resourceNames" && covers(wide, narrow))
        });
        common.first()?;
        rule.insert((*field).to_owned(), common.into_iter().cloned().collect());
    }
    Some(rule.into())
}

fn covered<'a>(values: &'a [Value], by: &[Value]) -> impl Iterator<Item = &'a Value> {
    values
        .iter()
        .filter(move |value| by.iter().any(|pattern| covers(pattern, value)))
}

/// RBAC knows the patterns `*`, `*/SUBRESOURCE` and `/PATH*`.
fn covers(pattern: &Value, value: &Value) -> bool {
    let [pattern, value] = [pattern, value].map(|it| it.as_str().unwrap_or_default());
    let prefix = pattern
        .strip_suffix('*')
        .filter(|it| it.is_empty() || it.starts_with('/'));
    let subresource = pattern.strip_prefix('*').filter(|it| it.starts_with('/'));
    pattern == value
        || prefix.is_some_and(|it| value.starts_with(it))
        || subresource.is_some_and(|it| value.ends_with(it))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_both_members_allow_is_left() {
        let rule = |verbs: &[&str], resources: &[&str]| json!({"verbs": verbs, "apiGroups": [""], "resources": resources});
        let mut named = rule(&["get"], &["secrets"]);
        named["resourceNames"] = json!(["a"]);
        let paths = |urls: &[&str]| json!([{"verbs": ["get"], "nonResourceURLs": urls}]);
        let mut status = json!({
            "resourceRules": [rule(&["*"], &["pods", "*/scale"]), named, rule(&["get"], &["pods"]), rule(&["get"], &["nodes"])],
            "nonResourceRules": paths(&["/api/*", "/metrics"]),
        });
        let other = json!({
            "resourceRules": [rule(&["get", "list"], &["pods", "secrets", "jobs/scale"])],
            "nonResourceRules": paths(&["/api/v1", "/healthz"]),
            "incomplete": true,
        });
        intersect(&mut status, &other);
        let want = json!({
            "resourceRules": [rule(&["get", "list"], &["jobs/scale", "pods"]), named],
            "nonResourceRules": paths(&["/api/v1"]),
            "incomplete": true,
        });
        assert_eq!(status, want);
    }
}
