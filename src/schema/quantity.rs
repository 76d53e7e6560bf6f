//! Kubernetes' quantities, such as `250m` and `1Gi`.

use serde_json::Value;

/// The amount that a string or a number stands for.
pub(crate) fn amount(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else {
        return value.as_f64();
    };
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = |units: &[&str]| {
        units
            .iter()
            .zip(0..)
            .find(|it| *it.0 == unit)
            .map(|it| it.1)
    };
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
    let binary = power(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let factor = (decimal.map(|power| 1000f64.powi(power - 3)))
        .or(binary.map(|power| 1024f64.powi(power)))?;
    Some(number.parse::<f64>().ok()? * factor)
}

/// Whether two values spell one amount. A server rewrites `0.5` as `500m`.
pub(crate) fn are_equal(one: &Value, other: &Value) -> bool {
    let amounts = amount(one).zip(amount(other));
    amounts.is_some_and(|(one, other)| (one - other).abs() <= one.abs() * 1e-12)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (one, other, want) in [
            (json!(0.5), json!("500m"), true),
            (json!("1024Mi"), json!("1Gi"), true),
            (json!("1e3"), json!("1k"), true),
            (json!("1G"), json!("1Gi"), false),
            (json!("nan"), json!("nan"), false),
            (json!("web"), json!("api"), false),
        ] {
            assert_eq!(are_equal(&one, &other), want, "{one} {other}");
        }
    }
}
