//! Writers in both modes go through two replicas, while members are cut, frozen and restarted, a
//! gateway answers in a member's place, and replicas are killed. Meanwhile no answer may be false.
//! Afterwards every acknowledged write must be on every member, nothing deleted may be back, and
//! informers must match.
//!
//! `KUBEMELD_CHAOS=SEED,WRITES,FAULTS` sets the least size of the run. The seed decides what each
//! writer does and which faults come; how they interleave is up to the machine.

mod informer;
mod kinds;
mod progress;
mod reader;
mod staged;
mod writer;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::*;
use informer::Informer;
use kinds::Kind;
use progress::{Finish, Progress, wait_for_more};
use writer::{Book, WRITES_PER_LOG, Writer};

const WRITERS: usize = 6;

struct Size {
    seed: u64,
    writes: usize,
    faults: usize,
}

impl Size {
    /// What `KUBEMELD_CHAOS` says, or else `usual`.
    fn asked_for(usual: &str) -> Self {
        let asked = std::env::var("KUBEMELD_CHAOS").unwrap_or_else(|_| usual.to_owned());
        let numbers: Vec<usize> = asked
            .split(',')
            .map(|number| number.parse().unwrap())
            .collect();
        let [seed, writes, faults] = numbers[..] else {
            panic!("KUBEMELD_CHAOS must be SEED,WRITES,FAULTS");
        };
        Self {
            seed: seed as u64,
            writes,
            faults,
        }
    }
}

/// `east` and `west` take the faults. `north` holds the journal, and is only cut.
struct Arena {
    /// Between `east` and its relay.
    gateway: lab::Gateway,
    members: [Api; 3],
    relays: [Relay; 3],
    replicas: [Proxy; 2],
    /// `west`, where the test may restart it.
    own: Option<Member>,
}

impl Arena {
    fn new(own: Option<Member>, journal: &str) -> Self {
        let west = own.as_ref().unwrap_or_else(|| member(V1_25));
        let contexts = [
            (member(V1_17), "east"),
            (west, "west"),
            (member(V1_34), "north"),
        ];
        let contexts = contexts.map(|(member, name)| member.admin().named(name));
        let gateway = lab::Gateway::to(&contexts[0]).unwrap();
        let relays =
            [gateway.as_ref(), &contexts[1], &contexts[2]].map(|it| Relay::to(it).unwrap());
        let config = format!(
            "apiVersion: kubemeld.io/v1\n{journal}\n\
             members: [{{name: east}}, {{name: west}}, {{name: north}}]\n\
             fleets: [{{name: partial, members: [east, west, north], onMemberDown: partial}}]"
        );
        let replicas = [(); 2].map(|()| Proxy::with_config(&relays, &config, &[]));
        Self {
            gateway,
            members: contexts.map(|context| context.api()),
            relays,
            replicas,
            own,
        }
    }

    fn scope(&self, context: &str) -> [Api; 2] {
        self.replicas
            .each_ref()
            .map(|replica| replica.context(context))
    }

    /// Kinds of fault come in turn, so that a short run has each.
    fn strike(&mut self, number: usize, dice: &mut fastrand::Rng, progress: &Progress) {
        let (victim, writes) = (dice.usize(..2), dice.usize(2..12));
        match (number % 8, &mut self.own) {
            (0, _) => self.relays[victim].freeze_replies(),
            (1 | 4, _) => return self.replicas[victim].restart(),
            (2, Some(west)) if number % 32 == 2 => {
                west.stop();
                wait_for_more(&progress.acknowledged, writes);
                return west.restart().unwrap();
            }
            (3, _) => self.relays[victim].freeze(),
            (5, _) if number % 32 == 5 => {
                self.relays[2].cut();
                wait_for_more(&progress.tried, writes);
                return self.relays[2].heal().unwrap();
            }
            (6 | 7, _) => {
                self.gateway.refuse([404, 403][number % 2]).unwrap();
                wait_for_more(&progress.acknowledged, writes);
                return self.gateway.heal();
            }
            _ => self.relays[victim].cut(),
        }
        wait_for_more(&progress.acknowledged, writes);
        self.relays[victim].heal().unwrap();
    }

    /// What is wrong once `is_settled` says that the journal has nothing more to do.
    fn run(mut self, size: &Size, is_settled: impl Fn() -> bool) -> Vec<String> {
        let (strict, partial) = (self.scope("fleet"), self.scope("fleets/partial"));
        let namespace = strict[0].namespace("chaos");
        let [all, deployments, ingresses] = Kind::ALL.map(|kind| kind.collection(&namespace));
        let logs = size.writes.div_ceil(WRITES_PER_LOG);
        for log in 0..logs {
            let metadata = json!({"name": format!("log-{log}"), "finalizers": ["x.io/first"]});
            strict[0].post(&all, &json!({"metadata": metadata})).ok();
        }
        let (progress, mut faults) = (&Progress::default(), 0);
        let mut informers = [
            (&strict, &all),
            (&partial, &all),
            (&partial, &deployments),
            (&strict, &ingresses),
        ]
        .map(|(scope, all)| Informer::new(scope, all));
        let books: Vec<Book> = thread::scope(|threads| {
            let finish = Finish(progress);
            for informer in &mut informers {
                threads.spawn(|| informer.follow(progress));
            }
            threads.spawn(|| reader::run(&strict, &all, progress));
            let writers = (0..WRITERS).map(|number| {
                let scope = if number % 3 == 0 { &strict } else { &partial };
                let writer = Writer::new(number, size.seed, scope, &namespace, progress, logs);
                threads.spawn(move || writer.run())
            });
            let writers: Vec<_> = writers.collect();
            let mut dice = fastrand::Rng::with_seed(size.seed);
            while faults < size.faults || progress.acknowledged.load(Ordering::SeqCst) < size.writes
            {
                let due = (size.writes * (faults + 1))
                    .div_ceil(size.faults.max(1))
                    .min(size.writes);
                let done = progress.acknowledged.load(Ordering::SeqCst);
                wait_for_more(&progress.acknowledged, due.saturating_sub(done).max(4));
                self.strike(faults, &mut dice, progress);
                faults += 1;
            }
            // The end is the worst case: acknowledged writes wait for a member, and both replicas die.
            self.relays[0].cut();
            wait_for_more(&progress.appended, WRITERS + 1);
            drop(finish);
            self.replicas.iter_mut().for_each(Proxy::kill);
            writers
                .into_iter()
                .map(|writer| writer.join().unwrap())
                .collect()
        });
        self.relays[0].heal().unwrap();
        self.replicas.iter_mut().for_each(Proxy::restart);
        eventually("the journal to be settled", is_settled);

        let count = |counter: &AtomicUsize| counter.load(Ordering::SeqCst);
        let (acknowledged, tried) = (count(&progress.acknowledged), count(&progress.tried));
        println!(
            "seed {}: {acknowledged} of {tried} writes acknowledged, {faults} faults",
            size.seed
        );
        let held = self
            .members
            .each_ref()
            .map(|member| writer::contents(member, &namespace));
        let mut wrong: Vec<String> = books.iter().flat_map(|book| book.audit(&held)).collect();
        if held.iter().any(|other| *other != held[0]) {
            wrong.push("the members hold different objects".to_owned());
        }
        wrong.append(&mut progress.false_answers.lock().unwrap());
        let translated = self.replicas[0].context("east");
        let translated = eventually_some("a list from east", || {
            Some(translated.get(&ingresses)).filter(|it| it.code == 200)
        });
        for ingress in translated.items() {
            if ingress["spec"]["rules"][0]["http"]["paths"][0]["pathType"] != "Prefix" {
                wrong.push(format!("east has lost a retained field of {ingress}"));
            }
        }
        if wrong.is_empty() {
            informers.iter_mut().for_each(Informer::check);
        }
        wrong
    }
}

#[test]
fn no_acknowledged_write_is_lost() {
    let (north, keys) = (member(V1_34).api(), kubemeld());
    let (journal, entries) = journal::shared("north", &north, &keys);
    let arena = Arena::new(Some(Spec::new(V1_25).start().unwrap()), &journal);
    // One without the annotation was begun by a replica that died, and is no entry yet.
    let is_entry = |secret: &Value| secret["metadata"]["annotations"].is_object();
    let is_settled = || !north.get(&entries).items().iter().any(is_entry);
    let wrong = arena.run(&Size::asked_for("1,120,8"), is_settled);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn without_the_journal_the_same_test_finds_lost_writes() {
    let size = Size {
        seed: 1,
        writes: 1,
        faults: 0,
    };
    let wrong = Arena::new(None, "journal: {volatile: true}").run(&size, || true);
    assert_has(
        &wrong.join("\n"),
        &["was acknowledged", "hold different objects"],
    );
}
