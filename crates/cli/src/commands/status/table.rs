//! The report as people read it.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use recipe_core::lease::TERM;
use recipe_core::shield::Rejection;
use recipe_host::status::NodeStatus;
use recipe_replica::{Hindrance, SeatState};

use super::{Answer, Report, Row};
use crate::output::printable;

/// Renewal by the owner takes a person, who needs notice.
const WORTH_A_WARNING_DAYS: i64 = 60;
const NEARLY_FULL_PERCENT: u64 = 80;

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} on {}, generation {}, epoch {}",
            self.protocol, self.platform, self.generation, self.epoch
        )?;
        if let Some(warning) = &self.warning {
            writeln!(f, "{warning}")?;
        }
        if let Some(caveat) = self.durability.caveat() {
            writeln!(f, "{caveat}")?;
        }
        if self.trusted_clock {
            writeln!(f, "The platform's clock is trusted: leases have a term of {TERM:?}.")?;
        }
        let widths = self.nodes.iter().map(|row| row.client_addr.len());
        let width = widths.max().unwrap_or_default();
        writeln!(
            f,
            "\nSEAT  {:width$}  STATE        ROLE         EPOCH     APPLIED    LAG        KEYS  DAYS LEFT  READMITTED",
            "ADDRESS"
        )?;
        for row in &self.nodes {
            write!(f, "{:<4}  {:width$}  ", row.id.number(), row.client_addr)?;
            match &row.answer {
                Answer::Reached(reached) => {
                    let (status, days) = (&reached.node.replica, &reached.node.days_left);
                    let days = days.server_certificate.into_iter().chain(days.collateral).min();
                    writeln!(
                        f,
                        "{:11}  {:11}  {:>5}  {:>10}  {:>5}  {:>10}  {:>9}  {}",
                        <&str>::from(status.state),
                        if status.coordinator { "coordinator" } else { "-" },
                        status.epoch,
                        status.applied,
                        status.lag,
                        status.keys,
                        days.map_or("-".into(), |days| days.to_string()),
                        if reached.would_be_readmitted { "yes" } else { "no" },
                    )?
                }
                Answer::Unreachable { state, problem, .. } => {
                    writeln!(f, "{state}  ({})", printable(problem))?
                }
            }
        }
        let remarks = self.nodes.iter().flat_map(Row::remarks).chain(self.client_expiry());
        remarks.into_iter().try_for_each(|remark| writeln!(f, "{}", printable(&remark)))
    }
}

impl Report<'_> {
    fn client_expiry(&self) -> Option<String> {
        let days = self.nodes.iter().filter_map(|row| match &row.answer {
            Answer::Reached(reached) => reached.node.days_left.client_certificate,
            Answer::Unreachable { .. } => None,
        });
        let days = days.min().filter(|&days| days < WORTH_A_WARNING_DAYS)?;
        Some(format!("A client's certificate has {days} days left; see `recipe client list`."))
    }
}

impl Row {
    fn remarks(&self) -> Vec<String> {
        let Answer::Reached(reached) = &self.answer else { return Vec::new() };
        let damage = reached.node.replica.damage.as_ref();
        let percent = reached.node.replica.store_percent;
        // The table shows the other hindrances as the seat's state.
        let has_vote =
            matches!(reached.node.replica.state, SeatState::Active | SeatState::Inactive);
        let hindrance =
            reached.node.replica.hindrance.filter(|&it| has_vote || it == Hindrance::DiskStalled);
        let remarks = [
            hindrance.map(|hindrance| format!("is not ready: {hindrance}")),
            damage.map(|damage| format!("has damage, which its peers will repair: {damage}")),
            (percent >= NEARLY_FULL_PERCENT).then(|| {
                format!(
                    "has used {percent}% of its room for keys and values; at 100% writes get OOM"
                )
            }),
            reached.obstacle.as_ref().map(|why| format!("would not be readmitted: {why}")),
            tampering(&reached.node).map(|signs| format!("has seen signs of tampering: {signs}")),
        ];
        remarks.into_iter().flatten().map(|remark| format!("Seat {} {remark}.", self.id)).collect()
    }
}

/// Leaves out what an honest network causes too, such as frames that come twice or late.
fn tampering(node: &NodeStatus) -> Option<String> {
    let rejected = |reason| node.replica.counters.rejected_frames.get(&reason).copied();
    let signs = [
        (rejected(Rejection::Forged), "forged frames"),
        (rejected(Rejection::Reflected), "reflected frames"),
        (Some(node.altered_values), "values altered in host memory"),
    ];
    let mut signs = signs.into_iter().filter_map(|(count, what)| {
        count.filter(|&count| count > 0).map(|count| format!("{what}: {count}"))
    });
    Some(signs.join(", ")).filter(|signs| !signs.is_empty())
}
