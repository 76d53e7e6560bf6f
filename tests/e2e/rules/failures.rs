//! A rule that fails on one object of several.

use super::fixture::*;
use super::widgets::{crd, widget};
use crate::support::*;

#[test]
fn an_unconvertible_object_is_named_never_hidden_and_can_be_deleted() {
    let [first, second] = members([V1_25, V1_21]);
    let group = format!("{}.example.com", unique("failing"));
    let (beta, v1) = (format!("{group}/v1beta1"), format!("{group}/v1"));
    let _crds = [first, second]
        .map(|member| install(member, &crd(&group, &["v1beta1"], "{port: {type: string}}")));
    let rules = format!(
        "{{format: 1, kind: Widget, plural: widgets, hub: {v1}, versions: [{{apiVersion: {beta}, steps: [
           {{cel: .spec.port, toHub: int(self), fromHub: string(self + 0)}}]}}]}}"
    );
    let proxy = serve(&[first, second], &rules);
    let (direct, namespace) = (second.api(), namespace(&[first, second], "failing"));
    let [stored, widgets] =
        [&beta, &v1].map(|version| format!("/apis/{version}/namespaces/{namespace}/widgets"));
    let bad = format!("{widgets}/bad");
    direct
        .post(&stored, &widget(&beta, "also-good", "{port: '80'}"))
        .ok();

    let names_rule_and_object = |message: &str| {
        let is_clear =
            message.contains("`cel .spec.port` (rules.yaml:2)") && message.contains("bad\"");
        assert!(is_clear, "{message}");
    };
    let is_refused = |reply: Reply| {
        assert!(
            reply.code >= 400 && reply.code != 404,
            "{} {}",
            reply.code,
            reply.text()
        );
        names_rule_and_object(text(&reply.json()["message"]));
    };
    for api in [proxy.cluster(second), proxy.fleet()] {
        is_refused(api.post(&widgets, &widget(&v1, "bad", "{port: http}")));
        for member in [first, second] {
            member.api().get(&format!("{stored}/bad")).fails(404);
        }

        let mut watch = api.watch(&widgets);
        assert_eq!(watch.change(), "ADDED also-good");
        let mut unconvertible = widget(&beta, "bad", "{port: http}");
        unconvertible["metadata"]["finalizers"] = json!(["example.com/hold"]);
        let written = direct.post(&stored, &unconvertible).ok();
        let event = watch.event();
        assert_eq!(event["type"], "ERROR", "{event}");
        names_rule_and_object(text(&event["object"]["message"]));

        is_refused(api.get(&bad));
        is_refused(api.get(&widgets));
        is_refused(api.patch(&bad, MERGE, &json!({"spec": {"other": 1}})));
        assert_eq!(direct.get(&format!("{stored}/bad")).ok(), written);
        assert_eq!(
            api.get(&format!("{widgets}/also-good")).ok()["spec"]["port"],
            80
        );

        // In its member's scope, a patch of the metadata needs no conversion.
        api.delete(&bad).ok();
        proxy
            .cluster(second)
            .patch(&bad, MERGE, &json!({"metadata": {"finalizers": null}}))
            .ok();
        assert_eq!(api.get(&widgets).names(), ["also-good"]);
    }
}

#[test]
fn a_long_list_converts_and_a_loop_inside_a_loop_is_refused() {
    let member = member(V1_25);
    let group = format!("{}.example.com", unique("costly"));
    let (beta, v1) = (format!("{group}/v1beta1"), format!("{group}/v1"));
    let list = "{type: array, items: {type: integer}}";
    let fields = format!("{{shifted: {list}, ranked: {list}}}");
    let _crd = install(member, &crd(&group, &["v1beta1"], &fields));
    let rules = format!(
        "{{format: 1, kind: Widget, plural: widgets, hub: {v1}, versions: [{{apiVersion: {beta}, steps: [
           {{cel: .spec.shifted, toHub: 'self.map(x, x + 1)', fromHub: 'self.map(x, x - 1)'}},
           {{cel: .spec.ranked, toHub: self, fromHub: 'self.map(x, size(self.filter(y, y < x)))'}}]}}]}}"
    );
    let proxy = serve(&[member], &rules);
    let api = proxy.cluster(member);
    let widgets = format!("/apis/{v1}/namespaces/{}/widgets", api.namespace("costly"));
    let numbers = json!(Vec::from_iter(0..2000));
    let create = |field: &str| {
        let spec = json!({field: numbers}).to_string();
        api.post(&widgets, &widget(&v1, field, &spec))
    };
    assert_eq!(create("shifted").ok()["spec"]["shifted"], numbers);
    let refusal = create("ranked").fails(422);
    assert!(refusal.contains("limit of 1000000"), "{refusal}");
    api.get(&format!("{widgets}/ranked")).fails(404);
}
