//! Whether a node may take ranges from a store, judged from its heartbeats. No I/O and no clock.

use crate::store::History;

/// A node that has just connected knows nothing, so it waits for two of the others' heartbeats.
const PROBATION_MS: i64 = 1_000;
/// How long a new node waits for a running one to vouch for tables that have been made anew.
const VOUCHING_MS: i64 = 1_500;

/// How often a store has lost writes, and when the last recovery ended.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rewinds {
    pub count: i64,
    pub ended_ms: i64,
}

/// Evidence of lost writes, for which this node owes an alarm.
#[derive(Debug)]
struct Suspicion {
    cause: &'static str,
    /// The store's epoch after the evidence. Any alarm that replaces it will do, from any node.
    epoch: Option<i64>,
}

#[derive(Debug, Default)]
pub(super) struct Trust {
    /// How many heartbeats have begun.
    pub begun: u64,
    /// The number of the last heartbeat that has ended.
    pub ended: u64,
    /// The uptime from which new ranges may be taken. `None` while they may not.
    pub from_ms: Option<i64>,
    /// Rises whenever trust is lost. A range counts only if this stood still while it was taken.
    pub generation: u64,
    /// The epoch up to which the store is known to have everything that this node was given.
    pub epoch: Option<i64>,
    /// Whether a recovery has ended, with or without this node.
    pub has_recovery_ended: bool,
    /// The epoch of the alarm, if the store was settling at the last heartbeat.
    alarm_epoch: Option<i64>,
    /// Whether a witness must accept every range too. No heartbeat need then confirm one.
    pub is_witnessed: bool,
    /// Whether this node has seen the tables that the store records. If they are then made anew and
    /// its heartbeat survives, that was an `ALTER` or an `OPTIMIZE`, and no restore.
    pub knows_tables: bool,
    /// The uptime since which this node has seen tables that are new, and that it does not know.
    doubt_since_ms: Option<i64>,
    /// The store's count of broken connections at the last heartbeat.
    pub breaks: u64,
    pub rewinds: Rewinds,
    suspicion: Option<Suspicion>,
}

impl Trust {
    pub fn lose(&mut self) {
        self.from_ms = None;
        self.generation += 1;
    }

    pub fn suspect(&mut self, cause: &'static str) {
        self.suspicion = Some(Suspicion { cause, epoch: None });
        self.lose();
    }

    /// Takes in what a heartbeat has read. Returns why this node must raise an alarm, if it must.
    pub fn judge(&mut self, history: &History, uptime_ms: i64) -> Option<&'static str> {
        self.rewinds = Rewinds {
            count: history.rewinds,
            ended_ms: history.ended_ms,
        };
        if std::mem::replace(&mut self.is_witnessed, history.is_witnessed) != history.is_witnessed {
            self.lose();
        }
        let alarm_epoch = history.settling.then_some(history.epoch);
        if let (Some(earlier), None) = (
            std::mem::replace(&mut self.alarm_epoch, alarm_epoch),
            alarm_epoch,
        ) {
            self.has_recovery_ended = true;
            // A recovery keeps its epoch when it ends. A restore brings back an older one.
            if earlier != history.epoch {
                self.suspect("its alarm is gone, as if it had been restored meanwhile");
            }
        }
        let doubt_ms = self.doubt_tables(history, uptime_ms);
        if history.is_witnessed {
            self.epoch = None;
            self.suspicion = None;
            self.from_ms.get_or_insert(uptime_ms);
            return None;
        }
        let is_restored = doubt_ms >= Some(VOUCHING_MS);
        let restored =
            is_restored.then_some("its tables were made anew while no node ran, as by a restore");
        let alarm = self.cause_for_alarm(history).or(restored);
        if alarm.is_some() || history.settling || doubt_ms.is_some() {
            self.lose();
        } else {
            // SQLite, which has no clock, also has no server to fail over or to reconnect to.
            let has_server = history.info.now_ms.is_some();
            let probation_ms = if has_server { PROBATION_MS } else { 0 };
            self.from_ms.get_or_insert(uptime_ms + probation_ms);
        }
        alarm
    }

    /// For how long the tables have been new with nobody to vouch for them. `None` if they are not.
    fn doubt_tables(&mut self, history: &History, uptime_ms: i64) -> Option<i64> {
        self.knows_tables |= !history.is_recreated();
        (!self.knows_tables).then(|| uptime_ms - *self.doubt_since_ms.get_or_insert(uptime_ms))
    }

    fn cause_for_alarm(&mut self, history: &History) -> Option<&'static str> {
        if !history.settling && *self.epoch.get_or_insert(history.epoch) != history.epoch {
            self.has_recovery_ended = true;
            let cause = "it has recovered without this node";
            self.suspicion
                .get_or_insert(Suspicion { cause, epoch: None });
        }
        if let Some(suspicion) = &mut self.suspicion {
            let is_new_epoch = suspicion.epoch.is_some_and(|epoch| epoch != history.epoch);
            if !(history.settling && is_new_epoch) {
                suspicion.epoch = Some(history.epoch);
                return Some(suspicion.cause);
            }
            self.suspicion = None;
        }
        if !history.is_whole {
            return Some("its tables are from different times");
        }
        history
            .has_moved()
            .then_some("it last ran on another server")
    }
}
