//! The two versions of OpenAPI, which spell some things differently.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    V2,
    V3,
}
