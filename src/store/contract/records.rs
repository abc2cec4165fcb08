//! The history of the tags, and the samples of their counters.

use super::fixture::*;
use crate::store::*;

const END: (i64, i64) = (i64::MAX, i64::MAX);

fn by(actor: &str, at_us: i64) -> TagChange {
    let entry = Entry {
        at_us,
        actor: actor.into(),
        action: "change".into(),
        old: "null".into(),
        new: r#"{"description":"订'单\\"}"#.into(),
    };
    TagChange {
        entry: Some(entry),
        ..change()
    }
}

pub async fn an_entry_is_stored_exactly_if_its_change_is(fixture: Fixture) {
    let store = fixture.with_tag().await.store;
    add_tag(&*store, "other").await;
    let stale = order(&*store).await;
    assert!(store.change_tag(&stale, &by("first", 9)).await.unwrap());
    assert!(!store.change_tag(&stale, &by("lost", 10)).await.unwrap());
    assert!(
        !store
            .change_tags(&[(&stale, &by("lost", 11))])
            .await
            .unwrap()
    );

    let mut reads = store.read_tags(&["order", "other"]).await.unwrap();
    reads[1].store_revision += 1;
    let (second, third) = (by("second", 5), by("third", 6));
    let set = [(&reads[0], &second), (&reads[1], &third)];
    assert!(store.change_tags(&set).await.unwrap());
    let by_hand = reads[0].entry_row(&by("by hand", 7)).unwrap();
    store
        .insert_entries(std::slice::from_ref(&by_hand))
        .await
        .unwrap();

    let actors = async |tag, before, limit| {
        let rows = store.entries(tag, before, limit).await.unwrap();
        rows.into_iter()
            .map(|row| row.entry.actor)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        actors("order", END, 9).await,
        ["by hand", "second", "first"]
    );
    assert_eq!(actors("order", by_hand.place(), 1).await, ["second"]);
    assert_eq!(actors("other", END, 9).await, ["third"]);
    assert_eq!(store.entries("order", END, 1).await.unwrap(), [by_hand]);
}

pub async fn samples_are_kept_until_a_later_one_of_their_tag_displaces_them(fixture: Fixture) {
    let store = fixture.open().await.store;
    let sample = |tag: &str, at_ms| Sample {
        tag: tag.into(),
        at_ms,
        period: 20_270_101,
        counter: i64::MAX - at_ms,
    };
    let first = [sample("a", 20), sample("b", 15), sample("a", 10)];
    store.insert_samples(&first, 0).await.unwrap();
    store.insert_samples(&[sample("a", 30)], 20).await.unwrap();
    let kept = [sample("b", 15), sample("a", 20), sample("a", 30)];
    assert_eq!(store.samples(&["a", "b"]).await.unwrap(), kept);
    assert_eq!(store.samples(&["b"]).await.unwrap(), kept[..1]);
}
