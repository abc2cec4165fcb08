//! The promises, checked as each answer arrives.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::invoices::Invoices;

/// A set of IDs that must all differ: a mode, and a tag or key within it.
pub type Space = (usize, &'static str);

/// Where IDs must rise: within a space, for one node or with `None` across all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Order {
    pub space: Space,
    pub node: Option<usize>,
}

/// What a run gave, if it kept every promise.
#[derive(Debug, PartialEq, Eq)]
pub struct Summary {
    /// A hash of every answer.
    digest: u64,
    /// How many answers there were of each mode, and how many numbers of the exact sequence.
    pub answers: [usize; 4],
}

#[derive(Default)]
pub struct Audit {
    pub invoices: Invoices,
    seen: HashSet<(Space, i64)>,
    /// The highest ID of any finished call.
    finished: HashMap<Order, i64>,
    answers: [usize; 3],
    digest: DefaultHasher,
    fault: Option<String>,
}

impl Audit {
    /// Call this before the call that it is for.
    pub fn floor(&self, order: Order) -> i64 {
        self.finished.get(&order).copied().unwrap_or(0)
    }

    pub fn record(&mut self, order: Order, floor: i64, ids: &[i64]) {
        let (mode, name) = order.space;
        self.answers[mode] += 1;
        (order, ids).hash(&mut self.digest);
        if let Some(id) = ids.iter().find(|&&id| !self.seen.insert((order.space, id))) {
            self.fail(format!("a repeat: {name} gave {id} twice"));
        }
        if ids[0] <= floor {
            self.fail(format!(
                "out of order: {name} gave {} after {floor}",
                ids[0]
            ));
        }
        let highest = self.finished.entry(order).or_default();
        *highest = ids[ids.len() - 1].max(*highest);
    }

    pub fn fail(&mut self, fault: String) {
        tracing::error!(fault);
        self.fault.get_or_insert(fault);
    }

    pub fn verdict(&self) -> Result<Summary, String> {
        let [segments, snowflakes, sequences] = self.answers;
        let summary = Summary {
            digest: self.digest.finish(),
            answers: [segments, snowflakes, sequences, self.invoices.numbers()],
        };
        self.fault.clone().map_or(Ok(summary), Err)
    }
}
