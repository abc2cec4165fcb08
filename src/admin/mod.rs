//! What operators do to a store, through the admin routes or the commands.

mod forecast;
mod history;
mod keys;
mod nodes;
mod numbers;
mod skip;
mod tags;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

pub(crate) use forecast::Forecast;
pub(crate) use history::{PastChange, TagHistory};
pub(crate) use keys::{Imported, KeyPage};
pub(crate) use nodes::{ListedNode, Nodes};
pub(crate) use numbers::{Parsed, Preview, preview};
pub(crate) use skip::Choice;
pub(crate) use tags::Change;
pub(crate) use view::{Revised, View, views};

use crate::Result;
use crate::background::Background;
use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::lane::{Lanes, Waits};
use crate::ledger::Ledger;
use crate::role::Role;
use crate::snowflake::Generators;
use crate::store::Store;

/// A call may take as long as this many statements that each time out.
const STATEMENTS_PER_CALL: u32 = 4;

pub(crate) struct Admin {
    pub lanes: Arc<Lanes>,
    pub catalog: Arc<Catalog>,
    pub generators: Arc<Generators>,
    pub ledger: Arc<Ledger>,
    pub clock: Arc<Clock>,
    pub waits: Arc<Waits>,
    pub background: Background,
    pub role: Role,
    pub store_timeout: Duration,
    /// Changes to tags race for the store's one revision, so this node's own take turns.
    pub turn: Mutex<()>,
    /// The latest forecast of each tag that has one. It outlasts an outage.
    pub forecasts: parking_lot::Mutex<HashMap<Arc<str>, Forecast>>,
}

impl Admin {
    /// The first lane's store, which alone takes changes.
    fn store(&self) -> &dyn Store {
        &*self.lanes.first.store
    }

    /// Runs a call on the store. It goes on to its end if the caller leaves or its deadline passes.
    async fn run<T, F>(self: &Arc<Self>, call: impl FnOnce(Arc<Self>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.waits.until_started().await?;
        // Boxed, or each of the layers below would hold copies of it on the caller's stack.
        let call = Box::pin(call(self.clone()));
        let admin = self.clone();
        // A call that nobody waits for has a deadline too, so that such calls cannot pile up.
        let task = self.background.run(async move {
            let timeout = STATEMENTS_PER_CALL * admin.store_timeout;
            let first = &admin.lanes.first;
            admin.waits.within(timeout, first, "the call", call).await?
        });
        if self.role.is_server() {
            return self.waits.within_request_timeout("the call", task).await?;
        }
        task.await
    }
}
