//! Whether someone is holding rows locked.
//!
//! A write to a locked row keeps its connection while it waits. Many such writes would leave no
//! connection for the rows that are free. So once one has waited in vain, the others do not wait.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{DriverError, DriverResult};

const MEMORY: Duration = Duration::from_secs(10);

/// When a write last waited for a lock in vain.
#[derive(Clone, Default)]
pub(super) struct LockMemory(Arc<Mutex<Option<Instant>>>);

impl LockMemory {
    /// Ask only once a write has its connection, since those before it in the queue may have waited.
    pub fn is_fresh(&self) -> bool {
        self.0.lock().is_some_and(|last| last.elapsed() < MEMORY)
    }

    /// Takes in the outcome of a write that was ready to wait.
    pub fn note<T>(&self, outcome: &DriverResult<T>) {
        if matches!(outcome, Err(DriverError::Locked(_))) {
            *self.0.lock() = Some(Instant::now());
        }
    }
}
