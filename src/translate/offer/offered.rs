//! One resource that a member can be asked for, and how the member is asked for it.

use std::sync::{Arc, OnceLock};

use super::custom::CustomSchema;
use crate::convert::Family;
use crate::member::served::Resource;
use crate::schema::Shape;

/// One resource in one version that a member can be asked for.
#[derive(Debug)]
pub(crate) struct Offered {
    /// The resource as the client sees it.
    pub(crate) resource: Arc<Resource>,
    pub(crate) route: Route,
    /// The schema of a custom resource, if any CRD has one for this version.
    pub(crate) schema: Option<CustomSchema>,
    /// A warning that every reply for this resource carries.
    pub(crate) caution: Option<String>,
    pub(super) shape: OnceLock<Option<Shape>>,
}

#[derive(Debug)]
pub(crate) enum Route {
    Native,
    Translated {
        family: Arc<dyn Family>,
        /// What the member is asked for instead.
        target: Arc<Resource>,
    },
}

impl Offered {
    pub(crate) fn new(resource: Arc<Resource>, route: Route) -> Self {
        Self {
            resource,
            route,
            schema: None,
            caution: None,
            shape: OnceLock::new(),
        }
    }

    /// The fields of a custom resource, where its CRD drops all others. Parsed on first use.
    pub(crate) fn shape(&self) -> Option<&Shape> {
        let schema = self.schema.as_ref().filter(|schema| schema.prunes)?;
        let read = || Some(Shape::from_crd(&schema.read()?));
        self.shape.get_or_init(read).as_ref()
    }

    pub(crate) fn is_native(&self) -> bool {
        matches!(self.route, Route::Native)
    }

    /// The resource that the member is asked for.
    pub(crate) fn target(&self) -> &Arc<Resource> {
        match &self.route {
            Route::Native => &self.resource,
            Route::Translated { target, .. } => target,
        }
    }
}
