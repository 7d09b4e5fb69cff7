//! Faults that have to come in a certain order, and so would hardly ever come about one by one.
//!
//! Each begins on a healthy cluster, and draws its seats and times. The usual load goes on beside it, and the
//! usual checks judge it. One that does not get its way just ends.

use std::collections::BTreeMap;
use std::time::Duration;

use recipe_core::{Seat, Seats, quorum};
use recipe_replica::owner::{Progress, TermsChange};
use recipe_replica::{Capacity, Rights};

use super::Director;
use crate::checks::MARKER;
use crate::directory::client_tls;
use crate::{ClockRate, Cluster, Event, Guarantee, Lane, Op, Ticket, Violation};

/// How long a plot waits for the cluster to do its part.
const WAIT: Duration = Duration::from_secs(3);
/// Reports are longer than this, and so is the owner's order to begin. Acknowledgements are shorter.
const LONG_CONTROL_BYTES: usize = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub(crate) enum Plot {
    /// A coordinator is cut off with entries that nobody has, and the power fails just after its successor
    /// has committed fewer.
    StrandEntries,
    /// A write to registers reaches one other seat, is read there, and then both are cut off.
    SpreadHalfway,
    /// A client with few rights is revoked while a seat is cut off, and goes on using that seat.
    Revoke,
    /// A host claims endless room, stops hearing of the others', and fills the store.
    Overfill,
    /// A seat misses a numbered write and much else, and is then sent that write again.
    MissSession,
}

impl Plot {
    pub fn name(self) -> &'static str {
        match self {
            Plot::StrandEntries => "strand entries, and cut the power",
            Plot::SpreadHalfway => "let a write get halfway",
            Plot::Revoke => "revoke a client behind a cut",
            Plot::Overfill => "overfill the store",
            Plot::MissSession => "repeat a write where it was missed",
        }
    }
}

fn is_answered(ticket: Ticket) -> impl Fn(&mut Cluster) -> bool {
    move |cluster| cluster.outcome(ticket).is_some()
}

impl Director {
    pub(super) fn carry_out(&mut self, plot: Plot) -> Result<(), Violation> {
        let mut seats: Vec<_> = self.cluster.chartered_seats().iter().collect();
        let turned = self.dice.below(seats.len());
        seats.rotate_left(turned);
        match plot {
            Plot::StrandEntries => self.strand_entries(&seats),
            Plot::SpreadHalfway => self.spread_halfway(&seats),
            Plot::Revoke => self.revoke(seats[0]),
            Plot::Overfill => self.overfill(&seats)?,
            Plot::MissSession => self.miss_session(&seats),
        };
        Ok(())
    }

    /// Plays turns until `condition` holds. `None` if that takes too long.
    fn until(&mut self, condition: impl Fn(&mut Cluster) -> bool) -> Option<()> {
        let deadline = self.cluster.now + WAIT;
        while !condition(&mut self.cluster) {
            (self.cluster.now < deadline && self.cluster.violation.is_none())
                .then(|| self.turn())?;
        }
        Some(())
    }

    /// Like `until`, but stops at the very step, with no load beside it.
    fn until_just(&mut self, condition: impl Fn(&mut Cluster) -> bool) -> Option<()> {
        let deadline = self.cluster.now + WAIT;
        while !condition(&mut self.cluster) {
            self.cluster.advance(deadline)?;
        }
        Some(())
    }

    fn write_at(&mut self, seat: Seat, key: &str, padding: usize) -> Option<Ticket> {
        let value =
            format!("{MARKER}-{}{}", self.cluster.history.records.len(), ".".repeat(padding));
        let process = self.cluster.process(seat)?;
        Some(self.cluster.send_to(process, [Op::Set(format!("{MARKER}-{key}"), value)])[0])
    }

    fn strand_entries(&mut self, seats: &[Seat]) -> Option<()> {
        let leader = self.cluster.coordinator()?;
        self.cluster.isolate(leader);
        for _ in 0..3 + self.dice.below(8) {
            self.write_at(leader, "k0", 0);
            self.cluster.run_for(Duration::from_millis(3));
        }
        let write = self.write_at(*seats.iter().find(|&&seat| seat != leader)?, "k0", 0)?;
        self.until_just(is_answered(write))?;
        self.cluster.cut_all_power();
        Some(())
    }

    fn spread_halfway(&mut self, seats: &[Seat]) -> Option<()> {
        let (writer, reader, rest) = (seats[0], seats[1], &seats[2..]);
        let write = self.write_at(writer, "k0", 0)?;
        self.until_just(|cluster| cluster.history.records[write.0].issued.is_some())?;
        rest.iter().for_each(|&seat| self.cluster.cut(writer, seat));
        self.cluster.run_for(Duration::from_millis(2));
        self.cluster.cut(writer, reader);
        let process = self.cluster.process(reader)?;
        let read = self.cluster.send_to(process, [Op::Get(format!("{MARKER}-k0"))])[0];
        self.until_just(is_answered(read))?;
        self.cluster.isolate(reader);
        let epoch = self.cluster.status(rest[0])?.epoch;
        self.until(|cluster| cluster.status(rest[0]).is_some_and(|it| it.epoch > epoch))?;
        let write = self.write_at(rest[0], "k0", 0)?;
        self.until(is_answered(write))
    }

    /// Has the owner sign a change, and waits until that is in force.
    fn sign(&mut self, change: TermsChange) -> Option<Option<recipe_replica::owner::ClientFiles>> {
        let cluster = &mut self.cluster;
        (cluster.directory.owner.charter == cluster.directory.latest).then_some(())?;
        let files = cluster.sign_terms(change).ok()?;
        self.until(|cluster| cluster.steward().is_some_and(|owner| owner.is_in_force()))?;
        Some(files)
    }

    fn revoke(&mut self, cut_off: Seat) -> Option<()> {
        let own = format!("{MARKER}-k0");
        let rights =
            Rights { read_only: self.dice.percent(15), prefixes: vec![own.clone().into_bytes()] };
        let may_write = !rights.read_only;
        let files =
            self.sign(TermsChange::AddClient { name: "guest".into(), rights, days: 1 })??;
        let (tls, mut connections) = (client_tls(&files), BTreeMap::new());
        let mut ask_everywhere = |cluster: &mut Cluster, is_revoked: bool| {
            for process in cluster
                .all_seats()
                .into_iter()
                .filter_map(|it| cluster.process(it))
                .collect::<Vec<_>>()
            {
                let value = format!("{MARKER}-{}", cluster.history.records.len());
                let ops = [
                    (Op::Set(own.clone(), value), may_write),
                    (Op::get(&own), true),
                    (Op::Del(format!("{MARKER}-k1")), false),
                ];
                let connection = cluster.private_connection(&mut connections, process, &tls);
                for (op, is_allowed) in ops {
                    let Ticket(operation) = cluster.pipeline(connection, [op])[0];
                    cluster.history.records[operation].is_forbidden = is_revoked || !is_allowed;
                }
            }
        };
        ask_everywhere(&mut self.cluster, false);
        self.pass(Duration::from_millis(200));
        let number = cut_off.number();
        self.cluster.filter_frames(move |frame| frame.from != number && frame.to != number);
        self.sign(TermsChange::RevokeClient("guest".into()))?;
        ask_everywhere(&mut self.cluster, true);
        let time = self.dice.millis(50..800);
        self.pass(time);
        Some(())
    }

    fn overfill(&mut self, seats: &[Seat]) -> Result<Option<()>, Violation> {
        let (host, limits) = (seats[0], self.plan.settings.limits);
        self.cluster.host_files(host).capacity = Some(Capacity::UNLIMITED);
        self.cluster.restart(host);
        self.recover("a seat with more room did not rejoin")?;
        let number = host.number();
        self.cluster.filter_frames(move |frame| {
            (frame.to, frame.lane) != (number, Lane::Control)
                || frame.bytes.len() < LONG_CONTROL_BYTES
        });
        // By that clock its peers have soon been silent for long.
        self.cluster.set_clock(host, ClockRate::Fast(25));
        self.cluster.run_for(Duration::from_millis(450));
        self.cluster.set_clock(host, ClockRate::True);
        for key in 0..60 {
            let write = self.write_at(host, &format!("flood{key}"), 600);
            if write.and_then(|write| self.until_just(is_answered(write))).is_none() {
                break;
            }
        }
        // Each seat may have had its last batches under way, in this incarnation and the one before.
        let under_way =
            limits.pending_bytes + limits.message_bytes + limits.unit_bytes + limits.command_bytes;
        let most = 100 + 100 * (2 * seats.len() * under_way) as u64 / limits.capacity.store_bytes;
        match self
            .cluster
            .status(seats[1])
            .map(|it| it.store_percent)
            .filter(|&percent| percent > most)
        {
            Some(percent) => Err(Violation::new(
                Guarantee::Bounded,
                format!("an honest seat holds {percent}% of its room"),
            )),
            None => Ok(Some(())),
        }
    }

    fn miss_session(&mut self, seats: &[Seat]) -> Option<()> {
        let (absent, present) = (seats[0], self.cluster.process(seats[1])?);
        self.cluster.isolate(absent);
        let epoch = self.cluster.status_of(present)?.epoch;
        self.until(|cluster| cluster.status_of(present).is_some_and(|it| it.epoch > epoch));
        for _ in 0..self.plan.settings.limits.catch_up_log_bytes.min(10_000) / 500 {
            self.lists.send_numbered(present, &mut self.cluster, &mut self.dice);
            let write = self.write_at(seats[1], "k0", 600)?;
            self.until_just(is_answered(write))?;
        }
        self.pass(Duration::from_millis(100));
        self.cluster.heal_network();
        self.until(|cluster| cluster.is_all_active())?;
        self.lists.send_numbered(self.cluster.process(absent)?, &mut self.cluster, &mut self.dice);
        Some(())
    }

    /// A majority of the hosts show the owner twins, until it has begun a generation at the other seats.
    /// Then the originals go on, and all power fails. With so many faults the cluster need not start
    /// again, but it must not start without their writes. Returns whether it has started.
    pub(super) fn show_twins(&mut self) -> bool {
        let seats: Vec<_> = self.cluster.chartered_seats().iter().collect();
        let (hosts, honest) = seats.split_at(quorum(seats.len()));
        if self.begin_with_twins(hosts, honest).is_none() {
            return false;
        }
        if self.dice.percent(50) {
            self.cluster.stop_owner();
        }
        self.cluster.run_for(Duration::from_millis(5));
        hosts.iter().for_each(|&seat| self.cluster.resume_unaware(seat));
        let write = self.write_at(hosts[0], "k0", 0);
        write.and_then(|write| self.until(is_answered(write)));
        let time = self.dice.millis(0..500);
        self.pass(time);

        self.cluster.cut_all_power();
        self.cluster.heal_network();
        self.cluster.restart_stopped();
        self.cluster.start_owner(&[]);
        let is_refused =
            |cluster: &Cluster| matches!(cluster.owner_progress(), Some(Progress::Refused(_)));
        _ = self.cluster.run_until(|cluster| is_refused(cluster) || cluster.is_all_active());
        self.cluster.reach.add(Event::ForkRefused, is_refused(&self.cluster).into());
        !is_refused(&self.cluster)
    }

    fn begin_with_twins(&mut self, hosts: &[Seat], honest: &[Seat]) -> Option<()> {
        let generation = self.cluster.status(honest[0])?.generation;
        hosts.iter().for_each(|&seat| self.cluster.pause(seat));
        let twins: Vec<_> = hosts.iter().map(|&seat| self.cluster.start_twin(seat)).collect();
        // The owner gives the twins their secrets, but cannot start without the others.
        let others: Seats = honest.iter().copied().collect();
        let is_honest =
            move |party: u8| Seat::try_from(party).is_ok_and(|seat| others.contains(seat));
        self.cluster.filter_frames(move |frame| !is_honest(frame.to));
        self.cluster.start_owner(&[]);
        self.until_just(|it| {
            twins.iter().all(|&twin| it.status_of(twin).is_some_and(|it| it.applied > 0))
        })?;
        honest.iter().for_each(|&seat| self.cluster.isolate(seat));
        self.cluster.filter_frames(move |frame| {
            (frame.from, frame.lane) != (0, Lane::Control)
                || is_honest(frame.to)
                || frame.bytes.len() < LONG_CONTROL_BYTES
        });
        self.until_just(|it| it.status(honest[0]).is_some_and(|it| it.generation > generation))?;
        self.cluster.run_for(2 * self.plan.settings.disk_latency + Duration::from_millis(5));
        twins.into_iter().for_each(|twin| self.cluster.kill(twin));
        honest.iter().for_each(|&seat| self.cluster.crash(seat));
        Some(())
    }
}
