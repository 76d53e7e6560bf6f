//! A caller whom only some members allow.

use super::*;

#[test]
fn a_caller_reads_the_members_that_allow_it_and_is_checked_on_every_watch() {
    let real = members([V1_17, V1_34]);
    let alice = real.map(|member| member.user("alice").unwrap());
    let pair = Pair::reached(real, alice.each_ref(), &[]);
    pair.set(&pair.old, "hidden", "1");
    pair.set(&pair.old, "x", "hidden");
    pair.set(&pair.new, "x", "1");
    for path in [
        pair.maps(""),
        pair.maps("watch=1"),
        pair.path("configmaps/x"),
    ] {
        assert!(pair.fleet.get(&path).fails(403).contains("alice"));
    }

    let admin = pair.new.kubectl(V1_34).namespace(&pair.namespace);
    admin.ok("create role reader --verb=get,list,watch --resource=configmaps");
    admin.ok("create rolebinding reader --role=reader --user=alice");
    eventually_eq(|| pair.fleet.get(&pair.maps("")).code, 200);
    let (list, get) = (
        pair.fleet.get(&pair.maps("")),
        pair.fleet.get(&pair.path("configmaps/x")),
    );
    let mut watch = pair.watch_from(&pair.fleet, "0");
    let absent = pair.fleet.get(&pair.path("configmaps/hidden"));
    assert_eq!(list.names(), ["x"]);
    assert_eq!(describe(&get.ok()), "x=1 on new");
    assert_eq!(change(&mut watch), "ADDED x=1 on new");
    absent.fails(404);
    for reply in [&list, &get, &absent, &watch.head] {
        let warnings = reply.warnings().concat();
        assert!(
            warnings.contains(r#"member "old""#) && warnings.contains("forbidden"),
            "{reply:?}"
        );
    }
    pair.fleet.get(&pair.path("configmaps/x@old")).fails(403);

    // The running watch is no way in once the right is gone.
    admin.ok("delete rolebinding reader");
    eventually_eq(|| pair.fleet.get(&pair.maps("")).code, 403);
    for from in ["0".to_owned(), version(&list.ok())] {
        pair.fleet
            .get(&pair.maps(&format!("watch=1&resourceVersion={from}")))
            .fails(403);
    }
}

#[test]
fn a_running_watch_is_no_way_in_for_a_caller_who_may_only_list() {
    let real = members([V1_17, V1_34]);
    let alice = real.map(|member| member.user("alice").unwrap());
    let pair = Pair::reached(real, alice.each_ref(), &[]);
    let admins = [&pair.old, &pair.new].map(|it| it.kubectl(V1_34).namespace(&pair.namespace));
    let watching = pair.maps("watch=1&timeoutSeconds=1");
    for (admin, alice) in admins.iter().zip(&alice) {
        for verb in ["list", "watch"] {
            admin.ok(&format!(
                "create role {verb} --verb={verb} --resource=configmaps"
            ));
            admin.ok(&format!(
                "create rolebinding {verb} --role={verb} --user=alice"
            ));
        }
        eventually_eq(|| alice.api().get(&watching).code, 200);
    }
    pair.set(&pair.old, "secret", "1");
    pair.set(&pair.new, "public", "1");
    let revoke = |member: usize| {
        admins[member].ok("delete rolebinding watch");
        eventually_eq(|| alice[member].api().get(&watching).code, 403);
    };

    let first = pair.watch_from(&pair.fleet, &pair.cursor());
    revoke(0);
    let mut second = pair.watch_from(&pair.fleet, "0");
    assert!(second.head.warnings().concat().contains(r#"member "old""#));
    assert_eq!(change(&mut second), "ADDED public=1 on new");
    // Once the refusal is known, the watch that was allowed earlier ends too.
    assert_expires(first);
    pair.set(&pair.old, "secret", "2");
    pair.set(&pair.new, "public", "2");
    assert_eq!(change(&mut second), "MODIFIED public=2 on new");

    let cursor = bookmark(&mut second);
    revoke(1);
    for from in ["0", &cursor, &pair.cursor()] {
        let again = pair.maps(&format!("watch=1&resourceVersion={from}"));
        assert!(pair.fleet.get(&again).fails(403).contains("cannot watch"));
    }
    assert_expires(second);
}
