//! Makes the version of an object out of its copies' versions. Pure.
//!
//! It is the sum of the copies' versions plus a hash of the name of each member that holds one,
//! cut to 63 bits because clients parse it as a signed number. It needs no state, so every replica
//! computes the same. A member's versions only grow, so while the same members hold the object an
//! equal sum means that no copy has changed; the hashes tell different sets of members apart.

use xxhash_rust::xxh3::xxh3_64;

const MASK: u64 = u64::MAX >> 1;

/// The version of an object, given each copy's member and own `resourceVersion`.
pub(crate) fn of<'a>(copies: impl IntoIterator<Item = (&'a str, &'a str)>) -> u64 {
    let terms = copies.into_iter().map(|(member, version)| {
        let number: u64 = version
            .parse()
            .unwrap_or_else(|_| xxh3_64(version.as_bytes()));
        number.wrapping_add(weight(member))
    });
    terms.fold(0, u64::wrapping_add) & MASK
}

/// The member's own version behind that of an object with one copy. `None` if it is not a number.
pub(crate) fn on_member(shown: &str, member: &str) -> Option<String> {
    let shown: u64 = shown.parse().ok()?;
    let own = shown.wrapping_sub(weight(member)) & MASK;
    // To a member, 0 means that there is no precondition.
    Some(if own == 0 { MASK } else { own }.to_string())
}

/// The hash of a member's name, small enough that the sum rarely wraps and so normally grows.
fn weight(member: &str) -> u64 {
    xxh3_64(member.as_bytes()) >> 16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_any_copy_or_to_the_set_of_copies_shows() {
        let before = of([("east", "10"), ("west", "20")]);
        assert!(of([("east", "11"), ("west", "20")]) > before);
        assert!(of([("east", "10"), ("west", "21")]) > before);
        assert_ne!(of([("east", "30")]), before);
        assert_ne!(of([("east", "10"), ("north", "20")]), before);
    }

    #[test]
    fn huge_versions_still_fit_a_signed_number() {
        let huge = (1_u64 << 61).to_string();
        let sum = of(["a", "b", "c", "d", "e"].map(|member| (member, huge.as_str())));
        assert!(i64::try_from(sum).is_ok());
    }

    #[test]
    fn one_copys_own_version_can_be_had_back() {
        for own in [1, 4711, 1 << 61, MASK].map(|own| own.to_string()) {
            let shown = of([("east", own.as_str())]).to_string();
            assert_eq!(on_member(&shown, "east"), Some(own));
        }
        let unconditional = of([("east", "0")]).to_string();
        assert_ne!(on_member(&unconditional, "east").as_deref(), Some("0"));
    }
}
