//! Tells a member whose request this is, in the API server's `Impersonate-*` headers.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::User;

/// Header names lose their case, and the API server decodes a key after lowering it.
const ESCAPED_IN_KEYS: &AsciiSet = &{
    let (mut set, mut letter) = (NON_ALPHANUMERIC.add(b'A'), b'B');
    while letter <= b'Z' {
        (set, letter) = (set.add(letter), letter + 1);
    }
    set
};

/// Refuses an identity that would arrive as another. HTTP/1.1 trims each value, so `"al "` would
/// get the rights of `al`.
pub(super) fn add(user: &User, headers: &mut HeaderMap) -> Result<(), String> {
    user.check_fits_headers()?;
    let mut append = |name: &str, value: &str| {
        let header = HeaderName::from_bytes(name.as_bytes()).ok();
        let header = header.zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        let appended = header.and_then(|(name, value)| headers.try_append(name, value).ok());
        let problem = "the user's groups and extra fields do not fit into headers";
        appended.map(drop).ok_or(problem)
    };
    append("impersonate-user", &user.name)?;
    user.uid
        .iter()
        .try_for_each(|uid| append("impersonate-uid", uid))?;
    user.groups
        .iter()
        .try_for_each(|group| append("impersonate-group", group))?;
    for (key, values) in &user.extra {
        let name = format!(
            "impersonate-extra-{}",
            utf8_percent_encode(key, ESCAPED_IN_KEYS)
        );
        values.iter().try_for_each(|value| append(&name, value))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_is_sent_unchanged_or_refused() {
        let places: [fn(&mut User, String); 4] = [
            |user, text| user.name = text,
            |user, text| user.uid = Some(text),
            |user, text| user.groups.push(text),
            |user, text| drop(user.extra.insert("Team/a".into(), vec![text])),
        ];
        let send = |place: fn(&mut User, String), text: &str| {
            let mut headers = HeaderMap::new();
            let mut user = User {
                name: "al".into(),
                ..User::default()
            };
            place(&mut user, text.to_owned());
            add(&user, &mut headers).map(|()| headers)
        };
        for place in places {
            for text in [
                "al ", " al", "al\t", "\tal", " ", "a\nl", "a\0l", "al\u{a0}",
            ] {
                assert!(send(place, text).is_err(), "{text:?}");
            }
            for text in ["Al Smith", "zoë", "a,b"] {
                let headers = send(place, text).unwrap();
                assert!(headers.values().any(|value| value == text.as_bytes()));
            }
        }
        assert!(send(places[0], "").is_err());
        assert_eq!(
            send(places[3], "x").unwrap()["impersonate-extra-%54eam%2fa"],
            "x"
        );
    }
}
