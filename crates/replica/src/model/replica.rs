//! A member around the real views. It follows `member/`, with plain vectors for its log and disk.

use recipe_attestation::Incarnation;
use recipe_core::log::Log;
use recipe_core::{Position, Seat, ViewId};
use serde::Serialize;

use super::bounds::Mistake;
use super::cast::Cast;
use crate::links::Edition;
use crate::transfer::{Goal, Want};
use crate::views::{Condition, Halt, Need, Report, View, Views};
use crate::wire::Control;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Entry {
    pub view: ViewId,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Content {
    Opening { seated: u64, announces: Option<u64> },
    Write(u8),
}

impl Entry {
    pub fn is_write(&self) -> bool {
        matches!(self.content, Content::Write(_))
    }
}

fn end(entries: &[Entry]) -> Position {
    let index = entries.len() as u64;
    let at = |last: &Entry| Position { view: last.view, rank: last.is_write().into(), index };
    entries.last().map(at).unwrap_or_default()
}

fn openings(entries: &[Entry]) -> impl Iterator<Item = (u64, Option<u64>)> {
    entries.iter().filter_map(|entry| match entry.content {
        Content::Opening { seated, announces } => Some((seated, announces)),
        Content::Write(_) => None,
    })
}

/// A report, with what its link tells about it.
#[derive(Clone, Serialize)]
pub struct Said(pub Seat, pub Incarnation, pub Edition, pub Report);

#[derive(Clone, Serialize)]
pub struct Replica {
    pub seat: Seat,
    pub incarnation: Incarnation,
    pub views: Views,
    pub log: Vec<Entry>,
    /// Committed entries are applied at once.
    pub committed: usize,
    pub disk: Vec<Entry>,
    pub is_running: bool,
    /// What it would fetch, which follows from the rest.
    #[serde(skip)]
    pub goal: Option<Goal>,
}

impl Replica {
    pub fn start(seat: Seat, life: u8, disk: Vec<Entry>, cast: &Cast) -> Self {
        let ((incarnation, views), log) = (cast.views(seat, life), disk.clone());
        let (committed, is_running, goal) = Default::default();
        let mut replica =
            Replica { seat, incarnation, views, log, committed, disk, is_running, goal };
        if !cast.bounds.has(Mistake::IgnoresAnnouncement) {
            let announced = openings(&replica.log).filter_map(|(_, version)| version).last();
            replica.adopt_announced(announced, cast);
        }
        replica.steer(cast);
        replica
    }

    pub fn epoch(&self) -> u64 {
        self.views.view().map_or(0, |view| view.id.epoch)
    }

    pub fn synced(&self) -> usize {
        self.log.iter().zip(&self.disk).take_while(|(held, stored)| held == stored).count()
    }

    pub fn said(&self, cast: &Cast) -> Said {
        let mut report = self.views.own().clone();
        if cast.bounds.has(Mistake::HidesAccepted) {
            report.ballot.accepted.take_if(|(round, _)| *round < report.ballot.promised);
        }
        Said(self.seat, self.incarnation, self.views.edition(), report)
    }

    pub fn adopt_charter(&mut self, edition: Edition, cast: &Cast) {
        if edition > self.views.edition() {
            self.views.set_charter(cast.charter(edition), edition.is_announced);
        }
    }

    fn adopt_announced(&mut self, version: Option<u64>, cast: &Cast) {
        if let Some(version) = version {
            self.adopt_charter(Edition { version, is_announced: true }, cast);
        }
    }

    pub fn obey(&mut self, order: Option<Control>, owner: Incarnation) {
        match order {
            Some(Control::Halt { generation }) => {
                self.is_running &= !self.views.handle_halt(Halt { generation, owner })
            }
            Some(Control::Begin(view)) => self.views.handle_begin(view),
            _ => {}
        }
    }

    /// The disk takes one more entry, and loses any that conflicts with it.
    pub fn sync(&mut self) {
        self.disk = self.log[..=self.synced()].to_vec();
    }

    /// It appends and syncs a write, as a member does before it acknowledges one.
    pub fn write(&mut self, number: u8, commits: bool) {
        self.log.push(Entry { view: end(&self.log).view, content: Content::Write(number) });
        self.disk.clone_from(&self.log);
        if commits {
            self.committed = self.log.len();
        }
    }

    /// Ends its fetch. With no `source` nothing came.
    pub fn fetch(&mut self, source: Option<&Replica>, cast: &Cast) {
        let Some(Goal { source: seat, want: Want::Log(target), .. }) = self.goal else { return };
        let image = source.and_then(|source| {
            let committed = &source.log[..source.committed];
            let entries = match target.filter(|&target| source.real_log().holds(target)) {
                Some(target) => &source.log[..target.index as usize],
                None => Some(committed).filter(|it| end(it) > self.applied())?,
            };
            Some((entries, committed.len().min(entries.len())))
        });
        match image.filter(|(entries, _)| entries.starts_with(&self.log[..self.committed])) {
            Some((entries, committed)) => {
                if !self.log.starts_with(entries) {
                    self.log = entries.to_vec();
                }
                self.committed = self.committed.max(committed);
                if cast.bounds.has(Mistake::EmptiesDiskToFetch) && target.is_none() {
                    self.disk.clear();
                }
            }
            None if cast.bounds.has(Mistake::ForgetsFailedFetch) => {}
            None => self.views.note_failed_source(seat),
        }
    }

    fn applied(&self) -> Position {
        end(&self.log[..self.committed])
    }

    fn real_log(&self) -> Log {
        let mut log = Log::default();
        for entry in &self.log {
            let rank = entry.is_write().into();
            log.append(entry.view, recipe_core::Entry { rank, ..Default::default() });
        }
        log
    }

    /// The index of the view's opening entry, if the log has reached the view.
    fn opening(&self) -> Option<usize> {
        let view = self.views.view().filter(|view| view.id == end(&self.log).view)?;
        Some(view.opening() as usize)
    }

    fn awaits_opening(&self) -> bool {
        self.opening().is_some_and(|opening| self.committed < opening)
    }

    fn condition(&self, cast: &Cast) -> Condition {
        let synced =
            if cast.bounds.has(Mistake::OpensBeforeSync) { self.log.len() } else { self.synced() };
        let seated = |entries| openings(entries).last().map_or(0, |(seated, _)| seated);
        let view = self.views.view();
        Condition {
            has_synced_opening: self.opening().is_some_and(|opening| synced >= opening),
            holds_start: view.is_some_and(|view| self.real_log().holds(view.start)),
            is_ready: !self.views.is_active() && self.views.is_level(self.applied()),
            is_running: self.is_running,
            coordinator: view.filter(|_| self.is_running).map(|view| view.coordinator),
            seated: seated(&self.log),
            settled: seated(&self.log[..self.committed]),
            ..Condition::default()
        }
    }

    fn open_view(&mut self) {
        let Some(view) = self.views.view() else { return };
        let start = view.start.index as usize;
        if self.views.voter().is_some()
            && end(&self.log).view < view.id
            && self.real_log().holds(view.start)
            && start >= self.committed
        {
            let content = Content::Opening { seated: view.seated, announces: announced_by(view) };
            self.log.truncate(start);
            self.log.push(Entry { view: view.id, content });
        }
        if self.views.is_open() && self.awaits_opening() {
            self.committed = start + 1;
        }
        let is_at_opening = self.applied().view == view.id && self.log.len() == start + 1;
        self.is_running |= is_at_opening && self.views.is_active() && !self.views.is_stopped();
    }

    /// Takes all the steps that need no input.
    pub fn steer(&mut self, cast: &Cast) {
        loop {
            self.open_view();
            let need =
                self.views.update(self.condition(cast), self.applied(), &self.real_log(), false);
            let stops = self.views.is_stopped() && !cast.bounds.has(Mistake::RunsAfterPromise);
            let learned = self.views.learn();
            self.views.forget_timing();
            self.adopt_announced(learned.as_ref().and_then(announced_by), cast);
            if learned.is_some() || stops && self.is_running {
                self.is_running = false;
                continue;
            }
            let unreached = |view: &&View| self.views.is_active() && end(&self.log).view < view.id;
            let target = match need {
                Some(Need::Log(position)) => Some(position),
                Some(Need::Handover(_)) => unreachable!("the protocol keeps no records"),
                None => self.views.view().filter(unreached).map(|view| view.start),
            };
            let may_open = self.views.is_open() && self.awaits_opening();
            if !(may_open || target.is_none() && self.views.forget_earlier_views()) {
                return self.goal = self.choose_goal(target);
            }
        }
    }

    fn choose_goal(&self, target: Option<Position>) -> Option<Goal> {
        let may_catch_up =
            self.views.hears_quorum() && !self.awaits_opening() && !self.views.is_stopped();
        let towards_target = target.and_then(|target| self.views.goal(Some(target)));
        let goal = towards_target.or_else(|| self.views.goal(None).filter(|_| may_catch_up));
        goal.filter(|_| !self.is_running)
    }
}

fn announced_by(view: &View) -> Option<u64> {
    view.announcement.as_ref().map(|_| view.announced)
}
