//! The flags that narrow a command to some objects.

use super::running::Proxy;
use super::{Failure, output};
use crate::api::Query;
use crate::fleet::reconcile::report::Drift;

#[derive(Debug, clap::Args)]
pub(super) struct Extent {
    /// Only this namespace and the objects in it [default: everything]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only objects with these labels
    #[arg(short = 'l', long)]
    selector: Option<String>,
}

/// Parameters of a query, of which those without a value are left out.
pub(super) type Parameters<'a> = [(&'a str, Option<&'a str>)];

impl Extent {
    pub(super) fn query(&self, more: &Parameters<'_>) -> Result<Query, Failure> {
        let own = [
            ("namespace", self.namespace.as_deref()),
            ("labelSelector", self.selector.as_deref()),
        ];
        let mut query = Query::default();
        for &(key, value) in own.iter().chain(more) {
            match value {
                // An empty value is more likely an unset variable than a request for everything.
                Some("") => {
                    return Err(Failure::new(
                        "a member, --namespace, --selector, a kind and a name cannot be empty",
                    ));
                }
                Some(value) => query.set(key, value),
                None => {}
            }
        }
        Ok(query)
    }

    /// Asks for the findings at `path`, and warns of what could not be read.
    pub(super) async fn plan(
        &self,
        proxy: &Proxy,
        path: &str,
        more: &Parameters<'_>,
    ) -> Result<Drift, Failure> {
        let drift: Drift = proxy.get(path, &self.query(more)?).await?;
        drift
            .unread
            .iter()
            .for_each(|unread| output::note(&format!("warning: {unread}")));
        Ok(drift)
    }
}

/// The value of a parameter that lists members; `None` if there are none.
pub(super) fn list(members: &[String]) -> Option<String> {
    (!members.is_empty()).then(|| members.join(","))
}
