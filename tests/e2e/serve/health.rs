//! What the proxy notices of a member: refused connections, silence, and each answer.

use super::*;

const DEFAULT: &str = "/api/v1/namespaces/default";

#[test]
fn a_member_that_goes_away_is_named_and_comes_back_by_itself() {
    let [old, new] = members([V1_17, V1_34]);
    let mut relay = Relay::to(old).unwrap();
    let mut proxy = Proxy::start(&[relay.as_ref(), new.admin()], &[]);
    let api = proxy.cluster(old);
    let faults: [fn(&mut Relay); 2] = [Relay::cut, |relay| relay.freeze()];
    for (fault, reason) in faults.into_iter().zip(["refused", "no answer"]) {
        api.get(DEFAULT).ok();
        fault(&mut relay);

        // The first request may already be on its way, and is failed rather than left to hang.
        assert!(api.get(DEFAULT).fails(503).contains("v1-17"));
        eventually(reason, || api.get(DEFAULT).fails(503).contains(reason));
        api.get("/apis/apps/v1").ok();
        proxy.cluster(new).get(DEFAULT).ok();

        relay.heal().unwrap();
        eventually("the member is back", || api.get(DEFAULT).code == 200);
    }
    proxy.wait_for(r#"member "v1-17" is back"#);
}

#[test]
fn each_request_to_a_member_is_counted_and_logged_in_a_span() {
    let old = member(V1_17);
    let mut proxy = Proxy::launch(&Proxy::command(&[old]).env("KUBEMELD_LOG", "kubemeld=debug"));
    let api = proxy.cluster(old);
    api.get(DEFAULT).ok();
    api.get(&format!("{DEFAULT}/configmaps/missing")).fails(404);

    let metrics = proxy.fleet().get("/metrics").text();
    for series in [
        r#"kubemeld_member_requests_total{member="v1-17",verb="get",code="200"} 1"#,
        r#"kubemeld_member_requests_total{member="v1-17",verb="get",code="404"} 1"#,
        r#"kubemeld_member_request_duration_seconds_count{member="v1-17"}"#,
    ] {
        assert!(metrics.contains(series), "{series} is not in {metrics}");
    }
    proxy.wait_for(&format!(
        r#"member{{member="v1-17" verb="get" path="{DEFAULT}"}}: the member answered code=200"#
    ));
}
