//! A member that cannot tell what it holds is never taken for one that holds nothing.

use super::{NEEDS_ATTENTION, commands};
use crate::support::*;

#[test]
fn a_gateways_refusal_is_neither_a_missing_copy_nor_a_clean_diff() {
    lab::in_parallel([403, 404], |code| {
        let [old, new] = members([V1_17, V1_34]);
        let gateway = lab::Gateway::to(new).unwrap();
        let proxy = Proxy::start(&[old.admin(), gateway.as_ref()], &[]);
        let namespace = proxy.fleet().namespace("gateway");
        gateway.refuse(code).unwrap();

        let commands = commands(&proxy);
        for command in ["diff", "sync --yes --prune --from v1-17"] {
            let output = commands.run(&format!("{command} -n {namespace}"));
            assert_eq!(output.code, NEEDS_ATTENTION, "{output}");
            assert!(
                output.stderr.contains("of v1-34 were not compared"),
                "{output}"
            );
            assert!(!output.stdout.contains(&namespace), "{output}");
            assert!(!output.stdout.contains("No differences found."), "{output}");
        }
        assert_eq!(commands.run("status").code, NEEDS_ATTENTION);
    });
}

#[test]
fn a_fleet_that_was_never_reached_is_not_clean() {
    let mut relay = Relay::to(member(V1_34)).unwrap();
    relay.cut();
    let proxy = Proxy::start(&[relay.as_ref()], &[]);
    let output = commands(&proxy).run("diff");
    assert_eq!(output.code, NEEDS_ATTENTION, "{output}");
    assert!(
        output.stderr.contains("of v1-34 were not compared"),
        "{output}"
    );
}
