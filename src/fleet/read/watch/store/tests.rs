//! A client that applies a store's effects always holds what a list would show.

use proptest::prelude::*;

use super::super::history::{Frame, History};
use super::*;
use crate::api::memory::reserve;
use crate::fleet::read::item::item;
use crate::fleet::read::shown::Naming;
use crate::seeded;

const MEMBERS: usize = 3;

/// Shown key to the members and versions that the object is made of.
type Cache = BTreeMap<String, Vec<(usize, String)>>;

/// A write on a member: which, the key, and whether the copy is local; `None` deletes.
type Write = (usize, String, Option<bool>);

fn namer(naming: Naming) -> Namer {
    let members = ["a", "b", "c"].map(str::to_owned).into();
    Namer { naming, members }
}

fn writes(most: usize) -> impl Strategy<Value = Vec<Write>> {
    let state = prop::option::weighted(0.7, prop::bool::weighted(0.3));
    prop::collection::vec((0..MEMBERS, "n/[xyz]", state), 0..most)
}

/// Members with histories of their own.
#[derive(Clone, Default)]
struct World {
    versions: [u64; MEMBERS],
    objects: BTreeMap<(usize, String), (u64, bool)>,
}

impl World {
    fn write(&mut self, (member, key, state): &Write) -> Option<Event> {
        self.versions[*member] += 1;
        let (slot, version) = ((*member, key.clone()), self.versions[*member]);
        let local = match state {
            Some(local) => {
                self.objects.insert(slot, (version, *local));
                *local
            }
            None => self.objects.remove(&slot)?.1,
        };
        let item = Arc::new(item(*member, key, version, local));
        Some(Event {
            item,
            deleted: state.is_none(),
        })
    }

    fn items(&self, of: usize) -> Vec<Item> {
        let own = self.objects.iter().filter(|((member, _), _)| *member == of);
        own.map(|((_, key), (version, local))| item(of, key, *version, *local))
            .collect()
    }

    fn version(&self, member: usize) -> Arc<str> {
        self.versions[member].to_string().into()
    }

    fn store(&self) -> Store {
        let cursor = Cursor(
            (0..MEMBERS)
                .map(|it| Position::At(self.version(it)))
                .collect(),
        );
        Store::new(cursor, (0..MEMBERS).flat_map(|member| self.items(member)))
    }

    fn list(&self, namer: &Namer) -> Cache {
        let entries = self.store().entries();
        let shown = entries.iter().flat_map(|entry| entry.shown(namer));
        shown
            .map(|shown| (shown.key.clone(), made_of(&shown)))
            .collect()
    }
}

fn made_of(shown: &Shown) -> Vec<(usize, String)> {
    shown
        .parts
        .iter()
        .map(|part| (part.member, part.version.clone()))
        .collect()
}

/// Applies changes as an informer does, and insists that each event makes sense.
fn inform(cache: &mut Cache, changes: &[Change], namer: &Namer) {
    for effect in changes.iter().flat_map(|change| change.effects(namer)) {
        match &effect {
            Effect::Added(it) => assert_eq!(cache.insert(it.key.clone(), made_of(it)), None),
            Effect::Modified(it) => {
                let old = cache.insert(it.key.clone(), made_of(it));
                assert!(old.is_some_and(|old| old != made_of(it)), "{effect:?}");
            }
            Effect::Reconsidered(it, _) => assert_eq!(cache[&it.key], made_of(it)),
            Effect::Deleted(it) => assert!(cache.remove(&it.key).is_some(), "{effect:?}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn events_lead_from_one_list_to_the_next(writes in writes(40), bare in any::<bool>()) {
        let namer = namer(if bare { Naming::Bare } else { Naming::Listed });
        let (mut world, mut cache) = (World::default(), Cache::new());
        let mut store = world.store();
        for write in &writes {
            let changes: Vec<Change> = world.write(write).iter().map(|it| store.apply([it])).collect();
            inform(&mut cache, &changes, &namer);
            prop_assert_eq!(&cache, &world.list(&namer));
        }
        prop_assert_eq!(store.fingerprints, world.store().fingerprints);
    }

    #[test]
    fn a_client_can_join_from_any_versions_of_the_members(
        writes in writes(40),
        cuts in prop::collection::vec(0..15_u64, MEMBERS),
    ) {
        let namer = namer(Naming::Listed);
        let (mut world, mut listed) = (World::default(), World::default());
        let mut store = world.store();
        let mut history = History::new(store.cursor().clone(), reserve(&Default::default(), 0).unwrap());
        for write in &writes {
            if listed.versions[write.0] < cuts[write.0] {
                listed.write(write);
            }
            if let Some(event) = world.write(write) {
                let replaced = store.copy(&event.item.key, event.item.member).cloned();
                store.apply([&event]);
                history.push(Frame::new(Lines::default(), store.cursor().clone(), vec![(event, replaced)]));
            }
        }
        let mut cache = listed.list(&namer);
        let missed = history.missed(listed.store().cursor()).unwrap();
        inform(&mut cache, &store.replay(&missed), &namer);
        prop_assert_eq!(cache, world.list(&namer));
    }

    #[test]
    fn an_outage_deletes_nothing_and_is_caught_up(
        before in writes(20),
        during in writes(20),
        down in 0..MEMBERS,
        compacted in any::<bool>(),
    ) {
        let (namer, mut world) = (namer(Naming::Listed), World::default());
        before.iter().for_each(|write| drop(world.write(write)));
        let (mut store, mut cache, at_loss) = (world.store(), world.list(&namer), world.clone());
        store.lose(down);
        let mut unseen = Vec::new();
        for event in during.iter().filter_map(|write| world.write(write)) {
            match event.item.member == down {
                true => unseen.push(event),
                false => inform(&mut cache, &[store.apply([&event])], &namer),
            }
            for held in at_loss.items(down).iter().filter(|held| !held.local) {
                prop_assert!(cache.contains_key(&held.key));
            }
        }
        let changes = match compacted {
            true => store.regain(down, world.version(down), Some(world.items(down))),
            false => {
                let mut changes = store.regain(down, at_loss.version(down), None);
                changes.extend(unseen.iter().map(|event| store.apply([event])));
                changes
            }
        };
        inform(&mut cache, &changes, &namer);
        prop_assert_eq!(cache, world.list(&namer));
        prop_assert!(store.cursor().is_whole());
    }
}
