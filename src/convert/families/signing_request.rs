//! CertificateSigningRequest.
//!
//! The versions have the same fields. v1beta1 defaults the usages, and infers the signer from what
//! is requested. v1 demands both, and cannot create a request for the signer of last resort.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use x509_parser::prelude::{
    FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem,
};

use crate::convert::builtin::{Accommodated, Dialect, Table, during, since};
use crate::convert::{Destination, FieldError, Form, Note, Object, edit};

pub(super) fn family() -> Table {
    let v1 = Dialect {
        validate: validate_v1,
        // Before 1.18 a member stores no signer, and before 1.19 no status in a condition.
        from_hub: |request, form| {
            if form == Form::Whole {
                default_beta(request);
            }
        },
        accommodate,
        ..Dialect::HUB
    };
    let beta = Dialect {
        defaults: default_beta,
        ..Dialect::HUB
    };
    let rows = [
        (since("certificates.k8s.io/v1", 19), v1),
        (during("certificates.k8s.io/v1beta1", [6, 19, 22]), beta),
    ];
    Table::new(
        "CertificateSigningRequest",
        "certificatesigningrequests",
        rows,
    )
}

const LEGACY_SIGNER: &str = "kubernetes.io/legacy-unknown";

fn default_beta(request: &mut Object) {
    if let Some(spec) = edit::existing(request, "spec").filter(|spec| spec.contains_key("request"))
    {
        edit::default(
            spec,
            "usages",
            json!(["digital signature", "key encipherment"]),
        );
        if edit::get(spec, "signerName").is_none() {
            let signer = kubelet_signer(spec).unwrap_or(LEGACY_SIGNER);
            spec.insert("signerName".to_owned(), signer.into());
        }
    }
    edit::each(request, "status.conditions[]", &mut |condition| {
        edit::default(condition, "status", "True")
    });
}

/// The signer of a kubelet's client or serving certificate, if that is exactly what is requested.
fn kubelet_signer(spec: &Object) -> Option<&'static str> {
    let pem = BASE64_STANDARD.decode(edit::text(spec, "request")).ok()?;
    let (_, pem) = parse_x509_pem(&pem).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject = &request.certification_request_info.subject;
    let organizations: Vec<_> = subject
        .iter_organization()
        .map(|name| name.as_str().ok())
        .collect();
    let common_name = subject.iter_common_name().last()?.as_str().ok()?;
    if organizations != [Some("system:nodes")] || !common_name.starts_with("system:node:") {
        return None;
    }

    let (mut has_host, mut has_other) = (false, false);
    for extension in request.requested_extensions().into_iter().flatten() {
        if let ParsedExtension::SubjectAlternativeName(names) = extension {
            for name in &names.general_names {
                has_host |= matches!(name, GeneralName::DNSName(_) | GeneralName::IPAddress(_));
                has_other |= matches!(name, GeneralName::RFC822Name(_) | GeneralName::URI(_));
            }
        }
    }
    let (signer, purpose) = match has_host {
        true => ("kubernetes.io/kubelet-serving", "server auth"),
        false => ("kubernetes.io/kube-apiserver-client-kubelet", "client auth"),
    };
    let usages: BTreeSet<_> = spec
        .get("usages")?
        .as_array()?
        .iter()
        .filter_map(Value::as_str)
        .collect();
    (!has_other && usages == BTreeSet::from(["digital signature", "key encipherment", purpose]))
        .then_some(signer)
}

fn refuse_legacy_signer(request: &Object) -> Option<FieldError> {
    (edit::text(request, "spec.signerName") == LEGACY_SIGNER).then(|| {
        let detail = "the legacy signerName is not allowed in certificates.k8s.io/v1; name a signer, \
            such as kubernetes.io/kube-apiserver-client";
        FieldError::invalid("spec.signerName", json!(LEGACY_SIGNER), detail)
    })
}

/// The indices of the usages that an earlier one repeats.
fn repeated_usages(request: &Object) -> Vec<(usize, Value)> {
    let usages = edit::get(request, "spec.usages")
        .and_then(Value::as_array)
        .map_or(&[][..], Vec::as_slice);
    let mut seen = BTreeSet::new();
    let repeated = usages
        .iter()
        .enumerate()
        .filter(|(_, usage)| !seen.insert(usage.as_str()));
    repeated
        .map(|(index, usage)| (index, usage.clone()))
        .collect()
}

fn validate_v1(request: &Object, current: Option<&Object>) -> Vec<FieldError> {
    let mut errors = Vec::new();
    // A server ignores the spec of an update.
    if current.is_none() {
        let missing = ["spec.usages", "spec.signerName"].into_iter();
        let missing = missing.filter(|path| edit::is_unset(edit::get(request, path)));
        errors.extend(missing.map(|path| FieldError::required(path, "")));
        errors.extend(refuse_legacy_signer(request));
        for (index, usage) in repeated_usages(request) {
            errors.push(FieldError::duplicate(
                &format!("spec.usages[{index}]"),
                usage,
            ));
        }
    }
    for (index, condition) in
        edit::items(request, "status.conditions").filter(|_| current.is_some())
    {
        if edit::text(condition, "status").is_empty() {
            errors.push(FieldError::required(
                &format!("status.conditions[{index}].status"),
                "",
            ));
        }
    }
    errors
}

fn accommodate(request: &mut Object, destination: &Destination<'_>) -> Accommodated {
    if destination.current.is_some() {
        return Ok(Vec::new());
    }
    if let Some(refusal) = refuse_legacy_signer(request) {
        return Err(vec![refusal]);
    }
    let repeated = repeated_usages(request);
    if let Some(Value::Array(usages)) =
        edit::existing(request, "spec").and_then(|spec| spec.get_mut("usages"))
    {
        let mut seen = BTreeSet::new();
        usages.retain(|usage| seen.insert(usage.as_str().map(str::to_owned)));
    }
    Ok(repeated
        .first()
        .map(|_| Note::new("spec.usages", "is written without its repetitions"))
        .into_iter()
        .collect())
}
