//! `kubemeld check`: whether a config would start, and whether each member answers and gives the
//! proxy's credential the rights that this config needs.

use std::process::ExitCode;
use std::sync::Arc;

use futures::future::join_all;
use serde_json::json;
use tokio::time::timeout;

use super::{Failure, members, output};
use crate::config::Config;
use crate::member::Health;
use crate::server::{self, Joined, Roster};
use crate::translate::Translator;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    members: members::Args,
}

/// A verb, API group and resource.
type Right = (&'static str, &'static str, &'static str);

pub(super) async fn run(args: Args) -> Result<ExitCode, Failure> {
    let config = Config::load(&args.members.flags())?;
    let roster = Roster::start(
        &server::all_members(&config).await?,
        crate::rules::load(&config.rules)?,
    );
    server::check_files(&config, &roster)?;
    roster.settled().await;
    join_all(roster.all().iter().map(wait_if_slow)).await;
    output::print(&members::table(&roster))?;
    for warning in warnings(&config, &roster) {
        output::print(&format!("\nwarning: {warning}\n"))?;
    }
    let checks = roster
        .all()
        .iter()
        .map(|member| check_member(&config, member));
    let mut problems: Vec<String> = join_all(checks).await.concat();
    for issuer in config.authentication.iter().flat_map(|keys| &keys.oidc) {
        problems.extend(
            server::check_issuer(issuer)
                .await
                .err()
                .map(|problem| format!("the OIDC issuer: {problem}")),
        );
    }
    problems.extend(
        server::check_journal(&config)
            .await
            .err()
            .map(|error| error.to_string()),
    );
    if problems.is_empty() {
        output::print(
            "\nThe config is valid, and every member answers and gives kubemeld what it needs.\n",
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    Err(Failure::new(problems.join("\nerror: ")))
}

/// `serve` starts without a member that is slow to connect, and takes it in a little later.
async fn wait_if_slow(joined: &Joined) {
    if joined.member().may_be_slow() {
        let (mut health, timeouts) = (joined.member().watch_health(), joined.config.timeouts());
        let limit = timeouts.connect + timeouts.probe;
        if timeout(limit, health.wait_for(Health::is_up)).await.is_ok() {
            joined.offers.refresh().await;
            joined.offers.ready().await;
        }
    }
}

/// What works, but perhaps not as the config's author expects.
fn warnings(config: &Config, roster: &Roster) -> Vec<String> {
    let members = roster.all();
    let configs: Vec<_> = members.iter().map(|it| it.config.clone()).collect();
    let orders = config.scopes().filter_map(|it| it.order_warning(&configs));
    let unidentified = members.iter().filter_map(|member| {
        let mut others = members
            .iter()
            .filter(|it| it.config.name != member.config.name);
        let other = others.find(|other| other.shares_address_with(member))?;
        member.member().identity()?.uid.is_none().then(|| {
            format!(
                "member {:?} has the address of {:?}, and its credential may not get the namespace \
                 kube-system; allow that, so that kubemeld is sure whether they are one cluster",
                member.config.name, other.config.name
            )
        })
    });
    orders
        .chain(unidentified)
        .chain(config.override_warnings(&configs))
        .collect()
}

async fn check_member(config: &Config, joined: &Joined) -> Vec<String> {
    let (member, offers) = (joined.member(), &joined.offers);
    if let Err(error) = member
        .check_up()
        .and_then(|()| offers.current().check_reached().map(drop))
    {
        return vec![error.to_string()];
    }
    let translator = Translator::new(member.clone(), offers.clone(), Default::default());
    let mut problems = Vec::new();
    for (verb, group, resource) in needed_rights(config, member.name()) {
        let spec =
            json!({"resourceAttributes": {"verb": verb, "group": group, "resource": resource}});
        match server::ask(&translator, Arc::default(), &spec).await {
            Ok(true) => {}
            Ok(false) => problems.push(format!(
                "member {:?} does not let kubemeld {verb} {resource} in API group {group:?}; see deploy/member-rbac.yaml",
                member.name()
            )),
            Err(error) => return vec![error.to_string()],
        }
    }
    problems
}

/// The rights that the proxy's own credential needs. On a laptop it needs none, since it is the user's.
fn needed_rights(config: &Config, member: &str) -> Vec<Right> {
    let Some(keys) = &config.authentication else {
        return Vec::new();
    };
    let mut rights: Vec<Right> = ["list", "watch"]
        .map(|verb| (verb, "apiextensions.k8s.io", "customresourcedefinitions"))
        .to_vec();
    if keys.client_ca_file.is_some()
        || keys.token_file.is_some()
        || !keys.oidc.is_empty()
        || keys.token_review.is_some()
    {
        rights.extend(
            ["users", "groups", "serviceaccounts"].map(|resource| ("impersonate", "", resource)),
        );
        rights.push(("impersonate", "authentication.k8s.io", "uids"));
    }
    if keys
        .token_review
        .as_ref()
        .is_some_and(|review| review.member == member)
    {
        rights.push(("create", "authentication.k8s.io", "tokenreviews"));
    }
    rights
}
