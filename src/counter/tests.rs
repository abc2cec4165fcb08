//! Properties of the plans, on rows in memory. They need no store and no runtime.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::clock::Clocks;
use crate::segment::HighWater;
use crate::store::{Companion, Share};

const NAME: &str = "tag";
const DAY_MS: i64 = 24 * 3_600_000;
/// Noon on 15 January 2027, in UTC.
const NOW: Clocks = Clocks {
    wall_ms: 1_800_014_400_000,
    store_ms: 1_800_014_400_000,
    max_skew_ms: 5_000,
};
const TODAY: Period = 20_270_115;
const LIMIT: i64 = 99_999_999;

/// A new tag's counter, stored in this way.
fn counter(storage: Storage) -> Counter {
    let (mode, options) = match storage {
        Storage::Leaf => ("segment", r#"{"limit":99999999}"#),
        Storage::Own => ("segment", r#"{"format":"{id:08}"}"#),
        Storage::Periods => ("segment", r#"{"format":"{date}{id:08}","reset":"day"}"#),
        Storage::Sections => ("sequence", r#"{"limit":99999999}"#),
        Storage::Ledger => unreachable!("its counters are in the ledger"),
    };
    let companion = Companion {
        mode: mode.into(),
        retired: false,
        options: options.into(),
        description: String::new(),
        high: 0,
        floor: 1,
        revision: 1,
    };
    let leaf = Leaf {
        max_id: 1,
        step: 10,
        description: String::new(),
    };
    let tag = Definition::of(NAME, Some(&companion)).unwrap();
    let row = TagRow {
        name: NAME.into(),
        companion: Some(companion),
        leaf: (storage == Storage::Leaf).then_some(leaf),
    };
    Counter::of(row, tag, Vec::new()).unwrap()
}

impl Counter {
    /// Changes the rows as a store would.
    fn apply(&mut self, raises: &[Raise]) {
        for raise in raises {
            let high = &mut self.row.companion.as_mut().unwrap().high;
            match raise {
                Raise::Adopt => unreachable!("the tag has a companion"),
                Raise::Ceilings(ceiling) => assert!(ceiling < high, "high is raised first"),
                Raise::High(to) => *high = (*high).max(*to),
                Raise::InsertLeaf(leaf) => drop(self.row.leaf.get_or_insert(leaf.clone())),
                Raise::MaxId(to) => {
                    let leaf = self.row.leaf.as_mut().unwrap();
                    leaf.max_id = leaf.max_id.max(*to);
                }
                Raise::Period(to) => {
                    match self.periods.iter_mut().find(|row| row.period == to.period) {
                        Some(row) => {
                            row.ceiling = row.ceiling.max(to.ceiling);
                            row.skipped = row.skipped.max(to.skipped);
                        }
                        None => self.periods.push(to.clone()),
                    }
                }
            }
        }
    }

    /// The period `days_ago`, if the tag has periods.
    fn day(&self, days_ago: i64) -> Option<Period> {
        (self.storage == Storage::Periods).then_some(TODAY - days_ago)
    }

    /// Reserves up to `count` IDs. The run is empty if the tag is exhausted.
    fn take(&mut self, period: Option<Period>, count: u64, share: Share) -> crate::run::Run {
        let run = self.free(period, 0, share).slice(0, count);
        if run.count == 0 {
            return run;
        }
        let raises = match self.plan_reserve(period, run) {
            Reservation::Leaf { end, .. } => vec![Raise::High(end), Raise::MaxId(end)],
            Reservation::Own { end, .. } => vec![Raise::High(end)],
            Reservation::Period { to, .. } => vec![Raise::Period(to)],
        };
        self.apply(&raises);
        run
    }

    /// Takes a step, and returns the IDs that it reserved, each with its period.
    fn step(&mut self, step: Step, share: Share) -> Vec<(Option<Period>, i64)> {
        match step {
            Step::Take { days_ago, count } => {
                let period = self.day(days_ago);
                let run = self.take(period, count, share);
                run.ids().map(|id| (period, id)).collect()
            }
            Step::Skip { days_ago, gap } => {
                let then = Clocks {
                    wall_ms: NOW.wall_ms - days_ago * DAY_MS,
                    store_ms: NOW.store_ms - days_ago * DAY_MS,
                    ..NOW
                };
                let plan = self.plan_skip(Skip::after_rewind(gap), then);
                self.apply(&plan.raises);
                Vec::new()
            }
        }
    }

    fn history(&mut self, steps: &[Step], share: Share) -> Vec<(Option<Period>, i64)> {
        let taken = steps.iter().flat_map(|&step| self.step(step, share));
        taken.collect()
    }
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Take { days_ago: i64, count: u64 },
    Skip { days_ago: i64, gap: u64 },
}

const DAYS: i64 = 5;

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let take = (0..DAYS, 1..50_u64).prop_map(|(days_ago, count)| Step::Take { days_ago, count });
    let skip = (0..DAYS, 0..500_u64).prop_map(|(days_ago, gap)| Step::Skip { days_ago, gap });
    prop::collection::vec(prop_oneof![3 => take, 1 => skip], 0..12)
}

fn segment_storage() -> impl Strategy<Value = Storage> {
    prop::sample::select(&[Storage::Leaf, Storage::Own, Storage::Periods][..])
}

fn share() -> impl Strategy<Value = Share> {
    (1..4_i64).prop_flat_map(|stride| (0..stride).prop_map(move |offset| Share { stride, offset }))
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn reservations_never_overlap_and_keep_to_their_share(
        storage in segment_storage(), share in share(), steps in steps(),
    ) {
        let taken = counter(storage).history(&steps, share);
        prop_assert_eq!(taken.iter().collect::<HashSet<_>>().len(), taken.len());
        prop_assert!(taken.iter().all(|(_, id)| id % share.stride == share.offset));
    }

    #[test]
    fn a_skip_adds_its_gap_to_every_period_that_has_begun_and_writing_it_twice_skips_once(
        storage in segment_storage(), steps in steps(), gap in 1..1_000_u64,
    ) {
        let mut counter = counter(storage);
        counter.history(&steps, Share::WHOLE);
        let before = counter.clone();
        let plan = counter.plan_skip(Skip::by_hand(gap), NOW);
        counter.apply(&plan.raises);
        counter.apply(&plan.raises);
        for period in (0..2 * DAYS).map(|days_ago| counter.day(days_ago)) {
            prop_assert_eq!(counter.next(period), before.next(period) + gap as i64);
        }
        prop_assert_eq!(plan.outcome.to, counter.next(counter.day(0)));
    }

    #[test]
    fn only_a_skip_by_hand_can_exhaust_a_tag(storage in segment_storage(), gap in LIMIT as u64..) {
        let counter = counter(storage);
        let automatic = counter.plan_skip(Skip::after_rewind(gap), NOW).outcome;
        prop_assert_eq!((automatic.to, automatic.exhausts), (1 + LIMIT / 10, false));
        let by_hand = counter.plan_skip(Skip::by_hand(gap), NOW).outcome;
        prop_assert_eq!((by_hand.to, by_hand.exhausts), (LIMIT + 1, true));
        prop_assert_eq!(by_hand.is_final, storage == Storage::Own);
    }

    #[test]
    fn after_a_write_back_nothing_that_was_given_is_free(
        storage in segment_storage(), kept in steps(), lost in steps(), loses_leaf: bool,
    ) {
        let mut counter = counter(storage);
        let mut taken = counter.history(&kept, Share::WHOLE);
        let mut restored = counter.clone();
        taken.extend(counter.history(&lost, Share::WHOLE));
        restored.row.leaf.take_if(|_| loses_leaf);

        let high_water = |period| {
            let ids = taken.iter().filter(|taken| taken.0 == period).map(|taken| taken.1);
            HighWater { highest: ids.max().unwrap_or(0), ..HighWater::default() }
        };
        let periods = (0..DAYS).rev().filter_map(|days_ago| counter.day(days_ago));
        let given = Given {
            own: high_water(None),
            periods: periods.map(|period| (period, high_water(Some(period)))).collect(),
        };
        let is_free = |counter: &Counter| taken.iter().any(|&(period, id)| id >= counter.next(period));
        prop_assert_eq!(restored.is_behind(&given), is_free(&restored));
        let known = Known::of(counter.row.clone(), given.clone()).unwrap();
        restored.apply(&restored.plan_write_back(&known, Margin::None));
        prop_assert!(!is_free(&restored) && !restored.is_behind(&given));
        prop_assert_eq!(restored.row.leaf.is_some(), storage == Storage::Leaf);
    }

    #[test]
    fn a_copy_is_behind_neither_lane_and_copying_again_wastes_nothing(
        storage in segment_storage(), on_first in steps(), on_other in steps(),
    ) {
        let mut first = counter(storage);
        first.history(&on_first, Share::WHOLE);
        let mut other = counter(storage);
        other.history(&on_other, Share { stride: 2, offset: 1 });
        let before = other.clone();
        other.apply(&first.plan_copy(&other.periods, 0));
        let once = other.clone();
        other.apply(&first.plan_copy(&other.periods, 0));
        for period in (0..2 * DAYS).map(|days_ago| first.day(days_ago)) {
            prop_assert!(once.next(period) >= first.next(period).max(before.next(period)));
            prop_assert_eq!(other.next(period), once.next(period));
        }
    }
}

#[test]
fn a_sequence_is_written_back_even_if_another_section_keeps_its_counter_high() {
    let mut counter = counter(Storage::Sections);
    counter.apply(&[Raise::High(900)]);
    let mut given = Given::default();
    assert!(!counter.is_behind(&given));
    given.own.highest = 100;
    assert!(counter.is_behind(&given));
    let known = Known::of(counter.row.clone(), given).unwrap();
    let raises = counter.plan_write_back(&known, Margin::None);
    assert_eq!(raises, [Raise::High(900), Raise::Ceilings(899)]);
}

#[test]
fn a_write_back_that_is_cut_short_is_repeated_until_the_tag_has_its_row() {
    let mut restored = counter(Storage::Leaf);
    restored.row.leaf = None;
    let mut given = Given::default();
    given.own.highest = 500;
    let known = Known::of(restored.row.clone(), given.clone()).unwrap();
    for raise in restored.plan_write_back(&known, Margin::None) {
        restored.apply(&[raise]);
        assert!(restored.row.leaf.is_some() || restored.is_behind(&given));
    }
    assert_eq!(restored.row.leaf.unwrap().max_id, 501);
}
