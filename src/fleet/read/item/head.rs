//! The few fields that place a copy in a list, picked out of its text. Pure.
//!
//! The rest is neither read nor checked, and reaches the client as the member sent it.

use std::borrow::Cow;

use serde_json::json;

use crate::api::object;
use crate::api::skim::{Skim, Skimmed};
use crate::fleet::binding::mark;
use crate::fleet::object::owners::Reference;
use crate::fleet::read::raw_fields::decode;

#[derive(Debug, Default)]
pub(super) struct Head<'a> {
    pub(super) name: Cow<'a, str>,
    pub(super) namespace: Cow<'a, str>,
    pub(super) uid: Cow<'a, str>,
    pub(super) version: Cow<'a, str>,
    pub(super) owners: Vec<Reference>,
    /// What an event is about.
    pub(super) subject: Option<Reference>,
    generation: &'a [u8],
    labels: &'a [u8],
    annotations: &'a [u8],
}

impl<'a> Head<'a> {
    pub(super) fn of(json: &'a [u8], is_event: bool) -> Skimmed<Self> {
        let (mut head, mut text) = (Self::default(), Skim::new(json));
        text.expect("{")?;
        while let Some(key) = text.any_key()? {
            match &*key {
                b"metadata" if is_event => head.read_metadata(&mut text)?,
                b"metadata" => return head.read_metadata(&mut text).map(|()| head),
                b"involvedObject" | b"regarding" if is_event => {
                    head.subject = decode(text.value()?).ok();
                }
                _ => drop(text.value()?),
            }
        }
        Ok(head)
    }

    fn read_metadata(&mut self, text: &mut Skim<'a>) -> Skimmed {
        text.expect("{")?;
        while let Some(key) = text.any_key()? {
            match &*key {
                b"name" => self.name = text.string()?,
                b"namespace" => self.namespace = text.string()?,
                b"uid" => self.uid = text.string()?,
                b"resourceVersion" => self.version = text.string()?,
                b"generation" => self.generation = text.value()?,
                b"labels" => self.labels = text.value()?,
                b"annotations" => self.annotations = text.value()?,
                b"ownerReferences" => self.owners = decode(text.value()?).unwrap_or_default(),
                _ => drop(text.value()?),
            }
        }
        Ok(())
    }

    /// Whether no write to the spec, labels or annotations lies between two states of a copy.
    pub(super) fn is_as_written(&self, other: &Head<'_>) -> bool {
        !self.generation.is_empty()
            && (self.generation, self.labels, self.annotations)
                == (other.generation, other.labels, other.annotations)
    }

    pub(super) fn is_managed(&self, kind: &str) -> bool {
        let Some(label) = entry(self.labels, mark::MANAGED) else {
            return false;
        };
        let owners = self.owners.iter();
        let owners: Vec<_> = owners
            .map(|it| json!({"controller": it.controller}))
            .collect();
        let mut outline = json!({"metadata": {
            "name": self.name,
            "labels": {mark::MANAGED: label},
            "ownerReferences": owners,
        }});
        if let Some(mark) = entry(self.annotations, mark::MARK) {
            object::set_annotation(&mut outline, mark::MARK, mark);
        }
        mark::is_managed(&outline, kind)
    }
}

/// The value of one key in the text of a map of strings.
fn entry<'a>(map: &'a [u8], wanted: &str) -> Option<Cow<'a, str>> {
    let mut text = Skim::new(map);
    text.expect("{").ok()?;
    while *text.any_key().ok()?? != *wanted.as_bytes() {
        text.value().ok()?;
    }
    text.string().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::binding::mark::Mark;

    #[test]
    fn fields_are_found_in_any_order_and_spelling() {
        let json =
            br#"{ "a\u003cb": {"metadata": {"name": "no"}}, "metadata": {"managedFields": [],
            "n\u0061me": "a\u003cb", "ownerReferences": null, "resourceVersion": "7"},
            "regarding": {"uid": "u"} }"#;
        let head = Head::of(json, true).unwrap();
        assert_eq!(
            [&head.name, &head.namespace, &head.version],
            ["a<b", "", "7"]
        );
        assert_eq!(head.subject.unwrap().uid.unwrap(), "u");
        assert!(Head::of(json, false).unwrap().subject.is_none());
        for bad in [
            "7",
            r#"{"metadata":7}"#,
            r#"{"metadata":{"name":7}}"#,
            r#"{"metadata":{"#,
        ] {
            assert!(Head::of(bad.as_bytes(), false).is_err(), "{bad}");
        }
    }

    #[test]
    fn it_is_managed_when_its_parsed_object_is() {
        let plain = json!({"metadata": {"name": "web", "labels": {"a": "b"}}});
        let [mut own, mut inherited, mut adopted] = [(); 3].map(|()| plain.clone());
        Mark::new("u", "/", "Pod", "web").stamp(&mut own);
        Mark::new("u", "/", "Job", "web").stamp(&mut inherited);
        adopted["metadata"]["labels"][mark::MANAGED] = "true".into();
        let mut copied = adopted.clone();
        copied["metadata"]["ownerReferences"] = json!([{"controller": true}]);
        let objects = [plain, own, inherited, adopted, copied];
        let by_text = objects.each_ref().map(|object| {
            let json = object.to_string();
            Head::of(json.as_bytes(), false).unwrap().is_managed("Pod")
        });
        assert_eq!(by_text, [false, true, false, true, false]);
        assert_eq!(by_text, objects.map(|it| mark::is_managed(&it, "Pod")));
    }
}
