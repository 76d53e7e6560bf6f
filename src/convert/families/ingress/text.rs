//! Converts the usual Ingress as text, which is several times as fast as building its tree.
//!
//! Clusters hold thousands, and their controllers list them all. A backend that is no service, or
//! is not spelt as API servers spell it, is left to the tree, which this must always agree with.

use crate::api::skim::{Skimmed, Splice, Unusual};
use crate::convert::Shortcut;

const PATHS: [&str; 4] = ["*", "http", "paths", "*"];

pub(super) fn shortcut(from: &str, to: &str) -> Option<Shortcut> {
    let field: fn(&mut Splice<'_>, &[u8]) -> Skimmed =
        match (from.ends_with("/v1"), to.ends_with("/v1")) {
            (false, true) => |splice, key| spec(splice, key, &TO_V1),
            (true, false) => |splice, key| spec(splice, key, &TO_BETA),
            _ => return None,
        };
    Some(Shortcut { field, unless: &[] })
}

struct Direction {
    /// The default backend's key, before and after.
    default_backend: [&'static [u8]; 2],
    backend: fn(&mut Splice<'_>) -> Skimmed,
    adds_path_type: bool,
}

const TO_V1: Direction = Direction {
    default_backend: [b"backend", b"defaultBackend"],
    backend: nest_service,
    adds_path_type: true,
};

const TO_BETA: Direction = Direction {
    default_backend: [b"defaultBackend", b"backend"],
    backend: flatten_service,
    adds_path_type: false,
};

fn spec(splice: &mut Splice<'_>, key: &[u8], direction: &Direction) -> Skimmed {
    if key != b"spec" {
        return splice.skip();
    }
    let [old, new] = direction.default_backend;
    splice.text.expect("{")?;
    loop {
        splice.text.takes(",");
        let start = splice.text.position();
        match splice.text.key()? {
            None => return Ok(()),
            Some(b"rules") => splice.each(&PATHS, &|splice| path(splice, direction))?,
            Some(key) if key == old => {
                splice.replace(start, &[b"\"", new, b"\":"]);
                (direction.backend)(splice)?;
            }
            Some(key) if key == new => return Err(Unusual),
            Some(_) => splice.skip()?,
        }
    }
}

fn path(splice: &mut Splice<'_>, direction: &Direction) -> Skimmed {
    let (mut has_type, mut has_backend) = (false, false);
    splice.fields(|splice, key| match key {
        b"backend" => {
            has_backend = true;
            (direction.backend)(splice)
        }
        b"pathType" => {
            has_type = true;
            name(splice.text.value()?).map(drop)
        }
        _ => splice.skip(),
    })?;
    if direction.adds_path_type && !has_type {
        let closing_brace = splice.text.position() - 1;
        splice.replace(
            closing_brace,
            &[br#","pathType":"ImplementationSpecific"}"#],
        );
    }
    has_backend.then_some(()).ok_or(Unusual)
}

fn nest_service(splice: &mut Splice<'_>) -> Skimmed {
    let (start, text) = (splice.text.position(), &mut splice.text);
    text.expect(r#"{"serviceName":"#)?;
    let service = name(text.value()?)?;
    text.expect(r#","servicePort":"#)?;
    let (key, port): (&[u8], _) = match text.value()? {
        number @ [b'1'..=b'9', ..] => (br#","port":{"number":"#, number),
        other => (br#","port":{"name":"#, name(other)?),
    };
    text.expect("}")?;
    splice.replace(
        start,
        &[br#"{"service":{"name":"#, service, key, port, b"}}}"],
    );
    Ok(())
}

fn flatten_service(splice: &mut Splice<'_>) -> Skimmed {
    let (start, text) = (splice.text.position(), &mut splice.text);
    text.expect(r#"{"service":{"name":"#)?;
    let service = name(text.value()?)?;
    let port = match text.takes(r#","port":{"number":"#) || text.takes(r#","port":{"name":"#) {
        true => text.value()?,
        false => return Err(Unusual),
    };
    if !matches!(port, [b'1'..=b'9', ..]) {
        name(port)?;
    }
    text.expect("}}}")?;
    splice.replace(
        start,
        &[
            br#"{"serviceName":"#,
            service,
            br#","servicePort":"#,
            port,
            b"}",
        ],
    );
    Ok(())
}

/// A string that is not empty.
fn name(value: &[u8]) -> Skimmed<&[u8]> {
    matches!(value, [b'"', _, _, ..])
        .then_some(value)
        .ok_or(Unusual)
}
