//! Sets of tags, given by patterns for their names.

use wildmatch::WildMatchPattern;

/// Only `*` is special, because a name may have any other character but NUL.
type Pattern = WildMatchPattern<'*', '\0'>;

/// The tags whose names match one of some patterns, with their letter case. By default, every tag.
#[derive(Debug, Clone, Default)]
pub(crate) struct Patterns(Option<Vec<Pattern>>);

impl Patterns {
    /// In a pattern, `*` stands for any text.
    pub fn new(patterns: &[&str]) -> Self {
        let is_all = patterns.contains(&"*");
        Self((!is_all).then(|| patterns.iter().map(|text| Pattern::new(text)).collect()))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn has(&self, name: &str) -> bool {
        let patterns = self.0.as_ref();
        patterns.is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special() {
        let patterns = Patterns::new(&["pay.*", "*-号", "a?[b]"]);
        for name in ["pay.", "pay.a.b", "单-号", "a?[b]"] {
            assert!(patterns.has(name), "{name}");
        }
        for name in ["pay", "payx", "PAY.a", "xpay.a", "-号x", "ax[b]", "a?b", ""] {
            assert!(!patterns.has(name), "{name}");
        }
        assert!(!Patterns::new(&[]).has("a"));
    }
}
