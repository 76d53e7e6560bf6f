//! Tokens that a member judges: by TokenReview, or by being sent on to it.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::digest::Digest;
use super::principal::{Principal, unauthorized};
use super::recent::Recent;
use super::{access, oidc};
use crate::api::media::Format;
use crate::api::{ApiError, Caller, Reply, Request, Target, User, object};
use crate::config::{Authentication, TokenReview};
use crate::member::Member;
use crate::server::roster::{Joined, Roster};

pub(super) struct Reviewer {
    member: Arc<Member>,
    /// `None` to pass the token on.
    review: Option<TokenReview>,
    verdicts: Recent<Digest, Option<Principal>>,
}

impl Reviewer {
    pub(super) fn all(keys: &Authentication, roster: &Roster, lifetime: Duration) -> Vec<Self> {
        let reviewing = keys
            .token_review
            .iter()
            .map(|review| (roster.named(&review.member), Some(review.clone())));
        let passing = keys.pass_through.then(|| (roster.all().first(), None));
        let reviewer = |(joined, review): (Option<&Joined>, Option<TokenReview>)| {
            Some(Self {
                member: joined?.member().clone(),
                review,
                verdicts: Recent::new(lifetime),
            })
        };
        reviewing.chain(passing).filter_map(reviewer).collect()
    }

    pub(super) async fn identify(&self, token: &str) -> Result<Option<Principal>, ApiError> {
        let digest = Digest::of(token.as_bytes());
        if let Some(verdict) = self.verdicts.get(&digest) {
            return Ok(verdict);
        }
        let verdict = match &self.review {
            Some(review) => self.review(review, token).await,
            None => self.try_out(token).await,
        };
        let unjudged = |error: ApiError| {
            ApiError::unavailable(format!(
                "your token cannot be checked: {}",
                error.on_member(self.member.name())
            ))
        };
        Ok(self.verdicts.remember(digest, verdict.map_err(unjudged)?))
    }

    async fn review(
        &self,
        review: &TokenReview,
        token: &str,
    ) -> Result<Option<Principal>, ApiError> {
        let target = Target::new("authentication.k8s.io", "v1", "tokenreviews");
        let body = json!({"spec": {"token": token, "audiences": review.audiences}});
        let request =
            Request::new(Method::POST, target, Arc::default()).with_body(Format::Json, &body);
        let mut answer = Reply::read(self.member.call(request).await?).await?.body;
        let status = &answer["status"];
        // An authenticator that knows nothing of audiences answers without any.
        let granted = |wanted: &String| {
            status["audiences"]
                .as_array()
                .is_some_and(|all| all.iter().any(|one| one == wanted))
        };
        if status["authenticated"] != true
            || !(review.audiences.is_empty() || review.audiences.iter().any(granted))
        {
            return Ok(None);
        }
        let name = object::take(&mut answer, &["status", "user", "username"]).unwrap_or_default();
        object::set(&mut answer, &["status", "user", "name"], name);
        let mut user = User::deserialize(&answer["status"]["user"])
            .map_err(|_| ApiError::broken_reply("it names no user"))?;
        user.homes = [&review.member]
            .into_iter()
            .chain(&review.trusted_by)
            .cloned()
            .collect();
        Ok(Some(Principal::of(user)))
    }

    /// The catalog is answered from memory, so even a token that is passed on has to be tried first.
    /// Anyone whom the member knows may ask about their own access, and nobody else.
    async fn try_out(&self, token: &str) -> Result<Option<Principal>, ApiError> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| unauthorized("the token is malformed"))?;
        authorization.set_sensitive(true);
        let caller = Arc::new(Caller {
            user: None,
            authorization: Some(authorization),
        });
        let question = access::question(
            caller.clone(),
            &json!({"nonResourceAttributes": {"verb": "get", "path": "/api"}}),
        );
        match Reply::read(self.member.call(question).await?).await {
            Err(error)
                if matches!(
                    error.code(),
                    StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
            Ok(_) => {
                let subject = oidc::unverified_claim(token, "sub");
                let [a, b, c, ..] = Digest::of(token.as_bytes()).0;
                let opaque = || format!("token:{a:02x}{b:02x}{c:02x}");
                Ok(Some(Principal {
                    name: subject.unwrap_or_else(opaque).into(),
                    caller,
                }))
            }
        }
    }
}
