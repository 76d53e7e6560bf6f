//! Presents an object by editing its text, where its family knows how and nothing is retained. Pure.
//!
//! It gives what converting the parsed object would, or else declines.

use super::converter::Converter;
use super::managed_fields::text::Relabel;
use super::retained::record::MARKER;
use crate::api::skim::{Skimmed, Splice, Unusual};
use crate::convert::Shortcut;

/// What editing needs of a [`Converter`], in the form in which it is compared and written.
pub(crate) struct TextEdit {
    shortcut: Shortcut,
    /// The member's apiVersion and the client's, each with its quotes.
    api_versions: [String; 2],
    /// How a `selfLink` begins for the member and for the client, with the opening quote.
    links: [String; 2],
    managed_fields: Relabel,
}

impl TextEdit {
    pub(crate) fn new(converter: &Converter, link_prefixes: [String; 2]) -> Option<Self> {
        let (member, client) = (&converter.member.api_version, &converter.client.api_version);
        if converter.offer.as_ref()?.has_backing_groups() {
            return None;
        }
        Some(Self {
            shortcut: converter.family.as_ref()?.shortcut(member, client)?,
            api_versions: [member, client].map(|version| format!("\"{version}\"")),
            links: link_prefixes.map(|prefix| format!("\"{prefix}")),
            managed_fields: Relabel::new(converter)?,
        })
    }

    /// Adds the object, or the watch event that holds it, to `out`.
    pub(crate) fn apply(&self, json: &[u8], is_event: bool, out: &mut Vec<u8>) -> Skimmed {
        if MARKER.find(json).is_some() || !self.shortcut.suits(json) {
            return Err(Unusual);
        }
        let path: &[&str] = if is_event { &["object"] } else { &[] };
        Splice::run(json, out, |splice| {
            splice.each(path, &|splice| self.object(splice))
        })
    }

    fn object(&self, splice: &mut Splice<'_>) -> Skimmed {
        splice.fields(|splice, key| match key {
            // Any other is that of a Status, a Table or bare metadata.
            b"apiVersion" => swap(splice, &self.api_versions),
            b"metadata" => splice.fields(|splice, key| match key {
                b"selfLink" => self.link(splice),
                b"managedFields" => self.managed_fields.edit(splice),
                _ => splice.skip(),
            }),
            _ => (self.shortcut.field)(splice, key),
        })
    }

    fn link(&self, splice: &mut Splice<'_>) -> Skimmed {
        let ([member, client], start) = (&self.links, splice.text.position());
        if let Some(rest) = splice.text.value()?.strip_prefix(member.as_bytes()) {
            splice.replace(start, &[client.as_bytes(), rest]);
        }
        Ok(())
    }
}

fn swap(splice: &mut Splice<'_>, [old, new]: &[String; 2]) -> Skimmed {
    let start = splice.text.position();
    splice.text.expect(old)?;
    splice.replace(start, &[new.as_bytes()]);
    Ok(())
}
