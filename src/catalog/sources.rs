//! From a tag's definition to the buffer, generator or sequence that serves it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::{Fallback, Numbered, Origin, Serving};
use crate::clock::Clock;
use crate::counter::{Buffers, Reserving};
use crate::ledger::Ledger;
use crate::role::Role;
use crate::sequence::{Rules, Sequences};
use crate::snowflake::Generators;
use crate::tag::Definition;
use crate::text::quoted;
use crate::{Error, ErrorKind};

/// The parts of a node that IDs come from, one for each mode.
pub(crate) struct Sources {
    pub reserving: Arc<Reserving>,
    pub generators: Arc<Generators>,
    pub sequences: Arc<Sequences>,
    pub ledger: Arc<Ledger>,
    pub clock: Arc<Clock>,
    pub role: Role,
    /// Whether every tag is warm.
    pub warm: bool,
}

impl Sources {
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.reserving.pace.background.spawn(task);
    }

    pub(super) fn segment(&self, name: &str, tag: &Definition, buffers: &Buffers) -> Serving {
        match tag.numbering.clone() {
            None => Serving::Segment(buffers.enter(None), self.fallback(name, tag)),
            Some(numbering) => Serving::Numbered(Numbered {
                numbering,
                origin: Origin::Counter(buffers.clone()),
            }),
        }
    }

    pub(super) fn snowflake(&self, tag: &Definition) -> Serving {
        let generator = match self.generators.get(tag.options.layout()) {
            Ok(generator) => generator.clone(),
            Err(unknown) => return Serving::Refused(unknown),
        };
        match tag.numbering.clone() {
            None => Serving::Snowflake(generator),
            Some(numbering) => Serving::Numbered(Numbered {
                numbering,
                origin: Origin::Snowflake(generator),
            }),
        }
    }

    pub(super) fn sequence(
        &self,
        name: &Arc<str>,
        tag: &Definition,
        issued: &Arc<AtomicU64>,
    ) -> Serving {
        if !self.role.is_server() {
            return Serving::Refused(needs_a_server(name));
        }
        if tag.options.exact {
            return Serving::Exact;
        }
        let step = tag.options.sequence_step();
        let rules = Rules {
            floor: tag.floor.max(1),
            limit: tag.options.limit(),
            step,
            max_step: tag.options.max_step(step),
        };
        let sections = tag.options.sections() as usize;
        Serving::Sequence(self.sequences.serve(name, sections, rules, issued))
    }

    fn fallback(&self, name: &str, tag: &Definition) -> Option<Fallback> {
        let fallback = tag.options.fallback()?;
        let generator = self.generators.get(&fallback.layout);
        let generator = generator
            .inspect_err(|error| tracing::warn!(tag = name, %error, "the tag has no fallback here"))
            .ok()?;
        let horizon = generator.setup.horizon;
        let buffered = 2 * self.reserving.pace.window;
        if horizon < buffered {
            tracing::warn!(
                tag = name,
                "the fallback ends {horizon:?} into an outage, and buffers alone may last \
                 {buffered:?}; raise the horizon of the layout {}",
                fallback.layout
            );
        }
        Some(Fallback {
            generator: generator.clone(),
            bound: fallback.bound,
        })
    }
}

/// The error for a sequence tag that is asked for without a key, or outside a server.
pub(crate) fn needs_a_server(name: &str) -> Error {
    let name = quoted(name);
    ErrorKind::WrongMode.with(format!(
        "{name} is a sequence tag; ask a server for /sequence/{{tag}}/{{key}}"
    ))
}
