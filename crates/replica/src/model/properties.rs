//! What must always hold, and what must sometimes happen for that to mean anything.

use std::sync::{Mutex, MutexGuard};

use stateright::{Model, Property};

use super::actions::Action;
use super::bounds::Bounds;
use super::cast::{FIRST_SEATS, GROWN_SEATS};
use super::machines::{Input, Machines, Verdict};
use super::replica::{Entry, Replica};
use super::world::World;

pub const ONE_VIEW: &str = "one view is chosen for each generation and epoch";
pub const RIVALS: &str = "voters have accepted different views";
pub const BEGINS_AGAIN: &str = "a generation follows one that never opened";

pub const NOTHING_LOST: &str = "nothing that is committed is lost or changed";
pub const CARRIED_OVER: &str = "a write is committed in a later view";
pub const SURVIVES: &str = "a write is committed in a later generation";
pub const ON_NEW_SEATS: &str = "a committed write is on no honest disk of the first seats";
pub const GROWN: &str = "a write of five seats is committed in a later generation";

pub const ONE_VOTER: &str = "a seat has one voter in a view";
pub const TWIN_VOTES: &str = "two replicas on a seat vote, each in its own view";

pub const COMPLETES: &str = "a change can complete without the seat that withholds its log";
pub const WITHHELD: &str = "a voter waits for the log that is withheld";

pub const STARTS: &str = "a cold start is not refused while one disk lies";
pub const REFUSES: &str = "a rollback is refused by name";

/// More rounds than it takes for each honest seat to have been the proposer.
const HEALING_ROUNDS: usize = 5;

pub struct Search {
    machines: Mutex<Machines>,
    /// The "sometimes" properties that these bounds must reach.
    reaches: &'static [&'static str],
}

impl Search {
    pub fn new(bounds: Bounds, reaches: &'static [&'static str]) -> Self {
        Search { machines: Mutex::new(Machines::new(bounds)), reaches }
    }

    pub fn machines(&self) -> MutexGuard<'_, Machines> {
        self.machines.lock().expect("a panic ends the search")
    }

    /// Whether any two replicas are related like this.
    fn any_pair(&self, world: &World, test: fn(&Replica, &Replica) -> bool) -> bool {
        let machines = self.machines();
        let mut members = world.members(&machines).enumerate();
        members.any(|(at, one)| world.members(&machines).take(at).any(|other| test(one, other)))
    }
}

impl Model for Search {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        vec![World::new(&mut self.machines())]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        world.actions(&self.machines(), actions);
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        world.after(action, &mut self.machines())
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let bounds = self.machines().cast.bounds;
        let mut all = vec![
            Property::always(ONE_VIEW, has_one_view),
            Property::<Self>::always(NOTHING_LOST, |_, world| !world.history.has_diverged),
            Property::<Self>::always(ONE_VOTER, |search, world| {
                !search.any_pair(world, |a, b| {
                    are_twin_voters(a, b) && a.views.view() == b.views.view()
                })
            }),
        ];
        all.extend(bounds.withholds.then(|| Property::always(COMPLETES, can_complete)));
        // A new seat's disk may still be empty, which counts as a fault beside the liar's.
        all.extend((!bounds.all_lie && !bounds.grows).then(|| {
            Property::<Self>::always(STARTS, |search, world| {
                matches!(verdict(search, world), Verdict::Pending | Verdict::Serving)
            })
        }));
        let twins = [
            Property::<Self>::sometimes(RIVALS, |search, world| search.any_pair(world, are_rivals)),
            Property::sometimes(BEGINS_AGAIN, has_begun_again),
            Property::<Self>::sometimes(CARRIED_OVER, |_, world| {
                follows_write(&world.history.committed, |write, next| next.view > write.view)
            }),
            Property::<Self>::sometimes(SURVIVES, |_, world| {
                has_survived(&world.history.committed)
            }),
            Property::sometimes(ON_NEW_SEATS, is_on_new_seats),
            Property::sometimes(GROWN, has_grown),
            Property::<Self>::sometimes(TWIN_VOTES, |it, world| {
                it.any_pair(world, are_twin_voters)
            }),
            Property::sometimes(WITHHELD, is_withheld),
            Property::<Self>::sometimes(REFUSES, |it, world| {
                verdict(it, world) == Verdict::Rollback
            }),
        ];
        all.extend(twins.into_iter().filter(|twin| self.reaches.contains(&twin.name)));
        all
    }
}

fn verdict(search: &Search, world: &World) -> Verdict {
    search.machines().owners[world.owner].verdict
}

fn has_one_view(search: &Search, world: &World) -> bool {
    let (machines, entered) = (search.machines(), &world.history.views);
    let id = |view| machines.views[view].as_ref().map(|view| view.id);
    (0..entered.len()).all(|at| entered[..at].iter().all(|&other| id(other) != id(entered[at])))
}

fn are_rivals(one: &Replica, other: &Replica) -> bool {
    let [one, other] = [one, other].map(|it| it.views.own().ballot.accepted.as_ref());
    one.zip(other).is_some_and(|((_, one), (_, other))| one.id == other.id && one != other)
}

fn are_twin_voters(one: &Replica, other: &Replica) -> bool {
    one.seat == other.seat && one.views.voter().is_some() && other.views.voter().is_some()
}

fn has_begun_again(search: &Search, world: &World) -> bool {
    let (machines, committed) = (search.machines(), &world.history.committed);
    let latest = committed.last().map_or(0, |entry| entry.view.generation);
    let has_opened = |generation| committed.iter().any(|entry| entry.view.generation == generation);
    let mut entered = world.history.views.iter().flat_map(|&view| &machines.views[view]);
    entered.any(|view| view.id.generation < latest && !has_opened(view.id.generation))
}

fn follows_write(entries: &[Entry], test: fn(&Entry, &Entry) -> bool) -> bool {
    entries.windows(2).any(|pair| pair[0].is_write() && test(&pair[0], &pair[1]))
}

fn has_survived(entries: &[Entry]) -> bool {
    follows_write(entries, |write, next| next.view.generation > write.view.generation)
}

fn is_on_new_seats(search: &Search, world: &World) -> bool {
    let machines = search.machines();
    let mut honest = world.members(&machines).take(FIRST_SEATS).skip(1);
    world.history.committed.iter().any(Entry::is_write)
        && honest.all(|it| !it.disk.iter().any(Entry::is_write))
}

fn has_grown(search: &Search, world: &World) -> bool {
    let (machines, committed) = (search.machines(), &world.history.committed);
    let entered = world.history.views.iter().flat_map(|&view| &machines.views[view]);
    entered.filter(|view| view.seats.len() == GROWN_SEATS).any(|view| {
        let opening = committed.iter().position(|entry| entry.view == view.id);
        opening.is_some_and(|opening| has_survived(&committed[opening..]))
    })
}

/// Whether an honest seat waits for a log that only the first seat has.
fn is_withheld(search: &Search, world: &World) -> bool {
    world
        .members(&search.machines())
        .any(|it| it.views.is_stopped() && it.goal.is_some_and(|goal| goal.source.index() == 0))
}

/// Whether the honest seats get to serve in a later view, once reports arrive and rounds time out.
fn can_complete(search: &Search, world: &World) -> bool {
    let (machines, mut world) = (&mut *search.machines(), world.clone());
    (0..HEALING_ROUNDS).any(|_| {
        world.settle(true, machines);
        let is_done = world.members(machines).skip(1).all(|it| it.is_running && it.epoch() > 1);
        world.give(1, Input::JoinRound, machines);
        is_done
    })
}
