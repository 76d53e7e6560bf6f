//! Takes out of one write's result whatever later writes replace, so that it never reaches a member.

use serde_json::{Map, Value};

use super::pairing;
use super::type_info::TypeInfo;

/// One place in an object, in three of its states. `None` is an absent value.
#[derive(Clone, Copy)]
struct States<'a> {
    /// What stands in for a value that is replaced.
    fallback: Option<&'a Value>,
    written: Option<&'a Value>,
    last: Option<&'a Value>,
    /// Whether what only later writes add is left to them, although the fallback has it.
    leaves_additions: bool,
}

/// `written`, but as `present` wherever `last` differs from it.
pub(crate) fn without_superseded(present: &Value, written: &Value, last: &Value) -> Value {
    let states = States {
        fallback: Some(present),
        written: Some(written),
        last: Some(last),
        leaves_additions: false,
    };
    states
        .resolve(&TypeInfo::of_object(written))
        .unwrap_or_default()
}

/// The same for a new object, which has no present values. A replaced value is created as it ends up.
pub(crate) fn created_without_superseded(written: &Value, last: &Value) -> Value {
    let states = States {
        fallback: Some(last),
        written: Some(written),
        last: Some(last),
        leaves_additions: true,
    };
    states
        .resolve(&TypeInfo::of_object(written))
        .unwrap_or_default()
}

impl<'a> States<'a> {
    fn resolve(self, type_info: &TypeInfo) -> Option<Value> {
        if self.written == self.last || self.written.is_none() && self.leaves_additions {
            return self.written.cloned();
        }
        match (self.written, self.last) {
            (Some(Value::Object(written)), Some(Value::Object(_))) => {
                let fallback = self
                    .fallback
                    .and_then(Value::as_object)
                    .into_iter()
                    .flatten();
                let removed = fallback.filter(|(key, _)| !written.contains_key(*key));
                let fields = written.iter().chain(removed).filter_map(|(key, _)| {
                    let field = self.within(|state| state.get(key));
                    Some((key.clone(), field.resolve(&type_info.field(key))?))
                });
                let fields: Map<String, Value> = fields.collect();
                (!fields.is_empty() || self.fallback.is_some()).then_some(Value::Object(fields))
            }
            (Some(Value::Array(written)), Some(Value::Array(_)))
                if is_keyed(written, type_info) =>
            {
                let items = self.resolve_items(written, type_info);
                match items.is_empty() {
                    true => self.fallback.cloned(),
                    false => Some(Value::Array(items)),
                }
            }
            _ => self.fallback.cloned(),
        }
    }

    fn resolve_items(self, written: &'a [Value], type_info: &TypeInfo) -> Vec<Value> {
        let (keys, element) = (type_info.keys(), type_info.element());
        let items = |list: Option<&'a Value>| super::tree::items(list);
        let twins = |of: &[Value], list: Option<&'a Value>| -> Vec<Option<&'a Value>> {
            let places = pairing::surely(of, items(list), &keys).into_iter();
            places.map(|at| Some(&items(list)[at?])).collect()
        };
        let all = written
            .iter()
            .zip(twins(written, self.fallback))
            .zip(twins(written, self.last));
        let resolved = all.filter_map(|((written, fallback), last)| {
            let written = Some(written);
            Self {
                fallback,
                written,
                last,
                ..self
            }
            .resolve(&element)
        });
        let mut resolved: Vec<Value> = resolved.collect();
        // An item that this write removes and a later one brings back stays.
        let present = items(self.fallback.filter(|_| !self.leaves_additions));
        let fates = twins(present, self.written)
            .into_iter()
            .zip(twins(present, self.last));
        for (at, (written, last)) in fates.enumerate() {
            if written.is_none() && last.is_some() {
                resolved.insert(at.min(resolved.len()), present[at].clone());
            }
        }
        resolved
    }

    fn within(self, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self {
            fallback: self.fallback.and_then(&step),
            written: self.written.and_then(&step),
            last: self.last.and_then(&step),
            ..self
        }
    }
}

fn is_keyed(items: &[Value], type_info: &TypeInfo) -> bool {
    let has_key = |key: &Vec<String>| {
        items
            .iter()
            .all(|item| key.iter().any(|it| item.get(it).is_some()))
    };
    type_info.keys().iter().any(has_key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(containers: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}})
    }

    #[test]
    fn only_what_later_writes_leave_alone_is_written() {
        let app = |image: &str, args: &[&str]| json!({"name": "app", "image": image, "args": args});
        let extra = json!({"name": "extra", "image": "x"});
        // The present containers, the written ones, the last ones, and those to write.
        let cases = [
            [
                json!([app("v1", &["a"])]),
                json!([app("bad", &["b"])]),
                json!([app("v3", &["b"])]),
                json!([app("v1", &["b"])]),
            ],
            [
                json!([app("v1", &["a"])]),
                json!([app("v2", &["a", "bad"])]),
                json!([app("v2", &["a", "c"])]),
                json!([app("v2", &["a"])]),
            ],
            [
                json!([app("v1", &[])]),
                json!([app("v2", &[]), extra]),
                json!([app("v2", &[])]),
                json!([app("v2", &[])]),
            ],
            [
                json!([extra, app("v1", &[])]),
                json!([app("v2", &[])]),
                json!([extra, app("v2", &[])]),
                json!([extra, app("v2", &[])]),
            ],
            [
                json!([app("v1", &[])]),
                json!([app("v2", &[])]),
                json!([app("v2", &[]), extra]),
                json!([app("v2", &[])]),
            ],
        ];
        for [present, written, last, want] in cases.map(|case| case.map(pod)) {
            assert_eq!(without_superseded(&present, &written, &last), want);
        }
    }

    #[test]
    fn a_new_object_has_its_last_values_and_none_that_others_add() {
        let written = pod(json!([{"name": "app", "image": "bad", "tty": true}]));
        let last = pod(json!([{"name": "app", "image": "good", "stdin": true}]));
        let want = pod(json!([{"name": "app", "image": "good"}]));
        assert_eq!(created_without_superseded(&written, &last), want);
        // A list must not be left empty because its only item has been renamed.
        let renamed = pod(json!([{"name": "web", "image": "good"}]));
        assert_eq!(created_without_superseded(&written, &renamed), renamed);
    }
}
