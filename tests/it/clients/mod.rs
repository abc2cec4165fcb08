//! The four clients, held to docs/clients.md, and their packages and frameworks.
//!
//! `scenarios` and `faults` are written once. Each language has a driver, in tests/clients/, which turns
//! their commands into calls of its client.

mod driver;
mod faults;
mod frameworks;
mod installed;
mod languages;
mod rust_driver;
mod scenarios;

use driver::Language;

/// Makes a test of each scenario for each language, such as `clients::go::a_closed_client_…`.
macro_rules! for_each_language {
    ($($file:ident::$scenario:ident,)*) => {
        for_each_language!(rust Rust $($file $scenario)*);
        for_each_language!(java Java $($file $scenario)*);
        for_each_language!(go Go $($file $scenario)*);
        for_each_language!(python Python $($file $scenario)*);
        for_each_language!(asyncio Asyncio $($file $scenario)*);
    };
    ($module:ident $language:ident $($file:ident $scenario:ident)*) => {
        mod $module {
            $(#[test]
            fn $scenario() {
                super::$file::$scenario(super::Language::$language);
            })*
        }
    };
}

for_each_language! {
    scenarios::ranges_grow_with_demand,
    scenarios::threads_get_no_id_twice_and_see_ids_rise,
    scenarios::short_ranges_and_strides_are_honoured,
    scenarios::every_kind_of_id_is_served_whatever_its_name,
    scenarios::a_document_gets_one_number_from_any_program,
    scenarios::a_refusal_keeps_its_code,
    scenarios::a_token_and_a_private_authority_are_used,
    scenarios::settings_that_cannot_work_are_refused,
    scenarios::a_closed_client_leaves_no_connection_and_lets_its_program_end,
    faults::a_prefetched_buffer_outlasts_every_node_and_then_recovers,
    faults::a_call_moves_on_from_a_failing_proxy_and_stays_with_the_next_node,
    faults::a_call_moves_on_from_a_node_that_is_frozen_or_drips,
    faults::calls_get_past_more_frozen_nodes_than_one_timeout_covers,
    faults::a_call_ends_at_its_deadline,
    faults::a_node_is_not_asked_again_before_its_retry_after,
    faults::a_quota_fails_a_call_at_once_and_says_how_long_to_wait,
    faults::a_lost_number_is_asked_for_again_under_the_same_key,
    faults::an_answer_that_no_node_would_give_yields_no_id,
    faults::an_answer_to_another_request_yields_no_id,
    faults::an_interim_answer_is_not_taken_for_the_last,
}
