//! Label selectors: `a=b,c!=d,e in (f,g),h notin (i),j,!k,l>1`.

use serde_json::Value;

use super::error::SelectorError;

/// Its requirements must all hold, so an empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LabelSelector(Vec<(String, Test)>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    Present,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    pub(crate) fn parse(selector: &str) -> Result<Self, SelectorError> {
        if selector.trim().is_empty() {
            return Ok(Self::default());
        }
        let parsed: Result<Vec<_>, String> = terms(selector).map(requirement).collect();
        parsed
            .map(Self)
            .map_err(|problem| SelectorError::new(selector, problem))
    }

    /// Divides a selector into its requirements on `key`, and the text of all others. Those others
    /// are not checked, so that an API server can refuse them in its own words.
    pub(crate) fn take_key(selector: &str, key: &str) -> Result<(Self, String), SelectorError> {
        let (mut taken, mut others) = (Vec::new(), Vec::new());
        for term in terms(selector) {
            match requirement(term) {
                Ok(parsed) if parsed.0 == key => taken.push(parsed),
                Err(problem) if term.contains(key) || term.trim().is_empty() => {
                    return Err(SelectorError::new(selector, problem));
                }
                _ => others.push(term),
            }
        }
        Ok((Self(taken), others.join(",")))
    }

    /// The text of a selector that an object holds as `matchLabels` and `matchExpressions`.
    pub(crate) fn text_of(selector: &Value) -> String {
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let labels = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
        let expression = |expression: &Value| {
            let key = expression["key"].as_str()?;
            let values = expression["values"].as_array().into_iter().flatten();
            let values = values.filter_map(Value::as_str).collect::<Vec<_>>();
            Some(match expression["operator"].as_str()? {
                "In" => format!("{key} in ({})", values.join(",")),
                "NotIn" => format!("{key} notin ({})", values.join(",")),
                "Exists" => key.to_owned(),
                _ => format!("!{key}"),
            })
        };
        let expressions = selector["matchExpressions"]
            .as_array()
            .into_iter()
            .flatten();
        let terms: Vec<String> = labels.chain(expressions.filter_map(expression)).collect();
        terms.join(",")
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// Every value that a requirement names.
    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        let sets = self.0.iter().filter_map(|(_, test)| match test {
            Test::In(set) | Test::NotIn(set) => Some(set),
            _ => None,
        });
        sets.flatten().map(String::as_str)
    }

    /// `label` gives the value of a key.
    pub(crate) fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = label(key);
            let among = |set: &[String]| set.iter().any(|held| Some(held.as_str()) == value);
            let number = || value?.parse::<i64>().ok();
            match test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(set) => among(set),
                Test::NotIn(set) => !among(set),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    selector.split(move |letter: char| {
        in_set = letter == '(' || (in_set && letter != ')');
        letter == ',' && !in_set
    })
}

fn requirement(term: &str) -> Result<(String, Test), String> {
    let term = term.trim();
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (key.trim(), Test::Absent),
        None => {
            let ends_key = |letter: char| letter.is_whitespace() || "=!<>(".contains(letter);
            let (key, rest) = term.split_at(term.find(ends_key).unwrap_or(term.len()));
            (key, test(rest.trim())?)
        }
    };
    if !is_label_key(key) {
        return Err(format!("{key:?} is not a valid label key"));
    }
    Ok((key.to_owned(), test))
}

fn test(text: &str) -> Result<Test, String> {
    let bound = |text: &str| {
        text.trim()
            .parse()
            .map_err(|_| "< and > need a whole number")
    };
    if text.is_empty() {
        Ok(Test::Present)
    } else if let Some(rest) = text.strip_prefix("!=") {
        Ok(Test::NotIn(vec![value(rest)?]))
    } else if let Some(rest) = text.strip_prefix("==").or_else(|| text.strip_prefix('=')) {
        Ok(Test::In(vec![value(rest)?]))
    } else if let Some(rest) = text.strip_prefix('>') {
        Ok(Test::Above(bound(rest)?))
    } else if let Some(rest) = text.strip_prefix('<') {
        Ok(Test::Below(bound(rest)?))
    } else if let Some(rest) = text.strip_prefix("notin") {
        set(rest).map(Test::NotIn)
    } else if let Some(rest) = text.strip_prefix("in") {
        set(rest).map(Test::In)
    } else {
        Err("expected =, ==, !=, in, notin, < or > after the key".to_owned())
    }
}

fn set(text: &str) -> Result<Vec<String>, String> {
    let inner = text
        .trim()
        .strip_prefix('(')
        .and_then(|text| text.strip_suffix(')'));
    inner
        .ok_or("in and notin need values in parentheses")?
        .split(',')
        .map(value)
        .collect()
}

fn value(text: &str) -> Result<String, String> {
    match text.trim() {
        valid if is_label_value(valid) => Ok(valid.to_owned()),
        other => Err(format!("{other:?} is not a valid label value")),
    }
}

pub(crate) fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    let is_dns_label = |part: &str| {
        !part.is_empty()
            && is_label_value(part)
            && !part.contains(|letter: char| letter == '_' || letter.is_ascii_uppercase())
    };
    prefix.len() <= 253
        && prefix.split('.').all(is_dns_label)
        && !name.is_empty()
        && is_label_value(name)
}

pub(crate) fn is_label_value(value: &str) -> bool {
    const INNER: [char; 3] = ['-', '_', '.'];
    value.len() <= 63
        && value
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || INNER.contains(&letter))
        && !value.starts_with(INNER)
        && !value.ends_with(INNER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let label = |key: &str| match key {
            "env" => Some("prod"),
            "example.com/size" => Some("3"),
            _ => None,
        };
        let cases = [
            ("", true),
            ("env = prod, !zone", true),
            ("env==prod,zone", false),
            ("env in (dev, prod),zone notin (a)", true),
            ("env notin (prod)", false),
            ("zone!=a", true),
            ("zone=", false),
            ("example.com/size>2,example.com/size<4", true),
            ("env>2", false),
        ];
        for (selector, want) in cases {
            assert_eq!(
                LabelSelector::parse(selector).unwrap().matches(label),
                want,
                "{selector}"
            );
        }
    }

    #[test]
    fn the_requirements_on_one_key_can_be_taken_out() {
        let (taken, others) =
            LabelSelector::take_key("a in (k,c), k!=x,kk=y,k in (y,z)", "k").unwrap();
        assert_eq!(taken.values().collect::<Vec<_>>(), ["x", "y", "z"]);
        assert_eq!(others, "a in (k,c),kk=y");
        for selector in ["k in (a", "k=a,"] {
            assert!(
                LabelSelector::take_key(selector, "k").is_err(),
                "{selector}"
            );
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for selector in [
            "a,", "a b", "a in b", "a in (b", "=b", "a=b=c", "a>x", "!a=b", "A_/b",
        ] {
            assert!(LabelSelector::parse(selector).is_err(), "{selector}");
        }
    }
}
