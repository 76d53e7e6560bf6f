//! `-l kubemeld.io/member=NAME`.

use super::*;

#[test]
fn the_member_selector_narrows_lists_watches_and_what_kubectl_does_with_them() {
    let shop = Shop::open();
    let (kubectl, fleet) = (shop.kubectl(V1_34), shop.proxy.fleet());
    for name in ["other", "settings"] {
        kubectl.ok(&format!("create configmap {name}"));
        kubectl.ok(&format!("label configmap {name} app={name}"));
    }
    let cases: [(&str, &[&str]); 7] = [
        ("kubemeld.io/member=west", &["west"]),
        ("kubemeld.io/member!=west", &["east"]),
        ("kubemeld.io/member in (east, west)", &["east", "west"]),
        ("kubemeld.io/member notin (east)", &["west"]),
        ("kubemeld.io/member", &["east", "west"]),
        ("!kubemeld.io/member", &[]),
        ("kubemeld.io/member=east,kubemeld.io/member=west", &[]),
    ];
    for (selector, members) in cases {
        let want = |name: &str| -> Vec<String> {
            let copy = |member| format!("configmap/{name}@{member}");
            members.iter().map(copy).collect()
        };
        let list = |flags: &str| compact(&kubectl.ok(&format!("get configmaps -o name {flags}")));
        assert_eq!(
            list(&format!("-l 'app=settings,{selector}'")),
            want("settings"),
            "{selector}"
        );
        assert_eq!(
            list(&format!("-l '{selector},app' --chunk-size 1")),
            [want("other"), want("settings")].concat(),
            "{selector}"
        );
    }
    let named =
        "get configmaps -o name -l kubemeld.io/member=west --field-selector metadata.name=other";
    assert_eq!(kubectl.ok(named), "configmap/other@west\n");

    let on_west = shop.path("configmaps?labelSelector=app,kubemeld.io/member=west");
    let version = fleet.get(&on_west).ok()["metadata"]["resourceVersion"].take();
    let mut watch = fleet.watch(&format!("{on_west}&resourceVersion={}", text(&version)));
    let mut of_nobody =
        fleet.watch(&shop.path("configmaps?labelSelector=!kubemeld.io/member&timeoutSeconds=1"));
    kubectl.ok("label configmap other@east seen=no");
    kubectl.ok("label configmap settings seen=yes");
    assert_eq!(watch.change(), "MODIFIED settings@west");

    kubectl.ok("delete configmaps -l app=other,kubemeld.io/member!=east");
    assert_eq!(watch.change(), "DELETED other@west");
    shop.east.api().get(&shop.path("configmaps/other")).ok();
    assert_eq!(of_nobody.line(), Ok(None));
}

#[test]
fn a_mistyped_member_and_a_delete_of_a_collection_by_member_are_refused() {
    let shop = Shop::open();
    let kubectl = shop.kubectl(V1_34);
    kubectl.ok("create configmap settings");
    let refusal = kubectl.fails("delete configmaps -l kubemeld.io/member!=wset");
    assert!(
        refusal.contains("\"wset\"") && refusal.contains("east, west"),
        "{refusal}"
    );
    let all_but_west = shop.path("configmaps?labelSelector=kubemeld.io/member!=west");
    let refusal = shop.proxy.fleet().delete(&all_but_west).fails(400);
    assert!(refusal.contains("kubectl delete"), "{refusal}");
    for member in [&shop.east, &shop.west] {
        member.api().get(&shop.path("configmaps/settings")).ok();
    }
}
