//! What the catalog holds for one tag.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use super::Sources;
use crate::Error;
use crate::counter::{Buffers, CounterBuffer, Given};
use crate::number::Numbering;
use crate::role::Role;
use crate::segment::Level;
use crate::sequence::Sequence;
use crate::snowflake::Generator;
use crate::store::{Companion, TagRow};
use crate::tag::{self, Definition, Mode};

/// One tag at one revision. A change to the tag replaces it.
pub(crate) struct ServedTag {
    pub name: Arc<str>,
    /// The row that this came from, for a store that loses it.
    pub companion: Option<Companion>,
    pub serving: Serving,
    /// The IDs that have left through the node, at any revision. Handles count none.
    pub issued: Arc<AtomicU64>,
    /// Tells the handles that keep this to look in the catalog again.
    pub is_replaced: AtomicBool,
    /// The last rows that this release understood, if `companion` is of a later one.
    last_understood: Option<Box<TagRow>>,
    /// Passed on at each change, even through retirement, so that the tag's IDs keep rising.
    buffers: Option<Buffers>,
    /// The highest value given at earlier revisions. A sequence forgets its own when it is retired.
    earlier_highest: i64,
    /// The highest `high` that this node has read of the tag, at any revision.
    read_high: AtomicI64,
    /// The most IDs that one call may take.
    pub max_count: u64,
    warm: bool,
    start: i64,
    limit: i64,
}

/// Where a tag's IDs come from.
pub(crate) enum Serving {
    Segment(CounterBuffer, Option<Fallback>),
    Snowflake(Arc<Generator>),
    Sequence(Arc<Sequence>),
    /// An exact sequence. The ledger reads its definition by itself.
    Exact,
    /// A segment or snowflake tag whose IDs leave only as text.
    Numbered(Numbered),
    /// The tag is retired, or this node cannot serve it.
    Refused(Error),
}

/// The snowflakes that stand in for a segment tag during an outage.
pub(crate) struct Fallback {
    pub generator: Arc<Generator>,
    /// The counter stays below this, so no fallback ID may.
    pub bound: i64,
}

/// How a node serves a tag with `format`, `reset` or `scramble`.
pub(crate) struct Numbered {
    pub numbering: Arc<Numbering>,
    pub origin: Origin,
}

/// Where the IDs inside business numbers come from.
pub(crate) enum Origin {
    Counter(Buffers),
    Snowflake(Arc<Generator>),
}

impl ServedTag {
    /// Takes over from `old`. The IDs that the change forbids leave the tag's buffers here.
    pub(super) fn new(row: &TagRow, old: Option<&Self>, sources: &Sources) -> Self {
        let name = old.map_or_else(|| row.name.as_str().into(), |old| old.name.clone());
        let mut served = Self {
            companion: row.companion.clone(),
            serving: Serving::Refused(tag::retired(&name)),
            issued: old.map(|old| old.issued.clone()).unwrap_or_default(),
            is_replaced: AtomicBool::new(false),
            last_understood: None,
            buffers: old.and_then(|old| old.buffers.clone()),
            earlier_highest: old.map_or(0, |old| old.given().own.highest),
            read_high: AtomicI64::new(old.map_or(0, |old| old.read_high.load(Relaxed))),
            max_count: u64::MAX,
            warm: sources.warm,
            start: 1,
            limit: 1,
            name,
        };
        match Definition::of(&row.name, row.companion.as_ref()) {
            Ok(tag) => served.follow(&tag, sources),
            Err(invalid) => {
                served.serving = Serving::Refused(invalid);
                served.last_understood = old.map(|old| Box::new(old.understood_row()));
            }
        }
        if !matches!(served.serving, Serving::Sequence(_)) {
            sources.sequences.forget(&served.name);
        }
        if served.mode() != Some(Mode::Segment)
            && let Some(buffers) = &served.buffers
        {
            buffers.close();
        }
        if let Some(old) = old {
            old.is_replaced.store(true, Relaxed);
        }
        served
    }

    fn follow(&mut self, tag: &Definition, sources: &Sources) {
        self.warm |= tag.options.warm;
        self.max_count = tag.options.max_count();
        self.start = tag.options.start();
        self.limit = tag.options.limit();
        if tag.options.exact {
            sources.ledger.note_tag();
        }
        if tag.retired {
            return;
        }
        self.serving = match tag.mode {
            Mode::Snowflake => sources.snowflake(tag),
            Mode::Sequence => sources.sequence(&self.name, tag, &self.issued),
            Mode::Segment => {
                let buffers = self.open_buffers(tag, sources);
                sources.segment(&self.name, tag, &buffers)
            }
        };
    }

    fn open_buffers(&mut self, tag: &Definition, sources: &Sources) -> Buffers {
        // A tag's numbers change only if the store has lost it, and it was registered again. What is
        // held for the old numbers must not be printed as the new.
        let is_for_other_numbers = |held: &mut Buffers| held.numbering() != tag.numbering.as_ref();
        if let Some(stale) = self.buffers.take_if(is_for_other_numbers) {
            tracing::error!(
                tag = &*self.name,
                "the tag has been registered again with other numbers, which may equal earlier ones"
            );
            stale.close();
        }
        let revision = self.revision();
        let new = || Buffers::new(self.name.clone(), tag, sources.reserving.clone());
        let buffers = self.buffers.get_or_insert_with(new);
        buffers.follow(tag, revision, self.warm);
        buffers.clone()
    }

    /// Whether `row` should take this one's place. A row with an older revision should not: it comes
    /// from a store that has lost writes, which will get this one back.
    pub(super) fn is_outdated_by(&self, row: &TagRow) -> bool {
        let both = row.companion.as_ref().zip(self.companion.as_ref());
        let prevails = both.and_then(|(stored, ours)| tag::prevails(&row.name, stored, ours));
        row.revision() > self.revision() || prevails == Some(true)
    }

    /// It is 0 for a row that came by SQL, and has not been changed through idmint.
    pub fn revision(&self) -> i64 {
        self.companion.as_ref().map_or(0, |row| row.revision)
    }

    pub fn is_retired(&self) -> bool {
        self.companion.as_ref().is_some_and(|row| row.retired)
    }

    /// The tag's rows, as far as this node keeps them.
    pub fn row(&self) -> TagRow {
        TagRow {
            companion: self.companion.clone(),
            ..TagRow::empty(self.name.to_string())
        }
    }

    /// The rows under which this node was given whatever it has been given of the tag.
    pub fn understood_row(&self) -> TagRow {
        let earlier = self.last_understood.as_deref().cloned();
        earlier.unwrap_or_else(|| self.row())
    }

    /// What this node has been given of the tag, at any revision.
    pub fn given(&self) -> Given {
        let buffers = self.buffers.as_ref();
        let mut given = buffers.map(Buffers::given).unwrap_or_default();
        let highest = &mut given.own.highest;
        *highest = self.earlier_highest.max(*highest);
        if let Serving::Sequence(sequence) = &self.serving {
            *highest = sequence.highest.load(Relaxed).max(*highest);
        }
        given
    }

    /// Notes how far a store's `row` says that any node has reserved.
    pub(super) fn note_counter(&self, row: &TagRow) {
        let high = row.companion.as_ref().map_or(0, |companion| companion.high);
        self.read_high.fetch_max(high, Relaxed);
    }

    /// What this node has been given of the tag, or has read that others were given.
    pub fn given_or_read(&self) -> Given {
        let mut given = self.given();
        given.own.highest = given.own.highest.max(self.read_high.load(Relaxed) - 1);
        given
    }

    /// The first ID that this node does not know to be reserved.
    pub fn known_counter(&self, now_ms: i64) -> i64 {
        if self.buffers.as_ref().is_some_and(Buffers::has_periods) {
            let buffer = self.buffer_at(now_ms);
            let highest = buffer.map_or(0, |buffer| buffer.high_water().highest);
            return self.start.max(highest + 1);
        }
        let stored = self.companion.as_ref().map_or(1, Companion::counter);
        stored.max(self.given().own.highest.saturating_add(1))
    }

    /// The share of the tag's IDs that lies below `counter`.
    pub fn used(&self, counter: i64) -> f64 {
        tag::share_used(self.limit, counter)
    }

    /// The tag's largest ID.
    pub fn limit(&self) -> i64 {
        self.limit
    }

    /// `None` unless this node serves the tag.
    pub fn mode(&self) -> Option<Mode> {
        match &self.serving {
            Serving::Refused(_) => None,
            Serving::Sequence(_) | Serving::Exact => Some(Mode::Sequence),
            _ if self.generator().is_some() => Some(Mode::Snowflake),
            _ => Some(Mode::Segment),
        }
    }

    /// Whether it has one counter, or one that is above those of all its keys.
    pub fn has_counter(&self) -> bool {
        matches!(self.mode(), Some(Mode::Segment | Mode::Sequence))
            && !matches!(self.serving, Serving::Exact)
    }

    /// The generator of a snowflake tag.
    pub fn generator(&self) -> Option<&Arc<Generator>> {
        match &self.serving {
            Serving::Snowflake(generator)
            | Serving::Numbered(Numbered {
                origin: Origin::Snowflake(generator),
                ..
            }) => Some(generator),
            _ => None,
        }
    }

    /// The generator that should hold a lease before this tag needs it.
    pub fn generator_to_lease(&self, role: Role) -> Option<&Arc<Generator>> {
        match &self.serving {
            Serving::Segment(_, Some(fallback)) => Some(&fallback.generator),
            _ if role.is_server() || self.warm => self.generator(),
            _ => None,
        }
    }

    /// The buffer that a segment tag's callers draw on at this time.
    fn buffer_at(&self, now_ms: i64) -> Option<CounterBuffer> {
        if self.mode() != Some(Mode::Segment) {
            return None;
        }
        self.buffers.as_ref()?.at(now_ms)
    }

    /// The buffer that should be filled before this tag needs it.
    pub fn buffer_to_warm(&self, now_ms: i64) -> Option<CounterBuffer> {
        self.warm.then(|| self.buffer_at(now_ms)).flatten()
    }

    /// `None` unless the tag has a buffer that has been used.
    pub fn level(&self, now_ms: i64) -> Option<Level> {
        self.buffer_at(now_ms)?.level()
    }

    /// Wastes what the tag's buffers hold.
    pub fn drop_buffered(&self) {
        if let Some(buffers) = &self.buffers {
            buffers.clear();
        }
    }

    /// One ID that may leave as an integer, if that needs no wait.
    #[inline]
    pub fn try_one(&self) -> Option<i64> {
        match &self.serving {
            Serving::Segment(buffer, _) => buffer.try_one(),
            Serving::Snowflake(generator) => generator.try_one(),
            Serving::Sequence(_) | Serving::Exact | Serving::Numbered(_) | Serving::Refused(_) => {
                None
            }
        }
    }
}
