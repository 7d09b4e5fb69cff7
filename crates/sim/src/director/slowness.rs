//! Runs without faults, on links and disks as slow as the cluster promises to bear.

use std::time::Duration;

use super::Director;
use crate::checks::{MARKER, marked};
use crate::plan::LARGE_VALUE_BYTES;
use crate::{Event, Guarantee, Op, Violation};

impl Director {
    /// Demands that every request succeeds, and that no view changes and nobody is elected.
    pub(super) fn play_slowly(&mut self) -> Result<(), Violation> {
        let seats = self.cluster.all_seats();
        let round_trip = Duration::from_millis(self.dice.pick(&[0, 0, 150, 600]));
        // The large value then takes two seconds for each link.
        let rate = self.dice.pick(&[LARGE_VALUE_BYTES as u64 / 2, 1 << 30]);
        if self.nemesis.may_use("make all links slow", 0, &mut self.cluster) {
            seats.iter().for_each(|&seat| self.cluster.slow_links(seat, round_trip, rate));
        }
        self.cluster.start_owner(&[]);
        if !self.cluster.run_until(|cluster| cluster.is_all_active()) {
            return Err(self.cluster.stall("the cluster did not start on slow links"));
        }
        let (sync, share) =
            (Duration::from_millis(self.dice.pick(&[0, 300, 1500])), self.dice.pick(&[40, 100]));
        for &seat in &seats {
            if self.dice.percent(share)
                && self.nemesis.may_use("make a disk slow", seat.number(), &mut self.cluster)
            {
                self.cluster.slow_disk(seat, sync);
            }
        }
        self.pass(self.plan.storm / 4);
        let value = format!("{MARKER}-large{}", ".".repeat(LARGE_VALUE_BYTES));
        self.cluster.send(self.dice.pick(&seats), Op::Set(format!("{MARKER}-large"), value));
        self.pass(self.plan.storm / 4);
        self.audit()?;

        let reach = self.cluster.reach();
        let (views, elections) = (reach.count(Event::ViewChange), reach.count(Event::Election));
        if let Some(failed) = self.cluster.history.records.iter().find(|it| it.success().is_none())
        {
            let violation = Violation::new(
                Guarantee::Live,
                "a request failed, though nothing was more than slow",
            );
            return Err(Violation { evidence: vec![marked(failed)], ..violation });
        } else if views + elections > 0 {
            return Err(self
                .cluster
                .stall("slowness alone caused a change of view or an election"));
        }
        Ok(())
    }
}
