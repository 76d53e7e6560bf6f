//! The `resource.k8s.io` kinds of dynamic resource allocation. v1beta2 is v1.
//!
//! v1beta1 has the fields of a request's `exactly` in the request itself, and those of a slice's
//! device inside `basic`.

use crate::convert::builtin::{Dialect, Table, during, since};
use crate::convert::{Form, Object, Version, edit};

pub(super) fn class() -> Table {
    Table::alike("DeviceClass", "deviceclasses", versions())
}

pub(super) fn claim() -> Table {
    let v1beta1 = Dialect {
        to_hub: |claim, _| edit::each(claim, "spec.devices.requests[]", &mut nest_exactly),
        from_hub: |claim, form| {
            edit::each(claim, "spec.devices.requests[]", &mut |request| {
                flatten_exactly(request, form)
            })
        },
        paths: &[
            ("spec.devices.requests[]", "spec.devices.requests[].exactly"),
            (
                "spec.devices.requests[].name",
                "spec.devices.requests[].name",
            ),
            (
                "spec.devices.requests[].firstAvailable",
                "spec.devices.requests[].firstAvailable",
            ),
        ],
        ..Dialect::HUB
    };
    table("ResourceClaim", "resourceclaims", v1beta1)
}

pub(super) fn claim_template() -> Table {
    let v1beta1 = Dialect {
        to_hub: |template, _| {
            edit::each(template, "spec.spec.devices.requests[]", &mut nest_exactly)
        },
        from_hub: |template, form| {
            edit::each(template, "spec.spec.devices.requests[]", &mut |request| {
                flatten_exactly(request, form)
            })
        },
        paths: &[
            (
                "spec.spec.devices.requests[]",
                "spec.spec.devices.requests[].exactly",
            ),
            (
                "spec.spec.devices.requests[].name",
                "spec.spec.devices.requests[].name",
            ),
            (
                "spec.spec.devices.requests[].firstAvailable",
                "spec.spec.devices.requests[].firstAvailable",
            ),
        ],
        ..Dialect::HUB
    };
    table("ResourceClaimTemplate", "resourceclaimtemplates", v1beta1)
}

pub(super) fn slice() -> Table {
    let v1beta1 = Dialect {
        to_hub: |slice, _| {
            edit::each(slice, "spec", &mut |spec| {
                // v1 tells these from absent ones, and would count them as a second choice of nodes.
                edit::drop_if(spec, "nodeName", |name| name == "");
                edit::drop_if(spec, "allNodes", |all| *all == false);
            });
            edit::each(slice, "spec.devices[]", &mut |device| {
                edit::unnest(device, "basic", &[])
            });
        },
        from_hub: |slice, _| {
            edit::each(slice, "spec.devices[]", &mut |device| {
                nest_all_but(device, "basic", &["name"]);
                edit::ensure(device, "basic");
            });
        },
        paths: &[
            ("spec.devices[].basic", "spec.devices[]"),
            ("spec.devices[].name", "spec.devices[].name"),
        ],
        ..Dialect::HUB
    };
    table("ResourceSlice", "resourceslices", v1beta1)
}

fn versions() -> [Version; 3] {
    [
        since("resource.k8s.io/v1", 34),
        during("resource.k8s.io/v1beta2", [33, 36, 39]),
        during("resource.k8s.io/v1beta1", [32, 35, 38]),
    ]
}

fn table(kind: &str, plural: &str, v1beta1: Dialect) -> Table {
    Table::new(
        kind,
        plural,
        versions()
            .into_iter()
            .zip([Dialect::HUB, Dialect::HUB, v1beta1]),
    )
}

fn nest_exactly(request: &mut Object) {
    edit::drop_if(request, "deviceClassName", |name| name == "");
    nest_all_but(request, "exactly", &["name", "firstAvailable"]);
}

fn flatten_exactly(request: &mut Object, form: Form) {
    edit::unnest(request, "exactly", &[]);
    if form == Form::Whole {
        edit::default(request, "deviceClassName", "");
    }
}

/// Nests every other field, so that those of a newer Kubernetes move with their siblings.
fn nest_all_but(object: &mut Object, parent: &str, staying: &[&str]) {
    let is_moving = |key: &str| !staying.contains(&key);
    edit::reshape_where(object, is_moving, |fields| edit::single(parent, fields));
}
