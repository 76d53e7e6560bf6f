//! Lists and watches within `limits.memory`.

use super::*;

const CONFIG: &str = "
apiVersion: kubemeld.io/v1
members: [{name: old}, {name: new}]
limits: {memory: 16Mi}
";

#[test]
fn watches_past_the_budget_are_refused_and_give_their_memory_back() {
    const MAPS: usize = 20;
    let pair = Pair::start();
    for index in 0..MAPS {
        let metadata = json!({"name": format!("m{index}"), "labels": {"ours": "1"}});
        let map = json!({"metadata": metadata, "data": {"filler": "x".repeat(100_000)}});
        for member in [&pair.old, &pair.new] {
            member.post(&pair.path("configmaps"), &map).ok();
        }
    }
    let ways = [
        pair.old.access().named("old"),
        pair.new.access().named("new"),
    ];
    let proxy = Proxy::with_config(&ways, CONFIG, &[]);
    let fleet = proxy.fleet();
    // Each selector has copies of its own: 4 MB of the 12 MiB that one caller may hold.
    let selecting = |index: usize| pair.path(&format!("configmaps?labelSelector=ours,!n{index}"));
    let briefly = |index| fleet.get(&format!("{}&watch=1&timeoutSeconds=1", selecting(index)));
    let mut watches = [0, 1].map(|index| fleet.watch(&selecting(index)));

    // A list holds only pages, so it still fits.
    assert_eq!(fleet.get(&pair.maps("")).items().len(), MAPS);
    let all: Vec<Reply> = lab::in_parallel(2..6, briefly);
    let refused: Vec<&Reply> = all.iter().filter(|reply| reply.code != 200).collect();
    assert!(!refused.is_empty());
    for reply in refused {
        assert!(reply.fails(429).contains("limits.memory"));
        assert!(reply.header("retry-after").is_some());
    }

    pair.set(&pair.new, "small", "1");
    for watch in &mut watches {
        watch.until(|event| event["object"]["metadata"]["name"] == "small");
    }
    drop(watches);
    for index in 6..9 {
        eventually_eq(|| briefly(index).code, 200);
    }
}
