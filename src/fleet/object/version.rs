//! The `resourceVersion` of an object that a client sees, and the way back from it to the members'.

mod generations;
mod shown;
mod sum;

pub(crate) use generations::Generations;
pub(crate) use shown::{ShownVersions, capacity};
pub(crate) use sum::{of, on_member};
