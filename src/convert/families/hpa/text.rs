//! Converts the usual autoscaler among v2, v2beta2 and v2beta1 as text, which is several times as
//! fast as building its tree.
//!
//! A field that goes to or from an annotation, and whatever is not spelt as API servers spell it,
//! is left to the tree, which this must always agree with.

use super::metrics::{Names, SOURCES, Source, target_type};
use crate::api::skim::{Skim, Skimmed, Splice, Unusual};
use crate::convert::Shortcut;

/// The keys of a map, each with the text of its value.
type Fields<'a> = Vec<(&'a str, &'a [u8])>;

const ANNOTATIONS: &str = "autoscaling.alpha.kubernetes.io/";

pub(super) fn shortcut(from: &str, to: &str) -> Option<Shortcut> {
    let versions = [from, to].map(|it| it.strip_prefix("autoscaling/"));
    let field: fn(&mut Splice<'_>, &[u8]) -> Skimmed = match versions {
        [Some("v2beta2"), Some("v2")] => |splice, key| field(splice, key, Metrics::Keep, false),
        [Some("v2"), Some("v2beta2")] => |splice, key| field(splice, key, Metrics::Keep, true),
        [Some("v2beta1"), Some("v2")] => |splice, key| field(splice, key, Metrics::Nest, false),
        [Some("v2beta1"), Some("v2beta2")] => |splice, key| field(splice, key, Metrics::Nest, true),
        [Some("v2" | "v2beta2"), Some("v2beta1")] => {
            |splice, key| field(splice, key, Metrics::Flatten, true)
        }
        _ => return None,
    };
    Some(Shortcut {
        field,
        unless: &[ANNOTATIONS],
    })
}

/// What becomes of the metrics' shape.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Metrics {
    Keep,
    Nest,
    Flatten,
}

/// `is_to_beta` says that the new version prints the empty values of a status.
fn field(splice: &mut Splice<'_>, key: &[u8], metrics: Metrics, is_to_beta: bool) -> Skimmed {
    match key {
        b"spec" if metrics != Metrics::Keep => splice.fields(|splice, key| match key {
            b"metrics" => reshape_all(splice, metrics, false),
            b"behavior" => Err(Unusual),
            _ => splice.skip(),
        }),
        b"status" => status(splice, metrics, is_to_beta),
        _ => splice.skip(),
    }
}

fn status(splice: &mut Splice<'_>, metrics: Metrics, is_to_beta: bool) -> Skimmed {
    let (start, mut reshaped) = (splice.text.position(), Vec::new());
    let mut fields = read(&mut splice.text)?;
    if let Some((_, list)) = fields.iter_mut().find(|(key, _)| *key == "currentMetrics")
        && metrics != Metrics::Keep
        && *list != b"null"
    {
        Splice::run(list, &mut reshaped, |it| reshape_all(it, metrics, true))?;
        *list = &reshaped;
    }
    if is_to_beta {
        default(&mut fields, "currentReplicas", b"0")?;
    }
    default(&mut fields, "currentMetrics", b"null")?;
    if is_to_beta {
        default(&mut fields, "conditions", b"null")?;
    } else {
        fields.retain(|it| !matches!(it, ("currentReplicas", b"0") | ("conditions", b"null")));
    }
    splice.replace(start, &[&written(&fields)]);
    Ok(())
}

fn reshape_all(splice: &mut Splice<'_>, metrics: Metrics, is_status: bool) -> Skimmed {
    splice.each(&["*"], &|metric| {
        metric.fields(|splice, key| {
            let Some(source) = SOURCES.iter().find(|it| it.key.as_bytes() == key) else {
                return splice.skip();
            };
            let (start, fields) = (splice.text.position(), read(&mut splice.text)?);
            let reshaped = match metrics {
                Metrics::Flatten => flatten(source, fields, is_status)?,
                _ => nest(source, fields, is_status)?,
            };
            splice.replace(start, &[&reshaped]);
            Ok(())
        })
    })
}

/// The key of a source's group of values, and the names in it.
fn values(source: &Source, is_status: bool) -> (&'static str, Names) {
    match is_status {
        true => ("current", source.current),
        false => ("target", source.target),
    }
}

fn flatten(source: &Source, nested: Fields<'_>, is_status: bool) -> Skimmed<Vec<u8>> {
    let ((group, names), mut flat) = (values(source, is_status), Fields::new());
    for (key, value) in nested {
        let names = match key {
            "metric" => source.identity,
            _ if key == group => names,
            "name" | "container" | "describedObject" => {
                flat.push((
                    if key == "describedObject" {
                        "target"
                    } else {
                        key
                    },
                    value,
                ));
                continue;
            }
            _ => return Err(Unusual),
        };
        for (inner, value) in read(&mut Skim::new(value))? {
            match names.iter().find(|(_, name)| *name == inner) {
                Some((outer, _)) => flat.push((outer, value)),
                None if (key, inner) == ("target", "type") => {}
                None => return Err(Unusual),
            }
        }
    }
    let printed = match is_status {
        true => Some(source.printed_current),
        false => source.printed_target,
    };
    if let Some(printed) = printed {
        default(&mut flat, printed, br#""0""#)?;
    }
    Ok(written(&flat))
}

fn nest(source: &Source, flat: Fields<'_>, is_status: bool) -> Skimmed<Vec<u8>> {
    let (group, names) = values(source, is_status);
    let mut groups = [("metric", source.identity), (group, names)].map(|it| (it, Fields::new()));
    let mut nested = Fields::new();
    for (key, value) in flat {
        let found = groups.iter_mut().find_map(|((group, names), fields)| {
            let (_, inner) = names.iter().find(|(outer, _)| *outer == key)?;
            Some((*group, *inner, fields))
        });
        match (found, key) {
            _ if value == b"null" => return Err(Unusual),
            (Some((group, inner, fields)), _) => {
                // A group stands where its first field stood.
                nested.extend(fields.is_empty().then_some((group, &b""[..])));
                fields.push((inner, value));
            }
            (None, "target") if source.key == "object" => nested.push(("describedObject", value)),
            (None, "name" | "container") => nested.push((key, value)),
            (None, _) => return Err(Unusual),
        }
    }
    let [(_, identity), (_, mut values)] = groups;
    let kind = target_type(source, |name| values.iter().any(|(key, _)| *key == name));
    let kind = format!("\"{kind}\"");
    match (is_status, values.is_empty()) {
        (true, _) => {}
        (false, true) => return Err(Unusual),
        (false, false) => values.insert(0, ("type", kind.as_bytes())),
    }
    let (identity, values) = (written(&identity), written(&values));
    for (key, value) in nested.iter_mut().filter(|(_, value)| value.is_empty()) {
        *value = if *key == "metric" { &identity } else { &values };
    }
    Ok(written(&nested))
}

fn read<'a>(text: &mut Skim<'a>) -> Skimmed<Fields<'a>> {
    let mut fields = Fields::new();
    text.expect("{")?;
    while let Some(key) = text.key()? {
        fields.push((str::from_utf8(key).map_err(|_| Unusual)?, text.value()?));
    }
    Ok(fields)
}

/// Adds a field that is absent. An empty value, which the tree would replace, is declined.
fn default<'a>(fields: &mut Fields<'a>, key: &'a str, value: &'a [u8]) -> Skimmed {
    match fields.iter().find(|(name, _)| *name == key) {
        None => fields.push((key, value)),
        Some((_, held)) if *held == value => {}
        Some((_, [b'1'..=b'9', ..] | [b'"', _, _, ..] | [b'[', b'{', ..])) => {}
        Some(_) => return Err(Unusual),
    }
    Ok(())
}

fn written(fields: &Fields<'_>) -> Vec<u8> {
    let length = fields
        .iter()
        .map(|(key, value)| key.len() + value.len() + 4);
    let mut text = Vec::with_capacity(length.sum::<usize>() + 2);
    text.push(b'{');
    for (index, (key, value)) in fields.iter().enumerate() {
        let opening: &[u8] = if index == 0 { b"\"" } else { b",\"" };
        for piece in [opening, key.as_bytes(), b"\":", value] {
            text.extend_from_slice(piece);
        }
    }
    text.push(b'}');
    text
}
