//! The ledger: the table that has the numbers of exact sequences.
//!
//! The rows of a series form a chain. Each names the value that it follows, and that is part of its
//! primary key. So of two inserts that go on from the same row, one fails.

use async_trait::async_trait;

use super::StoreResult;

/// What one counter of an exact sequence counts for.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Series {
    pub key: String,
    /// 0 for a tag without periods.
    pub period: i64,
}

/// A row of `idmint_number`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NumberRow {
    pub tag: String,
    pub series: Series,
    /// The `last` of the row before, or 0.
    pub after: i64,
    pub first: i64,
    pub last: i64,
    /// How much of its tag's gaps the series has skipped, up to this row.
    pub skipped: i64,
    pub batch: Batch,
    /// `None` for a jump that no caller asked for, and for a row that has been cleared.
    pub record: Option<Record>,
}

impl NumberRow {
    /// Its primary key.
    pub fn place(&self) -> (&str, &Series, i64) {
        (&self.tag, &self.series, self.after)
    }

    /// Whether one table could not hold both rows.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let records = self.record.as_ref().zip(other.record.as_ref());
        let is_same_request =
            records.is_some_and(|(a, b)| (&a.request, a.part) == (&b.request, b.part));
        self.place() == other.place() || (self.tag == other.tag && is_same_request)
    }

    /// The row as it is once it has been cleared.
    pub fn cleared(&self) -> Self {
        Self {
            batch: Batch::CLEARED,
            record: None,
            ..self.clone()
        }
    }
}

/// What it takes to give a request the same answer again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Record {
    /// The idempotency key.
    pub request: String,
    /// The place of the row's key among those of the request.
    pub part: i64,
    /// The time that the numbers show, in seconds since 1970 by the clocks of the tag's zone.
    pub local_time: i64,
    /// Whether the caller chose the date.
    pub is_dated: bool,
}

/// The name of the rows that one insert made: a Unix millisecond, and random bits below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Batch(pub i64);

impl Batch {
    pub const CLEARED: Self = Self(0);
    const RANDOM_BITS: u32 = 20;

    /// A new name, for rows that are inserted at about this time.
    pub fn new(unix_ms: i64) -> Self {
        Self(Self::first_at(unix_ms).0 | fastrand::i64(0..1 << Self::RANDOM_BITS))
    }

    /// The least name of this millisecond.
    pub fn first_at(unix_ms: i64) -> Self {
        Self(unix_ms.clamp(0, i64::MAX >> Self::RANDOM_BITS) << Self::RANDOM_BITS)
    }
}

/// How the ledger stood before some rows were read. An insert that rests on those rows has this as
/// its condition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Basis {
    /// Rows from before this time may be cleared. Rows that are inserted under one horizon are never
    /// cleared under it, so an insert cannot take the place of a row that it has not seen.
    pub horizon_ms: i64,
    /// The epoch of the store's recoveries, and whether one is under way. With a witness there are no
    /// recoveries, and the epoch is no condition.
    pub epoch: Option<i64>,
    pub is_settling: bool,
    /// The server's clock. SQLite has none.
    pub now_ms: Option<i64>,
    /// If set, an insert fails once the server's clock has passed this.
    pub deadline_ms: Option<i64>,
    /// The same of the witness, if one takes part.
    pub witness: Option<Box<Self>>,
}

impl Basis {
    /// A batch is whole, and has its records, for at least this long after the horizon.
    pub const MARGIN_MS: i64 = 3_600_000;

    /// The time before which a batch may have been cleared on either side, or soon will be.
    pub fn old_before_ms(&self) -> i64 {
        let of_witness = self.witness.as_ref().map_or(0, |it| it.horizon_ms);
        self.horizon_ms.max(of_witness) + Self::MARGIN_MS
    }

    /// A name for a new batch. Even if the clock has gone back, it is not old.
    pub fn new_batch(&self, now_ms: i64) -> Batch {
        Batch::new(now_ms.max(self.old_before_ms() + Self::MARGIN_MS))
    }
}

/// What the ledger has of some series and some requests.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Found {
    /// The last row of each series that has one.
    pub heads: Vec<NumberRow>,
    pub records: Vec<NumberRow>,
}

/// The ledger. Its inserts give nothing to anyone; those that do are in `GrantStore`.
#[async_trait]
pub(crate) trait LedgerStore: Send + Sync {
    /// Fences the releases that know no ledger, unless that has been done, and reads the basis.
    async fn open_ledger(&self) -> StoreResult<Basis>;
    /// With a witness, it returns only rows that both sides have.
    async fn find_numbers(
        &self,
        tag: &str,
        series: &[Series],
        requests: &[&str],
    ) -> StoreResult<Found>;
    /// The tag's series that follow `after`, in their order, each with the `after` of its last row.
    async fn list_series(
        &self,
        tag: &str,
        after: Option<&Series>,
        limit: u32,
    ) -> StoreResult<Vec<(Series, i64)>>;
    /// Inserts all of the rows, or none if the basis has changed or one of them clashes.
    async fn insert_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool>;
    /// Takes the records from these batches. Their numbers stay used.
    async fn forget_requests(&self, batches: &[Batch]) -> StoreResult<()>;
    /// Raises the horizon.
    async fn raise_horizon(&self, to_ms: i64) -> StoreResult<()>;
    /// Clears some of the rows from before the horizon: of each series, it deletes all but the last
    /// of them. Returns whether it found any.
    async fn clear_numbers(&self, basis: &Basis) -> StoreResult<bool>;

    // The rest is for comparing a store with its witness.

    /// The batches that follow `after`, in their order, each with its count of rows.
    async fn list_batches(&self, after: Batch, limit: u32) -> StoreResult<Vec<(Batch, i64)>>;
    async fn rows_of_batches(&self, batches: &[Batch]) -> StoreResult<Vec<NumberRow>>;
    /// The stored rows that clash with any of these.
    async fn clashing_numbers(&self, rows: &[NumberRow]) -> StoreResult<Vec<NumberRow>>;
    /// Deletes those of the rows that are still as given.
    async fn remove_numbers(&self, rows: &[NumberRow]) -> StoreResult<()>;
}
