//! What every store promises. Each claim is tested in memory, on SQLite, on MySQL with and without
//! TLS, and on PostgreSQL with and without pgbouncer.

mod counters;
mod fixture;
mod history;
mod leases;
mod ledger;
mod records;
#[path = "../../../tests/it/support/servers/mod.rs"]
#[allow(
    clippy::match_bool,
    dead_code,
    unused_imports,
    reason = "it belongs to the integration tests, which use the rest"
)]
mod servers;
mod setup;
mod tags;

use fixture::{CREATE, Fixture, add_tag};
use servers::Server;

use super::StoreError;

macro_rules! contract {
    ($($file:ident::$claim:ident,)*) => {
        contract!(@on memory, $($file::$claim)*);
        contract!(@on sqlite, $($file::$claim)*);
        contract!(@on mysql, $($file::$claim)*);
        contract!(@on mysql_tls, $($file::$claim)*);
        contract!(@on postgres, $($file::$claim)*);
        contract!(@on pgbouncer, $($file::$claim)*);
    };
    (@on $kind:ident, $($file:ident::$claim:ident)*) => {
        mod $kind {
            $(#[tokio::test] async fn $claim() { super::$file::$claim(super::Fixture::$kind()).await })*
        }
    };
}

contract! {
    counters::a_reservation_moves_both_counters_once,
    counters::a_reservation_on_a_stale_read_writes_nothing,
    counters::racing_reservations_never_overlap,
    counters::business_numbers_are_reserved_only_as_they_were_read,
    counters::periods_only_rise_and_are_read_with_their_gaps,
    counters::a_raise_never_lowers_a_counter,
    counters::many_counters_are_raised_at_once_and_none_is_lowered,
    counters::many_tags_are_reserved_at_once_unless_one_has_changed,
    counters::owed_skips_only_rise_and_are_no_section_or_period,
    history::a_node_is_listed_until_it_leaves_or_falls_silent,
    history::a_renewal_fails_if_an_earlier_heartbeat_is_gone,
    history::closing_counts_as_a_break_and_the_store_still_answers,
    history::a_recovery_takes_each_step_under_the_epoch_that_was_read,
    leases::a_slot_has_one_holder,
    leases::a_slot_is_restored_only_as_it_was_read_and_its_time_never_falls,
    leases::slots_are_listed_from_the_top_of_their_pool,
    leases::a_layout_is_recorded_once,
    leases::a_section_is_restored_to_a_later_term_and_a_higher_ceiling_only,
    leases::an_ended_member_never_beats_again,
    leases::a_section_changes_hands_with_its_ceiling_and_that_never_falls,
    ledger::of_two_rows_that_follow_one_or_share_a_request_only_one_is_stored,
    ledger::no_row_is_stored_once_its_basis_has_changed,
    ledger::clearing_leaves_the_last_row_of_each_series_and_no_old_record,
    ledger::batches_are_listed_read_and_removed,
    records::an_entry_is_stored_exactly_if_its_change_is,
    records::samples_are_kept_until_a_later_one_of_their_tag_displaces_them,
    setup::many_openers_at_once_make_one_store,
    setup::the_wrong_store_is_refused_and_left_untouched,
    setup::an_examination_says_whether_the_store_is_set_up,
    setup::a_later_format_fences_every_update,
    setup::another_store_fences_every_update,
    setup::a_pairing_fences_every_update_of_a_process_that_does_not_know_it,
    setup::a_stamp_changes_only_as_it_was_read_and_admits_only_who_assumes_it,
    setup::a_lane_fences_the_processes_that_take_every_id,
    setup::an_offset_is_recorded_for_one_lane,
    tags::a_change_raises_the_revision_and_lowers_no_counter,
    tags::a_change_fails_if_a_reservation_has_passed_its_bound,
    tags::names_stay_text_and_match_exactly,
    tags::a_name_and_a_folded_name_are_each_taken_once,
    tags::each_listing_gives_its_rows_once_in_pages,
    tags::changes_are_listed_oldest_first,
    tags::many_tags_are_inserted_together_or_not_at_all,
    tags::many_tags_are_read_as_each_would_be,
    tags::many_tags_change_at_once_and_each_gets_its_own_revision,
    tags::a_tag_is_restored_unless_the_stored_one_is_newer,
}

#[test]
fn the_contract_calls_every_method_of_a_store() {
    let claims = [
        include_str!("counters.rs"),
        include_str!("history.rs"),
        include_str!("leases.rs"),
        include_str!("ledger.rs"),
        include_str!("records.rs"),
        include_str!("setup.rs"),
        include_str!("tags.rs"),
    ]
    .concat();
    let (_, of_ledger) = include_str!("../ledger.rs")
        .split_once("trait LedgerStore")
        .unwrap();
    let traits = [include_str!("../traits.rs"), of_ledger].concat();
    let methods = traits.split("fn ").skip(1);
    let methods: Vec<_> = methods.filter_map(|rest| rest.split('(').next()).collect();
    assert!(methods.contains(&"reserve_leaf"));
    for method in methods {
        assert!(
            claims.contains(&format!(".{method}(")),
            "no claim calls {method}"
        );
    }
}

#[tokio::test]
async fn a_certificate_from_another_authority_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let authority = servers::Certificates::new(folder.path()).authority;
    let server = servers::MySql::shared();
    let store = fixture::at(&server.tls_url(&server.database(), &authority)).store;
    let refusal = store.open(CREATE).await;
    assert!(matches!(&refusal, Err(StoreError::Tls(why)) if why.contains("certificate")));
}

#[tokio::test]
async fn a_column_that_cannot_store_some_text_names_its_character_set() {
    let fixture = Fixture::mysql();
    let store = fixture.open().await.store;
    fixture
        .sql("ALTER TABLE leaf_alloc CONVERT TO CHARACTER SET latin1")
        .await;
    assert_eq!(store.misfit("biz_tag", &["é"]).await, Ok(None));
    let misfit = store.misfit("biz_tag", &["a", "订"]).await.unwrap();
    assert!(misfit.unwrap().ends_with("latin1"));
}

/// Decoded, the two names would be the same, and would sort after the last tag.
#[tokio::test]
async fn names_that_are_not_text_hide_no_tag_from_a_listing() {
    const BINARY: &str = "ALTER TABLE leaf_alloc MODIFY biz_tag VARBINARY(128) NOT NULL";
    for (fixture, prepare, names) in [
        (Fixture::mysql(), BINARY, ["X'6180'", "X'6181'"]),
        (
            Fixture::sqlite(),
            "SELECT 1",
            ["CAST(X'6180' AS TEXT)", "CAST(X'6181' AS TEXT)"],
        ),
        (Fixture::sqlite(), "SELECT 1", ["X'6180'", "X'6181'"]),
    ] {
        let store = fixture.open().await.store;
        fixture.sql(prepare).await;
        for name in names {
            fixture
                .sql(&format!(
                    "INSERT INTO leaf_alloc (biz_tag, step) VALUES ({name}, 1)"
                ))
                .await;
        }
        add_tag(&*store, "aé").await;
        let leaves = tags::pages(async |after| store.leaves(after, 1).await, |row| row.name);
        assert_eq!(leaves.await.last().unwrap(), "aé");
        let tags = tags::pages(
            async |after| store.list_tags(after, 1).await,
            |row| row.name,
        );
        assert_eq!(tags.await.last().unwrap(), "aé");
    }
}

#[tokio::test]
async fn a_table_that_ignores_case_has_each_tag_listed_once_and_whole() {
    let fixture = Fixture::mysql();
    let store = fixture.open().await.store;
    let convert = "CONVERT TO CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci";
    fixture
        .sql(&format!("ALTER TABLE leaf_alloc {convert}"))
        .await;
    for name in ["Zebra", "a_b", "ab", "é"] {
        add_tag(&*store, name).await;
    }
    let by_sql = "INSERT INTO leaf_alloc (biz_tag, step) VALUES ('Yak', 1), ('b', 1)";
    fixture.sql(by_sql).await;
    for name in ["AB", "c", "📦"] {
        let companion = fixture::companion();
        store
            .insert_companion(name, None, &companion)
            .await
            .unwrap();
    }
    let all = super::every_tag(&*store).await.unwrap();
    assert_eq!(all.len(), 9);
    for limit in [1, 2, 3, 20] {
        let mut listed = Vec::new();
        let mut next = Some(super::Cursor::START);
        while let Some(after) = next {
            let page = store.list_tags(&after, limit).await.unwrap();
            listed.extend(page.items);
            next = page.next;
        }
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        assert_eq!(listed, all, "{limit}");
    }
    for names in [&["ab", "áb"][..], &["📦", "áb"]] {
        let reads = store.read_tags(names).await.unwrap();
        assert_eq!(reads[1].lookalike.as_deref(), Some("ab"));
    }
}
