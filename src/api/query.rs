//! A query string, decoded. Values are encoded again on the way out, so they stay values.

use std::fmt::{self, Display};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::ApiError;

/// A URL cannot pass 65,534 bytes, and the usual encoding triples the size of a selector's
/// punctuation. In a value longer than this, only what would change its meaning is encoded.
const LONG_VALUE: usize = 2 << 10;
const UNSAFE_IN_VALUE: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'&')
    .add(b'+')
    .add(b';')
    .add(b'<')
    .add(b'>')
    .add(b'`');

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn parse(query: &str) -> Self {
        Self(
            form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    /// The first value, as the API server reads it. An empty one counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.first(key).filter(|value| !value.is_empty())
    }

    fn first(&self, key: &str) -> Option<&str> {
        self.iter()
            .find(|(name, _)| *name == key)
            .map(|(_, value)| value)
    }

    /// To the API server, anything present but `0` and `false` is true.
    pub(crate) fn flag(&self, key: &str) -> bool {
        self.first(key)
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<i64>, ApiError> {
        let parse = |value: &str| {
            value.parse().map_err(|_| {
                ApiError::bad_request(format!("{key} must be a whole number, not {value:?}"))
            })
        };
        self.get(key).map(parse).transpose()
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<String>) {
        self.remove(key);
        self.0.push((key.to_owned(), value.into()));
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<String>) -> Self {
        self.set(key, value);
        self
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.0.retain(|(name, _)| name != key);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

/// With the leading `?`, or nothing for an empty query.
impl Display for Query {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usual =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        for (index, (key, value)) in self.iter().enumerate() {
            let value = match value.len() > LONG_VALUE {
                true => utf8_percent_encode(value, UNSAFE_IN_VALUE)
                    .to_string()
                    .replace(' ', "+"),
                false => usual(value),
            };
            let separator = if index == 0 { '?' } else { '&' };
            write!(formatter, "{separator}{}={value}", usual(key))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_values_and_repeats_keep_their_order() {
        let query = Query::parse("command=sh&command=-c").with("labelSelector", "a=b&watch=1#");
        let sent = query.to_string();
        assert_eq!(
            sent,
            "?command=sh&command=-c&labelSelector=a%3Db%26watch%3D1%23"
        );
        assert_eq!(Query::parse(&sent[1..]), query);
    }

    #[test]
    fn a_long_value_stays_a_value_and_a_long_selector_does_not_grow() {
        let every_letter: String = ('\0'..='é').cycle().take(LONG_VALUE + 1).collect();
        let query = Query::default()
            .with("labelSelector", every_letter)
            .with("a", "b");
        let sent = query.to_string();
        assert_eq!(Query::parse(&sent[1..]), query);
        assert_eq!(
            format!("/{sent}").parse::<http::Uri>().unwrap().query(),
            Some(&sent[1..])
        );

        let selector = "a.io/b in (c,d),e!=f,".repeat(3000);
        let sent = Query::default().with("s", &selector).to_string();
        assert_eq!(sent.len(), "?s=".len() + selector.len());
    }

    #[test]
    fn flags_read_as_the_api_server_reads_them() {
        let cases = [
            ("watch", true),
            ("watch=1", true),
            ("watch=False", false),
            ("", false),
        ];
        for (query, want) in cases {
            assert_eq!(Query::parse(query).flag("watch"), want, "{query}");
        }
    }
}
