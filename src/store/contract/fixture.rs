//! An empty database of each kind, and what an operator can do to one behind idmint's back.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor};
use tempfile::TempDir;

use super::servers::{MySql, Pgbouncer, Postgres, Server};
use crate::secret::Secret;
use crate::store::memory::{self, Database, Network, Statement, Tables};
use crate::store::*;

pub const CREATE: Opening<'_> = Opening {
    create: true,
    expect_id: None,
    as_lane: false,
};

pub enum Fixture {
    Memory(Arc<Database>),
    Sqlite(TempDir),
    Server {
        server: Arc<dyn Server>,
        name: String,
        url: String,
        _pooler: Option<Pgbouncer>,
    },
}

/// A change that no method of a store makes. Those to a tag are to `order`.
#[derive(Debug, Clone, Copy)]
pub enum Tamper {
    RaiseMaxId,
    RaiseHigh,
    RaiseRevision,
    ChangeOptions,
    DeleteLeaf,
    DeleteSecondSection,
    LaterFormat,
    Paired,
    AnotherStore,
    /// As if the table of slots had been restored from before the last alarm.
    OldSlots,
}

impl Tamper {
    fn sql(self) -> &'static str {
        match self {
            Self::RaiseMaxId => "UPDATE leaf_alloc SET max_id = max_id + 10",
            Self::RaiseHigh => "UPDATE idmint_tag SET high = high + 10 WHERE name = 'order'",
            Self::RaiseRevision => {
                "UPDATE idmint_tag SET revision = revision + 1 WHERE name = 'order'"
            }
            Self::ChangeOptions => "UPDATE idmint_tag SET options = '{ }' WHERE name = 'order'",
            Self::DeleteLeaf => "DELETE FROM leaf_alloc",
            Self::DeleteSecondSection => "DELETE FROM idmint_section WHERE section = 1",
            Self::LaterFormat => "UPDATE idmint_store SET min_format = 9",
            Self::Paired => "UPDATE idmint_store SET min_format = 18000000000003",
            Self::AnotherStore => "UPDATE idmint_store SET store_id = 'another'",
            Self::OldSlots => "UPDATE idmint_worker SET reserved_until = 0 WHERE layout = ''",
        }
    }

    fn apply(self, tables: &mut Tables) {
        let order = tables.companions.get_mut("order");
        match self {
            Self::RaiseMaxId => tables.leaves.get_mut("order").unwrap().max_id += 10,
            Self::RaiseHigh => order.unwrap().high += 10,
            Self::RaiseRevision => order.unwrap().revision += 1,
            Self::ChangeOptions => order.unwrap().options = "{ }".into(),
            Self::DeleteLeaf => tables.leaves.clear(),
            Self::DeleteSecondSection => tables.sections.retain(|_, row| row.section != 1),
            Self::LaterFormat => tables.min_format = 9,
            Self::Paired => tables.min_format = 18_000_000_000_003,
            Self::AnotherStore => tables.id = Some("another".into()),
            Self::OldSlots => tables.epochs[2] = 0,
        }
    }
}

/// A network that loses nothing. It lets other tasks run, so that they can race.
struct Sound(Arc<Database>);

#[async_trait]
impl Network for Sound {
    fn database(&self) -> Arc<Database> {
        self.0.clone()
    }

    async fn carry(&self, statement: Statement) -> StoreResult<()> {
        tokio::task::yield_now().await;
        statement();
        Ok(())
    }

    fn breaks(&self) -> u64 {
        0
    }
}

pub fn at(url: &str) -> Access {
    let location = Location::parse(&Secret::Inline(url.into()), None).unwrap();
    Access::at(&location, None, 4, Duration::from_secs(60))
}

impl Fixture {
    pub fn memory() -> Self {
        Self::Memory(Database::new())
    }

    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn mysql() -> Self {
        Self::on_mysql(MySql::url)
    }

    pub fn mysql_tls() -> Self {
        Self::on_mysql(|server, name| server.tls_url(name, &server.certificates.authority))
    }

    fn on_mysql(url: impl Fn(&MySql, &str) -> String) -> Self {
        let server = MySql::shared();
        let name = server.database();
        let url = url(&server, &name);
        // MySQL then asks for the password in full again, by RSA where there is no TLS.
        server.sql("", "FLUSH PRIVILEGES");
        Self::Server {
            server,
            name,
            url,
            _pooler: None,
        }
    }

    /// With TLS.
    pub fn postgres() -> Self {
        let server = Postgres::shared();
        let name = server.database();
        let url = server.tls_url(&name, &server.certificates.authority);
        Self::Server {
            server,
            name,
            url,
            _pooler: None,
        }
    }

    /// In a schema of its own, in a database whose defaults would do harm.
    pub fn pgbouncer() -> Self {
        let server = Postgres::shared();
        let (name, pooler) = (server.database(), Pgbouncer::before(&server));
        server.sql(&name, "CREATE SCHEMA \"Our 'ids'\" AUTHORIZATION app");
        for (role, setting) in [
            ("postgres", "search_path = \"Our 'ids'\""),
            ("app", "default_transaction_isolation = serializable"),
            ("app", "standard_conforming_strings = off"),
            ("app", "lock_timeout = 1"),
        ] {
            server.sql(
                "",
                &format!("ALTER ROLE {role} IN DATABASE {name} SET {setting}"),
            );
        }
        let url = server.url_through(pooler.port.number, &name) + "&schema=Our%20'ids'";
        Self::Server {
            server,
            name,
            url,
            _pooler: Some(pooler),
        }
    }

    pub fn unopened(&self) -> Access {
        match self {
            Self::Memory(database) => memory::access(Arc::new(Sound(database.clone()))),
            Self::Sqlite(folder) => at(&format!("sqlite://{}/ids.db", folder.path().display())),
            Self::Server { url, .. } => at(url),
        }
    }

    pub async fn open(&self) -> Access {
        let access = self.unopened();
        access.store.open(CREATE).await.unwrap();
        access
    }

    /// A store with the segment tag `order`.
    pub async fn with_tag(&self) -> Access {
        let access = self.open().await;
        add_tag(&*access.store, "order").await;
        access
    }

    pub async fn tamper(&self, tamper: Tamper) {
        match self {
            Self::Memory(database) => tamper.apply(&mut database.tables.lock()),
            _ => self.sql(tamper.sql()).await,
        }
    }

    pub async fn sql(&self, sql: &str) {
        match self {
            Self::Memory(_) => panic!("only a real database takes SQL"),
            Self::Server { server, name, .. } => drop(server.sql(name, sql)),
            Self::Sqlite(folder) => {
                let options = sqlx::sqlite::SqliteConnectOptions::new();
                let options = options.filename(folder.path().join("ids.db"));
                let mut connection = options.connect().await.unwrap();
                connection.execute(AssertSqlSafe(sql)).await.unwrap();
            }
        }
    }
}

pub fn companion() -> Companion {
    Companion {
        mode: "segment".into(),
        retired: false,
        options: "{}".into(),
        description: String::new(),
        high: 0,
        floor: 0,
        revision: 0,
    }
}

pub fn leaf(description: &str) -> Leaf {
    Leaf {
        max_id: 1,
        step: 10,
        description: description.into(),
    }
}

pub async fn add_tag(store: &dyn Store, name: &str) {
    assert!(
        store
            .insert_companion(name, Some(name), &companion())
            .await
            .unwrap()
    );
    assert!(store.insert_leaf(name, &leaf(name)).await.unwrap());
}

pub async fn order(store: &dyn Store) -> TagRead {
    store.read_tag("order").await.unwrap()
}

pub fn change() -> TagChange {
    TagChange {
        retired: false,
        options: r#"{"warm":true}"#.into(),
        description: "changed".into(),
        floor: 50,
        step: Some(7),
        counter_at_most: i64::MAX,
        entry: None,
    }
}

pub fn slot(holder: &str, reserved_until_ms: i64) -> Slot {
    Slot {
        layout: "twitter".into(),
        worker: 3,
        holder: holder.into(),
        reserved_until_ms,
    }
}

pub fn member(heartbeat: i64) -> Member {
    Member {
        token: "a".into(),
        url: "http://a".into(),
        lease_ms: 5,
        heartbeat,
        is_ending: false,
    }
}
