//! From the tag that a user asks for to the rows that the store should hold. No I/O.

use super::spec::TagSpec;
use super::stored::{
    DEFAULT_LAYOUT, DEFAULT_SECTIONS, Definition, Fence, MAX_LIMIT, MAX_SECTIONS, Mode, Options,
};
use crate::store::{TagChange, TagRow};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// What a change needs to know from the node that makes it.
pub(crate) trait Knowledge: Send + Sync {
    /// Fails unless this layout can issue IDs.
    fn check_layout(&self, layout: &str) -> Result<()>;
    /// An ID below all that this layout will issue from now on.
    fn fallback_bound(&self, layout: &str) -> Result<i64>;
    /// A name that differs only by case, also among the rows that came by SQL.
    fn near(&self, name: &str) -> Option<String>;
}

fn bad(detail: String) -> Error {
    ErrorKind::BadRequest.with(detail)
}

impl TagSpec {
    /// Checks what can be checked without the store.
    pub(crate) fn check(&self) -> Result<(), String> {
        let counts = self.mode != Mode::Snowflake;
        for (field, given, applies) in [
            ("start", self.start.is_some(), counts),
            ("limit", self.limit.is_some(), counts),
            ("step", self.step.is_some(), counts),
            ("max_step", self.max_step.is_some(), counts),
            (
                "fallback",
                self.fallback.is_some(),
                self.mode == Mode::Segment,
            ),
            (
                "layout",
                self.layout.is_some(),
                self.mode == Mode::Snowflake,
            ),
            (
                "sections",
                self.sections.is_some(),
                self.mode == Mode::Sequence,
            ),
        ] {
            if given && !applies {
                return Err(format!(
                    "{field} does not apply to a {} tag",
                    self.mode.name()
                ));
            }
        }
        let (start, step) = (self.start.unwrap_or(1), self.step_or_default());
        for (field, value, allowed) in [
            ("start", self.start, 1..=MAX_LIMIT),
            ("limit", self.limit, start..=MAX_LIMIT),
            // Leaf's column is a 32-bit one.
            ("step", self.step, 1..=i32::MAX.into()),
            ("max_step", self.max_step, step..=MAX_LIMIT),
            ("sections", self.sections, 1..=MAX_SECTIONS),
        ] {
            if value.is_some_and(|value| !allowed.contains(&value)) {
                let (least, most) = allowed.into_inner();
                return Err(format!(
                    "{field} must be from {least} to {most} for this tag"
                ));
            }
        }
        if self.description.chars().count() > 256 || self.description.contains('\0') {
            return Err("description may have at most 256 characters, and no NUL".into());
        }
        Ok(())
    }

    fn step_or_default(&self) -> i64 {
        self.step.unwrap_or(self.mode.default_step())
    }

    /// Checks a spec that may create its tag.
    pub(crate) fn check_new(&self) -> Result<(), String> {
        super::name::check(&self.name).and_then(|()| self.check())
    }
}

/// The first of a tag's permanent fields on which `spec` differs from `old`, with the old value.
pub(super) fn fixed_difference(spec: &TagSpec, old: &Definition) -> Option<String> {
    let layout = spec.layout.as_deref().unwrap_or(DEFAULT_LAYOUT);
    let (sections, options) = (spec.sections.unwrap_or(DEFAULT_SECTIONS), &old.options);
    let (field, value) = match old.mode {
        mode if mode != spec.mode => ("mode", mode.name().into()),
        Mode::Snowflake if options.layout() != layout => ("layout", options.layout().into()),
        Mode::Sequence if options.sections() != sections => {
            ("sections", options.sections().to_string())
        }
        _ => return None,
    };
    let name = quoted(&spec.name);
    Some(format!(
        "the {field} of {name} is {value} and can never change; use another name"
    ))
}

/// The change that brings the tag in `row`, which was `old`, to `spec`.
pub(super) fn to_spec(
    spec: &TagSpec,
    row: &TagRow,
    old: &Options,
    node: &dyn Knowledge,
) -> Result<TagChange> {
    spec.check().map_err(bad)?;
    let (is_snowflake, is_sequence) = (spec.mode == Mode::Snowflake, spec.mode == Mode::Sequence);
    let options = Options {
        start: spec.start,
        limit: spec.limit,
        max_step: spec.max_step,
        warm: spec.warm,
        layout: is_snowflake.then(|| spec.layout.as_deref().unwrap_or(DEFAULT_LAYOUT).into()),
        fallback: spec.fallback.is_some(),
        fence: fence(spec, old, node)?,
        step: (!is_snowflake).then(|| spec.step_or_default()),
        sections: is_sequence.then(|| spec.sections.unwrap_or(DEFAULT_SECTIONS)),
    };
    if is_snowflake && options.layout != old.layout {
        node.check_layout(options.layout())?;
    }
    let mut counter_at_most = i64::MAX;
    if let Some(Fence { layout, bound }) = &options.fence {
        if old.fence.is_none() {
            counter_at_most = *bound;
        }
        let below = format!("below {bound}, where the fallback IDs of {layout} begin");
        if spec.limit >= Some(*bound) {
            return Err(bad(format!("limit must be {below}")));
        }
        if row.counter() > counter_at_most {
            return Err(bad(format!(
                "fallback needs the tag's counter to be {below}"
            )));
        }
        if row.counter().max(options.start()) > options.limit() && old.fence.is_none() {
            let limit = options.limit();
            return Err(bad(format!(
                "with fallback the limit would be {limit}, which this tag has passed; \
                 set a limit {below}"
            )));
        }
    }
    Ok(TagChange {
        retired: false,
        options: serde_json::to_string(&options).expect("options are plain data"),
        description: spec.description.clone(),
        floor: options.start(),
        step: (spec.mode == Mode::Segment).then(|| spec.step_or_default()),
        counter_at_most,
    })
}

fn fence(spec: &TagSpec, old: &Options, node: &dyn Knowledge) -> Result<Option<Fence>> {
    match (&spec.fallback, &old.fence) {
        (Some(layout), None) => Ok(Some(Fence {
            layout: layout.clone(),
            bound: node.fallback_bound(layout)?,
        })),
        (Some(layout), Some(fence)) if *layout != fence.layout => Err(bad(format!(
            "fallback can only be {}: this tag may have issued IDs of that layout, and those of \
             another could equal them",
            fence.layout
        ))),
        (_, fence) => Ok(fence.clone()),
    }
}

/// The change that keeps all of the tag in `row`, and does not touch `leaf_alloc`.
pub(super) fn keeping(row: &TagRow) -> TagChange {
    let companion = row.companion.as_ref();
    TagChange {
        retired: companion.is_some_and(|c| c.retired),
        options: companion.map_or("{}".into(), |c| c.options.clone()),
        description: companion.map(|c| c.description.clone()).unwrap_or_default(),
        floor: 0,
        step: None,
        counter_at_most: i64::MAX,
    }
}

/// The change that raises the counter, so that no node issues less than `to`.
pub(super) fn advance(row: &TagRow, to: i64) -> Result<TagChange> {
    let Definition { mode, options, .. } = Definition::live(row)?;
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
    let mut change = TagChange {
        floor: to,
        ..keeping(row)
    };
    // Writing the `leaf_alloc` row too moves the Leaf nodes that share it.
    if let Some(leaf) = row.leaf.as_ref().filter(|_| mode == Mode::Segment) {
        (change.step, change.description) = (Some(leaf.step), leaf.description.clone());
    }
    Ok(change)
}
