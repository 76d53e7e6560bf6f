//! Reads one member's list a page at a time. Every list that the fleet makes comes through here.
//!
//! A page is bounded in objects and in bytes, and counts against its caller's share of the memory
//! budget. A later page is retried, because whoever has used the earlier ones cannot start again.

use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, Stream, TryStreamExt, stream};
use http::StatusCode;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep, timeout};

use crate::api::memory::{self, Reservation};
use crate::api::split::ListReader;
use crate::api::{ApiError, Request, ResponseExt, compute, limits, object};
use crate::fleet::members::ScopeMember;

/// An API server gives itself half of this time for a list.
const PAGE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a later page is retried while the member answers 429.
const THROTTLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a later page is retried after a 5xx or a broken reply.
const MAX_RETRIES: u32 = 3;

/// Roughly what the proxy keeps for each object beside its bytes.
pub(super) const OBJECT_OVERHEAD: usize = 512;

/// The bounds of one page.
#[derive(Clone, Copy, Debug)]
pub(super) struct PageSize {
    pub(super) objects: usize,
    bytes: usize,
}

impl PageSize {
    /// A size at which two pages of each of `members` are cheap to hold. Below 100 objects, the
    /// requests would cost more than they bring.
    pub(super) fn among(members: usize) -> Self {
        let members = members.max(1);
        let bytes = ((64 << 20) / members).clamp(1 << 20, 8 << 20);
        Self {
            objects: (1500 / members).clamp(100, 500),
            bytes: bytes.min(memory::usage().limit / 16 / members),
        }
    }

    pub(super) fn at_most(self, objects: usize) -> Self {
        let objects = objects.clamp(1, self.objects);
        Self { objects, ..self }
    }
}

/// One page as the member sent it.
pub(super) struct RawPage {
    /// Every field of the list but its items.
    fields: Map<String, Value>,
    pub(super) items: Vec<Bytes>,
    pub(super) warnings: Vec<String>,
    pub(super) bytes: usize,
    pub(super) memory: Reservation,
    /// How many objects like these fit the next page, with some room to spare.
    pub(super) fitting: usize,
}

impl RawPage {
    pub(super) fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub(super) fn kind(&self) -> &str {
        self.field("kind").as_str().unwrap_or_default()
    }

    pub(super) fn version(&self) -> &str {
        let version = &self.field("metadata")["resourceVersion"];
        version.as_str().unwrap_or_default()
    }

    /// The member's token for the next page.
    pub(super) fn next(&self) -> Option<&str> {
        let token = self.field("metadata")["continue"].as_str();
        token.filter(|token| !token.is_empty())
    }

    /// A custom resource's list may have any kind. Taking other JSON for an empty list would tell
    /// the client that everything was deleted.
    fn is_list(&self) -> bool {
        match self.kind() {
            "" | "Status" => false,
            kind => kind == "Table" || kind.ends_with("List") || !self.version().is_empty(),
        }
    }
}

/// The objects that `list` selects on a member, in the member's order.
pub(crate) fn objects(
    member: &ScopeMember,
    mut list: Request,
) -> impl Stream<Item = Result<Value, ApiError>> {
    list.gzip_in_transit = true;
    let parsed = |page: RawPage| {
        let parse = || page.items.iter().map(|it| object::parse(it)).collect();
        stream::iter(compute::run::<Vec<_>>(page.bytes, parse))
    };
    let pages = pages(member, list, PageSize::among(1));
    pages.map_ok(parsed).try_flatten()
}

/// All of [`objects`] at once.
pub(crate) async fn all(member: &ScopeMember, list: Request) -> Result<Vec<Value>, ApiError> {
    objects(member, list).try_collect().await
}

/// The page that `list` asks for, and each one after it.
pub(super) fn pages(
    member: &ScopeMember,
    list: Request,
    size: PageSize,
) -> impl Stream<Item = Result<RawPage, ApiError>> {
    stream::try_unfold(Some((list, size)), move |next| async move {
        let Some((mut list, this_size)) = next else {
            return Ok(None);
        };
        let page = fetch(member, &list, this_size).await?;
        let next = page.next().map(|token| {
            list.query.remove("resourceVersion");
            list.query.remove("resourceVersionMatch");
            list.query.set("continue", token);
            (list, size.at_most(page.fitting))
        });
        Ok(Some((page, next)))
    })
}

/// Whether a 429 came from the proxy's memory budget. A member's own names that member.
pub(super) fn is_over_budget(error: &ApiError) -> bool {
    error.code() == StatusCode::TOO_MANY_REQUESTS && error.member().is_none()
}

/// How long the sender of an error wants to be left alone.
pub(super) fn retry_after(error: &ApiError) -> Duration {
    let seconds = error.details().get("retryAfterSeconds");
    Duration::from_secs(seconds.and_then(Value::as_u64).unwrap_or(0).min(600))
}

async fn fetch(
    member: &ScopeMember,
    list: &Request,
    mut size: PageSize,
) -> Result<RawPage, ApiError> {
    let token = list.query.get("continue");
    let (deadline, mut retries) = (Instant::now() + THROTTLE_TIMEOUT, 0);
    loop {
        let late = |_| Err(ApiError::broken_reply("a page of it did not end in time"));
        let read = timeout(PAGE_TIMEOUT, read(member, list.clone(), size)).await;
        let error = match read.or_else(late)? {
            Ok(Read::Page(page)) if token.is_some() && page.next() == token => {
                return Err(ApiError::broken_reply("its pages go round in a circle"));
            }
            Ok(Read::Page(page)) => return Ok(page),
            Ok(Read::Overflow { fitting }) => {
                size = size.at_most(fitting);
                continue;
            }
            Err(error) => error,
        };
        let pause = retry_after(&error).max(Duration::from_millis(100 << retries.min(5)));
        let may_pass = match error.code() {
            StatusCode::TOO_MANY_REQUESTS => !is_over_budget(&error),
            code => code.is_server_error() && retries < MAX_RETRIES,
        };
        if token.is_none() || !may_pass || Instant::now() + pause > deadline {
            return Err(error);
        }
        retries += 1;
        sleep(pause).await;
    }
}

enum Read {
    Page(RawPage),
    /// The page grew past its bytes, and only so many of its objects fit.
    Overflow {
        fitting: usize,
    },
}

async fn read(member: &ScopeMember, mut list: Request, size: PageSize) -> Result<Read, ApiError> {
    list.query.set("limit", size.objects.to_string());
    let mut memory = memory::reserve(&list.caller, 0)?;
    let response = async { member.call(list).boxed().await?.success().await }.await;
    let response = response.map_err(|error| error.on_member(member.name()))?;
    let warnings = response.warnings();
    let mut reader = ListReader::open(response.into_plain_body()).await?;
    let (mut items, mut bytes, mut reserved) = (Vec::new(), 0, 0);
    while let Some(item) = reader.next().await? {
        bytes += item.len() + OBJECT_OVERHEAD;
        // An aggregated API may ignore `limit`, and then its one page must be taken whole.
        if bytes > size.bytes && (1..size.objects).contains(&items.len()) {
            let fitting = items.len();
            return Ok(Read::Overflow { fitting });
        }
        if bytes > limits::DOCUMENT {
            let problem = format!("one page is larger than {} bytes", limits::DOCUMENT);
            return Err(ApiError::broken_reply(problem));
        }
        if bytes > reserved {
            reserved = bytes + bytes / 8;
            memory.resize(reserved)?;
        }
        items.push(item);
    }
    memory.resize(bytes)?;
    let page = RawPage {
        fitting: size.bytes / 4 * 3 / (bytes / items.len().max(1)).max(1),
        fields: reader.fields().clone(),
        items,
        warnings,
        bytes,
        memory,
    };
    match page.is_list() {
        true => Ok(Read::Page(page)),
        false => Err(ApiError::broken_reply("it is not a list")),
    }
}
