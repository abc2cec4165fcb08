//! Grants, workers and sections, in memory.

use std::ops::Range;

use super::*;

impl Tables {
    /// The slot's row, if it still has this holder.
    fn held_slot(&mut self, slot: &Slot) -> Option<&mut Slot> {
        let stored = self.slots.get_mut(&(slot.layout.clone(), slot.worker));
        stored.filter(|stored| stored.holder == slot.holder)
    }

    fn write_slot(&mut self, seen: Option<Slot>, mut slot: Slot) -> bool {
        let key = (slot.layout.clone(), slot.worker);
        if self.slots.get(&key) != seen.as_ref() {
            return false;
        }
        let inherited_ms = seen.map_or(0, |seen| seen.reserved_until_ms);
        raise(&mut slot.reserved_until_ms, inherited_ms);
        self.slots.insert(key, slot);
        true
    }

    fn hand_section(&mut self, tag: &str, seen: &SectionRow, owner: &str, ceiling: i64) -> bool {
        let is_current = self.sections.get(&(tag.into(), seen.section)) == Some(seen);
        if !is_current || !self.raise_high(tag, ceiling + 1) {
            return false;
        }
        let row = self.section(tag, seen.section);
        row.owner = owner.into();
        row.term += 1;
        raise(&mut row.ceiling, ceiling);
        true
    }

    /// Whether the tag has a companion, and had it in `seen`, and both give the same `key`.
    fn is_unchanged<K: Eq>(&self, seen: &TagRow, key: impl Fn(&Companion) -> K) -> bool {
        let both = self.companions.get(&seen.name).zip(seen.companion.as_ref());
        both.is_some_and(|(stored, seen)| key(stored) == key(seen))
    }
}

#[async_trait]
impl GrantStore for MemoryStore {
    async fn reserve_leaf(&self, seen: &TagRow, end: i64) -> StoreResult<bool> {
        statement!(self.fenced(seen), |t| {
            let is_current = t.is_unchanged(&seen, |row| (row.revision, row.high));
            match t.leaves.get_mut(&seen.name).zip(seen.leaf) {
                Some((stored, read)) if is_current && stored.max_id == read.max_id => {
                    stored.max_id = end;
                    t.raise_high(&seen.name, end)
                }
                _ => false,
            }
        })
    }

    async fn reserve_own(&self, seen: &TagRow, end: i64) -> StoreResult<bool> {
        statement!(self.fenced(seen), |t| {
            t.is_unchanged(&seen, |row| (row.revision, row.options.clone(), row.high))
                && t.raise_high(&seen.name, end)
        })
    }

    async fn reserve_leaves(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool> {
        let mut has_won_all = true;
        for &(seen, end) in tags {
            has_won_all &= self.reserve_leaf(seen, end).await?;
        }
        Ok(has_won_all)
    }

    async fn reserve_owns(&self, tags: &[(&TagRow, i64)]) -> StoreResult<bool> {
        let mut has_won_all = true;
        for &(seen, end) in tags {
            has_won_all &= self.reserve_own(seen, end).await?;
        }
        Ok(has_won_all)
    }

    async fn reserve_period(
        &self,
        seen: &TagRow,
        from: &PeriodRow,
        to: &PeriodRow,
    ) -> StoreResult<bool> {
        statement!(self.fenced(seen, from, to), |t| {
            let is_same_tag = t.is_unchanged(&seen, |row| (row.revision, row.options.clone()));
            let row = t.section(&from.tag, from.period);
            let applies = is_same_tag && row.ceiling == from.ceiling && row.term == from.skipped;
            if applies {
                row.ceiling = to.ceiling;
                raise(&mut row.term, to.skipped);
            }
            applies
        })
    }

    async fn claim_numbers(&self, basis: &Basis, rows: &[NumberRow]) -> StoreResult<bool> {
        self.insert_numbers(basis, rows).await
    }

    async fn claim_slot(&self, seen: Option<&Slot>, slot: &Slot) -> StoreResult<bool> {
        self.restore_slot(seen, slot).await
    }

    async fn extend_slot(&self, slot: &Slot) -> StoreResult<bool> {
        statement!(self.fenced(slot), |t| {
            let extend =
                |stored: &mut Slot| raise(&mut stored.reserved_until_ms, slot.reserved_until_ms);
            t.held_slot(&slot).map(extend).is_some()
        })
    }

    async fn insert_member(&self, member: &Member) -> StoreResult<bool> {
        statement!(self.unfenced(member), |t| insert(
            &mut t.members,
            member.token.clone(),
            member
        ))
    }

    async fn renew_member(&self, token: &str, heartbeat: i64) -> StoreResult<bool> {
        statement!(self.fenced(token), |t| {
            let member = t.members.get_mut(&token);
            let member = member.filter(|member| member.heartbeat <= heartbeat);
            member.map(|member| member.heartbeat = heartbeat).is_some()
        })
    }

    async fn claim_section(
        &self,
        tag: &str,
        seen: &SectionRow,
        owner: &str,
        ceiling: i64,
    ) -> StoreResult<bool> {
        statement!(self.fenced(tag, seen, owner), |t| t
            .hand_section(&tag, &seen, &owner, ceiling))
    }

    async fn raise_section(&self, tag: &str, to: &SectionRow) -> StoreResult<bool> {
        statement!(self.fenced(tag, to), |t| {
            let stored = t.sections.get(&(tag.clone(), to.section));
            let is_held = stored.is_some_and(|row| row.owner == to.owner && row.term == to.term);
            let applies = is_held && t.raise_high(&tag, to.ceiling + 1);
            if applies {
                raise(&mut t.section(&tag, to.section).ceiling, to.ceiling);
            }
            applies
        })
    }
}

#[async_trait]
impl WorkerStore for MemoryStore {
    async fn layout(&self, name: &str) -> StoreResult<Option<String>> {
        statement!(self.unfenced(name), |t| t.layouts.get(&name).cloned())
    }

    async fn layout_names(&self) -> StoreResult<Vec<String>> {
        self.unfenced(|t| t.layouts.keys().cloned().collect()).await
    }

    async fn insert_layout(&self, name: &str, definition: &str) -> StoreResult<bool> {
        statement!(self.unfenced(name, definition), |t| insert(
            &mut t.layouts,
            name,
            definition
        ))
    }

    async fn slots(&self, layout: &str, pool: Range<i64>, limit: u32) -> StoreResult<Vec<Slot>> {
        statement!(self.unfenced(layout), |t| {
            let slots = t
                .slots
                .range((layout.clone(), pool.start)..(layout, pool.end));
            let highest = slots.rev().take(limit as usize);
            highest.map(|(_, slot)| slot.clone()).collect()
        })
    }

    async fn held_slots(&self) -> StoreResult<Vec<Slot>> {
        statement!(self.unfenced(), |t| {
            let held = t.slots.values().filter(|slot| !slot.holder.is_empty());
            held.cloned().collect()
        })
    }

    async fn restore_slot(&self, seen: Option<&Slot>, slot: &Slot) -> StoreResult<bool> {
        let seen = seen.cloned();
        statement!(self.fenced(slot), |t| t.write_slot(seen, slot))
    }

    async fn release_slot(&self, slot: &Slot) -> StoreResult<bool> {
        statement!(self.fenced(slot), |t| {
            let free = Slot {
                holder: String::new(),
                ..slot.clone()
            };
            t.held_slot(&slot).map(|stored| *stored = free).is_some()
        })
    }
}

#[async_trait]
impl SectionStore for MemoryStore {
    async fn members(&self) -> StoreResult<Vec<Member>> {
        self.unfenced(|t| t.members.values().cloned().collect())
            .await
    }

    async fn end_member(&self, token: &str, heartbeat: Option<i64>) -> StoreResult<()> {
        let seen = heartbeat.unwrap_or(i64::MAX);
        statement!(self.unfenced(token), |t| {
            t.members
                .retain(|_, member| member.token != token || member.heartbeat > seen);
        })
    }

    async fn sections(&self, tag: &str) -> StoreResult<Vec<SectionRow>> {
        statement!(self.unfenced(tag), |t| {
            let rows = t.sections.range((tag.clone(), 0)..(tag, i64::MAX));
            rows.map(|(_, row)| row.clone()).collect()
        })
    }

    async fn insert_sections(
        &self,
        tag: &str,
        seen: &[SectionRow],
        count: i64,
    ) -> StoreResult<bool> {
        let is_missing = |section: &i64| seen.iter().all(|row| row.section != *section);
        let missing: Vec<_> = (0..count).filter(is_missing).collect();
        statement!(self.unfenced(tag), |t| {
            let is_taken = |&section| t.sections.contains_key(&(tag.clone(), section));
            if missing.is_empty() || missing.iter().any(is_taken) {
                return false;
            }
            let high = t.companions.get(&tag).map_or(0, |companion| companion.high);
            for section in missing {
                t.section(&tag, section).ceiling = (high - 1).max(0);
            }
            true
        })
    }

    async fn free_section(&self, tag: &str, seen: &SectionRow) -> StoreResult<bool> {
        self.claim_section(tag, seen, "", seen.ceiling).await
    }

    async fn restore_section(&self, tag: &str, to: &SectionRow) -> StoreResult<()> {
        statement!(self.checked(tag, to), |t| {
            let row = t.section(&tag, to.section);
            raise(&mut row.ceiling, to.ceiling);
            if row.term < to.term {
                row.owner = to.owner;
                row.term = to.term;
            }
        })
    }
}
