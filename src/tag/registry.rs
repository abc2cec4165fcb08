//! Registering and changing tags in the store.
//!
//! Each call ends in one compare-and-set that raises the store's revision, which is how the other
//! nodes learn of it. A call that is cut short can be repeated.

use super::change::{self, Knowledge};
use super::history::Author;
use super::name::{could_exist, fold, unknown};
use super::spec::{Edit, TagSpec};
use super::stored::{Definition, Mode, Scramble};
use crate::number::Key;
use crate::secret::random_token;
use crate::store::{
    Companion, Leaf, Retry, Store, StoreError, StoreResult, TagChange, TagRead, TagRow,
};
use crate::text::quoted;
use crate::{Error, ErrorKind, Result};

/// The version of every release that knows no exact sequences.
const VERSION_WITHOUT_LEDGER: &str = "0.1.0";
/// A node that has sent no heartbeat for this long is taken to have stopped.
const SILENCE_MS: i64 = 10_000;

/// What registering does to a tag that exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    /// Fails on a live tag, and revives a retired one.
    Create,
    /// Leaves it as it is, even retired.
    Ensure,
    /// Brings it to the new definition.
    Put,
}

/// A tag's rows before and after a call that may have changed it.
pub(crate) struct RevisedRows {
    /// `None` if the call made the tag.
    pub old: Option<TagRow>,
    pub new: TagRow,
}

impl RevisedRows {
    fn of(old: Option<&TagRow>, new: &TagRow) -> Self {
        Self {
            old: old.cloned(),
            new: new.clone(),
        }
    }
}

/// Changes the tags in a store.
pub(crate) struct Registry<'a> {
    pub store: &'a dyn Store,
    pub node: &'a dyn Knowledge,
    /// Whom the history names for each change.
    pub actor: &'a str,
}

impl Registry<'_> {
    /// Registers a tag. `intent` says what happens to one that exists.
    pub async fn register(&self, spec: &TagSpec, mut intent: Intent) -> Result<RevisedRows> {
        let name = &spec.name;
        let mut retry = Retry::default();
        if !could_exist(name) {
            spec.check_new().map_err(bad)?;
        }
        // A new tag takes several writes, and each turn of the loop makes one. This is the companion's
        // revision after the last of them. While it stays so, the tag is this call's to finish.
        let mut begun_at = None;
        loop {
            let read = self.store.read_tag(name).await?;
            // To its caller, a tag that the store had lost is missing.
            if read.was_lost && intent == Intent::Create {
                intent = Intent::Put;
            }
            let row = &read.row;
            let companion = row.companion.as_ref();
            let old = match Definition::of(name, companion) {
                // One tag of a later release must not keep a node from starting.
                Err(_) if intent == Intent::Ensure => return Ok(RevisedRows::of(Some(row), row)),
                old => old?,
            };
            let begun = begun_at.is_some() && begun_at == companion.map(|c| c.revision);
            let exists = !begun && Definition::existing(row)?.is_some();
            let live = exists && !old.retired;
            match intent {
                Intent::Ensure if exists => return Ok(RevisedRows::of(Some(row), row)),
                Intent::Create if live => {
                    let detail = match change::fixed_difference(spec, &old) {
                        Some(difference) => format!("the tag exists, and {difference}"),
                        None => format!("the tag {} exists; change it instead", quoted(name)),
                    };
                    return Err(ErrorKind::TagExists.with(detail));
                }
                _ => {}
            }
            let is_new = !exists && !begun;
            let change = self.checked_change(spec, &read, &old, is_new).await?;

            let progressed = match (companion, change.step.filter(|_| row.leaf.is_none())) {
                // Adopting does not say whether it wrote, so it counts as an attempt that was lost.
                (None, _) if exists => adopt(self.store, name).await.map(|()| false)?,
                (None, _) => {
                    if spec.exact {
                        self.store.open_ledger().await?;
                    }
                    let inserted = self.insert_companion(spec, &change).await?;
                    begun_at = inserted.then_some(0);
                    inserted
                }
                // The `leaf_alloc` row makes the tag usable, so its limit must be in place first.
                (Some(companion), Some(_))
                    if !old.retired && companion.options != change.options =>
                {
                    let alone = TagChange {
                        step: None,
                        ..change
                    };
                    let changed = self.store.change_tag(&read, &alone).await?;
                    begun_at = changed.then(|| read.next_revision());
                    changed
                }
                (Some(companion), Some(step)) => {
                    begun_at = Some(companion.revision);
                    let leaf = new_leaf(row, &change, step);
                    self.store.insert_leaf(name, &leaf).await?
                }
                (Some(_), None) => match self.commit(&read, change, exists).await? {
                    Some(new) => return Ok(RevisedRows::of(exists.then_some(row), &new)),
                    None => false,
                },
            };
            if !progressed {
                retry.pause().await?;
            }
        }
    }

    /// Registers a new tag with these fields. A retired tag keeps each field that is left out, since
    /// its old limit or format may be all that keeps its IDs apart.
    pub async fn create(&self, fields: &Edit) -> Result<RevisedRows> {
        let mut spec = fields.applied_to(TagSpec::default())?;
        if could_exist(&spec.name) {
            let read = self.store.read_tag(&spec.name).await?;
            if let Ok(Some(old)) = Definition::existing(&read.row)
                && old.retired
            {
                spec = fields.applied_to(old.spec(&read.row))?;
            } else if read.was_lost {
                return self.register(&spec, Intent::Put).await;
            }
        }
        self.register(&spec, Intent::Create).await
    }

    /// What [`Intent::Put`] would do, or why it would fail. Nothing is written.
    pub async fn plan(&self, spec: &TagSpec) -> Result<RevisedRows> {
        let mut read = self.store.read_tag(&spec.name).await?;
        let before = Definition::existing(&read.row)?.map(|_| read.row.clone());
        let old = Definition::of(&spec.name, read.row.companion.as_ref())?;
        let is_new = before.is_none();
        let change = self.checked_change(spec, &read, &old, is_new).await?;
        let companion = new_companion(spec, &change);
        read.row.companion.get_or_insert(companion);
        if read.row.leaf.is_none() {
            read.row.leaf = change.step.map(|step| new_leaf(&read.row, &change, step));
        }
        Ok(RevisedRows::of(before.as_ref(), &read.after(&change)))
    }

    async fn checked_change(
        &self,
        spec: &TagSpec,
        read: &TagRead,
        old: &Definition,
        is_new: bool,
    ) -> Result<TagChange> {
        if (!is_new || read.row.companion.is_some())
            && let Some(difference) = change::fixed_difference(spec, old)
        {
            return Err(ErrorKind::TagExists.with(difference));
        }
        if is_new {
            self.check_new(spec, read).await?;
        }
        let mut options = old.options.clone();
        if let Some(digits) = spec.style.digits.filter(|_| options.scramble.is_none()) {
            let key = self.new_key(&spec.name).await?;
            options.scramble = Some(Scramble { digits, key });
        }
        let change = change::to_spec(spec, &read.row, &options, self.node)?;
        if change.step.is_some() {
            self.check_fit("description", &spec.description).await?;
        }
        Ok(change)
    }

    /// The key derives from the store's secret, which is in the row with the empty name. A dump from
    /// before there was a secret lacks it. The key is then random.
    async fn new_key(&self, name: &str) -> Result<Key> {
        let row = self.store.read_tag("").await?.row;
        let secret = row.companion.map(|companion| companion.description);
        let secret = secret.filter(|secret| !secret.is_empty());
        Ok(Key::derive(&secret.unwrap_or_else(random_token), name))
    }

    /// Changes the fields in `edit`.
    pub async fn patch(&self, name: &str, edit: &Edit) -> Result<RevisedRows> {
        if let Some(text) = edit.0.get("description").and_then(|text| text.as_str())
            && self.read(name).await?.row.leaf.is_some()
        {
            self.check_fit("description", text).await?;
        }
        let decide = |row: &TagRow| {
            let old = Definition::live(row)?;
            let spec = edit.applied_to(old.spec(row))?;
            let renamed = (spec.name != name).then(|| "name can never change".to_owned());
            match renamed.or_else(|| change::fixed_difference(&spec, &old)) {
                Some(fault) => Err(bad(fault)),
                None => change::to_spec(&spec, row, &old.options, self.node),
            }
        };
        self.modify(name, decide).await
    }

    /// Raises the tag's counter to `to`.
    pub async fn advance(&self, name: &str, to: i64) -> Result<RevisedRows> {
        self.modify(name, |row| change::advance(row, to, self.node.now_ms()))
            .await
    }

    /// The `leaf_alloc` row stays, so that its counter is kept for Leaf nodes too.
    pub async fn retire(&self, name: &str) -> Result<RevisedRows> {
        self.modify(name, |row| Ok(change::retiring(row))).await
    }

    /// The rows of a tag that exists, even one that is retired or invalid.
    pub async fn read(&self, name: &str) -> Result<TagRead> {
        if could_exist(name) {
            let read = self.store.read_tag(name).await?;
            if !matches!(Definition::existing(&read.row), Ok(None)) {
                return Ok(read);
            }
        }
        Err(unknown(name, self.other_case(name).await?.as_deref()))
    }

    async fn modify(
        &self,
        name: &str,
        decide: impl Fn(&TagRow) -> Result<TagChange>,
    ) -> Result<RevisedRows> {
        let mut retry = Retry::default();
        loop {
            let read = self.read(name).await?;
            let change = decide(&read.row)?;
            if read.row.companion.is_none() {
                adopt(self.store, name).await?;
            } else if let Some(row) = self.commit(&read, change, true).await? {
                return Ok(RevisedRows::of(Some(&read.row), &row));
            }
            retry.pause().await?;
        }
    }

    async fn commit(
        &self,
        read: &TagRead,
        mut change: TagChange,
        existed: bool,
    ) -> Result<Option<TagRow>> {
        let new = read.after(&change);
        let (entry, differs) = self.author().describe(existed.then_some(&read.row), &new);
        change.entry = differs.then_some(entry);
        Ok(self.store.change_tag(read, &change).await?.then_some(new))
    }

    pub fn author(&self) -> Author<'_> {
        Author {
            actor: self.actor,
            now_ms: self.node.store_ms(),
        }
    }

    async fn insert_companion(&self, spec: &TagSpec, change: &TagChange) -> StoreResult<bool> {
        let companion = new_companion(spec, change);
        let folded = fold(&spec.name);
        self.store
            .insert_companion(&spec.name, Some(&folded), &companion)
            .await
    }

    async fn check_new(&self, spec: &TagSpec, read: &TagRead) -> Result<()> {
        spec.check_new().map_err(bad)?;
        let name = &spec.name;
        let other = match read.row.companion {
            None => self.other_case(name).await?,
            Some(_) => None,
        };
        if let Some(other) = other.as_ref().or(read.lookalike.as_ref()) {
            let detail = |other: &str| {
                format!(
                    "{} is too close to {other}: names may not differ only by case, or by what the \
                     collation of leaf_alloc ignores",
                    quoted(name)
                )
            };
            let error = ErrorKind::TagExists.with(detail(&format!("the tag {}", quoted(other))));
            return Err(error.and(|it| it.other_tag = Some((other.clone(), detail("another tag")))));
        }
        match spec.mode {
            Mode::Segment if spec.style.is_plain() => self.check_fit("biz_tag", name).await,
            Mode::Sequence if spec.exact => self.check_no_earlier_release().await,
            _ => Ok(()),
        }
    }

    /// The first exact sequence fences such nodes, which would stop all that they serve.
    async fn check_no_earlier_release(&self) -> Result<()> {
        let mut nodes = self.store.nodes().await?;
        let since_ms = self.node.store_ms() - SILENCE_MS;
        nodes.retain(|node| node.version == VERSION_WITHOUT_LEDGER && node.seen_ms > since_ms);
        let Some(node) = nodes.first() else {
            return Ok(());
        };
        Err(ErrorKind::BadConfig.with(format!(
            "an exact sequence would stop the nodes of an earlier release, which would recover it wrongly. \
             {} of them are running, such as {}:{} with {}; upgrade them first",
            nodes.len(), node.host, node.port, node.version
        )))
    }

    async fn other_case(&self, name: &str) -> Result<Option<String>> {
        let known = match self.node.near(name) {
            None if could_exist(name.trim()) => self.store.folded_owner(&[&fold(name)]).await?,
            known => known,
        };
        Ok(known.filter(|other| other != name))
    }

    async fn check_fit(&self, column: &'static str, text: &str) -> Result<()> {
        let Some(misfit) = self.store.misfit(column, &[text]).await? else {
            return Ok(());
        };
        let field = if column == "biz_tag" { "name" } else { column };
        Err(bad(format!("{field} {misfit}")))
    }
}

fn bad(fault: String) -> Error {
    ErrorKind::BadRequest.with(fault)
}

/// Gives a companion to a row that came by SQL.
pub(crate) async fn adopt(store: &dyn Store, name: &str) -> StoreResult<()> {
    insert_copy(store, name, &plain_companion()).await
}

/// Inserts the rows that Leaf's table has lost.
///
/// A table that takes no new rows must not hold up the other tags. Each companion keeps its counter,
/// so it is safe to insert such a row by SQL later.
pub(crate) async fn write_back_leaves(
    store: &dyn Store,
    rows: &[(&str, &Leaf)],
) -> StoreResult<()> {
    if rows.len() > 1 && store.insert_leaves(rows).await == Ok(true) {
        return Ok(());
    }
    for &(name, leaf) in rows {
        match store.insert_leaf(name, leaf).await {
            Err(error @ (StoreError::Unfit(_) | StoreError::Denied(_))) => {
                tracing::error!(tag = name, %error, "cannot write back the tag's row; insert it by SQL");
            }
            inserted => drop(inserted?),
        }
    }
    Ok(())
}

/// Gives a companion to a name that has none, at revision 0.
pub(crate) async fn insert_copy(store: &dyn Store, name: &str, of: &Companion) -> StoreResult<()> {
    let companion = Companion {
        revision: 0,
        ..of.clone()
    };
    // Leaf may already serve two names that differ only by case. The second holds no folded name.
    let folded = fold(name);
    let inserted = store.insert_companion(name, Some(&folded), &companion);
    if !inserted.await? {
        store.insert_companion(name, None, &companion).await?;
    }
    Ok(())
}

pub(super) fn new_companion(spec: &TagSpec, change: &TagChange) -> Companion {
    Companion {
        mode: spec.mode.name().into(),
        options: change.options.clone(),
        description: change.description.clone(),
        floor: change.floor,
        ..plain_companion()
    }
}

pub(super) fn new_leaf(row: &TagRow, change: &TagChange, step: i64) -> Leaf {
    Leaf {
        max_id: row.counter().max(change.floor),
        step,
        description: change.description.clone(),
    }
}

/// The companion of a row that came by SQL.
pub(crate) fn plain_companion() -> Companion {
    Companion {
        mode: Mode::Segment.name().into(),
        retired: false,
        options: "{}".into(),
        description: String::new(),
        high: 0,
        floor: 0,
        revision: 0,
    }
}
