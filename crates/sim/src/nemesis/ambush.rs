//! Cutting off one coordinator after another, at the moments when their logs differ most.

use std::collections::BTreeMap;

use recipe_core::Seat;

use super::Nemesis;
use super::undo::{Undo, around, cut, undo};
use crate::{Cluster, Process};

/// Watches for the moment to cut the coordinator off.
#[derive(Default)]
pub(super) struct Ambush {
    pub strikes_left: usize,
    /// For each process that is a coordinator: how far it had applied when it became one.
    reigns: BTreeMap<Process, u64>,
    cuts: Vec<(u8, u8)>,
}

impl Nemesis {
    pub(super) fn lay_ambush(&mut self, cluster: &mut Cluster) {
        if self.ambush.strikes_left > 0 {
            return;
        }
        self.ambush.strikes_left = 2 + self.dice.below(6);
        if let Some(seat) = cluster.coordinator().filter(|&seat| self.victims.contains(seat)) {
            self.spring_ambush(seat, cluster);
        }
    }

    /// Looks at a process that has just taken a step.
    pub fn watch(&mut self, process: Process, cluster: &mut Cluster) {
        if self.ambush.strikes_left == 0 {
            return;
        }
        let Some(status) = cluster
            .status_of(process)
            .filter(|status| status.coordinator && self.victims.contains(status.seat))
        else {
            self.ambush.reigns.remove(&process);
            return;
        };
        let is_due = match self.ambush.reigns.get(&process) {
            None => self.dice.percent(50),
            Some(&applied) => status.applied > applied,
        };
        self.ambush.reigns.entry(process).or_insert(status.applied);
        if is_due {
            self.spring_ambush(status.seat, cluster);
        }
    }

    /// Frees the last victim, so that a quorum remains.
    fn spring_ambush(&mut self, seat: Seat, cluster: &mut Cluster) {
        self.ambush.strikes_left -= 1;
        self.ambush.reigns.extend(cluster.process(seat).map(|process| (process, u64::MAX)));
        undo(Undo::Join(std::mem::replace(&mut self.ambush.cuts, around(seat, cluster))), cluster);
        cluster.trace.note(seat.number(), cluster.now, || "is cut off".to_owned());
        let undo = cut(cluster, self.ambush.cuts.clone());
        if self.ambush.strikes_left == 0 {
            self.undos.push((cluster.now + self.dice.millis(300..1000), undo));
        }
    }
}
