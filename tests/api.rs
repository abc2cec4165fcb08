//! The public API. If this file stops compiling, so may a user's program.
//!
//! `.ci/api` compiles it with each set of features, and all but its last part against the previous
//! release too. So mend the library and not this file, and add new items to the last part.

#![allow(dead_code, reason = "most of these functions only have to compile")]

use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use idmint::{Error, ErrorKind, Result};

// Without these, a feature that was dropped would only switch off its part of this file.
#[cfg(all(feature = "default", not(feature = "cli")))]
compile_error!("the default features must include `cli`");
#[cfg(all(feature = "cli", not(all(feature = "client", feature = "embedded"))))]
compile_error!("the feature `cli` must include `client` and `embedded`");

/// The traits that every public type has.
fn has_common_traits<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}

fn is_unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}

fn is_send_future<Output>(_: impl Future<Output = Output> + Send) {}

mod errors {
    use super::*;

    /// Each kind with its code, in the order of their discriminants.
    const CODES: [(ErrorKind, &str); 19] = [
        (ErrorKind::BadRequest, "bad_request"),
        (ErrorKind::BadConfig, "bad_config"),
        (ErrorKind::Unauthorized, "unauthorized"),
        (ErrorKind::AdminDisabled, "admin_disabled"),
        (ErrorKind::UnknownTag, "unknown_tag"),
        (ErrorKind::UnknownLayout, "unknown_layout"),
        (ErrorKind::NotFound, "not_found"),
        (ErrorKind::MethodNotAllowed, "method_not_allowed"),
        (ErrorKind::TagExists, "tag_exists"),
        (ErrorKind::WrongMode, "wrong_mode"),
        (ErrorKind::Exhausted, "exhausted"),
        (ErrorKind::TagInvalid, "tag_invalid"),
        (ErrorKind::TagRetired, "tag_retired"),
        (ErrorKind::TooLarge, "too_large"),
        (ErrorKind::StoreUnavailable, "store_unavailable"),
        (ErrorKind::NoWorker, "no_worker"),
        (ErrorKind::Clock, "clock"),
        (ErrorKind::NoOwner, "no_owner"),
        (ErrorKind::Overloaded, "overloaded"),
    ];

    const TRANSIENT: [ErrorKind; 5] = [
        ErrorKind::StoreUnavailable,
        ErrorKind::NoWorker,
        ErrorKind::Clock,
        ErrorKind::NoOwner,
        ErrorKind::Overloaded,
    ];

    fn result<T, E>() {
        let _: fn(Result<T>) -> std::result::Result<T, Error> = std::convert::identity;
        let _: fn(Result<T, E>) -> std::result::Result<T, E> = std::convert::identity;
    }

    fn error() {
        fn is_error<T: std::error::Error>() {}
        is_error::<Error>();
        has_common_traits::<Error>();
        is_unwind_safe::<Error>();
        let _: fn(&Error) -> ErrorKind = Error::kind;
    }

    fn error_kind() {
        fn has_own_traits<T: Copy + Eq + Hash>() {}
        has_own_traits::<ErrorKind>();
        has_common_traits::<ErrorKind>();
        is_unwind_safe::<ErrorKind>();
        let _: fn(ErrorKind) -> &'static str = ErrorKind::code;
        let _: fn(ErrorKind) -> bool = ErrorKind::is_transient;
    }

    #[test]
    fn every_kind_of_error_keeps_its_code() {
        for (kind, code) in CODES {
            assert_eq!(kind.code(), code);
        }
    }

    #[test]
    fn every_kind_of_error_keeps_its_discriminant() {
        for (discriminant, (kind, _)) in CODES.into_iter().enumerate() {
            assert_eq!(kind as usize, discriminant, "{kind:?}");
        }
    }

    #[test]
    fn the_same_kinds_of_error_are_transient() {
        for (kind, _) in CODES {
            assert_eq!(kind.is_transient(), TRANSIENT.contains(&kind), "{kind:?}");
        }
    }
}

#[cfg(feature = "cli")]
mod cli {
    use super::*;

    fn main() {
        let _: fn() -> std::process::ExitCode = idmint::cli::main;
    }

    fn error() {
        fn is_response<T: axum::response::IntoResponse>() {}
        is_response::<Error>();
    }
}

#[cfg(feature = "client")]
mod client {
    use std::time::Duration;

    use idmint::client::{Builder, Client, Handle};

    use super::*;

    fn builder<Text: Into<String>, Urls: IntoIterator<Item = Text>>() {
        has_common_traits::<Builder>();
        is_unwind_safe::<Builder>();
        let _: fn(Urls) -> Builder = Client::builder;
        let _: fn(Builder, Text) -> Builder = Builder::token;
        let _: fn(Builder, u64) -> Builder = Builder::step;
        let _: fn(Builder, Duration) -> Builder = Builder::buffer_window;
        let _: fn(Builder, Duration) -> Builder = Builder::timeout;
        let _: fn(Builder, Duration) -> Builder = Builder::node_timeout;
        let _: fn(Builder) -> Result<Client> = Builder::build;
    }

    fn client<'a>(client: &'a Client, tag: &'a str, key: &'a str) {
        has_common_traits::<Client>();
        let _: fn(&Client, &str) -> Handle = Client::handle;
        let _: fn(&Client, &str, &str) -> Result<i64> = Client::sequence_blocking;

        let next: fn(&'a Client, &'a str) -> _ = Client::next;
        is_send_future::<Result<i64>>(next(client, tag));
        let sequence: fn(&'a Client, &'a str, &'a str) -> _ = Client::sequence;
        is_send_future::<Result<i64>>(sequence(client, tag, key));
    }

    fn handle<'a>(one: &'a mut Handle, another: &'a mut Handle, count: usize) {
        has_common_traits::<Handle>();
        let _: fn(&mut Handle) -> Result<i64> = Handle::next_blocking;
        let _: fn(&mut Handle, usize) -> Result<Vec<i64>> = Handle::batch_blocking;

        let next: fn(&'a mut Handle) -> _ = Handle::next;
        is_send_future::<Result<i64>>(next(one));
        let batch: fn(&'a mut Handle, usize) -> _ = Handle::batch;
        is_send_future::<Result<Vec<i64>>>(batch(another, count));
    }
}

#[cfg(feature = "embedded")]
mod embedded {
    use std::path::Path;

    use idmint::{Config, Handle, Mint, Reset, TagSpec};
    use serde::Serialize;
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    /// Each reset with its serialized name, in the order of their discriminants.
    const RESETS: [(Reset, &str); 3] = [
        (Reset::Day, "day"),
        (Reset::Month, "month"),
        (Reset::Year, "year"),
    ];

    fn config<File: AsRef<Path>>() {
        has_common_traits::<Config>();
        is_unwind_safe::<Config>();
        let _: fn(&str) -> Config = Config::new;
        let _: fn(&str) -> Result<Config> = Config::from_toml;
        let _: fn(File) -> Result<Config> = Config::from_file;
        let _: fn(Config, &str, &str) -> Result<Config> = Config::set;
    }

    fn open(config: Config) -> impl Future<Output = Result<Mint>> + Send + 'static {
        let open: fn(Config) -> _ = Mint::open;
        open(config)
    }

    fn mint<'a>(mint: &'a Mint, spec: TagSpec, tag: &'a str, count: usize) {
        has_common_traits::<Mint>();
        let _: fn(Config) -> Result<Mint> = Mint::open_blocking;
        let _: fn(&Mint, TagSpec) -> Result<()> = Mint::ensure_tag_blocking;
        let _: fn(&Mint, &str) -> Result<String> = Mint::next_text_blocking;
        let _: fn(&Mint, &str) -> Handle = Mint::handle;
        let _: fn(&Mint) -> Result<()> = Mint::close_blocking;

        let ensure_tag: fn(&'a Mint, TagSpec) -> _ = Mint::ensure_tag;
        is_send_future::<Result<()>>(ensure_tag(mint, spec));
        let next: fn(&'a Mint, &'a str) -> _ = Mint::next;
        is_send_future::<Result<i64>>(next(mint, tag));
        let batch: fn(&'a Mint, &'a str, usize) -> _ = Mint::batch;
        is_send_future::<Result<Vec<i64>>>(batch(mint, tag, count));
        let next_text: fn(&'a Mint, &'a str) -> _ = Mint::next_text;
        is_send_future::<Result<String>>(next_text(mint, tag));
        let batch_text: fn(&'a Mint, &'a str, usize) -> _ = Mint::batch_text;
        is_send_future::<Result<Vec<String>>>(batch_text(mint, tag, count));
        let snowflake: fn(&'a Mint) -> _ = Mint::snowflake;
        is_send_future::<Result<i64>>(snowflake(mint));
        let close: fn(&'a Mint) -> _ = Mint::close;
        is_send_future::<Result<()>>(close(mint));
    }

    fn handle<'a>(one: &'a mut Handle, another: &'a mut Handle, count: usize) {
        has_common_traits::<Handle>();
        let _: fn(&mut Handle) -> Result<i64> = Handle::next_blocking;
        let _: fn(&mut Handle, usize) -> Result<Vec<i64>> = Handle::batch_blocking;

        let next: fn(&'a mut Handle) -> _ = Handle::next;
        is_send_future::<Result<i64>>(next(one));
        let batch: fn(&'a mut Handle, usize) -> _ = Handle::batch;
        is_send_future::<Result<Vec<i64>>>(batch(another, count));
    }

    fn tag_spec<Text: Into<String>>() {
        fn has_own_traits<T: Default + Eq>() {}
        has_own_traits::<TagSpec>();
        has_common_traits::<TagSpec>();
        is_unwind_safe::<TagSpec>();
        let _: fn(Text) -> TagSpec = TagSpec::segment;
        let _: fn(Text) -> TagSpec = TagSpec::snowflake;
        let _: fn(Text) -> TagSpec = TagSpec::sequence;
        let _: fn(TagSpec, i64) -> TagSpec = TagSpec::sections;
        let _: fn(TagSpec, Text) -> TagSpec = TagSpec::description;
        let _: fn(TagSpec, i64) -> TagSpec = TagSpec::start;
        let _: fn(TagSpec, i64) -> TagSpec = TagSpec::limit;
        let _: fn(TagSpec, i64) -> TagSpec = TagSpec::step;
        let _: fn(TagSpec, i64) -> TagSpec = TagSpec::max_step;
        let _: fn(TagSpec, bool) -> TagSpec = TagSpec::warm;
        let _: fn(TagSpec, Text) -> TagSpec = TagSpec::layout;
        let _: fn(TagSpec, Text) -> TagSpec = TagSpec::fallback;
        let _: fn(TagSpec, Text) -> TagSpec = TagSpec::format;
        let _: fn(TagSpec, Reset) -> TagSpec = TagSpec::reset;
        let _: fn(TagSpec, Text) -> TagSpec = TagSpec::timezone;
        let _: fn(TagSpec, u32) -> TagSpec = TagSpec::scramble;
    }

    fn reset() {
        fn has_own_traits<T: Copy + Eq + Serialize + DeserializeOwned>() {}
        has_own_traits::<Reset>();
        has_common_traits::<Reset>();
        is_unwind_safe::<Reset>();
    }

    #[test]
    fn every_reset_keeps_its_serialized_name_and_its_discriminant() {
        for (discriminant, (reset, name)) in RESETS.into_iter().enumerate() {
            assert_eq!(json!(reset), name);
            assert_eq!(serde_json::from_value::<Reset>(json!(name)).unwrap(), reset);
            assert_eq!(reset as usize, discriminant, "{reset:?}");
        }
    }
}

// The previous release lacks all that follows.

#[cfg(feature = "client")]
mod later_client {
    use std::path::PathBuf;
    use std::time::Duration;

    use idmint::client::{Builder, Client, Keys, NumberRequest};

    use super::*;

    fn settings_and_errors<Path: Into<PathBuf>>() {
        let _: fn(Builder, Path) -> Builder = Builder::tls_ca;
        let _: fn(&Error) -> Option<Duration> = Error::retry_after;
    }

    fn unbuffered(client: &Client, tag: &str) {
        let _: fn(&Client, Option<&str>) -> Result<i64> = Client::snowflake_blocking;
        let _: fn(&Client, Option<&str>, usize) -> Result<Vec<i64>> = Client::snowflakes_blocking;
        let _: fn(&Client, &str) -> Result<String> = Client::next_text_blocking;
        let _: fn(&Client, &str, usize) -> Result<Vec<String>> = Client::batch_text_blocking;
        is_send_future::<Result<i64>>(client.snowflake(Some(tag)));
        is_send_future::<Result<Vec<i64>>>(client.snowflakes(Some(tag), 1_usize));
        is_send_future::<Result<String>>(client.next_text(tag));
        is_send_future::<Result<Vec<String>>>(client.batch_text(tag, 1_usize));
    }

    fn exact<Text: Into<String>>(request: &NumberRequest) {
        has_common_traits::<NumberRequest>();
        let _: fn(&Client, &str, &str) -> NumberRequest = Client::number;
        let _: fn(&Client, &str) -> Keys = Client::keys;
        let _: fn(NumberRequest, Text) -> NumberRequest = NumberRequest::idempotency_key;
        let _: fn(NumberRequest, Text) -> NumberRequest = NumberRequest::date;
        let _: fn(&NumberRequest) -> Result<String> = NumberRequest::send_blocking;
        is_send_future::<Result<String>>(request.send());
    }
}
