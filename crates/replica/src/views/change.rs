//! Choosing the next view: single-decree Paxos among this view's voters.
//!
//! A round starts only when a majority wants it, so no one host can stop a view, or keep preempting
//! a proposer. Joining a round stops the view here. The round's proposer takes a majority's reports,
//! and proposes what was accepted before, or else a view that starts from the highest log among
//! them. A voter accepts a proposal once its own log holds that start.
//!
//! Where the protocol keeps records, the proposer first ends that log with a handover of the
//! majority's. Its entries rank above all others, so a later round that finds them takes them as they
//! are.
//!
//! Fetching the start may cut a voter's own entries, but only ones that were never committed: with
//! a majority stopped, the highest of its logs holds all that ever will be.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::Seating;
use recipe_core::log::Log;
use recipe_core::{Position, Seat, Seats, ViewId, quorum};

use super::{Gathering, Heard, View, Views, Voter};

const ROUND_TIMEOUT: Duration = Duration::from_millis(300);
const MAX_ROUND_TIMEOUTS: u32 = 6;

/// What a voter waits for.
pub(crate) enum Need {
    /// Its log has to run through this position.
    Log(Position),
    Handover(Gathering),
}

fn proposer(view: &View, round: u32) -> Option<Seat> {
    let turn = (view.id.epoch + u64::from(round)).checked_rem(view.voters.len() as u64)?;
    view.voters.keys().nth(turn as usize).copied()
}

impl Views {
    /// The view that a quorum has accepted in one round, if any.
    pub(super) fn chosen(&self, view: &View) -> Option<View> {
        let accepted =
            || self.voters(view).filter_map(|(_, heard)| heard.report.ballot.accepted.as_ref());
        let on_quorum =
            |round| accepted().filter(|&&(other, _)| other == round).count() >= view.quorum();
        accepted().find(|&&(round, _)| on_quorum(round)).map(|(_, next)| next.clone())
    }

    /// Does this voter's part. Returns what it needs before it can go on.
    pub(super) fn vote(&mut self, view: &View, log: &Log, is_bound: bool) -> Option<Need> {
        self.follow_rounds(view);
        let round = self.own().ballot.promised;
        let accepted_in = |heard: &Heard| {
            heard.report.ballot.accepted.clone().filter(|&(accepted, _)| accepted == round)
        };
        if round == 0 || accepted_in(&self.peers[&self.me]).is_some() {
            return None;
        }
        let proposal = match proposer(view, round) == Some(self.me) {
            true => match self.propose(view, round)? {
                Ok(proposal) => proposal,
                Err(need) => return Some(need),
            },
            false => self.voters(view).find_map(|(_, heard)| accepted_in(heard))?.1,
        };
        if !log.holds(proposal.start) {
            return Some(Need::Log(proposal.start));
        } else if !is_bound {
            self.own_mut().ballot.accepted = Some((round, proposal));
        }
        None
    }

    fn follow_rounds(&mut self, view: &View) {
        // Twice, since a round whose proposer is known to be gone is given up at once.
        for _ in 0..2 {
            self.own_mut().ballot.wanted = self.wanted_round(view);
            let ballots =
                || self.voters(view).map(|(_, heard)| (self.is_fresh(heard), &heard.report.ballot));
            let mut wanted: Vec<_> = ballots()
                .filter(|&(is_fresh, _)| is_fresh)
                .map(|(_, ballot)| ballot.wanted)
                .collect();
            wanted.sort_unstable();
            let agreed = wanted.iter().nth_back(view.quorum() - 1).copied();
            let round =
                ballots().map(|(_, ballot)| ballot.promised).chain(agreed).max().unwrap_or(0);
            if round > self.own().ballot.promised {
                if self.own().ballot.promised == 0 {
                    let cause = self
                        .cause_for_change(view)
                        .map_or("other seats ask for it".into(), |it| it.to_string());
                    tracing::info!("leaving epoch {}: {cause}", view.id.epoch);
                }
                self.own_mut().ballot.promised = round;
                self.round_started_at = self.stall_time;
            }
        }
    }

    fn wanted_round(&self, view: &View) -> u32 {
        let round = self.own().ballot.promised;
        if round == 0 {
            let may_change = self.churn.allows(self.now - self.entered_at);
            return u32::from(may_change && self.cause_for_change(view).is_some());
        }
        let is_late = self.stall_time - self.round_started_at
            >= ROUND_TIMEOUT * round.min(MAX_ROUND_TIMEOUTS);
        let is_led = self
            .voters(view)
            .any(|(seat, heard)| proposer(view, round) == Some(seat) && self.is_fresh(heard));
        round.saturating_add(u32::from(is_late || !is_led))
    }

    fn propose(&self, view: &View, round: u32) -> Option<Result<View, Need>> {
        let all: BTreeMap<_, _> =
            self.voters(view).filter(|(_, heard)| heard.report.ballot.promised == round).collect();
        // A voter that did not deliver its log is left out, if a majority remains.
        let doubted: Seats = self
            .failed_sources
            .iter()
            .rev()
            .take(view.seats.len() - view.quorum())
            .copied()
            .collect();
        let mut reliable = all.clone();
        reliable.retain(|&seat, _| !doubted.contains(seat));
        [reliable, all].iter().filter(|reports| reports.len() >= view.quorum()).find_map(
            |reports| {
                let accepted =
                    reports.values().filter_map(|heard| heard.report.ballot.accepted.as_ref());
                if let Some((_, earlier)) = accepted.max_by_key(|&&(round, _)| round) {
                    return Some(Ok(earlier.clone()));
                }
                // A log that never reached this view may lack what this view took over.
                let start = reports
                    .values()
                    .map(|heard| heard.report.progress.end)
                    .max()
                    .filter(|end| end.view == view.id)?;
                let stopped =
                    reports.iter().map(|(&seat, heard)| (seat, heard.incarnation, &heard.report));
                Some(match Gathering::after(start, stopped, round.into()) {
                    None => Ok(self.compose(view, start, reports.keys().copied().collect())),
                    Some(_) if self.own().progress.end < start => Err(Need::Log(start)),
                    Some(gathering) => Err(Need::Handover(gathering)),
                })
            },
        )
    }

    fn compose(&self, view: &View, start: Position, reporters: Seats) -> View {
        let id = ViewId { epoch: view.id.epoch + 1, ..view.id };
        let (mut voters, mut active) = (view.voters.clone(), Seats::default());
        let witnesses = || {
            self.voters(view)
                .filter(|&(seat, heard)| reporters.contains(seat) || self.is_fresh(heard))
        };
        // One witness is enough, so that a hostile host cannot keep a healthy seat out.
        for (&seat, &incarnation) in witnesses().flat_map(|(_, heard)| &heard.report.vouched) {
            active.insert(seat);
            if view.voter(seat, incarnation).is_none() {
                voters.insert(seat, Voter { incarnation, admitted: id.epoch });
            }
        }
        let fit = active | reporters;
        let Seating { version: seated, seats } = self
            .due_seating(view, fit)
            .unwrap_or(Seating { version: view.seated, seats: view.seats });
        voters.retain(|&seat, _| seats.contains(seat));
        active = active & seats;
        for seat in (reporters & seats).iter() {
            if active.len() < quorum(seats.len()) {
                active.insert(seat);
            }
        }
        active = self.keep_peace(view, active, reporters & seats, quorum(seats.len()));

        // The coordinator stays, unless there are complaints: then it is neither party to them.
        let mut blamed = Seats::default();
        for (seat, heard) in witnesses().filter(|(_, heard)| heard.report.condition.complains) {
            blamed.extend([seat, heard.report.condition.coordinator.unwrap_or(view.coordinator)]);
            blamed.extend(heard.report.condition.broken.iter());
        }
        let present = self.own().condition.coordinator.unwrap_or(view.coordinator);
        let coordinator = active.iter().min_by_key(|&seat| {
            let is_newcomer = !view.is_active(seat, voters[&seat].incarnation);
            let is_blamed = blamed.contains(seat);
            (is_blamed, is_blamed && seat == present, is_newcomer, seat < present)
        });
        let (announced, announcement) = self.due_announcement(view).unzip();
        let (announced, coordinator) =
            (announced.unwrap_or(view.announced), coordinator.unwrap_or(self.me));
        View { id, seats, voters, active, coordinator, start, seated, announced, announcement }
    }
}
