//! What the catalog holds for one tag.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{Node, Role};
use crate::segment::{Buffer, Level, Mark, Reserver};
use crate::sequence::{Rules, Sequence};
use crate::snowflake::{Generator, Layout};
use crate::store::Companion;
use crate::tag::{self, Definition, Mode};
use crate::text::quoted;
use crate::{Error, ErrorKind};

pub(super) struct Entry {
    pub name: Arc<str>,
    /// The row that this entry came from, for a store that loses it.
    pub companion: Option<Companion>,
    /// The highest ceiling of the tag's earlier entries, which a retirement would otherwise forget.
    earlier_highest: i64,
    pub warm: bool,
    /// Tells the handles that keep this entry to look again.
    pub is_replaced: AtomicBool,
    pub serving: Serving,
    /// The IDs that have left through the node, for all of the tag's entries. Handles count none.
    pub issued: Arc<AtomicU64>,
    /// The tag's `start` and `limit`.
    span: (i64, i64),
    /// Passed on to the tag's later entries, even through retirement, so that its IDs keep rising.
    buffer: Option<Arc<Buffer<Reserver>>>,
}

pub(super) enum Serving {
    Segment(Arc<Buffer<Reserver>>, Option<Fallback>),
    Snowflake(Arc<Generator>),
    Sequence(Arc<Sequence>),
    /// The tag is retired, or this node cannot serve it.
    Refused(Error),
}

pub(super) struct Fallback {
    pub generator: Arc<Generator>,
    /// The counter stays below this, so no fallback ID may.
    pub bound: i64,
}

impl Entry {
    /// The entry for a tag that has changed. What the change forbids leaves its buffer here.
    pub fn new(node: &Node, name: &str, companion: Option<&Companion>, old: Option<&Self>) -> Self {
        let name: Arc<str> = old.map_or_else(|| name.into(), |old| old.name.clone());
        let mut buffer = old.and_then(|old| old.buffer.clone());
        let definition = Definition::of(&name, companion);
        let mut bounds = (1, 0);
        let issued = old.map(|old| old.issued.clone()).unwrap_or_default();
        let serving = match &definition {
            Err(invalid) => Serving::Refused(invalid.clone()),
            Ok(tag) if tag.retired => Serving::Refused(tag::retired(&name)),
            Ok(tag) if tag.mode == Mode::Snowflake => node
                .generators
                .get(tag.options.layout())
                .cloned()
                .map_or_else(Serving::Refused, Serving::Snowflake),
            Ok(tag) if tag.mode == Mode::Sequence && !matches!(node.role, Role::Server(_)) => {
                Serving::Refused(needs_a_server(&name))
            }
            Ok(Definition {
                mode: Mode::Sequence,
                options,
                floor,
                ..
            }) => {
                let (step, limit) = (options.sequence_step(), options.limit());
                let rules = Rules {
                    floor: (*floor).max(1),
                    limit,
                    step,
                    max_step: options.max_step(step),
                };
                Serving::Sequence(node.sequences.serve(
                    &name,
                    options.sections() as usize,
                    rules,
                    &issued,
                ))
            }
            Ok(tag) => {
                bounds = (tag.floor, tag.options.limit());
                let (name, shared) = (name.clone(), node.reserving.clone());
                let fallback = Fallback::of(node, &name, tag);
                let buffer = buffer.get_or_insert_with(|| Buffer::new(Reserver::new(name, shared)));
                buffer
                    .source
                    .revision
                    .store(companion.map_or(0, |c| c.revision), Relaxed);
                Serving::Segment(buffer.clone(), fallback)
            }
        };
        if !matches!(serving, Serving::Sequence(_)) {
            node.sequences.forget(&name);
        }
        if let Some(buffer) = old.and_then(|old| old.buffer.as_ref()) {
            buffer.restrict(bounds.0, bounds.1);
        }
        old.inspect(|old| old.is_replaced.store(true, Relaxed));
        Self {
            name,
            is_replaced: AtomicBool::new(false),
            companion: companion.cloned(),
            earlier_highest: old.map_or(0, |old| old.mark().highest),
            issued,
            span: definition
                .as_ref()
                .map_or((1, 1), |tag| (tag.options.start(), tag.options.limit())),
            warm: node.config.warm || definition.is_ok_and(|tag| tag.options.warm),
            serving,
            buffer,
        }
    }

    pub fn mark(&self) -> Mark {
        let mut mark = self
            .buffer
            .as_ref()
            .map(|buffer| buffer.mark())
            .unwrap_or_default();
        mark.highest = mark.highest.max(self.earlier_highest);
        if let Serving::Sequence(sequence) = &self.serving {
            mark.highest = mark.highest.max(sequence.highest.load(Relaxed));
        }
        mark
    }

    /// The first ID that this node does not know to be reserved.
    pub fn known_counter(&self) -> i64 {
        let stored = self.companion.as_ref().map_or(1, |c| c.high.max(c.floor));
        stored.max(self.mark().highest.saturating_add(1))
    }

    /// The share of the tag's IDs that lies below `counter`.
    pub fn used(&self, counter: i64) -> f64 {
        tag::share_used(self.span, counter)
    }

    /// `None` unless this node serves the tag.
    pub fn mode(&self) -> Option<Mode> {
        match &self.serving {
            Serving::Segment(..) => Some(Mode::Segment),
            Serving::Snowflake(_) => Some(Mode::Snowflake),
            Serving::Sequence(_) => Some(Mode::Sequence),
            Serving::Refused(_) => None,
        }
    }

    /// The layout of a snowflake tag.
    pub fn layout(&self) -> Option<&Layout> {
        match &self.serving {
            Serving::Snowflake(generator) => Some(&generator.setup.layout),
            _ => None,
        }
    }

    /// `None` unless the tag has a buffer that has been used.
    pub fn level(&self) -> Option<Level> {
        self.live_buffer()?.level()
    }

    pub fn drop_buffered(&self) {
        self.buffer.iter().for_each(|buffer| buffer.clear());
    }

    pub fn live_buffer(&self) -> Option<&Arc<Buffer<Reserver>>> {
        match &self.serving {
            Serving::Segment(buffer, _) => Some(buffer),
            _ => None,
        }
    }

    /// The generator that should hold a lease before this tag needs it.
    pub fn lease_ahead(&self, serves: bool) -> Option<&Arc<Generator>> {
        match &self.serving {
            Serving::Segment(_, Some(fallback)) => Some(&fallback.generator),
            Serving::Snowflake(generator) if serves || self.warm => Some(generator),
            _ => None,
        }
    }

    #[inline]
    pub fn try_one(&self) -> Option<i64> {
        match &self.serving {
            Serving::Segment(buffer, _) => buffer.try_one(),
            Serving::Snowflake(generator) => generator.try_one(),
            Serving::Sequence(_) | Serving::Refused(_) => None,
        }
    }
}

impl Fallback {
    fn of(node: &Node, tag: &str, definition: &Definition) -> Option<Self> {
        let fence = definition.options.fallback()?;
        let generator = node.generators.get(&fence.layout);
        let generator = generator
            .inspect_err(|error| tracing::warn!(tag, %error, "the tag has no fallback here"))
            .ok()?;
        let (horizon, window) = (generator.setup.horizon, node.config.buffer_window);
        if horizon < 2 * window {
            tracing::warn!(
                tag,
                "the fallback ends {horizon:?} into an outage, and buffers alone may last \
                 {:?}; raise the horizon of the layout {}",
                2 * window,
                fence.layout
            );
        }
        Some(Self {
            generator: generator.clone(),
            bound: fence.bound,
        })
    }
}

pub(super) fn needs_a_server(name: &str) -> Error {
    let name = quoted(name);
    ErrorKind::WrongMode.with(format!(
        "{name} is a sequence tag; ask a server for /sequence/{{tag}}/{{key}}"
    ))
}
