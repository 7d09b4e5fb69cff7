//! Numbers every state of a replica or of the owner, and works out each of their steps only once.
//!
//! A search meets few of those in very many combinations. So a state of the whole is a few numbers,
//! and most of its steps are look-ups.

use std::collections::{BTreeMap, HashMap};
use std::ops::Index;

use recipe_core::Seat;
use serde::Serialize;

use super::bounds::Bounds;
use super::cast::Cast;
use super::replica::{Entry, Replica, Said};
use crate::links::Edition;
use crate::owner::probe::Mind;
use crate::owner::{Progress, Refusal, Steward};
use crate::wire;

pub type Id = u32;

pub struct Table<T> {
    values: Vec<T>,
    ids: HashMap<Vec<u8>, Id>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { values: Vec::new(), ids: HashMap::new() }
    }
}

impl<T: Serialize> Table<T> {
    pub fn add(&mut self, value: T) -> Id {
        *self.ids.entry(wire::encode(&value)).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as Id - 1
        })
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }
}

impl<T> Index<Id> for Table<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.values[id as usize]
    }
}

/// What a replica can be given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    Report(Id),
    /// Whatever this owner orders.
    Order(Id),
    JoinRound,
    /// What this replica serves, or nothing.
    Fetched(Option<Id>),
    Synced,
    Write {
        number: u8,
        commits: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Pending,
    Serving,
    Rollback,
    OtherRefusal,
}

#[derive(Clone, Serialize)]
pub struct Owner {
    pub run: u8,
    pub edition: Edition,
    pub mind: Mind,
    pub verdict: Verdict,
}

pub struct Machines {
    pub cast: Cast,
    pub replicas: Table<Replica>,
    pub reports: Table<Said>,
    pub owners: Table<Owner>,
    pub views: Table<Option<crate::views::View>>,
    /// For each state of a replica: its report, and its view.
    outputs: Vec<(Id, Id)>,
    stewards: BTreeMap<(u8, Edition), Steward>,
    starts: HashMap<(Seat, u8, Vec<Entry>), Id>,
    steps: HashMap<(Id, Input), Id>,
    consultations: HashMap<(Id, Vec<Id>), Id>,
}

impl Machines {
    pub fn new(bounds: Bounds) -> Self {
        let (replicas, reports, owners, views, outputs, stewards, starts, steps, consultations) =
            Default::default();
        Machines {
            cast: Cast::new(bounds),
            replicas,
            reports,
            owners,
            views,
            outputs,
            stewards,
            starts,
            steps,
            consultations,
        }
    }

    pub fn report_of(&self, replica: Id) -> Id {
        self.outputs[replica as usize].0
    }

    pub fn view_of(&self, replica: Id) -> Id {
        self.outputs[replica as usize].1
    }

    fn add(&mut self, replica: Replica) -> Id {
        let id = self.replicas.add(replica);
        if id as usize == self.outputs.len() {
            let replica = &self.replicas[id];
            let view = self.views.add(replica.views.view().cloned());
            self.outputs.push((self.reports.add(replica.said(&self.cast)), view));
        }
        id
    }

    pub fn start(&mut self, seat: Seat, life: u8, disk: Vec<Entry>) -> Id {
        let key = (seat, life, disk);
        if let Some(&id) = self.starts.get(&key) {
            return id;
        }
        let id = self.add(Replica::start(seat, life, key.2.clone(), &self.cast));
        *self.starts.entry(key).or_insert(id)
    }

    fn steward(&mut self, &Owner { run, edition, .. }: &Owner) -> &mut Steward {
        self.stewards.entry((run, edition)).or_insert_with(|| self.cast.steward(run, edition))
    }

    pub fn step(&mut self, id: Id, input: Input) -> Id {
        if let Some(&next) = self.steps.get(&(id, input)) {
            return next;
        }
        let mut replica = self.replicas[id].clone();
        match input {
            Input::Report(report) => {
                let Said(seat, incarnation, edition, report) = self.reports[report].clone();
                replica.adopt_charter(edition, &self.cast);
                replica.views.handle_report(seat, incarnation, report);
            }
            Input::Order(owner) => {
                let owner = self.owners[owner].clone();
                let incarnation = self.steward(&owner).probe_links().admission().incarnation();
                replica.adopt_charter(owner.edition, &self.cast);
                replica.obey(owner.mind.order(), incarnation);
            }
            Input::JoinRound => replica.views.join_next_round(),
            Input::Fetched(source) => {
                replica.fetch(source.map(|source| &self.replicas[source]), &self.cast)
            }
            Input::Synced => replica.sync(),
            Input::Write { number, commits } => replica.write(number, commits),
        }
        replica.steer(&self.cast);
        let next = self.add(replica);
        *self.steps.entry((id, input)).or_insert(next)
    }

    /// The owner takes a step on these reports alone. A later charter reaches it after that.
    pub fn consult(&mut self, id: Id, reports: Vec<Id>) -> Id {
        let key = (id, reports);
        if let Some(&next) = self.consultations.get(&key) {
            return next;
        }
        let mut owner = self.owners[id].clone();
        let listed = self.steward(&owner).probe_links().listed_seats();
        let said = key.1.iter().map(|&report| self.reports[report].clone());
        let said: Vec<_> = said.filter(|said| listed.contains(said.0)).collect();
        let latest = said.iter().map(|said| said.2).fold(owner.edition, Edition::max);
        let reports = said.into_iter().map(|said| (said.0, said.1, said.2, said.3));
        let steward = self.steward(&owner);
        owner.verdict = match owner.mind.step(steward, reports) {
            Progress::Waiting { .. } | Progress::Starting => Verdict::Pending,
            Progress::Serving { .. } => Verdict::Serving,
            Progress::Refused(Refusal::Rollback { .. }) => Verdict::Rollback,
            Progress::Refused(_) => Verdict::OtherRefusal,
        };
        let next = self.owners.add(Owner { edition: latest, ..owner });
        *self.consultations.entry(key).or_insert(next)
    }
}
