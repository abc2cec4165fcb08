//! The counters of one section's keys, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// Set on a counter that has been used again since it came, or since the last eviction.
const USED_AGAIN: u64 = 1 << 63;

/// A key is kept as a 64-bit keyed hash, so it costs the same at any length. Two keys with one hash
/// would share a counter: each would still rise strictly, only not by exactly 1.
#[derive(Debug)]
pub(super) struct Counters {
    by_key: HashMap<u64, u64, BuildHasherDefault<AlreadyHashed>>,
    /// No key that is not in memory has been given more than this.
    floor: i64,
}

impl Counters {
    pub fn above(floor: i64) -> Self {
        let by_key = HashMap::default();
        Self { by_key, floor }
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// A value no lower than any that the key has been given.
    #[inline]
    pub fn last(&self, key: u64) -> i64 {
        self.by_key
            .get(&key)
            .map_or(self.floor, |&counter| value(counter))
    }

    #[inline]
    pub fn set(&mut self, key: u64, last: i64) {
        let last = last.unsigned_abs();
        let counter = self.by_key.entry(key);
        counter
            .and_modify(|counter| *counter = last | USED_AGAIN)
            .or_insert(last);
    }

    /// Drops a quarter of the keys, the cold ones first, and raises the floor over them.
    pub fn evict(&mut self) {
        let quarter = self.len().div_ceil(4);
        let cold = self
            .by_key
            .values()
            .filter(|&counter| counter & USED_AGAIN == 0)
            .count();
        let mut quota = [cold.min(quarter), quarter.saturating_sub(cold)];
        // A new table, because one with deletions in it may grow although its content does not.
        let room = HashMap::with_capacity_and_hasher(self.len() - quarter, Default::default());
        for (key, counter) in std::mem::replace(&mut self.by_key, room) {
            let quota = &mut quota[usize::from(counter & USED_AGAIN != 0)];
            if *quota > 0 {
                *quota -= 1;
                self.floor = self.floor.max(value(counter));
            } else {
                self.by_key.insert(key, counter & !USED_AGAIN);
            }
        }
    }
}

fn value(counter: u64) -> i64 {
    (counter & !USED_AGAIN) as i64
}

#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("the keys are numbers");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_evicted_key_goes_on_above_its_last_value_and_a_hot_one_stays() {
        let (mut rng, mut counters) = (fastrand::Rng::with_seed(7), Counters::above(10));
        let (keys, mut given) = ([(); 3_000].map(|()| rng.u64(..)), HashMap::new());
        for round in 1..=30_000 {
            let key = keys[rng.usize(..keys.len())];
            let last = counters.last(key) + rng.i64(1..5);
            assert!(last > given.insert(key, last).unwrap_or(10));
            counters.set(key, last);
            counters.set(1, counters.last(1) + 1);
            assert_eq!(counters.last(1), 10 + round);
            if counters.len() > 200 {
                counters.evict();
            }
        }
    }
}
