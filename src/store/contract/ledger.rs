//! The ledger.

use super::fixture::*;
use crate::store::*;

fn series(key: &str) -> Series {
    Series {
        key: key.into(),
        period: 20_260_401,
    }
}

/// The row for the value after `after`, inserted at this millisecond.
fn row(key: &str, after: i64, request: &str, unix_ms: i64) -> NumberRow {
    NumberRow {
        tag: "bill".into(),
        series: series(key),
        after,
        first: after + 1,
        last: after + 1,
        skipped: 3,
        batch: Batch::first_at(unix_ms),
        record: Some(Record {
            request: request.into(),
            part: 0,
            local_time: 9,
            is_dated: true,
        }),
    }
}

async fn find(store: &dyn Store, keys: &[&str], requests: &[&str]) -> Found {
    let series: Vec<_> = keys.iter().map(|key| series(key)).collect();
    let mut found = store.find_numbers("bill", &series, requests).await.unwrap();
    found.heads.sort_by(|a, b| a.place().cmp(&b.place()));
    found
}

pub async fn of_two_rows_that_follow_one_or_share_a_request_only_one_is_stored(fixture: Fixture) {
    const ODD: &str = "订'单\\?";
    let Access { store, grants } = fixture.open().await;
    let basis = store.open_ledger().await.unwrap();
    let rows = [
        row("A", 0, "R", 1),
        row("a", 0, "r", 1),
        row("a", 1, ODD, 1),
        row(ODD, 0, "s", 1),
    ];
    assert!(grants.claim_numbers(&basis, &rows).await.unwrap());
    for rival in [row("a", 1, "new", 2), row("b", 0, "r", 2)] {
        assert!(
            !grants
                .claim_numbers(&basis, &[row("c", 0, "c", 2), rival.clone()])
                .await
                .unwrap()
        );
        let clashing = store
            .clashing_numbers(std::slice::from_ref(&rival))
            .await
            .unwrap();
        assert!(clashing.len() == 1 && clashing[0].clashes_with(&rival));
    }
    let found = find(&*store, &["a", "b", "c", ODD], &[ODD, "c"]).await;
    assert_eq!(
        (&found.heads[..], &found.records[..]),
        (&rows[2..], &rows[2..3])
    );

    let listed = store.list_series("bill", None, 2).await.unwrap();
    assert_eq!(listed, [(series("A"), 0), (series("a"), 1)]);
    assert_eq!(
        store
            .list_series("bill", Some(&series("a")), 9)
            .await
            .unwrap(),
        [(series(ODD), 0)]
    );

    let keys: Vec<_> = (0..1_200).map(|n| format!("k{n}")).collect();
    let many: Vec<_> = keys.iter().map(|key| row(key, 0, key, 3)).collect();
    assert!(grants.claim_numbers(&basis, &many).await.unwrap());
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    let found = find(&*store, &keys, &keys[..200]).await;
    assert_eq!((found.heads.len(), found.records.len()), (1_200, 200));
    store.remove_numbers(&many).await.unwrap();
    assert_eq!(find(&*store, &keys[1_000..], &[]).await, Found::default());
}

pub async fn no_row_is_stored_once_its_basis_has_changed(fixture: Fixture) {
    let store = fixture.open().await.store;
    let rows = [row("a", 0, "r", 1), row("b", 0, "s", 1)];
    let before_clearing = store.open_ledger().await.unwrap();
    store.raise_horizon(5).await.unwrap();
    store.raise_horizon(4).await.unwrap();
    assert!(!store.insert_numbers(&before_clearing, &rows).await.unwrap());

    let before_alarm = store.open_ledger().await.unwrap();
    assert_eq!(before_alarm.horizon_ms, 5);
    let history = store.history().await.unwrap();
    assert!(
        store
            .record(&history, Step::Alarm { epoch: 77 })
            .await
            .unwrap()
    );
    assert!(!store.insert_numbers(&before_alarm, &rows).await.unwrap());

    let basis = store.open_ledger().await.unwrap();
    assert!(basis.is_settling);
    if let Some(now_ms) = basis.now_ms {
        let late = Basis {
            deadline_ms: Some(now_ms - 1),
            ..basis.clone()
        };
        assert!(!store.insert_numbers(&late, &rows).await.unwrap());
    }
    let stamp = store.stamp().await.unwrap().unwrap();
    let another = Stamp::alone("another", false);
    assert!(store.restamp(&stamp, &another).await.unwrap());
    assert!(!store.insert_numbers(&basis, &rows).await.unwrap());
    assert!(store.restamp(&another, &stamp).await.unwrap());

    assert_eq!(find(&*store, &["a", "b"], &[]).await, Found::default());
    let in_time = Basis {
        deadline_ms: basis.now_ms.map(|now_ms| now_ms + 600_000),
        ..basis
    };
    assert!(store.insert_numbers(&in_time, &rows).await.unwrap());
}

pub async fn clearing_leaves_the_last_row_of_each_series_and_no_old_record(fixture: Fixture) {
    let store = fixture.open().await.store;
    let rows = [
        row("a", 0, "a1", 1),
        row("a", 1, "a2", 2),
        row("b", 0, "b1", 3),
        row("b", 1, "b2", 9),
    ];
    assert!(
        store
            .insert_numbers(&store.open_ledger().await.unwrap(), &rows)
            .await
            .unwrap()
    );
    let clear = async |horizon_ms| {
        store.raise_horizon(horizon_ms).await.unwrap();
        while store
            .clear_numbers(&store.open_ledger().await.unwrap())
            .await
            .unwrap()
        {}
        find(&*store, &["a", "b"], &["a1", "a2", "b1", "b2"]).await
    };
    let found = clear(5).await;
    assert_eq!(found.heads, [rows[1].cleared(), rows[3].clone()]);
    assert_eq!(found.records, rows[3..]);
    assert_eq!(
        clear(10).await.heads,
        [rows[1].cleared(), rows[3].cleared()]
    );
    assert_eq!(store.clashing_numbers(&rows).await.unwrap().len(), 2);
}

pub async fn batches_are_listed_read_and_removed(fixture: Fixture) {
    let store = fixture.open().await.store;
    let rows = [
        row("a", 0, "a1", 1),
        row("a", 1, "a2", 2),
        row("b", 0, "b1", 2),
    ];
    assert!(
        store
            .insert_numbers(&store.open_ledger().await.unwrap(), &rows)
            .await
            .unwrap()
    );
    let [first, second] = [1, 2].map(Batch::first_at);
    assert_eq!(
        store.list_batches(Batch::CLEARED, 9).await.unwrap(),
        [(first, 1), (second, 2)]
    );
    assert_eq!(store.list_batches(first, 1).await.unwrap(), [(second, 2)]);

    store.forget_requests(&[first]).await.unwrap();
    let forgotten = NumberRow {
        record: None,
        ..rows[0].clone()
    };
    assert_eq!(store.rows_of_batches(&[first]).await.unwrap(), [forgotten]);
    store
        .remove_numbers(&[row("a", 1, "a2", 3), rows[2].clone()])
        .await
        .unwrap();
    assert_eq!(store.rows_of_batches(&[second]).await.unwrap(), rows[1..2]);
}
