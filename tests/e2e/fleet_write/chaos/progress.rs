//! What the threads of one run share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::*;

#[derive(Default)]
pub(super) struct Progress {
    pub(super) tried: AtomicUsize,
    pub(super) acknowledged: AtomicUsize,
    pub(super) appended: AtomicUsize,
    is_over: AtomicBool,
    /// Answers that called something absent or forbidden which was neither.
    pub(super) false_answers: Mutex<Vec<String>>,
}

impl Progress {
    pub(super) fn note_false_answer(&self, reply: &Reply) {
        self.false_answers
            .lock()
            .unwrap()
            .push(format!("a false answer: {reply:?}"));
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }
}

/// Lets the threads end even if the test fails.
impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::SeqCst);
    }
}

pub(super) struct Finish<'a>(pub(super) &'a Progress);

pub(super) fn wait_for_more(counter: &AtomicUsize, more: usize) {
    let goal = counter.load(Ordering::SeqCst) + more;
    while counter.load(Ordering::SeqCst) < goal {
        let now = counter.load(Ordering::SeqCst);
        eventually("another write", || counter.load(Ordering::SeqCst) > now);
    }
}
