//! Decides which members should hold a copy of an object, and which ones it waits for.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::mark::{Drain, Mark};
use super::placement::{Candidate, PLACEMENT, Placement};
use crate::api::object;

/// A member's index in its scope. The first member that holds a copy is the object's home.
pub(crate) type MemberId = usize;

/// How far a member's clock may be ahead of the proxy's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);

/// Where the placement of the object's namespace comes from.
#[derive(Clone, Copy)]
pub(crate) enum NamespacePlacement<'a> {
    /// From the mark. A read does not look at namespaces, so it goes by what was true when the
    /// mark was written, and also leaves out the members that were skipped then.
    Marked,
    /// From the namespace as it is now. A new object also keeps off the members that it was drained from.
    Present(Option<&'a Value>),
}

/// Each list is in member order, and is a subset of the list before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Binding {
    /// The members of the scope that the object belongs to. No other member holds a copy.
    pub(crate) eligible: Vec<MemberId>,
    /// The members that both the object's placement and its namespace's select. A drained member
    /// has given its place to others.
    pub(crate) selected: Vec<MemberId>,
    /// The members that should hold a copy. One that holds none is listed as missing.
    pub(crate) wanted: Vec<MemberId>,
    /// The members that were given a copy. Only these make the object unready by lacking it.
    pub(crate) bound: Vec<MemberId>,
    /// Whether a member may by now have removed its copy because that had finished.
    pub(crate) cleans_up: bool,
}

/// The binding of `object`, of which only `metadata` and `spec.ttlSecondsAfterFinished` are read.
/// A placement that cannot be parsed selects no member.
pub(crate) fn schedule(
    members: &[Candidate<'_>],
    object: &Value,
    kind: &str,
    namespace: NamespacePlacement<'_>,
    now: Timestamp,
) -> Binding {
    let mark = Mark::of(object, kind);
    let mark = mark.as_ref();
    let (within, skipped) = match namespace {
        NamespacePlacement::Present(namespace) => (
            namespace.and_then(|it| object::annotation(it, PLACEMENT)),
            None,
        ),
        NamespacePlacement::Marked => (
            mark.and_then(|mark| mark.within.as_deref()),
            mark.map(|mark| &mark.skipped),
        ),
    };
    let inherited = match (mark, namespace) {
        (None, NamespacePlacement::Present(Some(namespace))) => Mark::of(namespace, "Namespace"),
        _ => None,
    };
    let drains = mark.or(inherited.as_ref()).map(|mark| &mark.drained);
    let [own, within] = [Placement::of(object), Placement::parse(within)];
    let lists = |names: Option<&Vec<String>>, member: &Candidate| {
        names.map(|names| names.iter().any(|name| name == member.name))
    };
    // A mark of version 1 has no such list.
    let was_given = |member: &Candidate| lists(mark.and_then(|it| it.bound.as_ref()), member);
    let narrow = |from: &[MemberId], keeps: &dyn Fn(&Candidate) -> bool| -> Vec<MemberId> {
        let kept = from.iter().filter(|id| keeps(&members[**id]));
        kept.copied().collect()
    };

    let eligible = narrow(&Vec::from_iter(0..members.len()), &|member| {
        let is_in_scope = |mark: &Mark| !mark.pinned && member.fleets.contains(&mark.scope);
        mark.is_none_or(is_in_scope) || was_given(member) == Some(true)
    });
    let selected = narrow(&eligible, &|member| {
        let selects = |it: &Result<Placement, _>| {
            it.as_ref()
                .is_ok_and(|it| it.selects(member.name, member.labels))
        };
        let takes_over = |drain: &&Drain| drain.to.iter().any(|it| it == member.name);
        let taken_over = || {
            drains
                .into_iter()
                .flat_map(|it| it.values())
                .filter(takes_over)
        };
        let is_placed_as_then =
            |drain: &Drain| drain.placement.as_deref() == object::annotation(object, PLACEMENT);
        !drains.is_some_and(|it| it.contains_key(member.name))
            && (selects(&own) || taken_over().any(is_placed_as_then))
            && (selects(&within) || taken_over().next().is_some())
    });
    let wanted = narrow(&selected, &|member| {
        !member.read_only && lists(skipped, member) != Some(true)
    });
    let bound = narrow(&wanted, &|member| was_given(member) != Some(false));
    Binding {
        eligible,
        selected,
        wanted,
        bound,
        cleans_up: earliest_cleanup(object).is_some_and(|earliest| earliest <= now),
    }
}

/// A copy cannot have finished before it was created, so until then one that is gone was deleted.
fn earliest_cleanup(object: &Value) -> Option<Timestamp> {
    let ttl = SignedDuration::from_secs(object["spec"]["ttlSecondsAfterFinished"].as_i64()?);
    let created: Timestamp = object::meta(object, "creationTimestamp")?.parse().ok()?;
    created.checked_add(ttl.checked_sub(CLOCK_SKEW)?).ok()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    /// Of the members a and b, which are in `/fleets/ab`, c, and the read-only d.
    fn binding(object: &Value, namespace: NamespacePlacement) -> Binding {
        let labels = BTreeMap::new();
        let fleets = ["/".to_owned(), "/fleets/ab".to_owned()];
        let members = ["a", "b", "c", "d"].map(|name| Candidate {
            name,
            labels: &labels,
            fleets: &fleets[..if name < "c" { 2 } else { 1 }],
            read_only: name == "d",
        });
        let now = "2026-01-01T01:00:00Z".parse().unwrap();
        schedule(&members, object, "Job", namespace, now)
    }

    fn marked(fields: &str, placement: Option<&str>) -> Value {
        let mark = format!(r#"{{"v":1,"uid":"u","kind":"Job","name":"x",{fields}}}"#);
        json!({"metadata": {
            "name": "x",
            "labels": {"kubemeld.io/managed": "true"},
            "annotations": {"kubemeld.io/mark": mark, "kubemeld.io/placement": placement},
        }})
    }

    #[test]
    fn the_mark_and_the_placements_decide_who_is_wanted_and_who_is_bound() {
        type Case<'a> = (&'a str, Option<&'a str>, &'a [usize], &'a [usize]);
        let cases: [Case; 13] = [
            (r#""scope":"/","drained":{"a":{}}"#, None, &[1, 2], &[1, 2]),
            (
                r#""scope":"/","drained":{"a":{"to":["c"],"placement":"a"}}"#,
                Some("a"),
                &[2],
                &[2],
            ),
            (
                r#""scope":"/","drained":{"a":{"to":["c"],"placement":"a"}}"#,
                Some("a,b"),
                &[1],
                &[1],
            ),
            (r#""scope":"/""#, None, &[0, 1, 2], &[0, 1, 2]),
            (
                r#""scope":"/","bound":["a","b"]"#,
                None,
                &[0, 1, 2],
                &[0, 1],
            ),
            (
                r#""scope":"/","bound":["a","b"]"#,
                Some("b,c"),
                &[1, 2],
                &[1],
            ),
            (r#""scope":"/","within":"a,b""#, Some("b,c"), &[1], &[1]),
            (r#""scope":"/","skipped":["a"]"#, None, &[1, 2], &[1, 2]),
            (r#""scope":"/fleets/ab""#, Some("b,c"), &[1], &[1]),
            (
                r#""scope":"/fleets/ab","bound":["c"]"#,
                None,
                &[0, 1, 2],
                &[2],
            ),
            (
                r#""scope":"/","bound":["b"],"pinned":true"#,
                None,
                &[1],
                &[1],
            ),
            (r#""scope":"/","bound":["gone"]"#, None, &[0, 1, 2], &[]),
            (r#""scope":"/""#, Some("region in (eu"), &[], &[]),
        ];
        for (mark, placement, wanted, bound) in cases {
            let got = binding(&marked(mark, placement), NamespacePlacement::Marked);
            assert_eq!((&*got.wanted, &*got.bound), (wanted, bound), "{mark}");
        }
    }

    #[test]
    fn the_present_namespace_outweighs_what_the_mark_recorded() {
        let object = marked(r#""scope":"/","within":"a,b","skipped":["b"]"#, None);
        let namespace = json!({"metadata": {"annotations": {PLACEMENT: "b,c,d"}}});
        let got = binding(&object, NamespacePlacement::Present(Some(&namespace)));
        assert_eq!((got.selected, got.wanted), (vec![1, 2, 3], vec![1, 2]));
    }

    #[test]
    fn a_copy_is_not_cleaned_up_before_its_time_to_live_has_passed() {
        for (ttl, want) in [
            (None, false),
            (Some(0), true),
            (Some(3600), true),
            (Some(7200), false),
            (Some(i64::MAX), false),
        ] {
            let job = json!({
                "metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"},
                "spec": {"ttlSecondsAfterFinished": ttl},
            });
            assert_eq!(
                binding(&job, NamespacePlacement::Marked).cleans_up,
                want,
                "{ttl:?}"
            );
        }
    }
}
