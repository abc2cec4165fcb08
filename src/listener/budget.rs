//! The room that a server's connections share: places for them, and memory for large messages.
//!
//! When either runs short, connections that keep the node waiting give way to those that have work
//! for it. If there are none, the newcomer is refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The memory for large requests and answers, of all connections together.
const SHARED_BYTES: usize = 48 << 20;
/// The memory that comes with a place. It is enough for the usual request and its answer.
pub(crate) const OWN_BYTES: usize = 16 << 10;
/// How long a client may keep the node waiting before its connection can be made to give way.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// Each search for room visits every connection. So it frees this fraction of the whole besides.
const SPARE_DIVISOR: usize = 64;

/// What a connection needs from its client before it can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    FirstRequest,
    NextRequest,
    /// The rest of a request, or that the client reads the answer.
    Progress,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Wait {
    pub need: Need,
    pub since: Instant,
}

impl Wait {
    /// Connections give way in this order. `None` if this one need not.
    fn rank(self, now: Instant) -> Option<(u8, Instant)> {
        let is_overdue = now - self.since >= GRACE;
        let class = match (self.need, is_overdue) {
            (Need::FirstRequest | Need::Progress, true) => 0,
            (Need::NextRequest, true) => 1,
            (Need::FirstRequest, false) => 2,
            (Need::NextRequest | Need::Progress, false) => return None,
        };
        Some((class, self.since))
    }
}

/// What a connection and the budget tell each other.
struct Status {
    /// `None` while the node has work to do for it.
    wait: Option<Wait>,
    must_leave: bool,
    waker: Option<Waker>,
}

struct Holder {
    status: Arc<Mutex<Status>>,
    shared_bytes: usize,
}

/// The connections that have a place, by their numbers, and the sum of the memory that they hold.
#[derive(Default)]
struct Holders {
    by_number: HashMap<u64, Holder>,
    last_number: u64,
    shared_bytes: usize,
}

impl Holders {
    fn remove(&mut self, number: u64) -> Option<Holder> {
        let holder = self.by_number.remove(&number)?;
        self.shared_bytes -= holder.shared_bytes;
        Some(holder)
    }

    /// Has connections give way, until their shares add up to `wanted` or none is left that must.
    fn free(&mut self, mut wanted: usize, share: impl Fn(u64, &Holder) -> usize) {
        let now = Instant::now();
        let candidate = |(&number, holder): (&u64, &Holder)| {
            let share = Some(share(number, holder)).filter(|&share| share > 0)?;
            Some((holder.status.lock().wait?.rank(now)?, number, share))
        };
        let mut candidates: Vec<_> = self.by_number.iter().filter_map(candidate).collect();
        candidates.sort_unstable();
        for (_, number, share) in candidates {
            if wanted == 0 {
                break;
            }
            wanted = wanted.saturating_sub(share);
            let holder = self.remove(number).expect("it has just been listed");
            let mut status = holder.status.lock();
            status.must_leave = true;
            status.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}

pub(crate) struct Budget {
    max_connections: usize,
    holders: Mutex<Holders>,
}

impl Budget {
    pub fn new(max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            max_connections,
            holders: Mutex::default(),
        })
    }

    /// A place for a new connection. `None` if all are taken, and no connection gives way.
    pub fn admit(self: &Arc<Self>) -> Option<Place> {
        let mut holders = self.holders.lock();
        if holders.by_number.len() >= self.max_connections {
            holders.free(1 + self.max_connections / SPARE_DIVISOR, |_, _| 1);
        }
        if holders.by_number.len() >= self.max_connections {
            return None;
        }
        let status = Arc::new(Mutex::new(Status {
            wait: Some(Wait {
                need: Need::FirstRequest,
                since: Instant::now(),
            }),
            must_leave: false,
            waker: None,
        }));
        holders.last_number += 1;
        let number = holders.last_number;
        let holder = Holder {
            status: status.clone(),
            shared_bytes: 0,
        };
        holders.by_number.insert(number, holder);
        Some(Place {
            budget: self.clone(),
            number,
            status,
            bytes: AtomicUsize::new(OWN_BYTES),
        })
    }
}

/// One connection's part of the budget. Only that connection's task uses it.
pub(crate) struct Place {
    budget: Arc<Budget>,
    number: u64,
    status: Arc<Mutex<Status>>,
    /// It falls only by [`Self::shrink`].
    bytes: AtomicUsize,
}

impl Place {
    /// Says what the connection is waiting for. `waker` is woken once it must leave.
    pub fn report(&self, wait: Option<Wait>, waker: &Waker) {
        let mut status = self.status.lock();
        status.wait = wait;
        status.waker.get_or_insert_with(|| waker.clone());
    }

    /// Whether its room has been given to another connection.
    pub fn must_leave(&self) -> bool {
        self.status.lock().must_leave
    }

    /// Whether it holds shared memory while that is getting scarce. It then closes after its answer.
    pub fn should_make_room(&self) -> bool {
        self.bytes.load(Relaxed) > OWN_BYTES
            && self.budget.holders.lock().shared_bytes > SHARED_BYTES / 2
    }

    /// Gives the connection this much memory in all, unless there is no room.
    pub fn grow_to(&self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes.load(Relaxed));
        if more == 0 {
            return true;
        }
        let mut holders = self.budget.holders.lock();
        if bytes > SHARED_BYTES || !holders.by_number.contains_key(&self.number) {
            return false;
        }
        let lacking = (holders.shared_bytes + more).saturating_sub(SHARED_BYTES);
        if lacking > 0 {
            let of_another =
                |number, holder: &Holder| usize::from(number != self.number) * holder.shared_bytes;
            holders.free(lacking + SHARED_BYTES / SPARE_DIVISOR, of_another);
        }
        if holders.shared_bytes + more > SHARED_BYTES {
            return false;
        }
        holders.shared_bytes += more;
        let own = holders.by_number.entry(self.number);
        own.and_modify(|holder| holder.shared_bytes += more);
        self.bytes.store(bytes, Relaxed);
        true
    }

    /// Gives back all shared memory. The connection must have dropped its large buffers.
    pub fn shrink(&self) {
        let more = self.bytes.swap(OWN_BYTES, Relaxed) - OWN_BYTES;
        let mut holders = self.budget.holders.lock();
        if let Some(holder) = holders.by_number.get_mut(&self.number) {
            holder.shared_bytes -= more;
            holders.shared_bytes -= more;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.budget.holders.lock().remove(self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(budget: &Arc<Budget>, need: Option<Need>) -> Place {
        let place = budget.admit().unwrap();
        let since = Instant::now();
        place.report(need.map(|need| Wait { need, since }), Waker::noop());
        place
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_connections_give_way_first_then_idle_ones_and_working_ones_never() {
        let budget = Budget::new(3);
        let needs = [None, Some(Need::NextRequest), Some(Need::Progress)];
        let [working, idle, stalled] = needs.map(|need| waiting(&budget, need));
        assert!(budget.admit().is_none());

        tokio::time::advance(GRACE).await;
        let _first = waiting(&budget, None);
        assert!(stalled.must_leave() && !idle.must_leave());
        let silent = budget.admit().unwrap();
        assert!(idle.must_leave());
        let _second = waiting(&budget, None);
        assert!(silent.must_leave());
        assert!(budget.admit().is_none() && !working.must_leave());
    }

    #[tokio::test(start_paused = true)]
    async fn memory_is_refused_until_its_holder_has_stalled_or_gone() {
        let budget = Budget::new(9);
        let [small, large, late] = [(); 3].map(|()| waiting(&budget, Some(Need::Progress)));
        assert!(large.grow_to(SHARED_BYTES) && large.should_make_room());
        assert!(!late.grow_to(1 << 20));
        assert!(small.grow_to(OWN_BYTES) && !small.should_make_room());

        tokio::time::advance(GRACE).await;
        assert!(late.grow_to(1 << 20));
        assert!(large.must_leave() && !small.must_leave() && !late.must_leave());
        drop((large, late));
        assert!(small.grow_to(SHARED_BYTES));
    }
}
