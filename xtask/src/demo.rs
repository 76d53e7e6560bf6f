//! `cargo xtask demo`: one Ingress reaches two real API servers that share no version of it, one
//! Deployment differs between them on purpose, and a bad image stops at the canary.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::binary::{self, REPOSITORY};
use crate::lab::release::{V1_17, V1_34};
use crate::lab::{self, Kubelet, Member, Spec, Tool, process};

const CONFIG: &str = "config/demo.yaml";
const STAGED: &str = "--context fleets/staged -n shop";
const COLUMNS: &str =
    "custom-columns=NAME:.metadata.name,REPLICAS:.spec.replicas,IMAGE:.spec..image";

/// Runs until this process is interrupted, which also ends all that it started.
pub fn run(kubemeld: &Path) -> Result<()> {
    process::exit_on_interrupt()?;
    let kubectl = Tool::Kubectl(V1_34).path()?;
    println!("Starting Kubernetes {V1_17} as \"old\" and {V1_34} as \"new\", on loopback.");
    let start = |(name, release)| Spec::new(release).named(name).with_controllers().start();
    let members = lab::in_parallel([("old", V1_17), ("new", V1_34)], start);
    let members = members.into_iter().collect::<Result<Vec<_>>>()?;

    let folder = lab::scratch("demo")?;
    let (direct, melded) = (
        folder.path().join(binary::MEMBERS),
        folder.path().join(binary::WRITTEN),
    );
    lab::write_kubeconfig(&direct, &members)?;
    println!("\n$ kubemeld serve --config {CONFIG}");
    let config = format!("{REPOSITORY}/{CONFIG}");
    let mut proxy = binary::serve(kubemeld, folder.path(), &["--config", &config], None)?;

    let command = |program: &Path, line: &str| {
        let mut command = Command::new(program);
        command
            .args(line.split(' '))
            .current_dir(REPOSITORY)
            .env_clear();
        command
            .env("HOME", folder.path())
            .env("KUBECONFIG", &melded);
        command
    };
    let run = |line: &str| {
        println!("\n$ kubectl {line}");
        let status = command(&kubectl, line).status()?;
        ensure!(status.success(), "kubectl failed; {}", proxy.last_words());
        Ok(())
    };
    run("apply -f config/ingress.yaml")?;
    run("get ingress")?;
    for member in &members {
        show_stored(member)?;
    }
    println!("\nThe next manifest splits its replicas, and has another registry on \"new\".");
    run("apply -f config/web.yaml")?;
    run(&format!("get deploy web web@old web@new -o {COLUMNS}"))?;

    println!(
        "\nIn the fleet \"staged\", \"new\" is the canary. An image that never starts stops there."
    );
    run("create namespace shop")?;
    let kubelets = members
        .iter()
        .map(|member| Kubelet::start(member, "node", "shop"));
    let _kubelets = kubelets.collect::<Result<Vec<_>>>()?;
    run(&format!("{STAGED} create deployment cart --image=cart:1"))?;
    run(&format!("{STAGED} rollout status deploy/cart"))?;
    run(&format!("{STAGED} set image deploy/cart cart=cart:missing"))?;
    let status = format!("rollout status {STAGED}");
    let drawn = lab::poll("the rollout to stop", Duration::from_secs(120), || {
        let drawn = String::from_utf8(command(kubemeld, &status).output()?.stdout)?;
        Ok(drawn.contains("ImagePullBackOff").then_some(drawn))
    })?;
    print!("\n$ kubemeld {status}\n{drawn}");
    run(&format!(
        "{STAGED} get deploy cart@new cart@old -o {COLUMNS}"
    ))?;

    println!("\nTry it in another terminal:\n");
    println!("  export KUBECONFIG={}", quoted(&melded));
    println!("  alias kubectl={}", quoted(&kubectl));
    println!("  kubectl apply -f config/hpa.yaml");
    println!("  kubectl --context old get ingress shop -o yaml");
    println!("  {} rollout abort {STAGED}", quoted(kubemeld));
    println!(
        "\nTo ask a member directly, add --kubeconfig {}",
        quoted(&direct)
    );
    println!("Ctrl-C stops everything and removes its files.");
    while proxy.status()?.is_none() {
        std::thread::sleep(Duration::from_secs(1));
    }
    bail!("kubemeld ended; {}", proxy.last_words())
}

/// Prints the Ingress in the version that the member prefers.
fn show_stored(member: &Member) -> Result<()> {
    let client = member.admin().client()?;
    let group = lab::block_on(client.get("/apis/networking.k8s.io"))?;
    let versions = group["versions"].as_array().into_iter().flatten();
    let ingress = versions
        .filter_map(|version| version["groupVersion"].as_str())
        .find_map(|version| {
            lab::block_on(client.get(&format!(
                "/apis/{version}/namespaces/default/ingresses/shop"
            )))
            .ok()
        })
        .with_context(|| format!("{} did not get the Ingress", member.name()))?;

    let mut shown = json!({"apiVersion": ingress["apiVersion"]});
    const RETAINED: &str = "kubemeld.io/retained";
    if let Some(retained) = ingress["metadata"]["annotations"].get(RETAINED) {
        shown["metadata"] = json!({"annotations": {RETAINED: retained}});
    }
    shown["spec"] = ingress["spec"].clone();
    println!(
        "\nWhat \"{}\" ({}) holds, asked directly:\n",
        member.name(),
        member.release()
    );
    serde_saphyr::to_string(&shown)?
        .lines()
        .for_each(|line| println!("  {line}"));
    Ok(())
}

/// A path as one word of a shell.
fn quoted(path: &Path) -> String {
    let path = path.display().to_string();
    if path
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character))
    {
        return path;
    }
    format!("'{}'", path.replace('\'', r"'\''"))
}
