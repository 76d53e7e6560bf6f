//! The process-wide budget for memory whose size callers choose: bodies, list pages and watches.
//!
//! Whoever is about to hold such memory reserves it first, and gets a 429 if there is no room.
//! Nothing waits for room, so reservations cannot deadlock.
//!
//! A caller may hold at most three times what is still free. One caller alone can thus use three
//! quarters of the budget, and each further caller finds room in what the others had to leave.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::{ApiError, Caller};

const SHARE_OF_FREE: usize = 3;

static BUDGET: Budget = Budget::new(usize::MAX);

/// Reserves `bytes` for `caller` until the result is dropped. Reserving nothing always succeeds.
pub(crate) fn reserve(caller: &Caller, bytes: usize) -> Result<Reservation, ApiError> {
    BUDGET.reserve(caller, bytes)
}

/// Sets the size of the budget. Reservations that no longer fit stay, but cannot grow.
pub(crate) fn set_limit(bytes: usize) {
    BUDGET.0.lock().usage.limit = bytes;
}

pub(crate) fn usage() -> Usage {
    BUDGET.0.lock().usage
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) limit: usize,
    pub(crate) reserved: usize,
    /// How many reservations have been refused.
    pub(crate) refusals: u64,
}

#[derive(Debug)]
struct Budget(Mutex<Accounts>);

#[derive(Debug)]
struct Accounts {
    usage: Usage,
    by_caller: BTreeMap<u64, usize>,
}

impl Budget {
    const fn new(limit: usize) -> Self {
        Self(Mutex::new(Accounts {
            usage: Usage {
                limit,
                reserved: 0,
                refusals: 0,
            },
            by_caller: BTreeMap::new(),
        }))
    }

    fn reserve(&'static self, caller: &Caller, bytes: usize) -> Result<Reservation, ApiError> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        // Groups do not count, so that one user's several credentials have one share.
        let name = caller.user.as_ref().map(|user| &user.name);
        let mut reservation = Reservation {
            budget: self,
            account: HASHER.hash_one((name, &caller.authorization)),
            bytes: 0,
        };
        reservation.grow(bytes)?;
        Ok(reservation)
    }
}

/// Memory that counts against one caller until this is dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: &'static Budget,
    account: u64,
    bytes: usize,
}

impl Reservation {
    /// Reserves `more` bytes. After a refusal the reservation is as it was.
    pub(crate) fn grow(&mut self, more: usize) -> Result<(), ApiError> {
        if more == 0 {
            return Ok(());
        }
        let Accounts { usage, by_caller } = &mut *self.budget.0.lock();
        let held = by_caller.get(&self.account).copied().unwrap_or_default();
        let free = usage.limit.saturating_sub(usage.reserved);
        let left = free.saturating_sub(more);
        if held.saturating_add(more) > left.saturating_mul(SHARE_OF_FREE) {
            usage.refusals += 1;
            let [more, held, limit] = [more, held, usage.limit].map(|it| it.div_ceil(1 << 20));
            return Err(ApiError::too_many_requests(format!(
                "this needs {more} MiB of memory beside the {held} MiB that your requests and watches hold, which is more than your share of kubemeld's limits.memory ({limit} MiB); try again later, or raise that limit"
            )));
        }
        by_caller.insert(self.account, held + more);
        usage.reserved += more;
        self.bytes += more;
        Ok(())
    }

    /// Gives back `less` bytes, or all if it holds fewer.
    pub(crate) fn shrink(&mut self, less: usize) {
        let less = less.min(self.bytes);
        if less == 0 {
            return;
        }
        self.bytes -= less;
        let Accounts { usage, by_caller } = &mut *self.budget.0.lock();
        usage.reserved -= less;
        let held = by_caller.entry(self.account).or_insert(less);
        *held -= less;
        if *held == 0 {
            by_caller.remove(&self.account);
        }
    }

    /// Grows or shrinks to `bytes`. Shrinking cannot fail.
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.shrink(self.bytes.saturating_sub(bytes));
        self.grow(bytes - self.bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::super::User;
    use super::*;

    fn user(name: &str, group: &str) -> Caller {
        Caller::of(User {
            name: name.to_owned(),
            groups: vec![group.to_owned()],
            ..User::default()
        })
    }

    #[test]
    fn a_caller_at_its_share_leaves_room_for_others_and_all_comes_back() {
        static BUDGET: Budget = Budget::new(1600);
        let mut first = BUDGET.reserve(&user("al", "a"), 1200).unwrap();
        let refusal = BUDGET.reserve(&user("al", "b"), 1).unwrap_err();
        assert_eq!(refusal.code(), 429);
        assert!(first.grow(usize::MAX).is_err());

        let second = BUDGET.reserve(&user("bo", "a"), 300).unwrap();
        assert!(BUDGET.reserve(&user("cy", "a"), 76).is_err());
        first.resize(100).unwrap();
        assert_eq!(BUDGET.0.lock().usage.reserved, 400);

        drop((first, second));
        let accounts = BUDGET.0.lock();
        assert_eq!((accounts.usage.reserved, accounts.usage.refusals), (0, 3));
        assert!(accounts.by_caller.is_empty());
    }
}
