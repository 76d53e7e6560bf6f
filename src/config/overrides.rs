//! Gathers the overrides of the config file, and checks them against the members.

use super::error::ConfigError;
use super::file::File;
use super::member::MemberConfig;
use super::scopes::ScopeConfig;
use crate::fleet::binding::Candidate;
use crate::fleet::binding::overrides::Entry;

/// The top-level entries and then each fleet's, each named by its key.
pub(super) fn entries(file: &File) -> Vec<Entry> {
    let of_fleets = file.fleets.iter().enumerate().map(|(at, fleet)| {
        (
            format!("fleets[{at}].overrides"),
            Some(format!("/fleets/{}", fleet.name)),
            &fleet.overrides,
        )
    });
    let lists = [("overrides".to_owned(), None, &file.overrides)]
        .into_iter()
        .chain(of_fleets);
    let mut entries = Vec::new();
    for (key, fleet, list) in lists {
        for (at, entry) in list.iter().enumerate() {
            let mut entry = entry.clone();
            (entry.source, entry.fleet) = (format!("{key}[{at}]"), fleet.clone());
            entries.push(entry);
        }
    }
    entries
}

/// The members that an entry can select.
fn candidates<'a>(
    entry: &Entry,
    fleets: &[ScopeConfig],
    members: &'a [MemberConfig],
) -> Vec<Candidate<'a>> {
    let fleet = fleets
        .iter()
        .find(|fleet| Some(&fleet.path) == entry.fleet.as_ref());
    let members = members
        .iter()
        .filter(|member| fleet.is_none_or(|it| it.includes(member)));
    let candidate = |member: &'a MemberConfig| Candidate {
        name: &member.name,
        labels: &member.labels,
        fleets: &[],
        read_only: member.read_only,
    };
    members.map(candidate).collect()
}

pub(super) fn check(
    file: &File,
    fleets: &[ScopeConfig],
    members: &[MemberConfig],
    problems: &mut ConfigError,
) {
    for entry in entries(file) {
        let candidates = candidates(&entry, fleets, members);
        let mut selected = candidates
            .iter()
            .filter(|it| entry.selects(it) && !it.read_only);
        let checked = entry
            .check()
            .and_then(|()| selected.try_for_each(|it| entry.resolve(it).map(drop)));
        if let Err(mistake) = checked {
            problems.add(format!(
                "{}: {}",
                file.origin.key(&mistake.entry),
                mistake.problem
            ));
        }
    }
}

/// What works, but perhaps not as the entries' author expects.
pub(super) fn warnings(
    entries: &[Entry],
    fleets: &[ScopeConfig],
    members: &[MemberConfig],
) -> Vec<String> {
    let doubts = entries
        .iter()
        .filter_map(|entry| entry.doubt(&candidates(entry, fleets, members)));
    let unmatched = entries
        .iter()
        .filter(|entry| entry.has_patches() && entry.kind().is_none());
    let unmatched = unmatched.map(|entry| {
        format!(
            "{}: its patch is made to objects of every kind; give it `match.kind`",
            entry.source
        )
    });
    doubts.chain(unmatched).collect()
}
