//! What the checks of a database have found.

use serde::Serialize;

/// The name of a check, such as `grants`.
type Check = &'static str;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// It stops IDs, or lets them repeat.
    Fail,
    Warn,
    Ok,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Finding {
    pub check: Check,
    pub status: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn ok(&mut self, check: Check, detail: impl Into<String>) {
        self.add(Verdict::Ok, check, detail.into(), None);
    }

    pub fn warn(&mut self, check: Check, detail: impl Into<String>, remedy: impl Into<String>) {
        self.add(Verdict::Warn, check, detail.into(), Some(remedy.into()));
    }

    pub fn fail(&mut self, check: Check, detail: impl Into<String>, remedy: impl Into<String>) {
        self.add(Verdict::Fail, check, detail.into(), Some(remedy.into()));
    }

    /// Passes a check that has found nothing.
    pub fn otherwise(&mut self, check: Check, detail: impl Into<String>) {
        if !self.findings.iter().any(|finding| finding.check == check) {
            self.ok(check, detail);
        }
    }

    fn add(&mut self, status: Verdict, check: Check, detail: String, remedy: Option<String>) {
        self.findings.push(Finding {
            check,
            status,
            detail,
            remedy,
        });
    }
}
