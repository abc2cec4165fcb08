//! The crate's one error type, and the stable codes that name its kinds.

use std::sync::Arc;
use std::time::Duration;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text names the cause and, where there is one, the remedy.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    kind: ErrorKind,
    detail: Arc<str>,
    /// Whether a retry on this node is in vain, though another node may succeed.
    pub(crate) is_lasting: bool,
    /// Boxed, so that a result stays small.
    particulars: Option<Box<Particulars>>,
}

/// What only a few errors have.
#[derive(Debug, Clone, Default)]
pub(crate) struct Particulars {
    pub retry_after: Option<Duration>,
    /// The name of the token that was refused.
    pub token: Option<Arc<str>>,
    /// Another tag that the text names, and the text for someone who may not know of that tag.
    pub other_tag: Option<(String, String)>,
}

impl Error {
    /// The kind of failure, for programs to act on.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How long to wait before the same call can succeed, if that is known. A [quota](ErrorKind::Quota)
    /// says so.
    pub fn retry_after(&self) -> Option<Duration> {
        self.particulars()?.retry_after
    }

    pub(crate) fn particulars(&self) -> Option<&Particulars> {
        self.particulars.as_deref()
    }

    /// The same error, with more particulars.
    pub(crate) fn and(mut self, add: impl FnOnce(&mut Particulars)) -> Self {
        add(self.particulars.get_or_insert_default());
        self
    }
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $code:literal,)*) => {
        /// The kinds of [`Error`]. Each has the same meaning as its `code` in the HTTP API.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        impl ErrorKind {
            pub(crate) const ALL: &[Self] = &[$(Self::$kind,)*];

            /// The stable name of this kind, such as `unknown_tag`.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$kind => $code,)*
                }
            }

            pub(crate) fn from_code(code: &str) -> Option<Self> {
                match code {
                    $($code => Some(Self::$kind),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// An argument or a field is not valid.
    BadRequest = "bad_request",
    /// A setting is wrong, or the store that the settings name cannot be used. Retrying won't help.
    BadConfig = "bad_config",
    /// The token is missing or wrong.
    Unauthorized = "unauthorized",
    /// The node has no admin token.
    AdminDisabled = "admin_disabled",
    /// No tag has this name.
    UnknownTag = "unknown_tag",
    /// No layout has this name.
    UnknownLayout = "unknown_layout",
    /// No route has this path.
    NotFound = "not_found",
    /// The route does not take this method.
    MethodNotAllowed = "method_not_allowed",
    /// The name is taken, or too close to one that is.
    TagExists = "tag_exists",
    /// The tag's mode does not support the call.
    WrongMode = "wrong_mode",
    /// The tag has reached its limit, or the layout its last tick.
    Exhausted = "exhausted",
    /// The tag's stored row is unusable.
    TagInvalid = "tag_invalid",
    /// The tag has been retired.
    TagRetired = "tag_retired",
    /// The request's body is too large.
    TooLarge = "too_large",
    /// Nothing is left in memory, and the store (for a client, every node) gave no more in time.
    StoreUnavailable = "store_unavailable",
    /// No worker slot is free in the layout's pool.
    NoWorker = "no_worker",
    /// This node's clock cannot be trusted for snowflake IDs.
    Clock = "clock",
    /// No node answers for this key of a sequence just now.
    NoOwner = "no_owner",
    /// Too many callers are waiting.
    Overloaded = "overloaded",
    /// The token is known, but its role or its tags do not cover the call.
    Forbidden = "forbidden",
    /// The token has used up this minute's IDs on this node.
    Quota = "quota",
    /// The idempotency key has been used for a different request.
    IdempotencyConflict = "idempotency_conflict",
}

impl ErrorKind {
    /// Whether the same call may succeed later with nothing changed. HTTP answers these with 503,
    /// or with 429 for a quota.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::StoreUnavailable
                | Self::NoWorker
                | Self::Clock
                | Self::NoOwner
                | Self::Overloaded
                | Self::Quota
        )
    }

    /// An error of this kind, with `detail` as its text.
    pub(crate) fn with(self, detail: impl Into<Arc<str>>) -> Error {
        Error {
            kind: self,
            detail: detail.into(),
            is_lasting: false,
            particulars: None,
        }
    }
}
