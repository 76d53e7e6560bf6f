//! Rollouts at a shared proxy: who sees them, who may act on them, and as whom they are written.

use super::*;

struct Team {
    setup: Setup,
    proxy: Proxy,
    canary: &'static Member,
    production: &'static Member,
    namespace: String,
    /// The binding that lets ann write on `production`.
    binding: String,
}

const ALL_VERBS: [&str; 6] = ["get", "list", "create", "patch", "update", "delete"];

impl Team {
    /// Ann may write ConfigMaps on both members, and ben nothing yet.
    fn start(exempts_ben: bool) -> Self {
        let [canary, production] = members([V1_34, V1_17]);
        let stages = json!([{"members": "v1-34"}, {"members": "v1-17", "approval": true}]);
        let mut setup = Setup::new(&[canary, production], json!({"stages": stages}));
        if exempts_ben {
            setup.change(json!({"exempt": [setup.users[1]]}));
        }
        let namespace = namespace(&[canary, production], "staged");
        let [_, binding] = [canary, production].map(|it| {
            grant(
                it,
                &setup.users[0],
                Some(&namespace),
                on_config_maps(&ALL_VERBS),
            )
        });
        Self {
            proxy: setup.start(),
            setup,
            canary,
            production,
            namespace,
            binding,
        }
    }

    fn api(&self, user: usize) -> Api {
        as_user(&self.proxy, "", &self.setup.users[user])
    }

    fn rollout(&self, user: usize) -> Cli {
        let access = self.api(user).access().named("fleet");
        kubemeld().reaching(&access).args(&["rollout"])
    }

    fn allow_ben(&self, member: &Member, verbs: &[&str]) {
        grant(
            member,
            &self.setup.users[1],
            Some(&self.namespace),
            on_config_maps(verbs),
        );
    }
}

#[test]
fn promoting_and_aborting_need_the_right_to_make_the_waiting_writes() {
    let mut team = Team::start(false);
    let (maps, [ann, ben]) = (config_maps(&team.namespace), team.setup.users.clone());
    team.api(0).post(&maps, &named("plans")).ok();
    assert_eq!(
        team.rollout(0).json_with_code("status", 3)["rollouts"][0]["startedBy"],
        ann
    );
    assert_eq!(team.rollout(1).json("status")["rollouts"], json!([]));

    team.allow_ben(team.canary, &ALL_VERBS);
    team.allow_ben(team.production, &["get", "patch"]);
    let revision = team.rollout(1).json_with_code("status", 3)["rollouts"][0]["revision"].clone();
    for action in ["promote", "abort"] {
        let refusal = team.rollout(1).fails(&format!("{action} --yes"));
        assert!(
            refusal.contains("cannot create configmaps") && refusal.contains("v1-17"),
            "{refusal}"
        );
        let path = format!("/kubemeld/v1/rollouts/{}/{action}", team.namespace);
        team.api(1)
            .post(&path, &json!({"revision": revision, "members": ["v1-17"]}))
            .fails(403);
    }
    assert_eq!(team.production.api().get(&maps).names(), [""; 0]);

    // The write is ann's, so ben's promotion cannot make up for a right that she has lost.
    team.allow_ben(team.production, &["create"]);
    team.production.api().delete(&team.binding).ok();
    let direct = as_user(&team.proxy, "/clusters/v1-17", &ann);
    eventually_eq(|| direct.get(&maps).code, 403);
    let promoted = team.rollout(1).json_with_code("promote --yes", 3);
    assert!(
        text(&promoted["waitsFor"][0]["reason"]).contains(&ann),
        "{promoted}"
    );
    team.rollout(1).ok("abort --yes");
    assert_eq!(team.canary.api().get(&maps).names(), [""; 0]);

    let log = team.proxy.wait_for("aborting the rollout");
    for action in ["promote", "abort"] {
        let is_it = |line: &&str| {
            line.contains(&format!("{}/{action}", team.namespace)) && line.contains(&ben)
        };
        assert!(
            log.lines().filter(is_it).any(|line| line.contains("403")),
            "{log}"
        );
        assert!(
            log.lines().filter(is_it).any(|line| line.contains("200")),
            "{log}"
        );
    }
}

#[test]
fn an_exempt_controller_restarts_no_gate_and_its_write_stays() {
    let team = Team::start(true);
    let (maps, members) = (config_maps(&team.namespace), [team.canary, team.production]);
    let path = format!("{maps}/plans");
    members.iter().for_each(|it| team.allow_ben(it, &ALL_VERBS));
    team.api(1).post(&maps, &named("plans")).ok();
    team.api(0)
        .patch(&path, MERGE, &json!({"data": {"a": "ann", "b": "ann"}}))
        .ok();
    let revision =
        || team.rollout(0).json_with_code("status", 3)["rollouts"][0]["revision"].clone();
    let before = revision();
    team.api(1)
        .patch(&path, MERGE, &json!({"data": {"b": "ben"}}))
        .ok();
    assert_eq!(revision(), before);
    assert_eq!(
        team.production.api().get(&path).ok()["data"],
        json!({"b": "ben"})
    );
    team.rollout(0).ok("promote --yes");
    for member in members {
        assert_eq!(
            member.api().get(&path).ok()["data"],
            json!({"a": "ann", "b": "ben"})
        );
    }
}

#[test]
fn each_callers_writes_are_made_as_that_caller() {
    let team = Team::start(false);
    let maps = config_maps(&team.namespace);
    [team.canary, team.production]
        .iter()
        .for_each(|it| team.allow_ben(it, &ALL_VERBS));
    team.api(0).post(&maps, &named("plans")).ok();
    team.rollout(0).ok("promote --yes");
    for (user, manager, data) in [
        (0, "ann", json!({"a": "1", "b": "bad"})),
        (1, "ben", json!({"b": "2"})),
    ] {
        team.api(user)
            .patch(
                &format!("{maps}/plans?fieldManager={manager}"),
                MERGE,
                &json!({"data": data}),
            )
            .ok();
    }
    let mut watch = team.production.api().watch(&maps);
    watch.event();
    team.rollout(0).ok("promote --yes");
    let states = [(); 2].map(|()| watch.event()["object"]["data"].clone());
    assert_eq!(states, [json!({"a": "1"}), json!({"a": "1", "b": "2"})]);
}
