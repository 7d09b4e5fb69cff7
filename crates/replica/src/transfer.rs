//! State transfer: fetching what this replica lacks from a peer, and serving peers that do.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_attestation::{Incarnation, Party};
use recipe_core::store::StoreError;
use recipe_core::{Batch, Index, Position, Seat, ViewId};

use crate::Limits;
use crate::links::Link;
use crate::state::{Basis, Export, Image, Import, ImportError, State};
use crate::surroundings::Surroundings;
use crate::wire::{self, Bulk};

/// These two grow by a few of the link's round trips.
const FIRST_BYTES_TIMEOUT: Duration = Duration::from_millis(500);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(2);

/// On a fast link. On a slow one the window queues, which shows in the round trip.
const TIME_FOR_A_WINDOW: Duration = Duration::from_millis(125);

fn silence_timeout(link: &Link) -> Duration {
    SILENCE_TIMEOUT + 3 * link.round_trip()
}

/// What to fetch, and from whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Goal {
    pub source: Seat,
    pub incarnation: Incarnation,
    pub want: Want,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Want {
    /// The position at which the log should end. `None` asks for whatever is committed.
    Log(Option<Position>),
    Records {
        source: Seat,
        after: Position,
    },
}

struct Fetch {
    id: u64,
    goal: Goal,
    link: Option<u64>,
    import: Import,
    deadline: Duration,
    has_begun: bool,
    /// How much had come by the source's lane when the deadline was set.
    received_bytes: u64,
}

impl Fetch {
    /// Bytes buy time by their number, so that a hostile source cannot hold a fetch by trickling.
    /// They count before their part is whole, since one value can take long on a slow link.
    fn note_arrivals(&mut self, link: &Link, bytes_per_second: f64, now: Duration) {
        let bytes = link.bulk_traffic().received_bytes - self.received_bytes;
        if bytes == 0 {
            return;
        }
        self.received_bytes += bytes;
        let bought = Duration::from_secs_f64(bytes as f64 / bytes_per_second);
        let latest = now + silence_timeout(link);
        self.deadline = if self.has_begun { latest.min(self.deadline + bought) } else { latest };
        self.has_begun = true;
    }
}

struct Serving {
    id: u64,
    export: Export,
    /// It is given up if the lane's backlog has not shrunk by then.
    deadline: Duration,
    backlog_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Transfer {
    next_id: u64,
    fetch: Option<Fetch>,
    /// Each fetch that was too slow halves the rate that the next has to keep up. A fetch that is given up
    /// starts from the beginning, so the rate comes back only by a step for each that was quick.
    slow_fetches: u32,
    /// By party and link.
    serving: BTreeMap<(Party, u64), Serving>,
    part: Vec<u8>,
    /// Batches that came by the same lanes, for the protocol.
    pub relayed: Vec<(ViewId, Batch)>,
}

/// What to send to a replica that has applied `theirs`, and up to which entry.
fn plan(
    state: &State,
    theirs: Position,
    target: Option<Position>,
    limits: &Limits,
) -> Option<(Basis, Index)> {
    let (log, ours) = (&state.log, state.applied);
    let basis = if let Some(same) = log.position(theirs.index).filter(|_| log.agrees_up_to(theirs))
    {
        Basis::Log(same)
    } else if theirs.view.generation == ours.view.generation
        && (1..ours.index).contains(&theirs.index)
    {
        // Within a generation all that is committed is one history.
        Basis::Store(theirs)
    } else {
        Basis::Nothing
    };
    let after = if let Basis::Log(_) = basis { theirs } else { ours };
    match target.filter(|&target| log.holds(target) && after.index <= target.index) {
        Some(target) => Some((basis, target.index)),
        None if ours > theirs => {
            let installment = log.suffix(after.index, limits.pending_bytes)?;
            // Half a handover would pass for a whole one.
            let end = log.past_handover(installment.end().index.min(log.committed()))?;
            (end <= log.committed()).then_some((basis, end))
        }
        None => None,
    }
}

/// The id of a request, and what answers it if that is available.
fn export_for(request: Bulk, state: &mut State, limits: &Limits) -> Option<(u64, Option<Export>)> {
    let (ours, end) = (state.applied, state.log.end());
    let (id, plan, records) = match request {
        Bulk::Fetch { id, applied, target } => (id, plan(state, applied, target, limits), None),
        Bulk::Copy { id, index, position } => {
            let is_recent = ours.index >= index && ours >= position;
            (id, is_recent.then_some((Basis::Nothing, ours.index)), None)
        }
        Bulk::Gather { id, after } => {
            (id, Some((Basis::Log(end), end.index)), Some(state.log.notebook().after(after.rank)))
        }
        _ => return None,
    };
    let export = plan.map(|(basis, end)| Export::new(state, basis, end, limits.message_bytes));
    Some((id, export.map(|export| export.with_records(records.unwrap_or_default()))))
}

impl Transfer {
    /// Whether pages or entries are on their way, in either direction.
    pub fn is_busy(&self) -> bool {
        self.fetch.as_ref().is_some_and(|fetch| fetch.import.has_pages())
            || !self.serving.is_empty()
    }

    pub fn cancel(&mut self) {
        self.fetch = None;
    }

    /// Starts a fetch. One that is bringing pages goes on, since those help towards any goal.
    pub fn pursue(&mut self, goal: Goal, state: &State, env: &mut Surroundings) {
        let is_served = |fetch: &Fetch| fetch.import.has_pages() || fetch.goal.want == goal.want;
        if self.fetch.as_ref().is_some_and(is_served) {
            return;
        }
        let id = self.next_id;
        self.next_id += 1;
        // If the source cannot be asked, the fetch times out like any other, and the next is tried.
        let link = env.links.seat(goal.source).filter(|link| link.incarnation == goal.incarnation);
        let received_bytes = link.as_ref().map_or(0, |link| link.bulk_traffic().received_bytes);
        let round_trip = link.as_ref().map_or(Duration::ZERO, |link| link.round_trip());
        let link =
            link.filter(|link| link.bulk_backlog_bytes() < env.limits.window_bytes).map(|link| {
                link.send_bulk(&match goal.want {
                    Want::Log(target) => Bulk::Fetch { id, applied: state.applied, target },
                    Want::Records { after, .. } => Bulk::Gather { id, after },
                });
                link.id
            });
        let deadline = env.now + FIRST_BYTES_TIMEOUT + 3 * round_trip;
        self.fetch = Some(Fetch {
            id,
            goal,
            link,
            import: Import::default(),
            deadline,
            has_begun: false,
            received_bytes,
        });
    }

    /// Reads the bulk lanes, and returns the fetch if it has ended: with no image if it failed.
    pub fn receive(
        &mut self,
        state: &mut State,
        env: &mut Surroundings,
    ) -> Result<Option<(Goal, Option<Image>)>, StoreError> {
        let mut outcome = None;
        for link in env.links.all() {
            let from = (link.peer, link.id);
            let is_source = |fetch: &&mut Fetch| {
                (Party::Seat(fetch.goal.source), fetch.link) == (from.0, Some(from.1))
            };
            if let Some(fetch) = self.fetch.as_mut().filter(is_source) {
                // An honest source fills the bulk lane's window once in each round trip.
                let period = (TIME_FOR_A_WINDOW + 2 * link.round_trip()) * (1 << self.slow_fetches);
                let bytes_per_second = env.limits.window_bytes as f64 / 4.0 / period.as_secs_f64();
                fetch.note_arrivals(link, bytes_per_second, env.now);
            }
            while let Some(message) = link.next_bulk() {
                let fetch = self.fetch.as_mut().filter(is_source).filter(|_| outcome.is_none());
                let (id, export) = match (wire::decode(&message), fetch) {
                    (Some(Bulk::Relay { view, batch }), _) => {
                        self.relayed.push((view, batch));
                        continue;
                    }
                    (Some(Bulk::Part { id, part }), Some(fetch)) if id == fetch.id => {
                        outcome = match fetch.import.take(part, &mut state.store) {
                            Ok(image) => image.map(Some),
                            Err(ImportError::Misfit) => Some(None),
                            Err(ImportError::Store(error)) => return Err(error),
                        };
                        continue;
                    }
                    (Some(Bulk::Unavailable { id }), Some(fetch)) if id == fetch.id => {
                        outcome = Some(None);
                        continue;
                    }
                    (Some(request), _) => match export_for(request, state, &env.limits) {
                        Some(answer) => answer,
                        None => continue,
                    },
                    (None, _) => continue,
                };
                if let Some(export) = export {
                    self.serving.insert(
                        from,
                        Serving {
                            id,
                            export,
                            deadline: env.now + silence_timeout(link),
                            backlog_bytes: 0,
                        },
                    );
                } else if link.bulk_backlog_bytes() < env.limits.window_bytes {
                    link.send_bulk(&Bulk::Unavailable { id });
                }
            }
        }
        if let Some(Some(_)) = outcome {
            let fetch = self.fetch.as_ref();
            let had_time_to_spare =
                fetch.is_some_and(|it| it.deadline >= env.now + SILENCE_TIMEOUT);
            self.slow_fetches = self.slow_fetches.saturating_sub(had_time_to_spare.into());
        } else if let Some(fetch) = self.fetch.as_ref().filter(|fetch| env.now >= fetch.deadline) {
            self.slow_fetches = (self.slow_fetches + u32::from(fetch.has_begun)).min(20);
            outcome = Some(None);
        }
        Ok(outcome.and_then(|outcome| Some((self.fetch.take()?.goal, outcome))))
    }

    /// Gives each peer's lane a bounded amount. Returns whether one could take more at once.
    pub fn serve(&mut self, env: &mut Surroundings) -> Result<bool, StoreError> {
        let (mut has_more, mut outcome) = (false, Ok(()));
        self.serving.retain(|&(party, link), serving| {
            let Some(link) = env.links.find(party, link) else { return false };
            if link.bulk_backlog_bytes() < serving.backlog_bytes {
                serving.deadline = env.now + silence_timeout(link);
            } else if env.now >= serving.deadline {
                return false;
            }
            let goes_on = serving.send(link, &mut self.part, &env.limits).unwrap_or_else(|error| {
                outcome = Err(error);
                false
            });
            serving.backlog_bytes = link.bulk_backlog_bytes();
            link.flush(env.now, false);
            has_more |= goes_on && link.bulk_backlog_bytes() < env.limits.message_bytes;
            goes_on
        });
        outcome.map(|()| has_more)
    }
}

impl Serving {
    /// Returns whether parts remain.
    fn send(
        &mut self,
        link: &mut Link,
        part: &mut Vec<u8>,
        limits: &Limits,
    ) -> Result<bool, StoreError> {
        while link.bulk_backlog_bytes() < limits.message_bytes {
            part.clear();
            if !self.export.write_next(part)? {
                return Ok(false);
            }
            link.send_bulk(&Bulk::Part { id: self.id, part });
        }
        Ok(true)
    }
}
