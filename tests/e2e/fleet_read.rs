//! Reading several members as one cluster. Objects are written on the members directly, unless a
//! test needs managed ones.

mod access;
mod clients;
mod faults;
mod history;
mod lists;
mod memory;
mod names;
mod outages;
mod paging;
mod stand_in;
mod status;
mod watches;

use crate::support::*;

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io";

/// A proxy before two members that it calls `old` and `new`, and a namespace on both.
struct Pair {
    proxy: Proxy,
    fleet: Api,
    old: Api,
    new: Api,
    namespace: String,
}

impl Pair {
    fn start() -> Self {
        let real = members([V1_17, V1_34]);
        Self::reached(real, real.map(Member::admin), &[])
    }

    /// The proxy gets to the `real` members by these `ways`.
    fn reached(real: [&Member; 2], ways: [&Access; 2], args: &[&str]) -> Self {
        let proxy = Self::proxy(ways, args);
        Self {
            fleet: proxy.fleet(),
            proxy,
            old: real[0].api(),
            new: real[1].api(),
            namespace: namespace(&real, "read"),
        }
    }

    fn proxy(ways: [&Access; 2], args: &[&str]) -> Proxy {
        Proxy::start(&[ways[0].named("old"), ways[1].named("new")], args)
    }

    /// A path in the namespace, in the core group.
    fn path(&self, rest: &str) -> String {
        self.path_in("/api/v1", rest)
    }

    fn path_in(&self, group: &str, rest: &str) -> String {
        format!("{group}/namespaces/{}/{rest}", self.namespace)
    }

    /// The path of the test's own ConfigMaps, with more of a query.
    fn maps(&self, query: &str) -> String {
        self.path(&format!("configmaps?labelSelector=ours&{query}"))
    }

    /// Creates or replaces one of those.
    fn set(&self, on: &Api, name: &str, value: &str) -> Value {
        let map = json!({"metadata": {"name": name, "labels": {"ours": value}}, "data": {"value": value}});
        match on.post(&self.path("configmaps"), &map) {
            reply if reply.code == 409 => {
                on.put(&self.path(&format!("configmaps/{name}")), &map).ok()
            }
            reply => reply.ok(),
        }
    }

    fn unset(&self, on: &Api, name: &str) {
        on.delete(&self.path(&format!("configmaps/{name}"))).ok();
    }

    fn pod(&self, on: &Api, name: &str) -> Value {
        let spec = json!({"nodeName": "node", "containers": [{"name": "main", "image": "main"}]});
        on.post(
            &self.path("pods"),
            &json!({"metadata": {"name": name}, "spec": spec}),
        )
        .ok()
    }

    /// Watches the test's ConfigMaps from a version, with bookmarks.
    fn watch_from(&self, at: &Api, version: &str) -> Watch {
        at.watch(&self.maps(&format!(
            "watch=1&allowWatchBookmarks=true&resourceVersion={version}"
        )))
    }

    fn cursor(&self) -> String {
        version(&self.fleet.get(&self.maps("")).ok())
    }
}

fn version(object: &Value) -> String {
    text(&object["metadata"]["resourceVersion"]).to_owned()
}

fn clusters(object: &Value) -> &str {
    text(&object["metadata"]["annotations"]["kubemeld.io/clusters"])
}

/// A ConfigMap as `name=value on clusters`.
fn describe(map: &Value) -> String {
    let (name, value) = (text(&map["metadata"]["name"]), text(&map["data"]["value"]));
    format!("{name}={value} on {}", clusters(map))
}

/// The next event about a ConfigMap, as `ADDED name=value on clusters`.
#[track_caller]
fn change(watch: &mut Watch) -> String {
    let event = watch.event();
    assert_ne!(event["type"], "ERROR", "{event}");
    format!("{} {}", text(&event["type"]), describe(&event["object"]))
}

/// The cursor of the bookmark that must come next.
#[track_caller]
fn bookmark(watch: &mut Watch) -> String {
    let event = watch.next().unwrap();
    assert_eq!(event["type"], "BOOKMARK", "{event}");
    version(&event["object"])
}

#[track_caller]
fn assert_expires(mut watch: Watch) {
    let event = watch.event();
    assert!(
        event["type"] == "ERROR" && event["object"]["code"] == 410,
        "{event}"
    );
    assert_eq!(watch.next(), None);
}

/// The titles of a Table's columns.
fn titles(table: &Value) -> Vec<&str> {
    let columns = table["columnDefinitions"].as_array().unwrap();
    columns.iter().map(|column| text(&column["name"])).collect()
}

/// One column of a Table.
fn column(table: &Value, title: &str) -> Vec<Value> {
    let index = titles(table)
        .iter()
        .position(|it| *it == title)
        .expect(title);
    let rows = table["rows"].as_array().unwrap();
    rows.iter().map(|row| row["cells"][index].clone()).collect()
}
