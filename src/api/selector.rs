//! Label and field selectors, in the API server's syntax.

mod error;
mod fields;
mod labels;

pub(crate) use error::SelectorError;
pub(crate) use fields::{FieldSelector, FieldTerm};
pub(crate) use labels::{LabelSelector, is_label_key, is_label_value};
