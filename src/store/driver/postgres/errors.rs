//! What PostgreSQL's errors mean for a node. Only their SQLSTATE counts, because a server may speak
//! any language.

use crate::store::StoreError;
use crate::store::driver::DriverError;

/// pgbouncer gives this state to each of its own errors, and speaks only English.
const POOLER: &str = "08P01";

/// For an error while logging in.
pub(super) fn classify_login(error: sqlx::Error) -> DriverError {
    match error {
        sqlx::Error::Protocol(_) => DriverError::Other(StoreError::Denied(format!(
            "cannot log in ({error}); check the port, and give the user scram-sha-256, md5, \
             password or cert in pg_hba.conf"
        ))),
        error => classify(error),
    }
}

pub(super) fn classify(error: sqlx::Error) -> DriverError {
    let Some(answer) = error.as_database_error() else {
        return DriverError::of_connection(&error);
    };
    let (state, message) = (answer.code().unwrap_or_default(), answer.message());
    let reason = format!("{message} (error {state})");
    match &*state {
        POOLER => by_state(state_of_pooler(message), reason),
        state => by_state(state, reason),
    }
}

/// The state that PostgreSQL itself gives such an error.
fn state_of_pooler(message: &str) -> &'static str {
    let states = [
        ("authentication failed", "28P01"),
        ("no such user", "28P01"),
        ("SSL required", "28000"),
        ("no such database", "3D000"),
        ("unsupported startup parameter", "42704"),
        ("no more connections allowed", "53300"),
    ];
    let known = states.iter().find(|(words, _)| message.contains(words));
    known.map_or(POOLER, |(_, state)| state)
}

fn by_state(state: &str, reason: String) -> DriverError {
    let refused = |remedy| DriverError::refused(format!("{reason}; {remedy}"));
    let denied = |remedy| DriverError::Other(StoreError::Denied(format!("{reason}; {remedy}")));
    let unfit = |remedy| DriverError::Other(StoreError::Unfit(format!("{reason}; {remedy}")));
    match (state, state.get(..2).unwrap_or_default()) {
        ("23505", _) => DriverError::Duplicate,
        ("40001" | "40P01", _) => DriverError::Conflict,
        // The second is a key that an `ON CONFLICT` names. A restore adds the keys last.
        ("42P01" | "42P10", _) => DriverError::NoTable(reason),
        ("22021" | "22P05", _) => DriverError::Charset(reason),
        ("55P03", _) => DriverError::Locked(reason),
        ("53300", _) => DriverError::Full(reason),

        // Faults of this node's URL, user or host.
        ("3D000", _) => refused("create the database, or correct the URL"),
        ("3F000", _) => refused("create the schema and grant USAGE on it, or correct the URL"),
        ("42704", _) => refused("correct the options in the URL"),
        ("28P01", _) => denied("check the user and its password, and that it has not expired"),
        (_, "28") => denied("check the user, sslmode, and the line for this host in pg_hba.conf"),
        ("42501", _) => DriverError::Denied(reason),

        // Faults that every node shares.
        ("42703", _) => unfit("a column is missing; see `idmint doctor`"),
        ("23502", _) => DriverError::Null(reason),
        (_, "22") => unfit("a value does not fit its column or its setting; see `idmint doctor`"),
        (_, "09" | "23" | "27" | "2F" | "38" | "39" | "44" | "P0") => {
            unfit("a trigger, a constraint or a partition of the table forbids this write")
        }
        ("55000", _) | (_, "0A" | "42" | "54") => {
            unfit("this server or its tables lack something that idmint needs; see `idmint doctor`")
        }

        // The rest end the connection. That includes "read only" (25006): after a failover, a new
        // connection may lead to the new primary.
        _ => DriverError::Connection(reason),
    }
}
