//! What MySQL's and MariaDB's errors mean for a node. Only their numbers count, because a server
//! may speak any language.

use sqlx::mysql::MySqlDatabaseError;

use crate::store::StoreError;
use crate::store::driver::DriverError;

/// The usual number of an error that a trigger raises.
const SIGNAL: u16 = 1644;

/// For an error while logging in.
pub(super) fn classify_login(error: sqlx::Error) -> DriverError {
    match error {
        sqlx::Error::Protocol(_) => DriverError::Other(StoreError::Denied(format!(
            "cannot log in ({error}); check the port, and give the user caching_sha2_password or \
             mysql_native_password, or add enable-cleartext-plugin=true to the URL for IAM and PAM"
        ))),
        error => classify(error),
    }
}

pub(super) fn classify(error: sqlx::Error) -> DriverError {
    let answer = error.as_database_error();
    if let Some(answer) = answer.and_then(|e| e.try_downcast_ref::<MySqlDatabaseError>()) {
        // A trigger's `SIGNAL` may choose any number, but its state shows what it is.
        let is_signal = answer.code().is_some_and(|state| state.starts_with("45"));
        let reason = format!("{} (error {})", answer.message(), answer.number());
        return by_number(if is_signal { SIGNAL } else { answer.number() }, reason);
    }
    DriverError::of_connection(&error)
}

fn by_number(number: u16, reason: String) -> DriverError {
    let denied = |remedy| DriverError::Other(StoreError::Denied(format!("{reason}; {remedy}")));
    let unfit = |remedy| DriverError::Other(StoreError::Unfit(format!("{reason}; {remedy}")));
    match number {
        1062 => DriverError::Duplicate,
        // A deadlock, or a row that changed under the snapshot of MariaDB or OceanBase.
        1213 | 1020 | 6235 => DriverError::Conflict,
        1146 => DriverError::NoTable(reason),
        1267 | 1270 | 1271 | 3988 => DriverError::Charset(reason),
        // A wait for a lock has run out: by the session's limit, a statement's own, or `NOWAIT`.
        1205 | 3024 | 3572 => DriverError::Locked(reason),
        // Too many connections: of all users, or of this one.
        1040 | 1203 | 1226 => DriverError::Full(reason),

        // Faults of this node's URL, user or host.
        1049 | 1102 => {
            DriverError::refused(format!("{reason}; create the database, or correct the URL"))
        }
        1044 | 1045 | 1130 | 1698 => denied("check the user, its password and its host"),
        1820 | 1862 => denied("the password has expired, so set a new one with ALTER USER"),
        3118 | 3955 | 4150 | 4151 => denied("the account is locked, so unlock it with ALTER USER"),
        1129 => denied("the server has blocked this host, so flush its host cache"),
        1251 | 1275 | 1524 => {
            denied("give the user caching_sha2_password or mysql_native_password")
        }
        // A grant on a table, a column or a routine is missing.
        1142 | 1143 | 1227 | 1370 => DriverError::Denied(reason),
        // The server insists on TLS.
        3159 => DriverError::tls(reason),

        // Faults that every node shares.
        1054 => unfit("a column is missing; see `idmint doctor`"),
        1048 | 1364 => DriverError::Null(reason),
        1264 | 1265 | 1292 | 1366 | 1406 | 1690 => {
            unfit("a value does not fit its column, so widen that; see `idmint doctor`")
        }
        SIGNAL | 1305 | 1442 | 1449 | 1451 | 1452 | 1526 | 3819 | 4025 => {
            unfit("a trigger, a constraint or a partition of the table forbids this write")
        }
        1288 | 1348 | 1356 | 1393 | 1471 | 1906 | 3105 => {
            unfit("a view or a generated column cannot be written, so use a plain table")
        }
        1071 | 1118 | 1709 => {
            unfit("set innodb_large_prefix = ON and innodb_file_format = Barracuda")
        }
        1286 | 1785 | 3098 | 3161 | 3750 => unfit("each table must be InnoDB, with a primary key"),
        1661..=1667 => unfit("set binlog_format = ROW"),
        1064 | 1193 | 1231 | 1235 => {
            unfit("this server or proxy lacks something that MySQL 5.7 has")
        }

        // The rest end the connection. That includes "read only" (1015, 1036, 1290, 1792, 1836, 1874):
        // after a failover, a new connection may lead to the new primary.
        _ => DriverError::Connection(reason),
    }
}
