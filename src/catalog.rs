//! Discovery, OpenAPI and `/version` of one scope, answered from memory.
//!
//! They list what any member of the scope can serve, natively or by translation. No request to
//! the catalog reaches a member, so a slow or dead one delays nothing; it earns a `Warning`.
//! Each document is encoded on first use and kept until what it describes has changed.

mod client;
mod discovery;
mod document;
mod listing;
mod openapi;
mod path;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use http::HeaderMap;
use parking_lot::Mutex;

use crate::api::{ApiError, Query, Response, ResponseExt};
use crate::translate::offer::{Offer, Offers};
use discovery::Page;
use document::Document;
use listing::Listing;
use path::Path;
pub(crate) use settings::{Advertise, Settings};

pub(crate) struct Catalog {
    members: Vec<Arc<Offers>>,
    settings: Settings,
    edition: ArcSwapOption<Edition>,
    /// Held while an edition is made, so that a burst of requests makes one.
    editing: tokio::sync::Mutex<()>,
    openapi: openapi::Shelf,
}

/// The catalog for one state of the members.
struct Edition {
    offers: Vec<Arc<Offer>>,
    listing: Arc<Listing>,
    pages: Mutex<HashMap<Page, Document>>,
}

impl Catalog {
    pub(crate) fn new(members: Vec<Arc<Offers>>, settings: Settings) -> Self {
        Self {
            members,
            settings,
            edition: ArcSwapOption::empty(),
            editing: tokio::sync::Mutex::default(),
            openapi: openapi::Shelf::default(),
        }
    }

    /// Answers a `GET` of `path`, or gives `None` if the path is not the catalog's. `prefix` is
    /// where the scope is served, such as `/clusters/east`, and is not part of `path`.
    pub(crate) async fn answer(
        &self,
        prefix: &str,
        path: &str,
        query: &Query,
        headers: &HeaderMap,
    ) -> Result<Option<Response>, ApiError> {
        let Some(path) = Path::parse(path, headers) else {
            return Ok(None);
        };
        let edition = self.edition().await?;
        let document = match path {
            Path::Discovery(page) => edition.page(page, &self.settings),
            Path::OpenApi(part) => {
                let found = self.openapi.get(&edition.listing, part, prefix, query);
                found.await?
            }
        };
        let mut response = document.ok_or_else(|| edition.missing())?.respond(headers);
        for (offers, offer) in self.members.iter().zip(&edition.offers) {
            if let Some(warning) = warning(offers, offer) {
                response.warn(&warning);
            }
        }
        Ok(Some(response))
    }

    async fn edition(&self) -> Result<Arc<Edition>, ApiError> {
        if let Some(edition) = self.current_edition() {
            return Ok(edition);
        }
        let _editing = self.editing.lock().await;
        if let Some(edition) = self.current_edition() {
            return Ok(edition);
        }
        let offers: Vec<_> = self.members.iter().map(|one| one.current()).collect();
        let settings = self.settings.clone();
        let edition = tokio::task::spawn_blocking(move || Edition::new(offers, &settings));
        let edition = Arc::new(edition.await.map_err(ApiError::internal)??);
        self.openapi.keep_only(&edition.listing);
        self.edition.store(Some(edition.clone()));
        Ok(edition)
    }

    fn current_edition(&self) -> Option<Arc<Edition>> {
        self.edition.load_full().filter(|edition| {
            let mut members = self.members.iter().zip(&edition.offers);
            members.all(|(offers, known)| Arc::ptr_eq(&offers.current(), known))
        })
    }
}

impl Edition {
    /// An empty catalog would be cached by clients as the truth, so there is none until a member
    /// has been reached.
    fn new(offers: Vec<Arc<Offer>>, settings: &Settings) -> Result<Self, ApiError> {
        let Some(listing) = Listing::new(&offers, settings) else {
            let error = first_unreached(&offers);
            return Err(error.unwrap_or_else(|| ApiError::unavailable("this scope has no members")));
        };
        Ok(Self {
            offers,
            listing: Arc::new(listing),
            pages: Mutex::default(),
        })
    }

    fn page(&self, page: Page, settings: &Settings) -> Option<Document> {
        if let Some(document) = self.pages.lock().get(&page) {
            return Some(document.clone());
        }
        let document = page.encode(&self.listing, settings)?;
        self.pages.lock().insert(page, document.clone());
        Some(document)
    }

    /// A member that was never reached may well have what is not listed.
    fn missing(&self) -> ApiError {
        first_unreached(&self.offers).unwrap_or_else(|| {
            ApiError::not_found("the server could not find the requested resource")
        })
    }
}

fn first_unreached(offers: &[Arc<Offer>]) -> Option<ApiError> {
    offers.iter().find_map(|offer| offer.check_reached().err())
}

fn warning(offers: &Offers, offer: &Offer) -> Option<String> {
    if let Err(error) = offer.check_reached() {
        return Some(format!("{error}; what only it serves is not listed"));
    }
    let error = offers.member().check_up().err()?;
    Some(format!("{error}; what it last served is listed"))
}
