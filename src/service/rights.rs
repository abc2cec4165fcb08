//! What one token may do, and what it has used of its quota.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::{TokenRole, TokenSpec};
use crate::issuer::Target;
use crate::tag::Patterns;
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

const MINUTE: Duration = Duration::from_secs(60);

pub(crate) struct Rights {
    pub name: Arc<str>,
    pub role: TokenRole,
    pub tags: Patterns,
    has_snowflakes: bool,
    ids_per_minute: Option<u64>,
    usage: Arc<Usage>,
}

/// It passes from one version of a token to the next, so that no reload renews a quota.
#[derive(Default)]
struct Usage {
    minute: Mutex<Option<Minute>>,
    /// All the IDs that this node has given for the token.
    ids: AtomicU64,
}

/// A minute begins with the first request after the last one has ended.
#[derive(Clone, Copy)]
struct Minute {
    began: Instant,
    taken: u64,
}

/// IDs that count against a quota, before they are issued.
#[must_use]
pub(super) struct Charge<'a> {
    /// `None` if nothing is counted.
    usage: Option<&'a Usage>,
    began: Option<Instant>,
    pub count: u64,
}

impl Charge<'_> {
    pub fn free(count: u64) -> Self {
        Self {
            usage: None,
            began: None,
            count,
        }
    }

    /// Gives back all but the `issued` IDs. A charge that is dropped instead gives back none.
    #[inline]
    pub fn settle(self, issued: u64) {
        let Some(usage) = self.usage else { return };
        usage.ids.fetch_add(issued, Relaxed);
        if issued < self.count
            && let Some(minute) = &mut *usage.minute.lock()
            && Some(minute.began) == self.began
        {
            minute.taken -= self.count - issued;
        }
    }
}

impl Rights {
    /// `earlier` is the token of the same name that this one replaces.
    pub fn new(spec: &TokenSpec, earlier: Option<&Self>) -> Arc<Self> {
        Arc::new(Self {
            name: spec.name.as_str().into(),
            role: spec.role.expect("a token that has been checked has a role"),
            tags: spec.tags.clone(),
            has_snowflakes: spec.has_snowflakes(),
            ids_per_minute: spec.ids_per_minute,
            usage: earlier.map(|it| it.usage.clone()).unwrap_or_default(),
        })
    }

    /// All the IDs that this node has given for the token.
    pub fn ids(&self) -> u64 {
        self.usage.ids.load(Relaxed)
    }

    pub(super) fn refusal(&self, kind: ErrorKind, fault: &str) -> Error {
        let error = kind.with(format!("the token {} {fault}", quoted(&self.name)));
        error.and(|it| it.token = Some(self.name.clone()))
    }

    #[inline]
    pub(super) fn require_role(&self, needed: TokenRole) -> Result<()> {
        if self.role == needed || (self.role, needed) == (TokenRole::Admin, TokenRole::Read) {
            return Ok(());
        }
        let (role, needed) = (self.role.name(), needed.name());
        let fault = format!("has the role {role}, and this needs the role {needed}");
        Err(self.refusal(ErrorKind::Forbidden, &fault))
    }

    /// The refusal is the same whether or not there is such a tag.
    #[inline]
    pub(super) fn require_tag(&self, name: &str) -> Result<()> {
        if self.tags.has(name) {
            return Ok(());
        }
        let fault = format!("does not have {} among its tags", quoted(name));
        Err(self.refusal(ErrorKind::Forbidden, &fault))
    }

    #[inline]
    pub(super) fn require_target(&self, target: Target<'_>) -> Result<()> {
        match target {
            Target::Tag(name) | Target::AnyTag(name) | Target::SnowflakeTag(name) => {
                self.require_tag(name)
            }
            Target::Layout(_) if self.has_snowflakes => Ok(()),
            Target::Layout(_) => Err(self.refusal(
                ErrorKind::Forbidden,
                "may not take snowflakes that have no tag; its entry needs snowflake = true",
            )),
        }
    }

    /// The error, without the name of any tag that is not among this token's.
    pub(super) fn screen(&self, error: Error) -> Error {
        match error.particulars().and_then(|it| it.other_tag.as_ref()) {
            Some((other, without)) if !self.tags.has(other) => error.kind().with(&**without),
            _ => error,
        }
    }

    /// Counts as many IDs as are left of the quota, from `least` to `most`.
    #[inline]
    pub(super) fn charge(
        &self,
        least: u64,
        most: u64,
        now: impl FnOnce() -> Instant,
    ) -> Result<Charge<'_>> {
        let usage = Some(&*self.usage);
        let Some(quota) = self.ids_per_minute else {
            return Ok(Charge {
                usage,
                ..Charge::free(most)
            });
        };
        if least > quota {
            let fault =
                format!("may take {quota} IDs a minute, so it can never have {least} at once");
            return Err(self.refusal(ErrorKind::BadRequest, &fault));
        }
        let now = now();
        let mut guard = self.usage.minute.lock();
        guard.take_if(|minute| now - minute.began >= MINUTE);
        let minute = guard.get_or_insert(Minute {
            began: now,
            taken: 0,
        });
        let (left, began) = (quota.saturating_sub(minute.taken), minute.began);
        if left < least {
            drop(guard);
            let fault = format!("has {left} of its {quota} IDs a minute left on this node");
            let error = self.refusal(ErrorKind::Quota, &fault);
            return Err(error.and(|it| it.retry_after = Some(began + MINUTE - now)));
        }
        let count = left.min(most);
        minute.taken += count;
        let began = Some(began);
        Ok(Charge {
            usage,
            began,
            count,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_renews_each_minute_and_gets_back_only_that_minutes_unused_ids() {
        let mut spec = TokenSpec::unlimited("a", TokenRole::Issue);
        spec.ids_per_minute = Some(10);
        let rights = Rights::new(&spec, None);
        let start = Instant::now();
        let charge = |least, most, second| {
            rights.charge(least, most, || start + Duration::from_secs(second))
        };

        charge(6, 6, 0).unwrap().settle(4);
        let refusal = charge(7, 7, 45).err().unwrap();
        assert_eq!(refusal.retry_after(), Some(Duration::from_secs(15)));
        let late = charge(1, 99, 59).unwrap();
        assert_eq!(late.count, 6);
        charge(10, 10, 60).unwrap().settle(10);
        late.settle(0);
        assert_eq!(charge(1, 1, 61).err().unwrap().kind(), ErrorKind::Quota);
        assert_eq!(
            charge(11, 11, 999).err().unwrap().kind(),
            ErrorKind::BadRequest
        );
        assert_eq!(Rights::new(&spec, Some(&rights)).ids(), 14);
    }
}
