//! Shows a copy by itself by editing its text, which is what a list does to each pod. Pure.
//!
//! It gives what [`View::alone`](crate::fleet::View::alone) would, or else leaves the copy to that.

use super::item::Item;
use crate::api::skim::{Skim, Skimmed, Splice, Unusual};
use crate::fleet::object::owners::Rewrite;
use crate::fleet::object::references::{self, Path};
use crate::fleet::object::version;

/// For the copies of one kind.
pub(super) struct Renamer {
    group: String,
    kind: String,
    /// The two fields that a built-in kind's items lack, with a comma after them.
    type_fields: String,
    /// Where it names local objects.
    names: &'static [Path<'static>],
}

/// One copy, with the name of its member, which JSON never has to escape.
struct Copy<'a> {
    item: &'a Item,
    member: &'a str,
}

impl Renamer {
    /// `None` for a kind whose references may be to any kind, such as events.
    pub(super) fn of(group: &str, kind: &str, api_version: &str) -> Option<Self> {
        let [kind_json, api_version] = [kind, api_version].map(serde_json::Value::from);
        Some(Self {
            names: references::only_names(group, kind)?,
            type_fields: format!(r#""kind":{kind_json},"apiVersion":{api_version},"#),
            group: group.to_owned(),
            kind: kind.to_owned(),
        })
    }

    /// Adds the copy to `out` as `name@member`, and gives the version that it shows.
    pub(super) fn apply(&self, item: &Item, member: &str, out: &mut Vec<u8>) -> Skimmed<String> {
        if item.version.is_empty() {
            return Err(Unusual);
        }
        let (copy, start) = (Copy { item, member }, out.len());
        let version = version::of([(member, item.version.as_str())]).to_string();
        let mut typed = (false, false);
        Splice::run(&item.object, out, |splice| {
            splice.fields(|splice, key| {
                typed = (typed.0 || key == b"kind", typed.1 || key == b"apiVersion");
                match key {
                    b"metadata" => self.metadata(splice, &copy, &version),
                    _ => self.field(splice, &copy, key),
                }
            })?;
            (typed.0 == typed.1 && item.object.starts_with(b"{"))
                .then_some(())
                .ok_or(Unusual)
        })?;
        if !typed.0 {
            out.splice(start + 1..start + 1, self.type_fields.bytes());
        }
        Ok(version)
    }

    fn metadata(&self, splice: &mut Splice<'_>, copy: &Copy<'_>, version: &str) -> Skimmed {
        splice.fields(|splice, key| match key {
            b"name" => qualify(splice, copy.member),
            b"resourceVersion" => set(splice, &[b"\"", version.as_bytes(), b"\""]),
            b"ownerReferences" => splice.each(&["*"], &|splice| self.owner(splice, copy)),
            _ => splice.skip(),
        })
    }

    fn field(&self, splice: &mut Splice<'_>, copy: &Copy<'_>, key: &[u8]) -> Skimmed {
        let mut paths = self.names.iter().filter(|path| path[0].as_bytes() == key);
        match (paths.next(), paths.next()) {
            (None, _) => splice.skip(),
            (Some(path), None) => splice.each(&path[1..], &|splice| qualify(splice, copy.member)),
            (Some(_), Some(_)) => Err(Unusual),
        }
    }

    fn owner(&self, splice: &mut Splice<'_>, copy: &Copy<'_>) -> Skimmed {
        let (of, Item { links, member, .. }) = ((&*self.group, &*self.kind), copy.item);
        let Rewrite {
            is_local,
            uid,
            is_disowned,
        } = links.rewrite(of, *member, &uid_in(splice.text.clone())?);
        splice.fields(|splice, key| match (key, uid) {
            (b"name", _) if is_local => qualify(splice, copy.member),
            (b"uid", Some(uid)) => set(splice, &[&serde_json::to_vec(uid).unwrap_or_default()]),
            (b"controller", _) if is_disowned => set(splice, &[b"false"]),
            _ => splice.skip(),
        })
    }
}

fn uid_in(mut reference: Skim<'_>) -> Skimmed<std::borrow::Cow<'_, str>> {
    reference.expect("{")?;
    while reference.key()?.ok_or(Unusual)? != b"uid" {
        reference.value()?;
    }
    reference.string()
}

fn set(splice: &mut Splice<'_>, pieces: &[&[u8]]) -> Skimmed {
    let start = splice.text.position();
    splice.skip()?;
    splice.replace(start, pieces);
    Ok(())
}

/// Adds `@member` to a string that is not empty.
fn qualify(splice: &mut Splice<'_>, member: &str) -> Skimmed {
    if let [b'"', _, .., b'"'] = splice.text.value()? {
        let quote = splice.text.position() - 1;
        splice.replace(quote, &[b"@", member.as_bytes(), b"\""]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fleet::object::owners::Links;

    fn by_text(group: &str, kind: &str, json: &str) -> Skimmed<Value> {
        let item = Item {
            member: 1,
            version: "7".to_owned(),
            object: json.to_owned().into(),
            links: Links::of_each_sort(),
            ..Item::default()
        };
        let mut out = b"[".to_vec();
        let renamed = Renamer::of(group, kind, "g/v1")
            .unwrap()
            .apply(&item, "west", &mut out);
        assert!(renamed.is_ok() || out == b"[");
        renamed.map(|_| serde_json::from_slice(&out[1..]).unwrap())
    }

    fn by_tree(group: &str, kind: &str, mut object: Value) -> Value {
        Links::of_each_sort().apply(group, kind, &mut object, (1, "west"));
        references::to_fleet(group, kind, &mut object, "west");
        object["metadata"]["name"] = "a\"@west".into();
        object["metadata"]["resourceVersion"] = version::of([("west", "7")]).to_string().into();
        (object["kind"], object["apiVersion"]) = (kind.into(), "g/v1".into());
        object
    }

    #[test]
    fn the_text_comes_out_as_the_tree_does() {
        let owners = ["local", "shared", "unknown", "other"]
            .map(|uid| json!({"name": "owner", "uid": uid, "controller": true}));
        for (group, kind) in [("", "Pod"), ("apps", "ReplicaSet"), ("example.com", "Pod")] {
            for node in [json!("n"), json!(""), json!(null)] {
                let untyped = json!({
                    "metadata": {"name": "a\"", "ownerReferences": owners, "resourceVersion": "7"},
                    "spec": {"template": {"nodeName": "deeper"}, "nodeName": node},
                    "status": {"nominatedNodeName": "m"},
                });
                let mut typed = untyped.clone();
                (typed["kind"], typed["apiVersion"]) = (kind.into(), "g/v1".into());
                let want = by_tree(group, kind, untyped.clone());
                for json in [
                    untyped.to_string(),
                    format!("{untyped:#}"),
                    typed.to_string(),
                ] {
                    assert_eq!(by_text(group, kind, &json).unwrap(), want);
                }
            }
        }
    }

    #[test]
    fn what_is_unusual_is_left_to_the_tree() {
        assert!(Renamer::of("", "Event", "v1").is_none());
        for json in [
            r#"{"metadata":{"name":"a"},"spec":null}"#,
            r#"{"metadata":{"name":"a","ownerReferences":[{}]}}"#,
            r#"{"metadata":{"n\u0061me":"a"}}"#,
            r#"{"apiVersion":"v1","metadata":{"name":"a"}}"#,
        ] {
            assert_eq!(by_text("", "Pod", json), Err(Unusual), "{json}");
        }
    }

    #[test]
    fn text_that_is_cut_short_is_never_renamed() {
        let json = r#"{"metadata":{"name":"a","ownerReferences":[{"name":"b","uid":"local"}]},"spec":{"nodeName":"n"}}"#;
        assert!(by_text("", "Pod", json).is_ok());
        for length in 0..json.len() {
            assert_eq!(
                by_text("", "Pod", &json[..length]),
                Err(Unusual),
                "{length}"
            );
        }
    }
}
