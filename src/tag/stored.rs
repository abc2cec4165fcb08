//! What a tag's stored rows mean.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::name::unknown;
use super::spec::TagSpec;
use crate::number::{Key, Numbering, Period, Reset, Style};
use crate::store::{Companion, TagRow};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// One less than the largest `i64`, because the stored counter is the ID after the last.
pub(super) const MAX_LIMIT: i64 = i64::MAX - 1;
/// The largest integer that JavaScript holds exactly.
const MAX_SAFE: i64 = (1 << 53) - 1;
pub(super) const DEFAULT_SECTIONS: i64 = 64;
pub(super) const MAX_SECTIONS: i64 = 1_024;
const DEFAULT_MAX_STEP: i64 = 100_000_000;
/// The layout of a snowflake that names none.
pub(crate) const DEFAULT_LAYOUT: &str = "twitter";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Segment,
    Snowflake,
    Sequence,
}

impl Mode {
    pub const NAMES: [(&str, Self); 3] = [
        ("segment", Self::Segment),
        ("snowflake", Self::Snowflake),
        ("sequence", Self::Sequence),
    ];

    pub fn default_step(self) -> i64 {
        match self {
            Self::Sequence => 10_000,
            _ => 1_000,
        }
    }

    pub fn name(self) -> &'static str {
        let (name, _) = Self::NAMES[self as usize];
        name
    }

    /// Takes each field's name, whether it is set, and whether it applies to this mode.
    pub(super) fn check_fields(self, fields: &[(&str, bool, bool)]) -> Result<(), String> {
        for &(field, is_set, applies) in fields {
            if is_set && !applies {
                return Err(format!("{field} does not apply to a {} tag", self.name()));
            }
        }
        Ok(())
    }
}

/// The `options` column. A field that this release does not know makes the tag invalid on this
/// node, since it may forbid what the node would do. A field at its default is never written, so
/// that older releases can still serve the tag.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_step: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_count: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub warm: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fallback: bool,
    #[serde(rename = "fence", skip_serializing_if = "Option::is_none")]
    pub fallback_bound: Option<FallbackBound>,
    /// A segment tag uses the step in `leaf_alloc`, and this one only if that row is lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sections: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset: Option<Reset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scramble: Option<Scramble>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub year_starts: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// When a tag with business numbers was first registered, by the store's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registered_ms: Option<i64>,
    /// The value to which each period was advanced. Only the last few such periods are kept.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub advanced: BTreeMap<Period, i64>,
    /// The largest counter that has a number. It follows from the fields above.
    #[serde(skip)]
    pub capacity: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scramble {
    pub digits: u32,
    pub key: Key,
}

/// The least value of each period.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Floors {
    all: i64,
    advanced: BTreeMap<Period, i64>,
}

impl Floors {
    pub fn of(&self, period: Period) -> i64 {
        let advanced = self.advanced.get(&period).copied();
        advanced.unwrap_or(1).max(self.all)
    }
}

/// Keeps a tag's own IDs apart from its fallback IDs. The counter stays below `bound`. Fallback IDs
/// all have this one layout, and are at or above `bound`. It is written when `fallback` is first
/// set, and never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FallbackBound {
    pub layout: String,
    pub bound: i64,
}

impl Options {
    pub fn start(&self) -> i64 {
        self.start.unwrap_or(1).max(1)
    }

    /// The tag's largest ID. The fallback bound and the format's width may make it lower than was
    /// asked for.
    pub fn limit(&self) -> i64 {
        let limit = match &self.fallback_bound {
            Some(FallbackBound { bound, .. }) => {
                self.limit.unwrap_or(MAX_SAFE).min(bound.saturating_sub(1))
            }
            None => self.limit.unwrap_or(MAX_LIMIT),
        };
        limit.clamp(0, self.capacity.unwrap_or(MAX_LIMIT).min(MAX_LIMIT))
    }

    /// The share of the tag's IDs that lies below `counter`.
    pub fn used(&self, counter: i64) -> f64 {
        share_used(self.limit(), counter)
    }

    /// The most IDs that one call may take.
    pub fn max_count(&self) -> u64 {
        self.max_count
            .map_or(u64::MAX, |most| most.max(1).unsigned_abs())
    }

    /// The largest reservation. By default it is at most a thousandth of the tag's IDs.
    pub fn max_step(&self, step: i64) -> i64 {
        let span = self.limit() - self.start() + 1;
        let default = DEFAULT_MAX_STEP.min(span / 1_000);
        self.max_step.unwrap_or(default).max(step)
    }

    pub fn style(&self) -> Style {
        Style {
            format: self.format.clone(),
            reset: self.reset,
            timezone: self.timezone.clone(),
            year_starts: self.year_starts.clone(),
            digits: self.scramble.map(|scramble| scramble.digits),
        }
    }

    /// Checks and builds the tag's numbering. A plain tag has none.
    fn numbering(&self, mode: Mode) -> Result<Option<Arc<Numbering>>, String> {
        let style = self.style();
        if style.is_plain() {
            return Ok(None);
        }
        check_style(&style, mode, self.exact, self.fallback_bound.is_some())?;
        let key = self.scramble.map(|scramble| scramble.key);
        let numbering = Numbering::new(&style, key.unwrap_or_default())?;
        check_key(&numbering, self.exact)?;
        Ok(Some(Arc::new(numbering)))
    }

    pub fn sequence_step(&self) -> i64 {
        self.step.unwrap_or(Mode::Sequence.default_step()).max(1)
    }

    pub fn sections(&self) -> i64 {
        let sections = self.sections.unwrap_or(DEFAULT_SECTIONS);
        sections.clamp(1, MAX_SECTIONS)
    }

    pub fn layout(&self) -> &str {
        self.layout.as_deref().unwrap_or(DEFAULT_LAYOUT)
    }

    /// Why the tag's fallback IDs would not fit where its limit is needed, if they would not.
    pub fn fallback_fault(&self) -> Option<String> {
        let FallbackBound { layout, bound } = self.fallback()?;
        let limit = self.limit?;
        Some(format!(
            "fallback IDs will not fit its limit of {limit}, because those of {layout} begin at {bound}"
        ))
    }

    /// The fallback bound, while fallback is on.
    pub fn fallback(&self) -> Option<&FallbackBound> {
        self.fallback_bound.as_ref().filter(|_| self.fallback)
    }
}

/// What a tag's companion row means. A tag that has no such row is a plain segment tag.
#[derive(Debug, Clone)]
pub(crate) struct Definition {
    pub mode: Mode,
    pub retired: bool,
    pub options: Options,
    pub floor: i64,
    /// `None` for a tag whose IDs are plain integers.
    pub numbering: Option<Arc<Numbering>>,
}

impl Definition {
    /// Reads a companion row. Fails if this release does not understand it.
    pub fn of(name: &str, companion: Option<&Companion>) -> Result<Self> {
        let Some(companion) = companion else {
            return Ok(Self {
                mode: Mode::Segment,
                retired: false,
                options: Options::default(),
                floor: 0,
                numbering: None,
            });
        };
        let newer = |what: String| invalid(name, format!("{what}; upgrade idmint on this node"));
        let known = Mode::NAMES.iter().find(|(name, _)| *name == companion.mode);
        let unknown_mode = || newer(format!("its mode {} is unknown", quoted(&companion.mode)));
        let &(_, mode) = known.ok_or_else(unknown_mode)?;
        let not_understood =
            |error: String| newer(format!("its options are not understood ({error})"));
        let options = serde_json::from_str(&companion.options);
        let mut options: Options = options.map_err(|error| not_understood(error.to_string()))?;
        let numbering = options.numbering(mode).map_err(not_understood)?;
        options.capacity = numbering.as_ref().map(|numbering| numbering.capacity());
        Ok(Self {
            mode,
            retired: companion.retired,
            options,
            floor: companion.floor,
            numbering,
        })
    }

    /// Whether the tag's counter is in `leaf_alloc`. That of a tag with business numbers is not,
    /// because Leaf would serve its IDs as plain integers.
    pub fn has_leaf(&self) -> bool {
        self.mode == Mode::Segment && self.numbering.is_none()
    }

    pub fn floors(&self) -> Floors {
        Floors {
            all: self.options.start(),
            advanced: self.options.advanced.clone(),
        }
    }

    /// The definition in `row`, unless there is no such tag.
    pub fn existing(row: &TagRow) -> Result<Option<Self>> {
        let definition = Self::of(&row.name, row.companion.as_ref())?;
        let missing = definition.has_leaf() && row.leaf.is_none() && !definition.retired;
        Ok((!missing).then_some(definition))
    }

    /// The definition of a tag that can be used.
    pub fn live(row: &TagRow) -> Result<Self> {
        match Self::existing(row)? {
            None => Err(unknown(&row.name, None)),
            Some(definition) if definition.retired => Err(retired(&row.name)),
            Some(definition) => Ok(definition),
        }
    }

    /// The fields that would register this tag as it is.
    pub fn spec(&self, row: &TagRow) -> TagSpec {
        let options = &self.options;
        let leaf = row.leaf.as_ref().filter(|_| self.has_leaf());
        let own_description = row.companion.as_ref().map(|c| &c.description);
        let description = leaf.map(|leaf| &leaf.description).or(own_description);
        TagSpec {
            name: row.name.clone(),
            mode: self.mode,
            description: description.cloned().unwrap_or_default(),
            start: options.start,
            limit: options.limit,
            step: leaf.map(|leaf| leaf.step).or(options.step),
            sections: options.sections,
            max_step: options.max_step,
            max_count: options.max_count,
            warm: options.warm,
            layout: options.layout.clone(),
            fallback: options.fallback().map(|fallback| fallback.layout.clone()),
            exact: options.exact,
            style: options.style(),
        }
    }
}

/// The rules for one reservation of a segment tag.
#[derive(Debug, Clone)]
pub(crate) struct ReserveRules {
    pub numbering: Option<Arc<Numbering>>,
    pub limit: i64,
    pub step: u64,
    pub max_step: u64,
}

impl ReserveRules {
    pub fn of(row: &TagRow) -> Result<Self> {
        let tag = Definition::live(row)?;
        if tag.mode != Mode::Segment {
            let detail = format!("{} is not a segment tag", quoted(&row.name));
            return Err(ErrorKind::WrongMode.with(detail));
        }
        let step = match &row.leaf {
            Some(leaf) if tag.has_leaf() => leaf.step,
            _ => tag.options.step.unwrap_or(1).max(1),
        };
        if step < 1 {
            let fault = format!("its step in leaf_alloc is {step}; set 1 or more");
            return Err(invalid(&row.name, fault));
        }
        Ok(Self {
            limit: tag.options.limit(),
            step: step.unsigned_abs(),
            max_step: tag.options.max_step(step).unsigned_abs(),
            numbering: tag.numbering,
        })
    }
}

/// Whether to keep `a` rather than `b`, if they are two separate registrations of one name.
///
/// A store that has lost a tag lets it be registered again, perhaps with another scramble key. Its
/// numbers could then equal those already issued. So the earliest registration with business
/// numbers wins, whatever the revisions are. Returns `None` if this rule does not decide.
pub(crate) fn prevails(name: &str, a: &Companion, b: &Companion) -> Option<bool> {
    if a.options == b.options {
        return None;
    }
    let a = Definition::of(name, Some(a)).ok()?;
    let b = Definition::of(name, Some(b)).ok()?;
    let rank = |tag: &Definition| (tag.numbering.is_none(), tag.options.registered_ms);
    if a.numbering == b.numbering || rank(&a) == rank(&b) {
        return None;
    }
    Some(rank(&a) < rank(&b))
}

/// Fails if a field of the style does not go with the tag's mode, or with its fallback.
pub(super) fn check_style(
    style: &Style,
    mode: Mode,
    is_exact: bool,
    has_fallback: bool,
) -> Result<(), String> {
    let prints = mode != Mode::Sequence || is_exact;
    let resets = mode == Mode::Segment || is_exact;
    let checked = mode.check_fields(&[
        ("format", style.format.is_some(), prints),
        ("timezone", style.timezone.is_some(), prints),
        ("reset", style.reset.is_some(), resets),
        ("year_starts", style.year_starts.is_some(), resets),
    ]);
    checked.map_err(|fault| {
        if prints {
            fault
        } else {
            format!("{fault}, unless it is exact")
        }
    })?;
    mode.check_fields(&[("scramble", style.digits.is_some(), mode == Mode::Segment)])?;
    if has_fallback && !style.is_plain() {
        return Err("fallback cannot go with format, reset or scramble".into());
    }
    Ok(())
}

/// Fails if the format has a key, and the tag has none to put there.
pub(super) fn check_key(numbering: &Numbering, is_exact: bool) -> Result<(), String> {
    if numbering.has_key() && !is_exact {
        return Err("format has {key}, which only an exact sequence can print".into());
    }
    Ok(())
}

/// The share of the IDs up to `limit` that lies below `counter`. Those below the tag's `start` count
/// as used, since they are whatever the tag has taken over from.
pub(crate) fn share_used(limit: i64, counter: i64) -> f64 {
    ((counter - 1) as f64 / limit.max(1) as f64).clamp(0.0, 1.0)
}

/// The error for a tag whose stored rows cannot be used.
pub(crate) fn invalid(name: &str, fault: String) -> Error {
    ErrorKind::TagInvalid.with(format!("the tag {} is unusable: {fault}", quoted(name)))
}

/// The error for a tag that is retired.
pub(crate) fn retired(name: &str) -> Error {
    let name = quoted(name);
    ErrorKind::TagRetired.with(format!(
        "the tag {name} is retired; register it again to go on"
    ))
}
