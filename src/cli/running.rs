//! Reaches a running proxy, which alone has the journal, through the kubeconfig that it wrote.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Failure, output};
use crate::api::{ApiError, Query, ResponseExt, limits, media};
use crate::config::{self, Config, FLEET_CONTEXT, Flags};
use crate::fleet::reconcile::PREFIX;
use crate::member::{Member, Outgoing};
use crate::server::{REMOVED_VERSIONS_PATH, RemovedVersionUse};

/// 1 is a command that failed, and 2 a wrong command line.
const NEEDS_ATTENTION: u8 = 3;

#[derive(Debug, clap::Args)]
#[group(id = "running")]
pub(super) struct Args {
    /// The kubeconfig that `kubemeld serve` wrote [default: $KUBECONFIG, then the one in the state folder]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Its context: fleet, or fleets/NAME
    #[arg(long, value_name = "NAME", default_value = FLEET_CONTEXT)]
    pub(super) context: String,
    /// The form of the report
    #[arg(short, long, value_enum, default_value_t)]
    pub(super) output: Form,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Form {
    #[default]
    Text,
    Json,
}

impl Form {
    pub(super) fn print(
        self,
        report: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<(), Failure> {
        match self {
            Self::Text => output::print(&text()),
            Self::Json => output::print(&(serde_json::to_string_pretty(report)? + "\n")),
        }
    }
}

pub(super) fn exit_code(all_is_well: bool) -> ExitCode {
    if all_is_well {
        ExitCode::SUCCESS
    } else {
        NEEDS_ATTENTION.into()
    }
}

pub(super) struct Proxy(Arc<Member>);

impl Args {
    pub(super) fn connect(&self) -> Result<Proxy, Failure> {
        let load = |kubeconfig| {
            Config::load(&Flags {
                kubeconfig,
                contexts: vec![self.context.clone()],
                reaches_proxy: true,
                ..Flags::default()
            })
        };
        let is_named = std::env::var_os("KUBECONFIG").is_some_and(|list| !list.is_empty());
        let written = config::default_state_dir().map(|folder| folder.join("kubeconfig"));
        let config = match &self.kubeconfig {
            // `$KUBECONFIG` may be the one that holds the members, which has no such context.
            None if is_named && written.is_some() => {
                load(None).or_else(|error| load(written).map_err(|_| error))
            }
            None => load(written),
            given => load(given.clone()),
        };
        let hint = "give --kubeconfig the file that `kubemeld serve` wrote";
        let config = config.map_err(|error| Failure::new(format!("{error}\n{hint}")))?;
        let context = config.members.first().ok_or_else(|| Failure::new(hint))?;
        Ok(Proxy(Member::start(&self.context, context.endpoint()?)))
    }
}

#[derive(Deserialize)]
struct RemovedVersions {
    items: Vec<RemovedVersionUse>,
}

impl Proxy {
    /// Who still uses removed versions. That names other callers, so it is `None` for those who may not see it.
    pub(super) async fn removed_versions(
        &self,
    ) -> Result<Option<Vec<RemovedVersionUse>>, ApiError> {
        let path = REMOVED_VERSIONS_PATH.trim_start_matches(PREFIX);
        match self.get::<RemovedVersions>(path, &Query::default()).await {
            Err(error) if error.code() == StatusCode::FORBIDDEN => Ok(None),
            read => read.map(|it| Some(it.items)),
        }
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &Query,
    ) -> Result<T, ApiError> {
        self.send(Outgoing::get(format!("{PREFIX}{path}"), media::JSON).with_query(query))
            .await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &Query,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let body = serde_json::to_vec(body).map_err(ApiError::internal)?.into();
        let request = Outgoing::get(format!("{PREFIX}{path}"), media::JSON).with_query(query);
        self.send(Outgoing {
            method: Method::POST,
            body,
            ..request
        })
        .await
    }

    async fn send<T: DeserializeOwned>(&self, request: Outgoing) -> Result<T, ApiError> {
        let context = self.0.name();
        let is_read = request.method == Method::GET;
        let response = self.0.send(request).await.map_err(|error| {
            let problem = self
                .0
                .health()
                .problem()
                .unwrap_or_else(|| format!("did not answer ({error})"));
            error.with_message(format!(
                "the proxy of context {context:?} {problem}; is `kubemeld serve` running?"
            ))
        })?;
        let response =
            response
                .success()
                .await
                .map_err(|error| match error.is_not_found() && is_read {
                    true => error.with_message(format!(
                        "context {context:?} is not a fleet of kubemeld; use fleet or fleets/NAME"
                    )),
                    false => error,
                })?;
        let body = response.into_plain_body().read(limits::DOCUMENT).await?;
        serde_json::from_slice(&body).map_err(ApiError::broken_reply)
    }
}
