//! Conversion rules for custom resources, in place of a conversion webhook.
//!
//! A rule file names a kind, a hub version, and for each other version the steps that lead to the
//! hub; the way back runs the same steps in reverse. A rule set is a [`Family`] like any built-in
//! one, so the layers above give it every verb. `docs/rules.md` describes the language.
//!
//! Only [`source`] reads files. Everything else takes values and returns values.

mod check;
mod expression;
mod field_paths;
mod mistake;
mod parse;
mod place;
mod schema;
mod set;
mod source;
mod step;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use check::{Inputs, check};
pub(crate) use mistake::{Mistakes, nearest};
pub(crate) use syntax::json_schema;

use crate::convert::{Family, Registry};

/// The built-in families plus the rules in these files and folders, or every mistake in them.
pub(crate) fn load(paths: &[PathBuf]) -> Result<Registry, Mistakes> {
    let mut mistakes = Mistakes::default();
    let rules = parse::rules(&source::read(paths, &mut mistakes), &mut mistakes);
    if mistakes.errors() > 0 {
        return Err(mistakes);
    }
    let families = rules
        .sets
        .into_iter()
        .map(|set| Arc::new(set) as Arc<dyn Family>);
    Ok(Registry::new(families).with_side_by_side(rules.side_by_side))
}
