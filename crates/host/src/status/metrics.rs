//! A node's status in the OpenMetrics text format, which Prometheus reads.

use std::fmt::{self, Debug};
use std::time::Duration;

use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use recipe_core::shield::Rejection;
use recipe_core::transport::Dropped;
use recipe_replica::{Hindrance, SeatState};
use strum::IntoEnumIterator;

use super::NodeStatus;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labelled<Metric> = Family<[(&'static str, &'static str); 1], Metric>;

/// How long requests took. Clones share their counts.
#[derive(Clone)]
pub(crate) struct Latencies(Histogram);

impl Latencies {
    /// From 50 µs to beyond the longest that a request may take on a fast network.
    pub fn new() -> Self {
        Latencies(Histogram::new(exponential_buckets(50e-6, 2.0, 18)))
    }

    pub fn add(&self, latency: Duration) {
        self.0.observe(latency.as_secs_f64());
    }
}

struct Page(Registry);

impl Page {
    fn add(
        &mut self,
        name: &str,
        help: &str,
        metric: impl EncodeMetric + Debug + Send + Sync + 'static,
    ) {
        self.0.register(name, help, metric);
    }

    fn counter(&mut self, name: &str, help: &str, count: u64) {
        self.add(name, help, ConstCounter::new(count));
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<u64>) {
        self.add(name, help, ConstGauge::new(value.into()));
    }

    /// Every label is there from the start, or Prometheus would miss its first increase.
    fn counters(
        &mut self,
        (name, label): (&str, &'static str),
        help: &str,
        counts: impl IntoIterator<Item = (&'static str, u64)>,
    ) {
        let family = Labelled::<Counter>::default();
        for (value, count) in counts {
            family.get_or_create(&[(label, value)]).inc_by(count);
        }
        self.add(name, help, family);
    }
}

pub(super) fn render(node: &NodeStatus, latencies: &Latencies) -> Result<String, fmt::Error> {
    let (status, counts) = (&node.replica, &node.replica.counters);
    let labels = [("recipe_cluster", node.cluster.clone()), ("seat", status.seat.to_string())];
    let labels = labels.into_iter().map(|(name, value)| (name.into(), value.into()));
    let mut page = Page(Registry::with_prefix_and_labels("recipe", labels));

    let states = Labelled::<Gauge>::default();
    for state in SeatState::iter() {
        states.get_or_create(&[("state", state.into())]).set((state == status.state).into());
    }
    page.add("state", "1 for the state that the seat is in", states);
    page.gauge("ready", "1 if a request through this seat would succeed", node.is_ready());
    let is_disk_stalled = status.hindrance == Some(Hindrance::DiskStalled);
    page.gauge("disk_stalled", "1 while a sync takes far longer than the others", is_disk_stalled);
    page.gauge(
        "sync_milliseconds",
        "How long syncs take, where that is over 40 ms",
        status.sync_ms,
    );
    page.gauge(
        "round_trip_milliseconds",
        "The longest round trip to a member, where that is over 80 ms",
        status.round_trip_ms,
    );
    page.gauge("seats", "Seats in the charter", status.seats);
    page.gauge("coordinator", "1 if requests go to this seat", status.coordinator);
    page.gauge("epoch", "The epoch of the latest view", status.epoch);
    page.gauge("applied_index", "The last entry applied", status.applied);
    page.gauge("lag_entries", "Entries that a peer has applied and this seat has not", status.lag);
    page.gauge("keys", "Keys in the store", status.keys);
    page.gauge("stored_bytes", "Bytes of keys and values", status.stored_bytes);
    page.gauge("store_percent", "How full the store is, by this seat's room", status.store_percent);
    page.gauge("client_memory_bytes", "Memory that clients take", status.client_memory_bytes);
    page.gauge("connections", "Open client connections", status.connections);
    page.gauge("disk_damaged", "1 until damage on its disk is repaired", status.damage.is_some());

    let commands = [("read", counts.reads), ("write", counts.writes)];
    page.counters(("commands", "kind"), "Commands that clients sent to this seat", commands);
    page.counter(
        "failed_requests",
        "Requests that ended in TRYAGAIN or UNKNOWN",
        counts.failed_requests,
    );
    page.add(
        "request_duration_seconds",
        "Time from taking what one connection has sent to answering it",
        latencies.0.clone(),
    );
    page.counter("shed_connections", "Clients closed for a limit", counts.shed_connections);
    page.counter("view_changes", "Views entered", counts.views);
    page.counter("elections", "Elections won within a view", counts.elections);
    page.counter("syncs", "Writes to the journal", counts.syncs);
    page.counter("checkpoints", "Checkpoints completed", counts.checkpoints);
    let transfers = [("log", counts.log_transfers), ("pages", counts.page_transfers)];
    page.counters(("transfers", "kind"), "State fetched from peers", transfers);
    page.counter("retransmissions", "Frames sent again", counts.retransmissions);

    let Dropped { truncated, oversized, duplicated, foreign, overflowed } = node.dropped;
    let dropped = [
        ("truncated", truncated),
        ("oversized", oversized),
        ("duplicated", duplicated),
        ("foreign", foreign),
        ("overflowed", overflowed),
    ];
    page.counters(("dropped_packets", "reason"), "What the transport has thrown away", dropped);
    let rejected = |reason| counts.rejected_frames.get(&reason).copied().unwrap_or(0);
    let rejected = Rejection::iter().map(|reason| (reason.into(), rejected(reason)));
    page.counters(("rejected_frames", "reason"), "Frames that were refused", rejected);
    page.counter("refused_handshakes", "Handshakes that were refused", counts.refused_handshakes);
    page.counter("altered_values", "Values found altered in host memory", node.altered_values);

    let expiries = Labelled::<Gauge>::default();
    for (what, days) in node.days_left.known() {
        expiries.get_or_create(&[("what", what)]).set(days);
    }
    page.add("days_to_expiry", "Whole days until something expires", expiries);
    if let Some(admission) = &node.admission {
        let help = "1 if the policy would admit this seat's evidence now";
        page.gauge("admissible", help, admission.refusal.is_none());
    }

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &page.0).map(|()| text)
}
