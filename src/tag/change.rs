//! From the tag that a user asks for to the rows that the store should hold. No I/O.

use super::spec::TagSpec;
use super::stored::{
    DEFAULT_LAYOUT, DEFAULT_SECTIONS, Definition, FallbackBound, MAX_LIMIT, MAX_SECTIONS, Mode,
    Options, check_key, check_style,
};
use crate::number::{Key, Numbering, Period, Style};
use crate::store::{TagChange, TagRow};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// A tag remembers the advances of at most this many periods.
const MAX_ADVANCED: usize = 8;
const MAX_DESCRIPTION_CHARS: usize = 256;

/// What a change needs to know from the node that makes it.
pub(crate) trait Knowledge: Send + Sync {
    /// Fails unless this layout can issue IDs.
    fn check_layout(&self, layout: &str) -> Result<()>;
    /// An ID below all that this layout will issue from now on.
    fn fallback_bound(&self, layout: &str) -> Result<i64>;
    /// A name that differs only by case, also among the rows that came by SQL.
    fn near(&self, name: &str) -> Option<String>;
    /// The time by the node's clock.
    fn now_ms(&self) -> i64;
    /// The time by the store's clock.
    fn store_ms(&self) -> i64;
}

fn bad(detail: String) -> Error {
    ErrorKind::BadRequest.with(detail)
}

impl TagSpec {
    /// Checks what can be checked without the store.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.check_mode()?;
        check_style(&self.style, self.mode, self.exact, self.fallback.is_some())?;
        self.check_ranges()?;
        let description = &self.description;
        if description.chars().count() > MAX_DESCRIPTION_CHARS || description.contains('\0') {
            return Err(format!(
                "description may have at most {MAX_DESCRIPTION_CHARS} characters, and no NUL"
            ));
        }
        Ok(())
    }

    /// Fails if a field is set that does not apply to the tag's mode.
    fn check_mode(&self) -> Result<(), String> {
        let mode = self.mode;
        let has_counter = mode != Mode::Snowflake;
        mode.check_fields(&[
            ("start", self.start.is_some(), has_counter),
            ("limit", self.limit.is_some(), has_counter),
            ("step", self.step.is_some(), has_counter),
            ("max_step", self.max_step.is_some(), has_counter),
            ("fallback", self.fallback.is_some(), mode == Mode::Segment),
            ("layout", self.layout.is_some(), mode == Mode::Snowflake),
            ("sections", self.sections.is_some(), mode == Mode::Sequence),
            ("exact", self.exact, mode == Mode::Sequence),
        ])?;
        let for_ranges = [
            ("step", self.step),
            ("max_step", self.max_step),
            ("sections", self.sections),
        ];
        match for_ranges
            .iter()
            .find(|(_, value)| self.exact && value.is_some())
        {
            Some((field, _)) => Err(format!(
                "{field} does not apply to an exact sequence, which reserves nothing ahead"
            )),
            None => Ok(()),
        }
    }

    fn check_ranges(&self) -> Result<(), String> {
        let start = self.start.unwrap_or(1);
        let step = self.step_or_default();
        let most = self.capacity()?;
        for (field, value, allowed) in [
            ("start", self.start, 1..=most),
            ("limit", self.limit, start..=most),
            // The step column of `leaf_alloc` has 32 bits.
            ("step", self.step, 1..=i32::MAX.into()),
            ("max_step", self.max_step, step..=MAX_LIMIT),
            ("max_count", self.max_count, 1..=MAX_LIMIT),
            ("sections", self.sections, 1..=MAX_SECTIONS),
        ] {
            if value.is_some_and(|value| !allowed.contains(&value)) {
                let (least, most) = allowed.into_inner();
                return Err(format!(
                    "{field} must be from {least} to {most} for this tag"
                ));
            }
        }
        Ok(())
    }

    fn numbering(&self) -> Result<Option<Numbering>, String> {
        if self.style.is_plain() {
            return Ok(None);
        }
        let numbering = Numbering::new(&self.style, Key::default())?;
        check_key(&numbering, self.exact)?;
        Ok(Some(numbering))
    }

    /// The style as it is stored. One that is not valid stays as it is.
    fn stored_style(&self) -> Style {
        let numbering = self.numbering().ok().flatten();
        numbering.map_or_else(|| self.style.clone(), |numbering| numbering.style)
    }

    fn capacity(&self) -> Result<i64, String> {
        Ok(self
            .numbering()?
            .map_or(MAX_LIMIT, |numbering| numbering.capacity().min(MAX_LIMIT)))
    }

    pub(crate) fn limit_or_default(&self) -> i64 {
        self.limit.or(self.capacity().ok()).unwrap_or(MAX_LIMIT)
    }

    /// Fails if the format has no room for this snowflake.
    pub(crate) fn check_fits(&self, id: i64) -> Result<(), String> {
        if id > self.capacity()? {
            return Err(format!(
                "format's {{id}} is too narrow for this layout, whose IDs are about {id}"
            ));
        }
        Ok(())
    }

    /// A tag with business numbers may have few IDs, and the first node to ask must not take them
    /// all. So its default step is at most a thousandth of them.
    fn step_or_default(&self) -> i64 {
        if let Some(step) = self.step {
            return step;
        }
        let usual = self.mode.default_step();
        if self.style.is_plain() {
            return usual;
        }
        let start = self.start.unwrap_or(1);
        let span = self.limit_or_default().saturating_sub(start);
        // Adding 2 makes the IDs 1 to 9,999 count as a round 10,000.
        (span.saturating_add(2) / 1_000).clamp(1, usual)
    }

    /// Checks a spec that may create its tag.
    pub(crate) fn check_new(&self) -> Result<(), String> {
        super::name::check(&self.name).and_then(|()| self.check())
    }
}

/// If `spec` would change a field of `old` that can never change, returns a message that says so.
pub(super) fn fixed_difference(spec: &TagSpec, old: &Definition) -> Option<String> {
    let layout = spec.layout.as_deref().unwrap_or(DEFAULT_LAYOUT);
    let sections = spec.sections.unwrap_or(DEFAULT_SECTIONS);
    let options = &old.options;
    let (field, value) = match old.mode {
        mode if mode != spec.mode => ("mode", mode.name().into()),
        Mode::Snowflake if options.layout() != layout => ("layout", options.layout().into()),
        _ if options.exact != spec.exact => ("field exact", options.exact.to_string()),
        Mode::Sequence if options.sections() != sections => {
            ("sections", options.sections().to_string())
        }
        _ => style_difference(&spec.stored_style(), &options.style())?,
    };
    let name = quoted(&spec.name);
    Some(format!(
        "the {field} of {name} is {value} and can never change. A tag of another name would count \
         anew, and so repeat these IDs unless its start or its format sets it apart"
    ))
}

/// The first field in which the styles differ, and its old value.
fn style_difference(new: &Style, old: &Style) -> Option<(&'static str, String)> {
    let fields = |style: &Style| {
        [
            ("format", style.format.as_deref().map(quoted)),
            ("reset", style.reset.map(|reset| reset.name().into())),
            ("timezone", style.timezone.clone()),
            ("year_starts", style.year_starts.clone()),
            (
                "scramble",
                style.digits.map(|digits| format!("{digits} digits")),
            ),
        ]
    };

    let mut pairs = fields(old).into_iter().zip(fields(new));
    let ((field, value), _) = pairs.find(|(old, new)| old != new)?;
    Some((field, value.unwrap_or("not set".into())))
}

/// The change that makes the tag in `row` match `spec`. `old` has the tag's present options. For a
/// scrambled tag it must have the scramble key, even if the tag is new.
pub(super) fn to_spec(
    spec: &TagSpec,
    row: &TagRow,
    old: &Options,
    node: &dyn Knowledge,
) -> Result<TagChange> {
    spec.check().map_err(bad)?;
    let is_snowflake = spec.mode == Mode::Snowflake;
    let is_sequence = spec.mode == Mode::Sequence;
    let style = spec.stored_style();
    let has_leaf = spec.mode == Mode::Segment && style.is_plain();
    let registered_ms =
        (!style.is_plain()).then(|| old.registered_ms.unwrap_or_else(|| node.store_ms()));
    let mut options = Options {
        start: spec.start,
        limit: spec.limit,
        max_step: spec.max_step,
        max_count: spec.max_count,
        warm: spec.warm,
        layout: is_snowflake.then(|| spec.layout.as_deref().unwrap_or(DEFAULT_LAYOUT).into()),
        fallback: spec.fallback.is_some(),
        fallback_bound: fallback_bound(spec, old, node)?,
        step: (!is_snowflake && !spec.exact).then(|| spec.step_or_default()),
        sections: (is_sequence && !spec.exact).then(|| spec.sections.unwrap_or(DEFAULT_SECTIONS)),
        format: style.format,
        reset: style.reset,
        timezone: style.timezone,
        year_starts: style.year_starts,
        exact: spec.exact,
        scramble: old.scramble,
        registered_ms,
        advanced: old.advanced.clone(),
        capacity: None,
    };
    // A lower start must not apply to the present period. That may have been started higher for a
    // reason, such as a restore.
    if let Ok(Some(numbering)) = spec.numbering()
        && options.reset.is_some()
        && options.start() < old.start()
    {
        for now_ms in [node.now_ms(), node.store_ms()] {
            advance_period(&mut options, numbering.period_at(now_ms), old.start());
        }
    }
    if is_snowflake && options.layout != old.layout {
        node.check_layout(options.layout())?;
        spec.check_fits(node.fallback_bound(options.layout()).unwrap_or(0))
            .map_err(bad)?;
    }
    let counter_at_most = check_fallback_bound(row, old, &options)?;
    Ok(TagChange {
        retired: false,
        options: serde_json::to_string(&options).expect("options are plain data"),
        description: spec.description.clone(),
        floor: options.start(),
        step: has_leaf.then(|| spec.step_or_default()),
        counter_at_most,
        entry: None,
    })
}

/// Checks that the tag's own IDs stay below its fallback IDs. Returns the highest value that the
/// counter may have when the change is written.
fn check_fallback_bound(row: &TagRow, old: &Options, new: &Options) -> Result<i64> {
    let Some(FallbackBound { layout, bound }) = &new.fallback_bound else {
        return Ok(i64::MAX);
    };
    let below = format!("below {bound}, where the fallback IDs of {layout} begin");
    if new.limit.is_some_and(|limit| limit >= *bound) {
        return Err(bad(format!("limit must be {below}")));
    }
    if old.fallback_bound.is_some() {
        return Ok(i64::MAX);
    }
    if row.counter() > *bound {
        return Err(bad(format!(
            "fallback needs the tag's counter to be {below}"
        )));
    }
    let limit = new.limit();
    if row.counter().max(new.start()) > limit {
        return Err(bad(format!(
            "with fallback the limit would be {limit}, which this tag has passed; \
             set a limit {below}"
        )));
    }
    Ok(*bound)
}

/// The tag's fallback bound after the change. It is made when `fallback` is first set, and stays.
fn fallback_bound(
    spec: &TagSpec,
    old: &Options,
    node: &dyn Knowledge,
) -> Result<Option<FallbackBound>> {
    match (&spec.fallback, &old.fallback_bound) {
        (Some(layout), None) => Ok(Some(FallbackBound {
            layout: layout.clone(),
            bound: node.fallback_bound(layout)?,
        })),
        (Some(layout), Some(fallback)) if *layout != fallback.layout => Err(bad(format!(
            "fallback can only be {}: this tag may have issued IDs of that layout, and those of \
             another could equal them",
            fallback.layout
        ))),
        (_, fallback) => Ok(fallback.clone()),
    }
}

/// The change that keeps all of the tag in `row`, and does not touch `leaf_alloc`.
fn keeping(row: &TagRow) -> TagChange {
    let companion = row.companion.as_ref();
    TagChange {
        retired: companion.is_some_and(|c| c.retired),
        options: companion.map_or("{}".into(), |c| c.options.clone()),
        description: companion.map(|c| c.description.clone()).unwrap_or_default(),
        floor: 0,
        step: None,
        counter_at_most: i64::MAX,
        entry: None,
    }
}

/// The change that retires the tag in `row`.
pub(super) fn retiring(row: &TagRow) -> TagChange {
    TagChange {
        retired: true,
        ..keeping(row)
    }
}

fn advance_period(options: &mut Options, period: Period, to: i64) {
    let floor = options.advanced.remove(&period).unwrap_or(to).max(to);
    if options.advanced.len() >= MAX_ADVANCED {
        options.advanced.pop_first();
    }
    options.advanced.insert(period, floor);
}

/// The change that raises the counter, so that no node issues less than `to`. If the tag has
/// periods, it raises the counter of the present period.
pub(super) fn advance(row: &TagRow, to: i64, now_ms: i64) -> Result<TagChange> {
    let tag = Definition::live(row)?;
    let has_leaf = tag.has_leaf();
    let mode = tag.mode;
    let mut options = tag.options;
    if mode == Mode::Snowflake {
        let detail = format!(
            "{} is a {} tag and has no counter",
            quoted(&row.name),
            mode.name()
        );
        return Err(ErrorKind::WrongMode.with(detail));
    }
    if !(1..=options.limit()).contains(&to) {
        let limit = options.limit();
        return Err(bad(format!(
            "to must be from 1 to the tag's limit, {limit}"
        )));
    }
    if let Some(numbering) = tag.numbering
        && options.reset.is_some()
    {
        advance_period(&mut options, numbering.period_at(now_ms), to);
        let options = serde_json::to_string(&options).expect("options are plain data");
        return Ok(TagChange {
            options,
            ..keeping(row)
        });
    }
    let mut change = TagChange {
        floor: to,
        ..keeping(row)
    };
    // Write the `leaf_alloc` row too, so that the Leaf nodes that share it also advance.
    if has_leaf && let Some(leaf) = &row.leaf {
        change.step = Some(leaf.step);
        change.description = leaf.description.clone();
    }
    Ok(change)
}
