//! The parts of a spec that both conversion and validation look at.

use crate::convert::{Object, edit};

pub(super) const PRESERVE_UNKNOWN: &str = "preserveUnknownFields";

/// What v1beta1 may state once for all versions: its name there, and in a version.
pub(super) const SHARED: [(&str, &str); 4] = [
    ("validation", "schema"),
    ("subresources", "subresources"),
    ("additionalPrinterColumns", "additionalPrinterColumns"),
    ("selectableFields", "selectableFields"),
];

/// The spec, if it defines versions, which an apply of a label or of one name does not.
pub(super) fn definition(crd: &mut Object) -> Option<&mut Object> {
    edit::existing(crd, "spec")
        .filter(|spec| spec.contains_key("versions") || spec.contains_key("version"))
}
