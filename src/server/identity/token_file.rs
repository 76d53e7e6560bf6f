//! Static tokens in kube-apiserver's format: `token,user,uid,"group1,group2"`, a line each.

use std::collections::HashMap;
use std::path::Path;

use super::digest::Digest;
use super::principal::Principal;
use crate::api::{User, yaml};
use crate::config::read_small;
use crate::server::error::ServerError;

pub(super) struct TokenFile(HashMap<Digest, Principal>);

impl TokenFile {
    pub(super) fn read(path: &Path) -> Result<Self, ServerError> {
        read_small(path)
            .and_then(|bytes| {
                Self::parse(&yaml::decode(&bytes).map_err(|error| error.to_string())?)
            })
            .map_err(|problem| ServerError::file("authentication.tokenFile", path, problem))
    }

    /// Problems never quote a line, since each holds a token.
    fn parse(text: &str) -> Result<Self, String> {
        let mut tokens = HashMap::new();
        for (index, line) in yaml::lines(text).map(str::trim).enumerate() {
            if line.trim_matches(',').is_empty() || line.starts_with('#') {
                continue;
            }
            let at = |problem: &str| format!("line {}: {problem}", index + 1);
            let (token, user) =
                entry(line).ok_or_else(|| at(r#"it must read token,user,uid,"group1,group2""#))?;
            if tokens.insert(token, Principal::of(user)).is_some() {
                return Err(at("an earlier line has this token too"));
            }
        }
        Ok(Self(tokens))
    }

    pub(super) fn identify(&self, token: &str) -> Option<Principal> {
        self.0.get(&Digest::of(token.as_bytes())).cloned()
    }
}

fn entry(line: &str) -> Option<(Digest, User)> {
    let mut quoted = false;
    let ends_field = |letter: char| {
        quoted ^= letter == '"';
        letter == ',' && !quoted
    };
    let fields: Vec<&str> = line
        .split(ends_field)
        .map(|field| field.trim().trim_matches('"'))
        .collect();
    let [token, name, uid, groups @ ..] = fields.as_slice() else {
        return None;
    };
    // A heading would make "token" a valid token, and unquoted groups would be dropped by Kubernetes.
    let is_heading = token.eq_ignore_ascii_case("token");
    let overflows = groups.iter().skip(1).any(|field| !field.is_empty());
    if quoted || token.is_empty() || name.is_empty() || is_heading || overflows {
        return None;
    }
    let groups = groups
        .iter()
        .flat_map(|field| field.split(','))
        .map(str::trim)
        .filter(|group| !group.is_empty());
    let user = User {
        name: (*name).to_owned(),
        uid: Some((*uid).to_owned()).filter(|uid| !uid.is_empty()),
        groups: groups.map(str::to_owned).collect(),
        ..User::default()
    };
    Some((Digest::of(token.as_bytes()), user))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_gives_users_and_groups() {
        let file =
            TokenFile::parse("# ops\r\n\r\n\"t1\", alice, 1, \"a, b\"\r\n,,,\r\nt2,bob,\r\n")
                .unwrap();
        let user = |token: &str| {
            file.identify(token)
                .and_then(|principal| principal.caller.user.clone())
        };
        assert_eq!(
            user("t1").map(|user| (user.name, user.groups)),
            Some((
                "alice".into(),
                vec!["a".into(), "b".into(), "system:authenticated".into()]
            ))
        );
        assert_eq!(
            user("t2").map(|user| (user.name, user.uid)),
            Some(("bob".into(), None))
        );
        assert_eq!((user(""), user("alice")), (None, None));
    }

    #[test]
    fn a_doubtful_line_is_refused_by_its_number_alone() {
        for line in [
            "hunter2,alice",
            "hunter2,,1",
            "hunter2;alice;1",
            "hunter2,alice,1,a,b",
            "hunter2,alice,1,\"a",
            "token,user,uid",
            "t,bob,2",
        ] {
            let error = TokenFile::parse(&format!("t,carol,3\n{line}"))
                .err()
                .unwrap();
            assert!(
                error.starts_with("line 2: ") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
