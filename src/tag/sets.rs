//! Registering, changing and retiring many tags with a few statements.
//!
//! This is only a shortcut for the usual cases, and makes the same writes as `registry`. A tag that
//! has anything unusual about it is left to that, and so is each tag of a set that has failed.

use super::change;
use super::name::fold;
use super::registry::{Registry, RevisedRows, new_companion, new_leaf, plain_companion};
use super::spec::TagSpec;
use super::stored::Definition;
use crate::store::{NewCompanion, StoreError, StoreResult, TagChange, TagRead, TagRow};

/// What a tag is to become.
#[derive(Debug, Clone)]
pub(crate) enum Goal {
    Put(Box<TagSpec>),
    Retire(String),
}

impl Goal {
    pub fn name(&self) -> &str {
        match self {
            Self::Put(spec) => &spec.name,
            Self::Retire(name) => name,
        }
    }

    /// `None` if the tag is to be retired.
    pub fn spec(&self) -> Option<&TagSpec> {
        match self {
            Self::Put(spec) => Some(spec),
            Self::Retire(_) => None,
        }
    }
}

/// The way to one goal.
struct Plan {
    /// The goal's place among the others.
    place: usize,
    /// The tag as it was found. `None` if it is new.
    old: Option<TagRow>,
    /// The tag once its missing rows have been inserted.
    read: TagRead,
    change: TagChange,
}

impl Plan {
    fn is_new(&self) -> bool {
        self.old.is_none()
    }

    fn name(&self) -> &str {
        &self.read.row.name
    }
}

impl Registry<'_> {
    /// The outcome for each goal that could be reached, or with `dry_run` planned, in this way.
    pub async fn together(&self, goals: &[Goal], dry_run: bool) -> Vec<Option<RevisedRows>> {
        let reach = async {
            let mut plans = self.plan_all(goals).await?;
            if !dry_run {
                self.insert_missing_rows(&plans).await?;
                self.commit_all(&mut plans).await?;
            }
            Ok(plans)
        };
        let plans = reach.await.unwrap_or_else(|error: StoreError| {
            tracing::debug!(%error, "taking these tags one by one");
            Vec::new()
        });
        let mut outcomes: Vec<_> = goals.iter().map(|_| None).collect();
        for plan in plans {
            let new = plan.read.after(&plan.change);
            outcomes[plan.place] = Some(RevisedRows { old: plan.old, new });
        }
        outcomes
    }

    async fn plan_all(&self, goals: &[Goal]) -> StoreResult<Vec<Plan>> {
        let names: Vec<_> = goals.iter().map(Goal::name).collect();
        let reads = self.store.read_tags(&names).await?;
        let mut plans = Vec::new();
        for (place, (goal, read)) in goals.iter().zip(reads).enumerate() {
            plans.extend(self.plan_one(place, goal, read));
        }
        if !self.do_all_fit(&plans).await? {
            plans.clear();
        }
        Ok(plans)
    }

    /// `None` for a tag that is half made, needs a scramble key or a fence, or would be refused.
    fn plan_one(&self, place: usize, goal: &Goal, mut read: TagRead) -> Option<Plan> {
        let row = &mut read.row;
        let tag = Definition::of(&row.name, row.companion.as_ref()).ok()?;
        let is_new = row.companion.is_none() && row.leaf.is_none();
        let is_whole = row.leaf.is_some() || !tag.has_leaf();
        let old = (!is_new).then(|| row.clone());
        let change = match goal {
            Goal::Retire(_) if is_whole => change::retiring(row),
            Goal::Put(spec) if is_new => {
                spec.check_new().ok()?;
                let is_alone = read.lookalike.is_none() && self.node.near(&spec.name).is_none();
                if !is_alone || spec.style.digits.is_some() || spec.exact {
                    return None;
                }
                let change = change::to_spec(spec, row, &tag.options, self.node).ok()?;
                row.companion = Some(new_companion(spec, &change));
                row.leaf = change.step.map(|step| new_leaf(row, &change, step));
                change
            }
            Goal::Put(spec) if is_whole && change::fixed_difference(spec, &tag).is_none() => {
                change::to_spec(spec, row, &tag.options, self.node).ok()?
            }
            _ => return None,
        };
        row.companion.get_or_insert_with(plain_companion);
        Some(Plan {
            place,
            old,
            read,
            change,
        })
    }

    /// Whether the new names are free, and Leaf's table can store all that it is to get.
    async fn do_all_fit(&self, plans: &[Plan]) -> StoreResult<bool> {
        let new = plans.iter().filter(|plan| plan.is_new());
        let folded: Vec<_> = new.map(|plan| fold(plan.name())).collect();
        let folded: Vec<_> = folded.iter().map(String::as_str).collect();
        let with_leaf = || plans.iter().filter(|plan| plan.change.step.is_some());
        let new_leaves = with_leaf().filter(|plan| plan.is_new());
        let names: Vec<_> = new_leaves.map(Plan::name).collect();
        let descriptions: Vec<_> = with_leaf().map(|plan| &*plan.change.description).collect();
        let store = self.store;
        Ok(
            (folded.is_empty() || store.folded_owner(&folded).await?.is_none())
                && store.misfit("biz_tag", &names).await?.is_none()
                && store.misfit("description", &descriptions).await?.is_none(),
        )
    }

    /// The companions come first, because a row in Leaf's table makes its tag usable.
    async fn insert_missing_rows(&self, plans: &[Plan]) -> StoreResult<()> {
        let folded: Vec<_> = plans.iter().map(|plan| fold(plan.name())).collect();
        let mut companions = Vec::new();
        let mut leaves = Vec::new();
        for (plan, folded) in plans.iter().zip(&folded) {
            let name = plan.name();
            let row = &plan.read.row;
            if plan.old.as_ref().is_none_or(|old| old.companion.is_none()) {
                companions.extend(row.companion.as_ref().map(|companion| NewCompanion {
                    name,
                    folded: Some(folded),
                    companion,
                }));
            }
            if plan.is_new() {
                leaves.extend(row.leaf.as_ref().map(|leaf| (name, leaf)));
            }
        }
        let store = self.store;
        let is_done = (companions.is_empty() || store.insert_companions(&companions).await?)
            && (leaves.is_empty() || store.insert_leaves(&leaves).await?);
        is_done.then_some(()).ok_or_else(StoreError::changed)
    }

    /// One statement for the tags that have no row in Leaf's table to change, and one for the others.
    async fn commit_all(&self, plans: &mut [Plan]) -> StoreResult<()> {
        let has_step = |plan: &Plan| plan.change.step.is_some();
        plans.sort_by_key(has_step);
        for plan in &mut *plans {
            let new = plan.read.after(&plan.change);
            plan.change.entry = Some(self.author().describe(plan.old.as_ref(), &new).0);
        }
        for place in 1..plans.len() {
            plans[place].read.store_revision = plans[place - 1].read.next_revision();
        }
        let (without, with) = plans.split_at(plans.partition_point(|plan| !has_step(plan)));
        for plans in [without, with] {
            let tags: Vec<_> = plans.iter().map(|it| (&it.read, &it.change)).collect();
            if !tags.is_empty() && !self.store.change_tags(&tags).await? {
                return Err(StoreError::changed());
            }
        }
        Ok(())
    }
}
