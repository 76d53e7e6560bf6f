//! Member names, which go into URLs, annotations and `name@member`.
//!
//! Members store these names in annotations, so a derived one depends on its context alone unless
//! two would be equal.

use crate::api::selector::is_label_value;

/// The context of the written kubeconfig that points at `/`, and so no member's name.
pub(crate) const FLEET_CONTEXT: &str = "fleet";
pub(super) const RULE: &str = "a name is up to 63 letters, digits, '-', '_' and '.', and starts and ends with a letter or digit";

pub(super) fn is_valid(name: &str) -> bool {
    !name.is_empty() && is_label_value(name)
}

/// A name for each context; `taken` are the names that were given outright.
pub(super) fn for_contexts(contexts: &[&str], taken: &[&str]) -> Vec<String> {
    let plain: Vec<String> = contexts.iter().map(|context| derive(context)).collect();
    let unique = |(context, name): (&&str, &String)| {
        let reserved = name == FLEET_CONTEXT || taken.contains(&name.as_str());
        let shared = plain.iter().filter(|other| *other == name).count() > 1;
        if !name.is_empty() && !reserved && (!shared || name == context) {
            return name.clone();
        }
        let hash = xxhash_rust::xxh3::xxh3_64(context.as_bytes()) as u32 & 0xff_ffff;
        tidy(&format!("{}-{hash:06x}", &name[..name.len().min(56)]))
    };
    contexts.iter().zip(&plain).map(unique).collect()
}

fn derive(context: &str) -> String {
    if is_valid(context) {
        return context.to_owned();
    }
    match context.split(':').collect::<Vec<&str>>()[..] {
        ["arn", _, "eks", region, _, cluster] => tidy(&format!(
            "{}-{region}",
            cluster.trim_start_matches("cluster/")
        )),
        _ => tidy(context),
    }
}

fn tidy(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<&str>>()
        .join("-");
    name.truncate(63);
    name.trim_end_matches('-').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_names_stay_and_others_are_derived() {
        let contexts = [
            "gke_shop_eu_Prod.1",
            "admin@prod",
            "arn:aws:eks:eu-west-1:123456789012:cluster/shop",
        ];
        assert_eq!(
            for_contexts(&contexts, &[]),
            ["gke_shop_eu_Prod.1", "admin-prod", "shop-eu-west-1"]
        );
    }

    #[test]
    fn every_context_gets_a_valid_name_of_its_own() {
        let (long_a, long_b) = ("x".repeat(80) + "a", "x".repeat(80) + "b");
        let contexts = [
            "a-b", "a@b", "a/b", "fleet", "给", "..", "given", &long_a, &long_b,
        ];
        let names = for_contexts(&contexts, &["given"]);
        assert_eq!(names[0], "a-b");
        let distinct: std::collections::HashSet<_> = names.iter().map(String::as_str).collect();
        assert_eq!(distinct.len(), contexts.len(), "{names:?}");
        assert!(
            names
                .iter()
                .all(|name| is_valid(name) && name != "fleet" && name != "given"),
            "{names:?}"
        );
    }
}
