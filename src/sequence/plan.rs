//! Who should own each section, and when a silent member may be ended. No I/O and no clock.
//!
//! Every node works out the same plan from the same rows. Safety does not depend on it: a plan only
//! decides who tries to claim.

use std::collections::BTreeMap;

use crate::store::Member;

/// For each section, the member that should own it, given its present owner. Members are numbered
/// from 0. Their shares differ by one at most, and as few sections as possible change hands.
///
/// `turn` varies by tag, so that tags with few sections do not all fall to the first member.
pub(super) fn assign(owners: &[Option<usize>], members: usize, turn: usize) -> Vec<Option<usize>> {
    if members == 0 {
        return vec![None; owners.len()];
    }
    let mut held = vec![0; members];
    owners.iter().flatten().for_each(|&owner| held[owner] += 1);
    let (share, extra) = (owners.len() / members, owners.len() % members);
    let mut order: Vec<usize> = (0..members)
        .map(|m| (m + turn % members) % members)
        .collect();
    let in_turn = order.clone();
    // The extra sections stay with those who have them already.
    order.sort_by_key(|&member| held[member] <= share);
    let mut room = vec![share; members];
    order[..extra].iter().for_each(|&member| room[member] += 1);

    let mut admit = |member: usize| room[member].checked_sub(1).map(|left| room[member] = left);
    let kept = owners
        .iter()
        .map(|owner| owner.filter(|&owner| admit(owner).is_some()));
    let kept: Vec<_> = kept.collect();
    let mut takers = in_turn
        .into_iter()
        .flat_map(|m| std::iter::repeat_n(m, room[m]));
    kept.into_iter()
        .map(|owner| owner.or_else(|| takers.next()))
        .collect()
}

/// When this node first saw each member's present heartbeat, by its own uptime.
#[derive(Debug, Default)]
pub(super) struct Watch(BTreeMap<String, (i64, i64)>);

impl Watch {
    /// The members whose heartbeats have stood still for their whole lease and a margin.
    ///
    /// `uptime_ms` must be read after `members` arrived. The heartbeat was sent before that, and its
    /// sender counts its lease from before it sent it.
    pub fn silent<'a>(&mut self, members: &'a [Member], uptime_ms: i64) -> Vec<&'a Member> {
        let (earlier, mut silent) = (std::mem::take(&mut self.0), Vec::new());
        for member in members {
            let seen = earlier
                .get(&member.token)
                .filter(|seen| seen.0 == member.heartbeat);
            let since_ms = seen.map_or(uptime_ms, |seen| seen.1);
            self.0
                .insert(member.token.clone(), (member.heartbeat, since_ms));
            // The margin covers two clocks whose rates differ by up to a tenth.
            if uptime_ms - since_ms > member.lease_ms.saturating_add(member.lease_ms / 10 + 2) {
                silent.push(member);
            }
        }
        silent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(from: &[Option<usize>], to: &[Option<usize>]) -> usize {
        from.iter().zip(to).filter(|(from, to)| from != to).count()
    }

    #[test]
    fn shares_are_even_and_a_join_or_a_departure_moves_only_that_members_share() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..300 {
            let (sections, turn) = (rng.usize(1..200), rng.usize(..));
            let mut owners = vec![None; sections];
            for members in 1..12 {
                let plan = assign(&owners, members, turn);
                assert_eq!(moves(&owners, &plan), sections / members);
                let share = |member| plan.iter().filter(|&&owner| owner == Some(member)).count();
                assert!((0..members).all(|m| share(m).abs_diff(sections / members) <= 1));
                assert_eq!(assign(&plan, members, turn), plan);
                owners = plan;
            }
            let gone = rng.usize(..11);
            let renumber = |m: usize| (m != gone).then(|| m - usize::from(m > gone));
            let left: Vec<_> = owners
                .iter()
                .map(|owner| owner.and_then(renumber))
                .collect();
            let freed = left.iter().filter(|owner| owner.is_none()).count();
            assert_eq!(moves(&left, &assign(&left, 10, turn)), freed);
        }
    }

    #[test]
    fn a_plan_stays_the_same_while_it_is_carried_out_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..300 {
            let (members, turn) = (rng.usize(1..7), rng.usize(..));
            let mut owners: Vec<_> = (0..rng.usize(1..70))
                .map(|_| rng.choice(0..rng.clone().usize(..=members)))
                .collect();
            let plan = assign(&owners, members, turn);
            while let Some(section) = rng.choice(
                (0..plan.len())
                    .filter(|&s| owners[s] != plan[s])
                    .collect::<Vec<_>>(),
            ) {
                owners[section] = plan[section].filter(|_| owners[section].is_none());
                assert_eq!(assign(&owners, members, turn), plan);
            }
        }
    }

    #[test]
    fn a_member_is_silent_only_after_its_own_lease_and_a_margin() {
        let mut watch = Watch::default();
        let mut silent = |heartbeat, uptime_ms| {
            let (token, url, lease_ms) = ("a".into(), String::new(), 1_000);
            !watch
                .silent(
                    &[Member {
                        token,
                        url,
                        lease_ms,
                        heartbeat,
                    }],
                    uptime_ms,
                )
                .is_empty()
        };
        assert!(!silent(1, 50_000) && !silent(1, 51_100));
        assert!(!silent(2, 52_000) && !silent(2, 53_100));
        assert!(silent(2, 53_200));
    }
}
