//! Snowflakes: IDs made of the time, a leased worker slot, and a sequence.

mod generator;
mod keeper;
mod layout;
mod lease;
mod queue;
mod spec;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use generator::{Generator, Leasing};
pub(crate) use layout::{Decoded, LayoutView};
pub(crate) use spec::{LayoutSpec, Setup, Setups, workers};

use crate::{Result, text};

/// A node's generators, one for each layout. One leases a worker only when it is first needed.
pub(crate) struct Generators {
    pub setups: Setups,
    by_layout: BTreeMap<String, Arc<Generator>>,
}

impl Generators {
    pub fn new(setups: Setups, leasing: Leasing) -> Arc<Self> {
        let leasing = Arc::new(leasing);
        let generator = |setup: &Setup| {
            let generator = Generator::new(setup.clone(), leasing.clone());
            (setup.layout.name.clone(), generator)
        };
        let by_layout = setups.iter().map(generator).collect();
        Arc::new(Self { setups, by_layout })
    }

    pub fn get(&self, layout: &str) -> Result<&Arc<Generator>> {
        let unknown = || spec::unknown_layout(&text::quoted(layout), self.by_layout.keys());
        self.by_layout.get(layout).ok_or_else(unknown)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Generator>> {
        self.by_layout.values()
    }

    /// The generators that hold a lease, or have tried to get one.
    pub fn in_use(&self) -> impl Iterator<Item = &Arc<Generator>> {
        self.iter()
            .filter(|generator| generator.held().is_some() || generator.failure().is_some())
    }
}
