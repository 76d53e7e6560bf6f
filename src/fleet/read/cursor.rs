//! The `resourceVersion` of a list or a bookmark: where each member's history stood. Pure.
//!
//! Clients expect digits, and compare them by length and then as text; so a cursor is digits, and
//! grows as the members' versions do. It is longer than any object's version, which tells the two
//! apart. It holds no state of the proxy's, so it works on any replica.
//!
//! ```text
//! 1                     the format
//! 19 digits             a hash of the members' names, in order
//! for each member:
//!   0 | 1               it was excused | down, and none of its objects were shown
//!   2 | 3, 2 digits, …  a decimal version of that length, current | stale
//!   4 | 5, 3 digits, …  any other version, three digits to a byte, current | stale
//! ```

use std::fmt::Write;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use crate::api::ApiError;
use crate::fleet::object::view::UnavailableMembers;

const FORMAT: &str = "1";
const HASH_DIGITS: usize = 19;

/// The longest version that a member may give.
pub(super) const MAX_VERSION_LENGTH: usize = 999;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Position {
    /// The member lacks the resource, does not allow the caller, or is not selected.
    Excused,
    /// The member was down from the start.
    Down,
    At(Arc<str>),
    /// The member went down at this version, and objects have since been shown without it.
    Stale(Arc<str>),
}

impl Position {
    pub(super) fn version(&self) -> Option<&Arc<str>> {
        match self {
            Self::At(version) | Self::Stale(version) => Some(version),
            Self::Excused | Self::Down => None,
        }
    }

    /// One member's versions can be compared where they are numbers, as the API server's are.
    pub(super) fn number(&self) -> Option<u64> {
        self.version()?.parse().ok()
    }
}

/// One position for each member of the scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cursor(pub(super) Vec<Position>);

/// What a client's `resourceVersion` is.
#[derive(Debug, PartialEq)]
pub(super) enum Given {
    /// None, or `0`.
    Any,
    /// An object's version, which does not hold the members' own.
    Object(u64),
    Cursor(Cursor),
    /// A cursor of other members, or of another format.
    Foreign,
}

/// Identifies a scope's members and their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Membership {
    hash: u64,
    size: usize,
}

impl Membership {
    pub(super) fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut hasher, mut size) = (Xxh3::new(), 0);
        for name in names {
            hasher.update(name.as_bytes());
            hasher.update(b"/");
            size += 1;
        }
        let hash = hasher.digest() >> 1;
        Self { hash, size }
    }

    fn prefix(self) -> String {
        format!("{FORMAT}{:0HASH_DIGITS$}", self.hash)
    }

    pub(super) fn encode(self, cursor: &Cursor) -> String {
        let mut text = self.prefix();
        for position in &cursor.0 {
            let stale = u8::from(matches!(position, Position::Stale(_)));
            // Writing to a `String` cannot fail.
            let _ = match position.version() {
                None => write!(text, "{}", u8::from(*position == Position::Down)),
                Some(version) if version.len() < 100 && is_digits(version) => {
                    write!(text, "{}{:02}{version}", 2 + stale, version.len())
                }
                Some(version) => write!(text, "{}{:03}", 4 + stale, version.len()).and(
                    version
                        .bytes()
                        .try_for_each(|byte| write!(text, "{byte:03}")),
                ),
            };
        }
        text
    }

    pub(super) fn parse(self, version: Option<&str>) -> Result<Given, ApiError> {
        let text = version.unwrap_or("0");
        if !is_digits(text) {
            let text = crate::api::text::excerpt(text);
            return Err(ApiError::bad_request(format!(
                "invalid resource version: {text:?}"
            )));
        }
        Ok(match text.parse() {
            Ok(0) => Given::Any,
            Ok(number) if text.len() <= HASH_DIGITS => Given::Object(number),
            _ => self.decode(text).map_or(Given::Foreign, Given::Cursor),
        })
    }

    fn decode(self, text: &str) -> Option<Cursor> {
        let mut digits = Digits(text.strip_prefix(&self.prefix())?);
        let positions: Option<_> = (0..self.size).map(|_| digits.position()).collect();
        positions.filter(|_| digits.0.is_empty()).map(Cursor)
    }
}

impl Cursor {
    /// Whether no member was down.
    pub(super) fn is_whole(&self) -> bool {
        let heard = |position: &Position| matches!(position, Position::At(_) | Position::Excused);
        self.0.iter().all(heard)
    }

    /// This cursor, but with each member's version from `other` where that one is earlier.
    pub(super) fn earliest(&self, other: &Self) -> Self {
        let earlier = |(own, other): (&Position, &Position)| match (own.number(), other.number()) {
            (Some(ours), Some(theirs)) if theirs < ours => other.clone(),
            _ => own.clone(),
        };
        Self(self.0.iter().zip(&other.0).map(earlier).collect())
    }

    /// A member that has not reached its version in `floor`, as after a restore from backup.
    pub(super) fn behind(&self, floor: &Self) -> Option<usize> {
        self.0.iter().zip(&floor.0).position(|(own, floor)| {
            own.number()
                .zip(floor.number())
                .is_some_and(|(own, floor)| own < floor)
        })
    }

    /// The members whose objects a client at this cursor has not been shown.
    pub(super) fn unavailable(&self) -> UnavailableMembers {
        let at = |wanted: Position| {
            let members = 0..self.0.len();
            members.filter(|member| self.0[*member] == wanted).collect()
        };
        UnavailableMembers {
            down: at(Position::Down),
            excused: at(Position::Excused),
            pending: Default::default(),
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits not yet read.
struct Digits<'a>(&'a str);

impl<'a> Digits<'a> {
    fn take(&mut self, count: usize) -> Option<&'a str> {
        let (taken, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        Some(taken)
    }

    fn position(&mut self) -> Option<Position> {
        let tag = self.take(1)?;
        let version: Arc<str> = match tag {
            "0" => return Some(Position::Excused),
            "1" => return Some(Position::Down),
            "2" | "3" => {
                let length = self.take(2)?.parse().ok()?;
                self.take(length)?.into()
            }
            "4" | "5" => {
                let length: usize = self.take(3)?.parse().ok()?;
                let bytes: Option<_> = (0..length).map(|_| self.take(3)?.parse().ok()).collect();
                String::from_utf8(bytes?).ok()?.into()
            }
            _ => return None,
        };
        Some(match tag {
            "2" | "4" => Position::At(version),
            _ => Position::Stale(version),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn position() -> impl Strategy<Value = Position> {
        let version = || prop_oneof!["[0-9]{0,20}", ".{0,12}"].prop_map(Arc::from);
        prop_oneof![
            Just(Position::Excused),
            Just(Position::Down),
            version().prop_map(Position::At),
            version().prop_map(Position::Stale),
        ]
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_cursor_is_digits_and_reads_back(positions in prop::collection::vec(position(), 3)) {
            let (membership, cursor) = (Membership::of(["a", "b", "c"]), Cursor(positions));
            let text = membership.encode(&cursor);
            prop_assert!(is_digits(&text));
            prop_assert_eq!(membership.parse(Some(&text)).unwrap(), Given::Cursor(cursor));
            for cut in HASH_DIGITS + 1..text.len() {
                prop_assert_eq!(membership.parse(Some(&text[..cut])).unwrap(), Given::Foreign);
            }
            for changed in [&["a", "b"][..], &["b", "a", "c"], &["a", "b", "d"]] {
                let changed = Membership::of(changed.iter().copied());
                prop_assert_eq!(changed.parse(Some(&text)).unwrap(), Given::Foreign);
            }
        }
    }

    #[test]
    fn other_versions_are_told_from_cursors() {
        let membership = Membership::of(["a"]);
        let largest = i64::MAX.unsigned_abs();
        assert_eq!(membership.parse(None).unwrap(), Given::Any);
        assert_eq!(membership.parse(Some("0")).unwrap(), Given::Any);
        let given = membership.parse(Some(&largest.to_string())).unwrap();
        assert_eq!(given, Given::Object(largest));
        assert_eq!(membership.parse(Some("-1")).unwrap_err().code(), 400);
    }
}
