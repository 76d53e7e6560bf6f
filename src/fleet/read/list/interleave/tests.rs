//! However the members and the client page, the client sees every object once, in order.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::fleet::read::item::item;
use crate::fleet::read::shown::Naming;
use crate::seeded;

/// Member names out of order, so that the order of suffixes is not that of members.
const NAMES: [&str; 3] = ["b", "a", "a-1"];

/// For each member, its keys and whether each is local.
type Members = Vec<BTreeMap<String, bool>>;

/// A shown key and the members that it is made of.
type Seen = (String, Vec<usize>);

fn feed(list: &mut Interleave, members: &Members, member: usize, token: Option<&str>, size: usize) {
    let from: usize = token.map_or(0, |token| token.parse().unwrap());
    let page = members[member].iter().skip(from).take(size);
    let items = page
        .map(|(key, local)| item(member, key, 1, *local))
        .collect();
    // As on an API server, a full page has a token even if nothing follows.
    let next = (from + size <= members[member].len()).then(|| (from + size).to_string());
    list.feed(member, items, next).unwrap();
}

fn page(members: &Members, place: Place, size: usize, limit: usize) -> (Vec<Seen>, Option<Place>) {
    let namer = Namer {
        naming: Naming::Listed,
        members: NAMES.map(str::to_owned).into(),
    };
    let mut list = Interleave::new(namer, place.clone());
    for (member, start) in place.pages.iter().enumerate() {
        feed(&mut list, members, member, start.token.as_deref(), size);
    }
    let mut seen = Vec::new();
    while seen.len() < limit {
        match list.step(&UnavailableMembers::default()) {
            Step::Object(it) => seen.push((it.key, it.parts.iter().map(|it| it.member).collect())),
            Step::Needs(member, token) => feed(&mut list, members, member, Some(&token), size),
            Step::End => break,
        }
    }
    (seen, list.place())
}

fn expected(members: &Members) -> Vec<Seen> {
    let mut all: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (member, keys) in members.iter().enumerate() {
        for (key, local) in keys {
            let shown = if *local {
                format!("{key}@{}", NAMES[member])
            } else {
                key.clone()
            };
            all.entry(shown).or_default().push(member);
        }
    }
    all.into_iter().collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn pages_add_up_to_the_sorted_whole(
        members in prop::collection::vec(
            prop::collection::btree_map("(n|n-1|n1)/w[-1z]{0,3}", any::<bool>(), 0..25),
            NAMES.len(),
        ),
        size in 1..8_usize,
        limit in 1..12_usize,
    ) {
        let mut next = Some(Place { after: String::new(), pages: vec![PageStart::default(); NAMES.len()] });
        let mut seen = Vec::new();
        while let Some(place) = next {
            let (objects, rest) = page(&members, place, size, limit);
            prop_assert!(objects.len() == limit || rest.is_none());
            seen.extend(objects);
            next = rest;
        }
        prop_assert_eq!(seen, expected(&members));
    }
}

#[test]
fn a_member_whose_pages_overlap_is_refused() {
    let namer = Namer {
        naming: Naming::Listed,
        members: vec!["a".to_owned()],
    };
    let mut list = Interleave::new(
        namer,
        Place {
            after: String::new(),
            pages: vec![PageStart::default()],
        },
    );
    let page = |keys: &[&str]| keys.iter().map(|key| item(0, key, 1, false)).collect();
    list.feed(0, page(&["n/b"]), Some("second".to_owned()))
        .unwrap();
    assert!(list.feed(0, page(&["n/a"]), None).is_err());

    // The token of the client's next page remembers how far the member had come.
    let mut list = Interleave::new(list.namer.clone(), list.place().unwrap());
    list.feed(0, page(&["n/b"]), Some("second".to_owned()))
        .unwrap();
    while !matches!(list.step(&UnavailableMembers::default()), Step::Object(_)) {
        list.feed(0, page(&["n/c", "n/d"]), None).unwrap();
    }
    let mut resumed = Interleave::new(list.namer.clone(), list.place().unwrap());
    assert!(resumed.feed(0, page(&["n/a", "n/c"]), None).is_err());
}
