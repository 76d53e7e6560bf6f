//! Everything that decides who gets in. A reload replaces it as a whole.

use std::sync::Arc;

use rustls::ServerConfig;

use super::error::ServerError;
use super::identity::{Access, Authenticator};
use super::roster::Roster;
use super::state::State;
use super::tls;
use crate::config::Config;

pub(super) struct Auth {
    pub(super) tls: Arc<ServerConfig>,
    pub(super) authenticator: Authenticator,
    pub(super) access: Access,
}

impl Auth {
    pub(super) fn new(
        config: &Config,
        roster: &Roster,
        state: &State,
    ) -> Result<Self, ServerError> {
        Ok(Self {
            tls: tls::serving(config, state.certificate())?,
            authenticator: Authenticator::new(config, roster, state.token())?,
            access: Access::new(config.limits.recheck()),
        })
    }
}
