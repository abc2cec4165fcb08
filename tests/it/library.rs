//! `Mint`, as a program embeds it.

use idmint::{Config, ErrorKind, Mint, TagSpec};

use crate::support::*;

fn config(database: &Database) -> Config {
    let config = Config::new(&database.url()).set("request_timeout", "30s");
    config.unwrap().set("store_timeout", "30s").unwrap()
}

fn mint(database: &Database, tag: TagSpec) -> Mint {
    let mint = Mint::open_blocking(config(database)).unwrap();
    mint.ensure_tag_blocking(tag).unwrap();
    mint
}

#[test]
fn threads_of_two_programs_and_a_server_share_a_tag() {
    for database in Database::both() {
        let tag = TagSpec::segment("order").step(7).max_step(500);
        let mints = [mint(&database, tag.clone()), mint(&database, tag)];
        let node = database.node().start();
        let mut ids = node.get("/segment/order?count=1000").ids();
        std::thread::scope(|scope| {
            let take = |mint: &Mint| {
                let mut handle = mint.handle("order");
                scope.spawn(move || {
                    (0..10_000)
                        .map(|_| handle.next_blocking().unwrap())
                        .collect()
                })
            };
            let threads: Vec<_> = mints.iter().chain(&mints).map(take).collect();
            for thread in threads {
                let taken: Vec<i64> = thread.join().unwrap();
                assert_rising(&taken);
                ids.extend(taken);
            }
        });
        assert_distinct(&ids);
    }
}

#[tokio::test]
async fn every_call_works_inside_a_runtime_and_can_be_spawned() {
    let database = Database::sqlite();
    let mint = Mint::open(config(&database)).await.unwrap();
    let calls = tokio::spawn(async move {
        mint.ensure_tag(TagSpec::segment("order").start(10).step(2).max_step(2))
            .await?;
        mint.ensure_tag(TagSpec::snowflake("order")).await?;
        mint.ensure_tag(TagSpec::snowflake("event").layout("js-safe"))
            .await?;
        let mut orders = mint.handle("order");
        assert_eq!([mint.next("order").await?, orders.next().await?], [10, 11]);
        assert_eq!(orders.batch(3).await?, [12, 13, 14]);
        // Enough to use up the task's cooperative budget.
        assert!((15..400).all(|id| orders.next_blocking().unwrap() == id));
        assert!(mint.handle("event").next().await? < 1 << 53);
        assert_eq!(twitter(mint.snowflake().await?).1, 1023);
        mint.close().await?;
        assert!(mint.snowflake().await.is_err());
        mint.close().await
    });
    calls.await.unwrap().unwrap();
    assert_eq!(
        database.sql("SELECT DISTINCT holder FROM idmint_worker WHERE layout <> ''"),
        [""]
    );
}

#[test]
fn a_handle_obeys_changes_made_elsewhere() {
    let database = Database::shared();
    let (mint, node) = (
        mint(&database, TagSpec::segment("order")),
        database.node().start(),
    );
    let mut handle = mint.handle("order");
    assert_eq!([(); 2].map(|()| handle.next_blocking().unwrap()), [1, 2]);
    node.admin("POST", "/tags/order/advance", json!({"to": 9_000}))
        .expect(200);
    let_changes_spread();
    assert_eq!(
        [(); 2].map(|()| handle.next_blocking().unwrap()),
        [9_000, 9_001]
    );
    mint.ensure_tag_blocking(TagSpec::snowflake("event"))
        .unwrap();
    let mut events = mint.handle("event");
    assert_rising(&[(); 3].map(|()| events.next_blocking().unwrap()));
    node.retire("order");
    node.retire("event");
    let_changes_spread();
    assert_eq!(
        events.next_blocking().unwrap_err().kind(),
        ErrorKind::TagRetired
    );
    assert_eq!(
        handle.next_blocking().unwrap_err().kind(),
        ErrorKind::TagRetired
    );
}

#[test]
fn errors_have_kinds_that_a_program_can_act_on() {
    let database = Database::sqlite();
    let mint = mint(&database, TagSpec::segment("order"));
    let kind = |result: idmint::Result<Vec<i64>>| result.unwrap_err().kind();
    assert_eq!(
        kind(mint.handle("nope").batch_blocking(1)),
        ErrorKind::UnknownTag
    );
    assert_eq!(
        kind(mint.handle("order").batch_blocking(0)),
        ErrorKind::BadRequest
    );
    let bad_tag = mint.ensure_tag_blocking(TagSpec::segment("a").step(-1));
    assert_eq!(bad_tag.unwrap_err().kind().code(), "bad_request");

    let open = |url: &str| Mint::open_blocking(Config::new(url)).unwrap_err().kind();
    assert_eq!(open("postgres://db"), ErrorKind::BadConfig);
    assert!(open(&MySql::url_through(Port::new().number, "ids")).is_transient());
}
