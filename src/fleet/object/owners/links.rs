//! Rewrites a copy's references as the client knows what they refer to. Pure.

use serde_json::Value;

use super::cache::Identity;
use crate::api::object;
use crate::fleet::object::local::qualify;
use crate::fleet::object::references::{is_to_local_kind, subject_field};
use crate::schema::path::visit;

/// The identities of one copy's referents, by the member's uid.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links(pub(super) Vec<(String, Identity)>);

/// What changes in one reference.
#[derive(Default)]
pub(crate) struct Rewrite<'a> {
    /// Whether its name gains the member's.
    pub(crate) is_local: bool,
    pub(crate) uid: Option<&'a str>,
    /// Whether it may not show as the controller.
    pub(crate) is_disowned: bool,
}

impl Links {
    /// For the reference with this uid, in an object of this group and kind that `member` holds.
    pub(crate) fn rewrite(
        &self,
        (group, kind): (&str, &str),
        member: usize,
        uid: &str,
    ) -> Rewrite<'_> {
        // kubectl and Helm take the revisions that a workload controls for one history. With every
        // member's in it, `rollout undo` takes another member's latest revision for the previous.
        let is_revision = matches!(kind, "ReplicaSet" | "ControllerRevision")
            && matches!(group, "apps" | "extensions");
        match self.0.iter().find(|(own, _)| own == uid) {
            Some((_, Identity::Local)) => Rewrite {
                is_local: true,
                ..Rewrite::default()
            },
            Some((_, Identity::Fleet { uid, home })) => Rewrite {
                is_local: false,
                uid: Some(uid),
                is_disowned: is_revision && *home != member,
            },
            Some((_, Identity::Unknown)) | None => Rewrite::default(),
        }
    }

    /// Whether one of the referents is a fleet object whose home is `member`.
    pub(crate) fn has_owner_at_home(&self, member: usize) -> bool {
        let mut identities = self.0.iter().map(|(_, identity)| identity);
        identities.any(|it| matches!(it, Identity::Fleet { home, .. } if *home == member))
    }

    /// Rewrites the references of an object that `member` holds.
    pub(crate) fn apply(&self, group: &str, kind: &str, object: &mut Value, member: (usize, &str)) {
        let mut rewrite = |reference: &mut Value| {
            let uid = reference["uid"].as_str().unwrap_or_default();
            let rewrite = self.rewrite((group, kind), member.0, uid);
            if rewrite.is_local {
                let name = qualify(reference["name"].as_str().unwrap_or_default(), member.1);
                object::set(reference, &["name"], name);
            }
            if let Some(uid) = rewrite.uid {
                object::set(reference, &["uid"], uid);
            }
            if rewrite.is_disowned && reference["controller"] == true {
                object::set(reference, &["controller"], false);
            }
        };
        visit(object, &["metadata", "ownerReferences", "*"], &mut rewrite);
        if let Some(field) = subject_field(group, kind).filter(|it| !is_to_local_kind(&object[it]))
        {
            visit(object, &[field], &mut rewrite);
        }
    }

    /// The owner `local` is a local object, and `shared` a fleet object whose home is member 0.
    #[cfg(test)]
    pub(crate) fn of_each_sort() -> Self {
        let (uid, home) = ("of the \"fleet\"".to_owned(), 0);
        Self(vec![
            ("local".to_owned(), Identity::Local),
            ("shared".to_owned(), Identity::Fleet { uid, home }),
            ("unknown".to_owned(), Identity::Unknown),
        ])
    }
}
