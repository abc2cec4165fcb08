//! The rules for a tag's name.

use crate::text::{is_invisible, quoted};
use crate::{Error, ErrorKind};

const MAX_CHARS: usize = 128;

/// Whether a store could hold this name. A row inserted by SQL need not pass [`check`].
pub(crate) fn could_exist(name: &str) -> bool {
    (1..=MAX_CHARS).contains(&name.chars().take(MAX_CHARS + 1).count()) && !name.contains('\0')
}

/// Checks the name of a new tag.
pub(super) fn check(name: &str) -> Result<(), String> {
    let fault = if name.chars().any(is_invisible) {
        "may not contain control characters or invisible ones"
    } else if !could_exist(name) {
        "must have 1 to 128 characters"
    } else if name.contains('/') {
        "may not contain /"
    } else if name.trim() != name {
        "may not begin or end with a space"
    } else if matches!(name, "." | "..") {
        "would be dropped from a URL's path"
    } else {
        return Ok(());
    };
    Err(format!("the name {} {fault}", quoted(name)))
}

/// The name without case or surrounding spaces. This is stored, so it may not change.
pub(crate) fn fold(name: &str) -> String {
    // Go through upper case, so that σ and ς fold to the same text, and so do ß and ss.
    let upper = name.trim().chars().flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).collect()
}

/// The error for a tag that does not exist. `near` is a similar name that does.
pub(crate) fn unknown(name: &str, near: Option<&str>) -> Error {
    let missing = format!("there is no tag {}", quoted(name));
    let plain = format!("{missing}; register it with POST /admin/tags or `idmint tag add`");
    let Some(near) = near else {
        return ErrorKind::UnknownTag.with(plain);
    };
    let error = ErrorKind::UnknownTag.with(format!("{missing}; did you mean {}?", quoted(near)));
    error.and(|it| it.other_tag = Some((near.into(), plain)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_any_script_pass() {
        for name in [
            "order",
            "订单",
            "a b",
            "a.b",
            "📦",
            "x'; --",
            &"é".repeat(128),
        ] {
            assert_eq!(check(name), Ok(()));
        }
    }

    #[test]
    fn a_bad_name_is_told_its_fault() {
        for (name, fault) in [
            ("", "1 to 128"),
            (&"é".repeat(129), "1 to 128"),
            ("a\nb", "control"),
            ("\u{feff}a", "invisible"),
            ("a/b", "/"),
            ("a\u{3000}", "space"),
            ("..", "URL"),
        ] {
            assert!(check(name).unwrap_err().contains(fault), "{name:?}");
        }
    }

    #[test]
    fn folding_ignores_case_in_any_script() {
        assert_eq!(fold(" ORDER "), "order");
        assert_eq!(fold("ΟΔΟΣ"), fold("οδος"));
        assert_eq!(fold("Straße"), fold("STRASSE"));
    }
}
