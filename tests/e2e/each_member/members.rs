//! `kubectl get members`.

use super::{compact, transcript_with};
use crate::support::*;

const MEMBERS: &str = "/apis/kubemeld.io/v1/members";

const CONFIG: &str = "
apiVersion: kubemeld.io/v1
members:
  - {name: east, context: east, labels: {region: us}}
  - {name: west, context: west, labels: {region: eu}}
fleets:
  - {name: eu, selector: region=eu}
";

#[test]
fn members_are_a_read_only_resource_that_follows_their_health() {
    let [old, new] = members([V1_17, V1_34]);
    let mut relay = Relay::to(new.admin().named("west")).unwrap();
    let contexts = [old.admin().named("east"), relay.as_ref().clone()];
    let proxy = Proxy::with_config(&contexts, CONFIG, &[]);
    let (kubectl, fleet) = (proxy.kubectl(V1_34), proxy.fleet());
    kubectl.ok("wait members --all --for=condition=Ready");
    for (line, want) in transcript_with("$ kubectl get members") {
        // A build may add a suffix to its release.
        let minors = |lines: Vec<String>| -> Vec<String> {
            let cut = |word: &str| word.split('.').take(2).collect::<Vec<_>>().join(".");
            let line = |line: &String| line.split(' ').map(cut).collect::<Vec<_>>().join(" ");
            lines.iter().map(line).collect()
        };
        for client in [V1_17, V1_34] {
            let printed = proxy.kubectl(client).ok(&line["kubectl ".len()..]);
            assert_eq!(minors(compact(&printed)), minors(want.clone()), "{line}");
        }
    }
    assert_eq!(
        fleet.get(MEMBERS).items()[1],
        kubectl.json("get member west")
    );
    assert_eq!(proxy.context("fleets/eu").get(MEMBERS).names(), ["west"]);
    assert_eq!(proxy.context("east").get(MEMBERS).code, 404);
    fleet.get(&format!("{MEMBERS}/north")).fails(404);
    for line in ["label member east a=b", "delete member east"] {
        assert!(kubectl.fails(line).contains("config file"));
    }

    let version = fleet.get(MEMBERS).ok()["metadata"]["resourceVersion"].take();
    let since = format!("{MEMBERS}?resourceVersion={}", text(&version));
    let (mut watch, mut table) = (
        fleet.watch(&since),
        kubectl.spawn("get members -o wide --watch"),
    );
    table.wait_for("west");
    relay.cut();
    assert_eq!(watch.change(), "MODIFIED west");
    table.wait_for("the member is unreachable");
    assert_eq!(fleet.watch(&since).event()["object"]["code"], 410);
    relay.heal().unwrap();
    kubectl.ok("wait member/west --for=condition=Ready --timeout=4m");
}
