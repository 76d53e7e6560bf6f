//! On whose behalf a request is made.

use std::borrow::Cow;
use std::collections::BTreeMap;

use http::HeaderValue;
use serde::{Deserialize, Serialize};

/// Two callers are equal only if every member treats them alike, so a caller can key a cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Caller {
    /// Who each member is told that the request is from. `None` uses the credential as it is: that
    /// of the person who runs the proxy, of the proxy reading discovery, or `authorization`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<User>,
    /// The caller's own `Authorization` header, marked sensitive, to send in place of the proxy's
    /// credential. It is passed on only in front of one cluster, so no journal ever needs it.
    #[serde(skip)]
    pub(crate) authorization: Option<HeaderValue>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct User {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) uid: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) groups: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) extra: BTreeMap<String, Vec<String>>,
    /// For a user whom a member vouched for: that member, then the others that take its word.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) homes: Vec<String>,
}

impl Caller {
    pub(crate) fn of(user: User) -> Self {
        Self {
            user: Some(user),
            authorization: None,
        }
    }
}

impl User {
    /// Refuses an identity that would reach a member as another. HTTP/1.1 trims the value of each
    /// `Impersonate-*` header, so `"al "` would get the rights of `al`.
    pub(crate) fn check_fits_headers(&self) -> Result<(), String> {
        let values = self
            .uid
            .iter()
            .chain(&self.groups)
            .chain(self.extra.values().flatten());
        let changes = |value: &&String| value.trim() != *value || value.contains(char::is_control);
        match values.chain([&self.name]).find(changes) {
            // A member ignores an empty name, and would act with the proxy's own rights.
            None if self.name.is_empty() => Err("the user has no name".to_owned()),
            None => Ok(()),
            Some(value) => Err(format!(
                "a header cannot carry {value:.100?} unchanged, since it starts or ends with white space or holds a control character; rename that user or group"
            )),
        }
    }

    /// The user as `member` may know them. One cluster's service accounts, nodes and
    /// `system:masters` are not another's, so away from home they become `kubemeld:HOME:system:…`.
    pub(crate) fn on_member(&self, member: &str) -> Cow<'_, Self> {
        let Some(home) = self
            .homes
            .first()
            .filter(|_| !self.homes.iter().any(|home| home == member))
        else {
            return Cow::Borrowed(self);
        };
        let abroad =
            |name: &String| match name.starts_with("system:") && name != "system:authenticated" {
                true => format!("kubemeld:{home}:{name}"),
                false => name.clone(),
            };
        Cow::Owned(Self {
            name: abroad(&self.name),
            groups: self.groups.iter().map(abroad).collect(),
            ..self.clone()
        })
    }
}
