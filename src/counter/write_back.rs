//! Planning a write-back: raising a counter above what this node has been given of it.

use super::{Counter, GapCap, Raise, Storage};
use crate::number::Period;
use crate::segment::HighWater;
use crate::store::{Leaf, PeriodRow, TagRow};
use crate::tag::{Definition, Mode};

/// The high-water marks that a node has of one tag.
#[derive(Debug, Clone, Default)]
pub(crate) struct Given {
    /// That of a tag without periods. For a sequence, it is the highest ceiling of any section.
    pub own: HighWater,
    /// In the order of their periods.
    pub periods: Vec<(Period, HighWater)>,
}

/// All that a node knows of a tag's counter, for a store that has lost some of it.
pub(crate) struct Known {
    pub(super) tag: Definition,
    pub(super) given: Given,
    pub(super) description: String,
}

impl Known {
    /// Returns `None` if this release does not understand `row`.
    pub fn of(row: TagRow, given: Given) -> Option<Self> {
        Some(Self {
            tag: Definition::of(&row.name, row.companion.as_ref()).ok()?,
            description: row.companion.map(|c| c.description).unwrap_or_default(),
            given,
        })
    }

    /// The tag's row in `leaf_alloc`, as well as this node can tell. `None` if it should have none.
    pub fn leaf(&self) -> Option<Leaf> {
        let last_step = self.given.own.step.map(|step| step as i64);
        let step = self.tag.options.step.or(last_step);
        (Storage::of(&self.tag)? == Storage::Leaf).then(|| Leaf {
            max_id: self.given.own.highest + 1,
            step: step.unwrap_or(Mode::Segment.default_step()),
            description: self.description.clone(),
        })
    }
}

/// What a write-back adds to a high-water mark, for the nodes that cannot report theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Margin {
    None,
    /// Those nodes were probably taking as much as this one.
    FourRanges,
}

impl Margin {
    fn beside(self, given: &HighWater) -> u64 {
        match self {
            Self::None => 0,
            Self::FourRanges => given.size.saturating_mul(4),
        }
    }
}

impl Counter {
    /// Whether the store may offer again what this node has been given.
    pub(super) fn is_behind(&self, given: &Given) -> bool {
        // One section's ceiling can be lost, while another keeps the tag's counter high.
        let may_lack_a_ceiling = self.has_sections() && given.own.highest > 0;
        may_lack_a_ceiling
            || given.own.highest >= self.next(None)
            || self.periods_behind(given).next().is_some()
    }

    fn periods_behind<'a>(
        &self,
        given: &'a Given,
    ) -> impl Iterator<Item = &'a (Period, HighWater)> {
        let periods = given.periods.iter();
        periods.filter(|(period, given)| given.highest >= self.next(Some(*period)))
    }

    /// The rows must have been read from the first of the given periods on.
    pub(super) fn plan_write_back(&self, known: &Known, margin: Margin) -> Vec<Raise> {
        let given = &known.given;
        let above = |given: &HighWater| {
            let gap = margin.beside(given);
            self.add_gap(given.highest + 1, gap, GapCap::TenthOfRemainder)
        };
        let mut raises = Vec::new();
        for (period, given) in self.periods_behind(given) {
            let row = PeriodRow::new(&self.row.name, *period, above(given) - 1, 0);
            raises.push(Raise::Period(row));
        }
        let next = above(&given.own).max(self.next(None));
        // The row comes first. Once `high` has risen, a write-back that was cut short is not repeated.
        if self.row.leaf.is_none()
            && let Some(leaf) = known.leaf()
        {
            raises.push(Raise::InsertLeaf(Leaf {
                max_id: next,
                ..leaf
            }));
        }
        raises.extend(self.raises_to(next));
        raises
    }
}
