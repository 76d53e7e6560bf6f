//! A member that is upgraded in place, and can then hold a field that was retained for it.

use super::{NEEDS_ATTENTION, commands};
use crate::support::*;

#[test]
fn a_retained_field_is_reported_and_written_once_the_home_can_hold_it() {
    let (mut home, new) = (Spec::new(V1_17).start().unwrap(), member(V1_34));
    let proxy = Proxy::start(&[home.admin().named("home"), new.admin().clone()], &[]);
    let namespace = proxy.fleet().namespace("upgrade");
    let deployments = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
    let container =
        json!({"name": "web", "image": "web", "startupProbe": {"tcpSocket": {"port": 80}}});
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let web = json!({"metadata": {"name": "web"}, "spec": spec});
    proxy.fleet().post(&deployments, &web).ok();
    let probed_port = |api: Api| {
        let web = api.get(&format!("{deployments}/web")).ok();
        web["spec"]["template"]["spec"]["containers"][0]["startupProbe"]["tcpSocket"]["port"]
            .clone()
    };
    let (commands, diff) = (commands(&proxy), format!("diff -n {namespace}"));
    commands.ok(&diff);
    assert!(!commands.ok("status").contains(&namespace));

    home.upgrade(V1_21).unwrap();
    let status = eventually_some("status to name the field", || {
        Some(commands.run("status")).filter(|it| it.stdout.contains(&namespace))
    });
    let says = |text| status.stdout.contains(text);
    assert!(
        says("startupProbe") && says("can now take effect"),
        "{status}"
    );
    assert_eq!(probed_port(proxy.fleet()), 80);
    assert_eq!(probed_port(home.api()), Value::Null);

    let shown = commands.run(&diff);
    let line = format!("update deployments.apps {namespace}/web on home: it can now hold spec.");
    assert_eq!(shown.code, NEEDS_ATTENTION, "{shown}");
    assert!(
        shown.stdout.starts_with(&line) && shown.stdout.lines().count() == 1,
        "{shown}"
    );

    commands.ok(&format!("sync --yes --from home -n {namespace}"));
    assert_eq!([probed_port(home.api()), probed_port(new.api())], [80, 80]);
    commands.ok(&diff);
    assert!(!commands.ok("status").contains(&namespace));
}
