//! The ledger, in memory.

use std::collections::BTreeMap;

use super::*;

impl Tables {
    fn numbers_where(&self, is_wanted: impl Fn(&NumberRow) -> bool) -> Vec<NumberRow> {
        self.numbers
            .values()
            .filter(|row| is_wanted(row))
            .cloned()
            .collect()
    }
}

fn key_of(row: &NumberRow) -> (String, Series, i64) {
    (row.tag.clone(), row.series.clone(), row.after)
}

#[async_trait]
impl LedgerStore for MemoryStore {
    /// There are no earlier releases to fence.
    async fn open_ledger(&self) -> StoreResult<Basis> {
        let database = self.network.database();
        statement!(self.checked(database), |t| Basis {
            horizon_ms: t.horizon_ms,
            epoch: Some(t.recovery.epoch),
            is_settling: t.recovery.settling,
            now_ms: Some(database.now_ms()),
            ..Basis::default()
        })
    }

    async fn find_numbers(
        &self,
        tag: &str,
        series: &[Series],
        requests: &[&str],
    ) -> StoreResult<Found> {
        let requests: Vec<String> = requests.iter().map(|&request| request.into()).collect();
        statement!(self.unfenced(tag, series), |t| {
            let head = |series: &Series| {
                let [start, end] = [0, i64::MAX].map(|after| (tag.clone(), series.clone(), after));
                Some(t.numbers.range(start..=end).next_back()?.1.clone())
            };
            let is_asked = |record: &Record| requests.contains(&record.request);
            Found {
                heads: series.iter().filter_map(head).collect(),
                records: t.numbers_where(|row| {
                    row.tag == tag && row.record.as_ref().is_some_and(is_asked)
                }),
            }
        })
    }

    async fn list_series(
        &self,
        tag: &str,
        after: Option<&Series>,
        limit: u32,
    ) -> StoreResult<Vec<(Series, i64)>> {
        let after = after.cloned();
        statement!(self.unfenced(tag), |t| {
            let rows = t.numbers_where(|row| row.tag == tag && Some(&row.series) > after.as_ref());
            let lasts: BTreeMap<_, _> = rows
                .into_iter()
                .map(|row| (row.series, row.after))
                .collect();
            lasts.into_iter().take(limit as usize).collect()
        })
    }

    async fn insert_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool> {
        let database = self.network.database();
        statement!(self.fenced(basis, rows, database), |t| {
            let clashes = |stored: &NumberRow| rows.iter().any(|row| row.clashes_with(stored));
            let is_accepted = t.horizon_ms == basis.horizon_ms
                && basis.epoch.is_none_or(|epoch| epoch == t.recovery.epoch)
                && basis
                    .deadline_ms
                    .is_none_or(|end_ms| database.now_ms() <= end_ms)
                && !t.numbers.values().any(clashes);
            if is_accepted {
                t.numbers
                    .extend(rows.into_iter().map(|row| (key_of(&row), row)));
            }
            is_accepted
        })
    }

    async fn forget_requests(&self, batches: &[Batch]) -> StoreResult<()> {
        statement!(self.checked(batches), |t| {
            for row in t.numbers.values_mut() {
                row.record.take_if(|_| batches.contains(&row.batch));
            }
        })
    }

    async fn raise_horizon(&self, to_ms: i64) -> StoreResult<()> {
        self.checked(move |t| raise(&mut t.horizon_ms, to_ms)).await
    }

    async fn clear_numbers(&self, basis: &Basis) -> StoreResult<bool> {
        let end = Batch::first_at(basis.horizon_ms);
        statement!(self.checked(basis), |t| {
            let old = t.numbers_where(|row| row.batch < end);
            let lasts: BTreeMap<_, _> = old
                .iter()
                .map(|row| ((&row.tag, &row.series), row.cleared()))
                .collect();
            if t.horizon_ms == basis.horizon_ms {
                t.numbers.retain(|_, row| row.batch >= end);
                t.numbers
                    .extend(lasts.into_values().map(|row| (key_of(&row), row)));
            }
            old.iter().any(|row| row.batch != Batch::CLEARED)
        })
    }

    async fn list_batches(&self, after: Batch, limit: u32) -> StoreResult<Vec<(Batch, i64)>> {
        statement!(self.unfenced(), |t| {
            let mut counts = BTreeMap::new();
            for row in t.numbers.values().filter(|row| row.batch > after) {
                *counts.entry(row.batch).or_default() += 1;
            }
            counts.into_iter().take(limit as usize).collect()
        })
    }

    async fn rows_of_batches(&self, batches: &[Batch]) -> StoreResult<Vec<NumberRow>> {
        statement!(self.unfenced(batches), |t| t
            .numbers_where(|row| batches.contains(&row.batch)))
    }

    async fn clashing_numbers(&self, rows: &[NumberRow]) -> StoreResult<Vec<NumberRow>> {
        statement!(self.unfenced(rows), |t| t.numbers_where(|stored| rows
            .iter()
            .any(|row| row.clashes_with(stored))))
    }

    async fn remove_numbers(&self, rows: &[NumberRow]) -> StoreResult<()> {
        statement!(self.checked(rows), |t| {
            let is_given = |stored: &NumberRow| {
                let is_same = |row: &NumberRow| {
                    (row.place(), row.last, row.batch)
                        == (stored.place(), stored.last, stored.batch)
                };
                rows.iter().any(is_same)
            };
            t.numbers.retain(|_, stored| !is_given(stored));
        })
    }
}
