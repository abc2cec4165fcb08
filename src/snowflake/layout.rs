//! A layout: which bits of an ID hold what.

use std::fmt;

use serde::Serialize;

use crate::text;
use crate::{ErrorKind, Result};

pub(super) const TIME: &str = "time";
pub(super) const WORKER: &str = "worker";
pub(super) const SEQUENCE: &str = "sequence";
/// The position of the sign bit, which is clear in every ID.
const SIGN_BIT: u32 = 63;
/// The longest time that a layout covers. It is enough for any use, and keeps times in an `i64`.
const MAX_SPAN_MS: u64 = 1 << 60;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Field {
    pub name: String,
    pub bits: u32,
    /// The value of a field that is not the time, the worker or the sequence.
    pub constant: i64,
}

/// Where a field lies in an ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub shift: u32,
    pub bits: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layout {
    pub name: String,
    /// From the highest bits to the lowest.
    pub fields: Vec<Field>,
    pub epoch_ms: i64,
    pub tick_ms: i64,
    time: Place,
    worker: Place,
    pub(super) sequence: Place,
    /// The values of the constant fields, shifted into their places.
    constants: i64,
    /// The first tick that no ID can carry.
    pub end_tick: u64,
}

/// What an ID says, as the API shows it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Decoded {
    pub id: String,
    pub layout: String,
    /// Null past the year 9999.
    pub time: Option<String>,
    pub unix_ms: i64,
    #[serde(serialize_with = "in_order")]
    #[cfg_attr(feature = "cli", schema(value_type = std::collections::BTreeMap<String, u64>))]
    pub fields: Vec<(String, u64)>,
}

/// A layout, as the API shows it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct LayoutView {
    name: String,
    /// The Unix millisecond at which the field `time` is 0.
    epoch_ms: i64,
    /// How many milliseconds one step of that field is.
    tick_ms: i64,
    /// When it runs out. Null past the year 9999.
    ends: Option<String>,
    /// From the highest bits to the lowest.
    fields: Vec<FieldView>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
struct FieldView {
    name: String,
    bits: u32,
    /// How many bits lie below it.
    shift: u32,
    /// Null for the time, the worker and the sequence.
    constant: Option<i64>,
}

fn in_order<S: serde::Serializer>(fields: &[(String, u64)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(fields.iter().map(|(name, value)| (name, value)))
}

impl Layout {
    pub fn new(
        name: &str,
        fields: Vec<Field>,
        epoch_ms: i64,
        tick_ms: i64,
    ) -> Result<Self, String> {
        let width: u32 = fields.iter().map(|field| field.bits).sum();
        if width > 64 {
            return Err(format!("its fields have {width} bits, and an ID has 64"));
        }
        let place = |name: &str| {
            let found = places(&fields).find(|(field, _)| field.name == name);
            let missing = || format!("it needs a field named {name}");
            found.map(|(_, place)| place).ok_or_else(missing)
        };
        let time = place(TIME)?;
        let worker = place(WORKER)?;
        let sequence = place(SEQUENCE)?;
        if time.shift < worker.shift.max(sequence.shift) {
            return Err("time must come before worker and sequence, or IDs would not rise".into());
        }
        let mut constants = 0;
        for (index, (field, place)) in places(&fields).enumerate() {
            if fields[..index].iter().any(|other| other.name == field.name) {
                return Err(format!("it has two fields named {}", field.name));
            }
            let most = (1 << place.bits.min(SIGN_BIT - place.shift)) - 1;
            if !(0..=most).contains(&field.constant) {
                let Field { name, constant, .. } = field;
                return Err(format!(
                    "{name} is {constant}, and its field holds 0 to {most}"
                ));
            }
            constants |= field.constant << place.shift;
        }
        let ticks = 1_u64 << time.bits.min(SIGN_BIT - time.shift);
        Ok(Self {
            name: name.into(),
            epoch_ms,
            tick_ms,
            time,
            worker,
            sequence,
            constants,
            end_tick: ticks.min(MAX_SPAN_MS / tick_ms.unsigned_abs()),
            fields,
        })
    }

    /// How many workers the worker field can tell apart.
    pub fn workers(&self) -> i64 {
        1 << self.worker.bits
    }

    /// The tick that holds this time. Before the epoch there is none.
    #[inline]
    pub fn tick_at(&self, unix_ms: i64) -> Option<u64> {
        let elapsed = u64::try_from(unix_ms - self.epoch_ms).ok()?;
        Some(match self.tick_ms {
            1 => elapsed,
            tick_ms => elapsed / tick_ms.unsigned_abs(),
        })
    }

    /// The first tick that begins at this time or later.
    pub fn tick_from(&self, unix_ms: i64) -> u64 {
        self.tick_at(unix_ms - 1).map_or(0, |tick| tick + 1)
    }

    /// When `tick` begins.
    pub fn start_of(&self, tick: u64) -> i64 {
        let elapsed = (tick as i64).saturating_mul(self.tick_ms);
        elapsed.saturating_add(self.epoch_ms)
    }

    pub fn end_ms(&self) -> i64 {
        self.start_of(self.end_tick)
    }

    /// The time in an ID of this layout.
    #[inline]
    pub fn time_of(&self, id: i64) -> i64 {
        self.start_of(id.unsigned_abs() >> self.time.shift & ((1 << self.time.bits) - 1))
    }

    /// The share of the layout's time that has passed at `unix_ms`.
    pub fn used(&self, unix_ms: i64) -> f64 {
        ((unix_ms - self.epoch_ms) as f64 / (self.end_ms() - self.epoch_ms) as f64).clamp(0.0, 1.0)
    }

    /// Builds an ID. Each value must fit its field, and `tick` must be below `end_tick`.
    #[inline]
    pub fn compose(&self, tick: u64, worker: i64, sequence: u64) -> i64 {
        let stamp = tick << self.time.shift | sequence << self.sequence.shift;
        stamp as i64 | worker << self.worker.shift | self.constants
    }

    /// The least and the greatest ID that can carry a time from `from_ms` up to, but not including,
    /// `to_ms`. `None` if the layout has no such time.
    pub fn bounds(&self, from_ms: i64, to_ms: i64) -> Option<(i64, i64)> {
        let first = self.tick_at(from_ms).unwrap_or(0);
        let last = self.tick_at(to_ms - 1)?.min(self.end_tick - 1);
        let below_time = (1 << self.time.shift) - 1;
        let at = |tick| self.compose(tick, 0, 0);
        (from_ms < to_ms && first <= last).then(|| (at(first) & !below_time, at(last) | below_time))
    }

    pub fn view(&self) -> LayoutView {
        let field = |(field, place): (&Field, Place)| FieldView {
            name: field.name.clone(),
            bits: place.bits,
            shift: place.shift,
            constant: (![TIME, WORKER, SEQUENCE].contains(&&*field.name)).then_some(field.constant),
        };
        LayoutView {
            name: self.name.clone(),
            epoch_ms: self.epoch_ms,
            tick_ms: self.tick_ms,
            ends: text::rfc3339(self.end_ms()),
            fields: places(&self.fields).map(field).collect(),
        }
    }

    /// Takes an ID apart. It accepts all 64 bits, since other generators use the sign bit too.
    pub fn decode(&self, id: &str) -> Result<Decoded> {
        let bad = |fault: String| {
            ErrorKind::BadRequest.with(format!("the id {} {fault}", text::quoted(id)))
        };
        let number: u64 = id
            .trim()
            .parse()
            .map_err(|_| bad("is not a whole number from 0 to 18446744073709551615".into()))?;
        let width: u32 = self.fields.iter().map(|field| field.bits).sum();
        if number.checked_shr(width).unwrap_or(0) != 0 {
            return Err(bad(format!(
                "has more than the {width} bits of {}",
                self.name
            )));
        }
        let value = |place: Place| number >> place.shift & ((1 << place.bits) - 1);
        let unix_ms = self.start_of(value(self.time));
        let others = places(&self.fields).filter(|(field, _)| field.name != TIME);
        Ok(Decoded {
            id: number.to_string(),
            layout: self.name.clone(),
            time: text::rfc3339(unix_ms),
            unix_ms,
            fields: others.map(|(f, at)| (f.name.clone(), value(at))).collect(),
        })
    }
}

fn places(fields: &[Field]) -> impl Iterator<Item = (&Field, Place)> {
    let mut shift: u32 = fields.iter().map(|field| field.bits).sum();
    fields.iter().map(move |field| {
        let bits = field.bits;
        shift -= bits;
        (field, Place { shift, bits })
    })
}

/// The definition as the store records it. This text is part of the stored format.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for field in &self.fields {
            write!(f, "{}:{}", field.name, field.bits)?;
            if ![TIME, WORKER, SEQUENCE].contains(&&*field.name) {
                write!(f, "={}", field.constant)?;
            }
            f.write_str(" ")?;
        }
        write!(f, "tick={}ms epoch={}", self.tick_ms, self.epoch_ms)
    }
}

#[cfg(test)]
mod tests;
