//! The continue token: a cursor, the last key sent, and each member's own token. Pure.
//!
//! It holds no state of the proxy's, so any replica can go on with it. It need not be secret or
//! signed either: it names no path and no member. What it holds reaches a member only as a query
//! value of the caller's own request, which the member checks as it would if asked directly.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::interleave::{PageStart, Place};
use crate::api::ApiError;
use crate::fleet::read::cursor::{Cursor, Given, Membership};
use crate::fleet::read::snapshot::Start;

const FORMAT: &str = "kubemeld.io/v1";

#[derive(Debug, PartialEq)]
pub(super) struct Token {
    pub(super) cursor: Cursor,
    pub(super) place: Place,
}

#[derive(Serialize, Deserialize)]
struct Wire {
    v: String,
    cursor: String,
    after: String,
    pages: Vec<Option<String>>,
    #[serde(default)]
    floors: Vec<String>,
}

impl Token {
    /// The start of the list at `cursor`.
    pub(super) fn start(cursor: Cursor) -> Self {
        let place = Place {
            after: String::new(),
            pages: vec![PageStart::default(); cursor.0.len()],
        };
        Self { cursor, place }
    }

    pub(super) fn start_of(&self, member: usize) -> Start {
        match (
            &self.place.pages[member].token,
            self.cursor.0[member].version(),
        ) {
            (Some(token), _) => Start::Continue(token.clone()),
            (None, Some(version)) => Start::Exactly(version.clone()),
            (None, None) => Start::Latest,
        }
    }

    pub(super) fn encode(self, membership: Membership) -> String {
        let starts = self.place.pages.into_iter();
        let (pages, floors) = starts.map(|it| (it.token, it.floor)).unzip();
        let wire = Wire {
            v: FORMAT.to_owned(),
            cursor: membership.encode(&self.cursor),
            after: self.place.after,
            pages,
            floors,
        };
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(&wire).unwrap_or_default())
    }

    pub(super) fn decode(membership: Membership, text: &str) -> Result<Self, ApiError> {
        let invalid =
            || ApiError::bad_request("continue key is not valid: it is not one of this fleet's");
        let bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| invalid())?;
        let Wire {
            v,
            cursor,
            after,
            pages,
            floors,
        } = serde_json::from_slice(&bytes).map_err(|_| invalid())?;
        match membership.parse(Some(&cursor)).map_err(|_| invalid())? {
            Given::Cursor(cursor) if v == FORMAT && pages.len() == cursor.0.len() => {
                let floors = floors.into_iter().chain(std::iter::repeat(String::new()));
                let starts = pages.into_iter().zip(floors);
                let pages = starts.map(|(token, floor)| PageStart { token, floor });
                let pages = pages.collect();
                let place = Place { after, pages };
                Ok(Self { cursor, place })
            }
            Given::Foreign => Err(ApiError::expired(
                "the fleet's members have changed since this list began; list again without continue",
            )),
            _ => Err(invalid()),
        }
    }
}

/// Whatever reads as a cursor, or as the JSON of a token, means the same after it is written out
/// again. `@` stands for the start of a cursor, which no fuzzer would guess.
#[cfg(any(feature = "fuzzing", test))]
pub(crate) fn check_cursor(text: &str) {
    let membership = Membership::of(["east", "west"]);
    let text = text.replacen('@', &membership.encode(&Cursor(Vec::new())), 1);
    if let Ok(Given::Cursor(cursor)) = membership.parse(Some(&text)) {
        let again = membership.parse(Some(&membership.encode(&cursor)));
        assert_eq!(again.ok(), Some(Given::Cursor(cursor)));
    }
    let read = || Token::decode(membership, &URL_SAFE_NO_PAD.encode(&text)).ok();
    if let Some(token) = read() {
        assert_eq!(
            Token::decode(membership, &token.encode(membership)).ok(),
            read()
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::read::cursor::Position;

    fn token(pages: usize) -> Token {
        Token {
            cursor: Cursor(vec![Position::At("7".into()), Position::Down]),
            place: Place {
                after: "shop/web@a".to_owned(),
                pages: vec![
                    PageStart {
                        token: Some("theirs".to_owned()),
                        floor: "shop/a".to_owned()
                    };
                    pages
                ],
            },
        }
    }

    #[test]
    fn a_token_reads_back_only_in_the_same_fleet() {
        let membership = Membership::of(["a", "b"]);
        let text = token(2).encode(membership);
        assert_eq!(Token::decode(membership, &text).unwrap(), token(2));
        let changed = Token::decode(Membership::of(["a", "c"]), &text);
        assert_eq!(changed.unwrap_err().code(), 410);
    }

    #[test]
    fn anything_else_is_a_bad_request() {
        let membership = Membership::of(["a", "b"]);
        let of_a_member = URL_SAFE_NO_PAD.encode(r#"{"v":"meta.k8s.io/v1","rv":7,"start":"x"}"#);
        for text in ["!", "AAAA", &of_a_member, &token(3).encode(membership)] {
            assert_eq!(
                Token::decode(membership, text).unwrap_err().code(),
                400,
                "{text}"
            );
        }
    }
}
