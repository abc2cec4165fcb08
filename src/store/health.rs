//! Whether the store is known to be down, so that nobody waits for it in vain.

use tokio::sync::watch;

use crate::Error;

/// Set by the node's heartbeat alone: one stuck tag says nothing about the store.
#[derive(Debug)]
pub(crate) struct Health(watch::Sender<State>);

#[derive(Debug, Clone, Default)]
struct State {
    down: bool,
    /// Outlives the outage, for the status route.
    last_error: Option<Error>,
}

impl State {
    fn outage(&self) -> Option<Error> {
        self.last_error.clone().filter(|_| self.down)
    }
}

impl Health {
    pub fn new() -> Self {
        Self(watch::Sender::default())
    }

    /// Records the outcome of a heartbeat, and returns whether it ended or began an outage.
    pub fn report(&self, failure: Option<Error>) -> bool {
        self.0.send_if_modified(|state| {
            let was_down = std::mem::replace(&mut state.down, failure.is_some());
            state.last_error = failure.or(state.last_error.take());
            was_down != state.down
        })
    }

    pub fn outage(&self) -> Option<Error> {
        self.0.borrow().outage()
    }

    pub fn last_error(&self) -> Option<Error> {
        self.0.borrow().last_error.clone()
    }

    pub async fn until_up(&self) {
        let _ = self.0.subscribe().wait_for(|state| !state.down).await;
    }

    /// Runs `call`, but drops it as soon as the store is known to be down.
    pub async fn unless_down<T>(&self, call: impl Future<Output = T>) -> Result<T, Error> {
        let mut changes = self.0.subscribe();
        let down = async {
            loop {
                if let Some(error) = changes.borrow_and_update().outage() {
                    return error;
                }
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            biased;
            error = down => Err(error),
            output = call => Ok(output),
        }
    }
}
