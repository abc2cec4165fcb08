//! The promises, checked as each answer arrives.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A set of IDs that must all differ: a mode, and a tag or key within it.
pub type Space = (usize, &'static str);
/// Within a space, IDs must rise for each node, or with `None` across all.
pub type Order = (Space, Option<usize>);

#[derive(Default)]
pub struct Audit {
    seen: HashSet<(Space, i64)>,
    /// The highest ID of any finished call.
    finished: HashMap<Order, i64>,
    pub answers: [usize; 3],
    pub digest: DefaultHasher,
    pub fault: Option<String>,
}

impl Audit {
    /// Call this before the call that it is for.
    pub fn floor(&self, order: Order) -> i64 {
        self.finished.get(&order).copied().unwrap_or(0)
    }

    pub fn record(&mut self, order: Order, floor: i64, ids: &[i64]) {
        let space = order.0;
        self.answers[space.0] += 1;
        (order, ids).hash(&mut self.digest);
        if let Some(id) = ids.iter().find(|&&id| !self.seen.insert((space, id))) {
            self.fail(format!("a repeat: {} gave {id} twice", space.1));
        }

        if ids[0] <= floor {
            self.fail(format!(
                "out of order: {} gave {} after {floor}",
                space.1, ids[0]
            ));
        }
        let highest = self.finished.entry(order).or_default();
        *highest = ids[ids.len() - 1].max(*highest);
    }

    pub fn fail(&mut self, fault: String) {
        tracing::error!(fault);
        self.fault.get_or_insert(fault);
    }

    pub fn verdict(&self) -> Result<(u64, [usize; 3]), String> {
        self.fault
            .clone()
            .map_or(Ok((self.digest.finish(), self.answers)), Err)
    }
}
